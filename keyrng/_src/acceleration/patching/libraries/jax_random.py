"""The samplers of `jax.random`.

Where keyrng would mark a parameter as invalid and JAX gives a usable value, a draw gives that value
too: padded rows and masked entries are full of such parameters, and programs count on their draws
being harmless.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from keyrng._src.acceleration.patching import large_counts, lenient_picks
from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.acceleration.patching.parameters import aligned
from keyrng._src.acceleration.patching.patch import Arguments, Function, Patch, Result
from keyrng._src.arguments import (
    COMPLEX,
    EVERY_FLOAT,
    EVERY_INTEGER,
    Shape,
    as_shape,
    is_traced,
    working_dtype,
)
from keyrng._src.jax_support.features import Feature
from keyrng._src.jax_support.internals.samplers import (
    INITIALIZERS,
    SCALED_NORMAL,
    initializers_call_normal,
)
from keyrng._src.picks.categorical import categorical
from keyrng._src.picks.choice import choice
from keyrng._src.samplers.compiled import OutSharding
from keyrng._src.samplers.continuous.beta import beta
from keyrng._src.samplers.continuous.gamma import chisquare, gamma, loggamma
from keyrng._src.samplers.continuous.generalized_normal import generalized_normal
from keyrng._src.samplers.continuous.inversion import (
    cauchy,
    exponential,
    gumbel,
    laplace,
    logistic,
    pareto,
    rayleigh,
    triangular,
    weibull_min,
)
from keyrng._src.samplers.continuous.lognormal import lognormal
from keyrng._src.samplers.continuous.maxwell import double_sided_maxwell, maxwell
from keyrng._src.samplers.continuous.normal import normal
from keyrng._src.samplers.continuous.t_and_f import f, t
from keyrng._src.samplers.continuous.truncated_normal import truncated_normal
from keyrng._src.samplers.continuous.uniform import uniform
from keyrng._src.samplers.continuous.wald import wald
from keyrng._src.samplers.discrete.bernoulli import bernoulli
from keyrng._src.samplers.discrete.binomial import binomial
from keyrng._src.samplers.discrete.geometric import geometric
from keyrng._src.samplers.discrete.poisson import poisson
from keyrng._src.samplers.discrete.rademacher import rademacher
from keyrng._src.samplers.discrete.randint import randint
from keyrng._src.samplers.multivariate.ball import ball
from keyrng._src.samplers.multivariate.dirichlet import dirichlet
from keyrng._src.samplers.multivariate.multinomial import multinomial
from keyrng._src.samplers.multivariate.normal import multivariate_normal
from keyrng._src.samplers.multivariate.orthogonal import orthogonal
from keyrng._src.samplers.orders.permutation import permutation

MODULE = "jax.random"

Option = Any
"""An argument that is handed on unread, from JAX's sampler to keyrng's of the same name."""

_GUMBEL_FLAG = Feature("its gumbel", flag="jax:config.jax_high_dynamic_range_gumbel")
_CHOICE_PARAMETERS = {"key", "a", "shape", "replace", "p", "axis", "mode"}


def _direct(sampler: Callable[..., jax.Array], result: Result, /, **named: Option) -> jax.Array:
    """The draw of a sampler that takes JAX's arguments as they are, a dtype among them."""
    if named.get("method") == "approximate":
        raise Fallback(Reason.APPROXIMATE)
    return sampler(**named | {"dtype": result.dtype})


def _drop_default_bounds(named: Arguments) -> None:
    """Without them, `uniform` draws from [0, 1) in one pass."""
    for name, default in ("minval", 0), ("maxval", 1):
        if type(named.get(name)) in (int, float) and named[name] == default:
            del named[name]


def _even_pick_from_range(named: Arguments) -> object:
    """For such a `choice`, `randint` gives the same values, and compiles once for all ranges."""
    bound, shape = named.get("a"), named.get("shape", ())
    is_even_pick = (
        isinstance(bound, int | np.integer | jax.Array)
        and not is_traced(bound)
        and np.ndim(bound) == 0
        and jnp.issubdtype(jnp.result_type(bound), np.integer)
        and named.get("p") is None
        and named.get("replace", True) is True
        and isinstance(shape, tuple | list)
        and named.keys() <= _CHOICE_PARAMETERS
        and int(bound) > 0
    )
    replaced: Function = jax.random.randint
    return replaced(named["key"], shape, 0, bound) if is_even_pick else None


