"""NumPyro's truncated distributions."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.acceleration.patching.parameters import aligned
from keyrng._src.acceleration.patching.patch import Arguments, Patch, Result
from keyrng._src.acceleration.patching.shifted_tails import (
    scaled_truncated_normal,
    with_exponential_ends,
)
from keyrng._src.arguments import Shape
from keyrng._src.samplers.continuous.gamma import gamma
from keyrng._src.samplers.continuous.inversion import cauchy, laplace, logistic
from keyrng._src.samplers.continuous.normal import normal
from keyrng._src.samplers.continuous.t_and_f import t
from keyrng._src.samplers.truncation.truncated import Sampler, truncated

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

_MODULE = "numpyro.distributions.truncated"
_SAMPLERS: dict[str, Sampler] = {
    "Cauchy": cauchy,
    "Gamma": gamma,
    "Laplace": laplace,
    "Logistic": logistic,
    "Normal": normal,
    "StudentT": t,
}
"""By the class of the base distribution."""


def _require_known_base(arguments: Arguments) -> None:
    base = vars(arguments["self"]).get("base_dist")
    known = tuple(getattr(sys.modules[_MODULE], name) for name in _SAMPLERS)
    if type(base) not in known:
        raise Fallback(Reason.OVERRIDE if isinstance(base, known) else Reason.OPTION)


def _parameters(self: "Distribution", dtype: np.dtype, *own: ArrayLike) -> list[jax.Array]:
    """These parameters and then the bounds, in one dtype and rank."""
    bounds = getattr(self, "low", -np.inf), getattr(self, "high", np.inf)
    return aligned(*(jnp.asarray(x).astype(dtype) for x in (*own, *bounds)))


def _scaled(
    draw: Callable[[jax.Array, jax.Array], jax.Array],
    loc: jax.Array,
    scale: jax.Array,
    low: jax.Array,
    high: jax.Array,
) -> jax.Array:
    """loc + scale * z from low to high, where `draw` gives z between standard bounds."""

    def standard(bound: jax.Array) -> jax.Array:
        # An infinite bound would make every derivative NaN.
        is_open = jnp.isinf(bound)
        return jnp.where(is_open, bound, (jnp.where(is_open, 0, bound) - loc) / scale)

    lower, upper = standard(low), standard(high)
    draws = draw(lower, upper)
    loc, scale, low, high, lower, upper, draws = aligned(loc, scale, low, high, lower, upper, draws)
    # NumPyro takes equal bounds, and rounding can make others equal.
    values = loc + scale * jnp.where(lower == upper, lower, draws)
    return jnp.where(values < low, low, jnp.where(values > high, high, values))


def _truncated_symmetric(
    result: Result, self: "Distribution", key: jax.Array, sample_shape: Shape
) -> jax.Array:
    base, sampler = self.base_dist, _SAMPLERS[type(self.base_dist).__name__]
    loc, scale, low, high = _parameters(self, result.dtype, base.loc, base.scale)
    # NumPyro draws between reversed bounds too.
    scale, low, high = (
        abs(scale),
        jnp.where(high < low, high, low),
        jnp.where(high < low, low, high),
    )
    if sampler is normal:
        return scaled_truncated_normal(key, result.shape, loc, scale, low, high)
    if sampler in (laplace, logistic):
        # This far out the tail is exponential wherever `loc` is, and a farther one would cancel.
        loc = jnp.clip(loc, low - 40 * scale, high + 40 * scale)

    def draw(lower: jax.Array, upper: jax.Array) -> jax.Array:
        parameters = [base.df] if sampler is t else []
        return truncated(sampler, lower, upper)(key, *parameters, result.shape, result.dtype)

    def decay(z: jax.Array) -> jax.Array:
        if sampler in (laplace, logistic):
            return jnp.ones_like(z) if sampler is laplace else jnp.tanh(z / 2)
        df, z = aligned(jnp.asarray(base.df if sampler is t else 1).astype(z.dtype), z)
        return (df + 1) / (df / z + z)

    values = _scaled(draw, loc, scale, low, high)
    return with_exponential_ends(key, values, decay, loc, scale, low, high)


def _truncated_gamma(
    result: Result, self: "Distribution", key: jax.Array, sample_shape: Shape
) -> jax.Array:
    base = self.base_dist
    a, rate, low, high = _parameters(self, result.dtype, base.concentration, base.rate)

    def draw(lower: jax.Array, upper: jax.Array) -> jax.Array:
        return truncated(gamma, lower, upper)(key, a, result.shape, result.dtype)

    return _scaled(draw, jnp.zeros_like(rate), 1 / rate, low, high)


_TAILS = "_tail_prob_at_low", "_tail_prob_at_high"
_BISECTION = "cdf", "_pdf", "_normalizer", "_log_normalizer"
_GAMMA_TAILS = "_cdf_at_low", "_cdf_at_high", "_sf_at_low", "_sf_at_high", "_use_upper_tail"
_CLASSES = {
    ("TruncatedDistribution", _truncated_symmetric): {
        "Left": ("low", *_TAILS),
        "Right": ("high", "_cdf_at_high"),
        "TwoSided": ("low", "high", *_TAILS),
    },
    ("TruncatedGamma", _truncated_gamma): {
        "Left": ("low", *_BISECTION),
        "Right": ("high", *_BISECTION),
        "TwoSided": ("low", "high", *_BISECTION, *_GAMMA_TAILS),
    },
}

PATCHES = [
    Patch(
        _MODULE,
        f"{side}{kind}.sample",
        draw,
        kind,
        before_jit=_require_known_base,
        needs=tuple(_SAMPLERS),
        attributes=("base_dist", "batch_shape", "icdf", *own),
    )
    for (kind, draw), sides in _CLASSES.items()
    for side, own in sides.items()
]
