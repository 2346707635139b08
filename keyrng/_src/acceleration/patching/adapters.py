"""For each sampler of `jax.random`, how to make its draw with keyrng's.

An adapter gets JAX's arguments by name, and the type of JAX's result. Where keyrng would mark a
parameter as invalid and JAX gives a usable value, it gives that value too: padded rows and masked
entries are full of such parameters, and programs count on their draws being harmless.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import keyrng
from keyrng._src.acceleration.patching import large_counts, picks
from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.arguments import (
    COMPLEX,
    EVERY_FLOAT,
    EVERY_INTEGER,
    Shape,
    as_shape,
    is_traced,
    working_dtype,
)

_CHOICE_PARAMETERS = {"key", "a", "shape", "replace", "p", "axis", "mode"}
_UNIT_BOUNDS = {"minval": 0, "maxval": 1}


@dataclass(frozen=True)
class Adapter:
    """One sampler's translation."""

    draw: Callable[..., jax.Array]
    """`draw(result_type, **arguments)`. If it raises `Fallback`, JAX's sampler serves the call."""
    arrays: tuple[str, ...] = ()
    """The parameters that may be traced."""
    is_constant: Callable[[str, Any], bool] = lambda name, value: False
    """Whether this value of such a parameter must be known while tracing all the same."""

    dtypes: tuple[np.dtype, ...] | None = EVERY_FLOAT
    """The dtypes of the results that keyrng can give, or None for all that JAX can."""
    key: str = "key"
    """The name of the key's parameter."""
    label: str = ""
    """What the report calls a library's sampler. JAX's own need none."""

    def has_dtypes(self, result: np.dtype, named: dict[str, Any]) -> bool:
        """Whether keyrng can draw this dtype from these arguments. A population may have any."""
        if self.dtypes is not None and result not in self.dtypes:
            return False
        parameters = self.arrays[1:] if self.is_constant is _is_range else self.arrays
        return not any(jnp.iscomplexobj(named.get(name)) for name in parameters)

    def is_array(self, name: str, value: Any) -> bool:
        """Whether to trace this argument."""
        return name in self.arrays and value is not None and not self.is_constant(name, value)


def _direct(name: str, result: Any, /, **named: Any) -> jax.Array:
    """The draw of a sampler that takes JAX's arguments as they are, a dtype among them."""
    if named.get("method") == "approximate":
        raise Fallback(Reason.APPROXIMATE)
    return getattr(keyrng, name)(**named | {"dtype": result.dtype})


def aligned(*arrays: jax.Array) -> list[jax.Array]:
    """The arrays with one rank, since the user may have forbidden rank promotion."""
    rank = max(array.ndim for array in arrays)
    return [jax.lax.broadcast_to_rank(array, rank) for array in arrays]


def is_unit_bound(name: str, value: Any) -> bool:
    """Whether this is a default bound of `uniform`, which draws from [0, 1) in one pass."""
    return type(value) in (int, float) and value == _UNIT_BOUNDS.get(name)


def _is_range(name: str, value: Any) -> bool:
    """Whether a population is a number, which stands for `arange` of it."""
    return name != "p" and not getattr(value, "ndim", 0) and not isinstance(value, list | tuple)


def is_even_pick_from_range(named: dict[str, Any]) -> bool:
    """Whether these arguments of `choice` are valid, and ask for integers below a bound."""
    bound = named.get("a")
    return (
        isinstance(bound, int | np.integer | jax.Array)
        and not is_traced(bound)
        and np.ndim(bound) == 0
        and jnp.issubdtype(jnp.result_type(bound), np.integer)
        and named.get("p") is None
        and named.get("replace", True) is True
        and isinstance(named.get("shape", ()), tuple | list)
        and named.keys() <= _CHOICE_PARAMETERS
        and int(bound) > 0
    )