def _require_broadcast(shape: Shape, *parameters: float | jax.Array) -> None:
    for own in map(np.shape, parameters):
        sizes = zip(reversed(own), reversed(shape), strict=False)
        if len(own) > len(shape) or any(size not in (1, wanted) for size, wanted in sizes):
            raise Fallback(Reason.SHAPE)


def _ball(result: Result, **named: Option) -> jax.Array:
    _require_broadcast(as_shape(named.get("shape", ())), named.get("p", 2))
    return _direct(ball, result, **named)


def _uniform(
    result: Result, minval: float | jax.Array = 0, maxval: float | jax.Array = 1, **named: Option
) -> jax.Array:
    _require_broadcast(as_shape(named.get("shape", ())), minval, maxval)
    if isinstance(minval, jax.Array) or isinstance(maxval, jax.Array):
        bounds = (jnp.asarray(bound).astype(result.dtype) for bound in (minval, maxval))
        minval, maxval = aligned(*bounds)
        # JAX answers reversed bounds with the lower one.
        maxval = jnp.where(maxval < minval, minval, maxval)
    return _direct(uniform, result, minval=minval, maxval=maxval, **named)


def _normal(result: Result, mode: str | None = None, **named: Option) -> jax.Array:
    mode = mode or getattr(jax.config, "jax_random_normal_mode", None)
    return _direct(normal, result, mode=mode, **named)


def _gumbel(result: Result, mode: str | None = None, **named: Option) -> jax.Array:
    if mode is None and not _GUMBEL_FLAG.works():
        raise Fallback(Reason.MOVED)
    if mode != "low" and (mode or jax.config.jax_high_dynamic_range_gumbel):  # type: ignore[attr-defined]
        raise Fallback(Reason.LONGER_TAILS)
    return _direct(gumbel, result, **named)


def _binomial(result: Result, **named: Option) -> jax.Array:
    return large_counts.binomial(**named | {"shape": result.shape, "dtype": result.dtype})


def _multinomial(result: Result, n: jax.Array, p: jax.Array, **named: Option) -> jax.Array:
    # Before 0.12, JAX broadcasts a single category to many.
    if result.shape[-1:] != jnp.shape(p)[-1:]:
        raise Fallback(Reason.SHAPE)
    # JAX gives a negative weight no counts, and a row without weight none at all.
    p = jnp.maximum(p, 0)
    n, is_empty = aligned(n, (p == 0).all(-1))
    # In JAX 0.12, `shape` leaves out the axis of the categories.
    named |= {"shape": result.shape, "dtype": result.dtype}
    return large_counts.multinomial(n=jnp.where(is_empty, 0, n), p=p, **named)


def _multivariate_normal(result: Result, **named: Option) -> jax.Array:
    if named.get("method", "cholesky") != "cholesky":
        raise Fallback(Reason.INDEFINITE)
    return _direct(multivariate_normal, result, **named)


def _truncated_normal(
    result: Result, lower: jax.Array, upper: jax.Array, **named: Option
) -> jax.Array:
    lower, upper = aligned(*(b.astype(working_dtype(result.dtype)) for b in (lower, upper)))
    # JAX answers reversed bounds with the upper one.
    lower = jnp.where(upper < lower, upper, lower)
    return _direct(truncated_normal, result, lower=lower, upper=upper, **named)


def _pareto(result: Result, b: jax.Array, **named: Option) -> jax.Array:
    # A negative exponent gives a power law on (0, 1].
    b, values = aligned(b, _direct(pareto, result, b=abs(b), **named))
    return jnp.where(b < 0, 1 / values, values)


def _rayleigh(result: Result, scale: jax.Array, **named: Option) -> jax.Array:
    return _signed_like(scale, _direct(rayleigh, result, scale=abs(scale), **named))


def _weibull_min(
    result: Result, scale: jax.Array, concentration: jax.Array, **named: Option
) -> jax.Array:
    # A negative concentration gives Frechet's distribution, of the reciprocals.
    scale, is_inverse = aligned(scale, concentration < 0)
    named |= {"scale": jnp.where(is_inverse, 1, abs(scale)), "concentration": abs(concentration)}
    scale, is_inverse, values = aligned(scale, is_inverse, _direct(weibull_min, result, **named))
    inverse = scale.astype(result.dtype) / jnp.where(is_inverse, values, 1)
    return jnp.where(is_inverse, inverse, _signed_like(scale, values))


def _signed_like(scale: jax.Array, values: jax.Array) -> jax.Array:
    """A negative scale mirrors a distribution."""
    scale, values = aligned(scale, values)
    return jnp.where(scale < 0, -values, values)