def _require_broadcast(shape: Shape, *parameters: Any) -> None:
    for own in map(np.shape, parameters):
        sizes = zip(reversed(own), reversed(shape), strict=False)
        if len(own) > len(shape) or any(size not in (1, wanted) for size, wanted in sizes):
            raise Fallback(Reason.SHAPE)


def _ball(result: Any, **named: Any) -> jax.Array:
    _require_broadcast(as_shape(named.get("shape", ())), named.get("p", 2))
    return _direct("ball", result, **named)


def _uniform(result: Any, minval: Any = 0, maxval: Any = 1, **named: Any) -> jax.Array:
    _require_broadcast(as_shape(named.get("shape", ())), minval, maxval)
    if isinstance(minval, jax.Array) or isinstance(maxval, jax.Array):
        bounds = (jnp.asarray(bound).astype(result.dtype) for bound in (minval, maxval))
        minval, maxval = aligned(*bounds)
        # JAX answers reversed bounds with the lower one.
        maxval = jnp.where(maxval < minval, minval, maxval)
    return _direct("uniform", result, minval=minval, maxval=maxval, **named)


def _normal(result: Any, mode: str | None = None, **named: Any) -> jax.Array:
    mode = mode or getattr(jax.config, "jax_random_normal_mode", None)
    return _direct("normal", result, mode=mode, **named)


def _gumbel(result: Any, mode: str | None = None, **named: Any) -> jax.Array:
    if mode != "low" and (mode or jax.config.jax_high_dynamic_range_gumbel):  # type: ignore[attr-defined]
        raise Fallback(Reason.LONGER_TAILS)
    return _direct("gumbel", result, **named)


def _binomial(result: Any, **named: Any) -> jax.Array:
    return large_counts.binomial(**named | {"shape": result.shape, "dtype": result.dtype})


def _multinomial(result: Any, n: jax.Array, p: jax.Array, **named: Any) -> jax.Array:
    # Before 0.12, JAX broadcasts a single category to many.
    if result.shape[-1:] != jnp.shape(p)[-1:]:
        raise Fallback(Reason.SHAPE)
    # JAX gives a negative weight no counts, and a row without weight none at all.
    p = jnp.maximum(p, 0)
    n, is_empty = aligned(n, (p == 0).all(-1))
    # In JAX 0.12, `shape` leaves out the axis of the categories.
    named |= {"shape": result.shape, "dtype": result.dtype}
    return large_counts.multinomial(n=jnp.where(is_empty, 0, n), p=p, **named)


def _multivariate_normal(result: Any, **named: Any) -> jax.Array:
    if named.get("method", "cholesky") != "cholesky":
        raise Fallback(Reason.INDEFINITE)
    return _direct("multivariate_normal", result, **named)


def _truncated_normal(result: Any, lower: jax.Array, upper: jax.Array, **named: Any) -> jax.Array:
    lower, upper = aligned(*(b.astype(working_dtype(result.dtype)) for b in (lower, upper)))
    # JAX answers reversed bounds with the upper one.
    lower = jnp.where(upper < lower, upper, lower)
    return _direct("truncated_normal", result, lower=lower, upper=upper, **named)


def _pareto(result: Any, b: jax.Array, **named: Any) -> jax.Array:
    # A negative exponent gives a power law on (0, 1].
    b, values = aligned(b, _direct("pareto", result, b=abs(b), **named))
    return jnp.where(b < 0, 1 / values, values)


def _rayleigh(result: Any, scale: jax.Array, **named: Any) -> jax.Array:
    return _signed_like(scale, _direct("rayleigh", result, scale=abs(scale), **named))


def _weibull_min(result: Any, scale: Any, concentration: Any, **named: Any) -> jax.Array:
    # A negative concentration gives Frechet's distribution, of the reciprocals.
    scale, is_inverse = aligned(scale, concentration < 0)
    named |= {"scale": jnp.where(is_inverse, 1, abs(scale)), "concentration": abs(concentration)}
    scale, is_inverse, values = aligned(scale, is_inverse, _direct("weibull_min", result, **named))
    inverse = scale.astype(result.dtype) / jnp.where(is_inverse, values, 1)
    return jnp.where(is_inverse, inverse, _signed_like(scale, values))


def _signed_like(scale: jax.Array, values: jax.Array) -> jax.Array:
    """A negative scale mirrors a distribution."""
    scale, values = aligned(scale, values)
    return jnp.where(scale < 0, -values, values)


def _double_sided_maxwell(result: Any, **named: Any) -> jax.Array:
    # Without a shape, JAX repeats that of the parameters.
    leading = result.shape[: result.ndim - max(named["loc"].ndim, named["scale"].ndim)]
    return _direct("double_sided_maxwell", result, **named | {"shape": leading})


def _bernoulli(result: Any, **named: Any) -> jax.Array:
    return keyrng.bernoulli(**named)


def _permutation(result: Any, **named: Any) -> jax.Array:
    return keyrng.permutation(**named)


_DIRECT: dict[str, tuple[str, ...]] = {
    "beta": ("a", "b"),
    "cauchy": (),
    "chisquare": ("df",),
    "dirichlet": ("alpha",),
    "exponential": (),
    "f": ("dfnum", "dfden"),
    "gamma": ("a",),
    "generalized_normal": ("p",),
    "laplace": (),
    "loggamma": ("a",),
    "logistic": (),
    "maxwell": (),
    "t": ("df",),
    "triangular": ("left", "mode", "right"),
    "wald": ("mean",),
}
_COUNTS, _INEXACT = EVERY_FLOAT + EVERY_INTEGER, EVERY_FLOAT + COMPLEX
_SIGNED = tuple(each for each in _COUNTS + COMPLEX if not each.name.startswith("uint"))


def _directly(name: str, *arrays: str, dtypes: tuple[np.dtype, ...] = EVERY_FLOAT) -> Adapter:
    return Adapter(functools.partial(_direct, name), arrays, dtypes=dtypes)


ADAPTERS: dict[str, Adapter] = {
    **{name: _directly(name, *arrays) for name, arrays in _DIRECT.items()},
    "geometric": _directly("geometric", "p", dtypes=EVERY_INTEGER),
    "lognormal": _directly("lognormal", "sigma", dtypes=_INEXACT),
    "orthogonal": _directly("orthogonal", dtypes=_INEXACT),
    "poisson": _directly("poisson", "lam", dtypes=EVERY_INTEGER),
    "rademacher": _directly("rademacher", dtypes=_SIGNED),
    "randint": _directly("randint", "minval", "maxval", dtypes=EVERY_INTEGER),
    "ball": Adapter(_ball, ("p",)),
    "bernoulli": Adapter(_bernoulli, ("p",), dtypes=None),
    "binomial": Adapter(_binomial, ("n", "p")),
    "categorical": Adapter(picks.categorical, ("logits",), dtypes=None),
    "choice": Adapter(picks.choice, ("a", "p"), _is_range, dtypes=None),
    "double_sided_maxwell": Adapter(_double_sided_maxwell, ("loc", "scale")),
    "gumbel": Adapter(_gumbel),
    "multinomial": Adapter(_multinomial, ("n", "p"), dtypes=_COUNTS),
    "multivariate_normal": Adapter(_multivariate_normal, ("mean", "cov")),
    "normal": Adapter(_normal, dtypes=_INEXACT),
    "pareto": Adapter(_pareto, ("b",)),
    "permutation": Adapter(_permutation, ("x",), _is_range, dtypes=None),
    "rayleigh": Adapter(_rayleigh, ("scale",)),
    "truncated_normal": Adapter(_truncated_normal, ("lower", "upper")),
    "uniform": Adapter(_uniform, ("minval", "maxval"), is_unit_bound),
    "weibull_min": Adapter(_weibull_min, ("scale", "concentration")),
}