def _double_sided_maxwell(result: Result, **named: Option) -> jax.Array:
    # Without a shape, JAX repeats that of the parameters.
    leading = result.shape[: result.ndim - max(named["loc"].ndim, named["scale"].ndim)]
    return _direct(double_sided_maxwell, result, **named | {"shape": leading})


def _bernoulli(result: Result, **named: Option) -> jax.Array:
    return bernoulli(**named)


def _permutation(result: Result, **named: Option) -> jax.Array:
    return permutation(**named)


def _scaled_normal(
    key: jax.Array,
    shape: Shape,
    dtype: DTypeLike,
    scale: jax.Array,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """JAX's own leaves half precision biased and without tails."""
    return jax.random.normal(key, shape, dtype, out_sharding=out_sharding) * scale


def _patch(
    sampler: Callable[..., jax.Array],
    *arrays: str,
    draw: Callable[..., jax.Array] | None = None,
    dtypes: tuple[np.dtype, ...] | None = EVERY_FLOAT,
    **fields: Option,
) -> Patch:
    """The patch for JAX's sampler of this name. Without a `draw`, the arguments are handed on."""
    name = sampler.__name__

    def with_known_arguments(result: Result, **named: Option) -> jax.Array:
        # The type of JAX's result says what became of this.
        named.pop("out_sharding", None)
        spec = inspect.getfullargspec(sampler)
        for later in named.keys() - {*spec.args, *spec.kwonlyargs}:
            parameters = inspect.signature(getattr(jax.random, name)).parameters
            if named.pop(later) != parameters[later].default:
                raise Fallback(Reason.LATER_ARGUMENT)
        return (draw or functools.partial(_direct, sampler))(result, **named)

    return Patch(MODULE, name, with_known_arguments, name, arrays=arrays, dtypes=dtypes, **fields)


_COUNTS, _INEXACT = EVERY_FLOAT + EVERY_INTEGER, EVERY_FLOAT + COMPLEX
_SIGNED = tuple(each for each in _COUNTS + COMPLEX if not each.name.startswith("uint"))

PATCHES = [
    _patch(ball, "p", draw=_ball),
    _patch(bernoulli, "p", draw=_bernoulli, dtypes=None),
    _patch(beta, "a", "b"),
    _patch(binomial, "n", "p", draw=_binomial),
    _patch(categorical, "logits", draw=lenient_picks.categorical, dtypes=None),
    _patch(cauchy),
    _patch(chisquare, "df"),
    _patch(
        choice,
        "a",
        "p",
        draw=lenient_picks.choice,
        dtypes=None,
        population="a",
        before_jit=_even_pick_from_range,
    ),
    _patch(dirichlet, "alpha"),
    _patch(double_sided_maxwell, "loc", "scale", draw=_double_sided_maxwell),
    _patch(exponential),
    _patch(f, "dfnum", "dfden"),
    _patch(gamma, "a"),
    _patch(generalized_normal, "p"),
    _patch(geometric, "p", dtypes=EVERY_INTEGER),
    _patch(gumbel, draw=_gumbel),
    _patch(laplace),
    _patch(loggamma, "a"),
    _patch(logistic),
    _patch(lognormal, "sigma", dtypes=_INEXACT),
    _patch(maxwell),
    _patch(multinomial, "n", "p", draw=_multinomial, dtypes=_COUNTS),
    _patch(multivariate_normal, "mean", "cov", draw=_multivariate_normal),
    _patch(normal, draw=_normal, dtypes=_INEXACT),
    _patch(orthogonal, dtypes=_INEXACT),
    _patch(pareto, "b", draw=_pareto),
    _patch(permutation, "x", draw=_permutation, dtypes=None, population="x"),
    _patch(poisson, "lam", dtypes=EVERY_INTEGER),
    _patch(rademacher, dtypes=_SIGNED),
    _patch(randint, "minval", "maxval", dtypes=EVERY_INTEGER),
    _patch(rayleigh, "scale", draw=_rayleigh),
    _patch(t, "df"),
    _patch(triangular, "left", "mode", "right"),
    _patch(truncated_normal, "lower", "upper", draw=_truncated_normal),
    _patch(uniform, "minval", "maxval", draw=_uniform, before_jit=_drop_default_bounds),
    _patch(wald, "mean"),
    _patch(weibull_min, "scale", "concentration", draw=_weibull_min),
]
SAMPLERS = {patch.name: patch for patch in PATCHES}

if not initializers_call_normal():
    PATCHES.append(
        Patch(INITIALIZERS, SCALED_NORMAL, _scaled_normal, "normal", key=None, jit=False)
    )
