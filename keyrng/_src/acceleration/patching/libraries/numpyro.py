"""NumPyro's binomial, multinomial, categorical, von Mises and truncated normal draws."""

import sys
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.acceleration.patching import large_counts
from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.acceleration.patching.lenient_picks import lenient_picks
from keyrng._src.acceleration.patching.parameters import aligned
from keyrng._src.acceleration.patching.patch import Arguments, Patch, Result
from keyrng._src.arguments import Shape
from keyrng._src.picks.sum_tree import LENIENT_PICK_BY_WEIGHTS
from keyrng._src.samplers.continuous.truncated_normal import truncated_normal
from keyrng._src.samplers.continuous.vonmises import vonmises
from keyrng._src.samplers.discrete.binomial import binomial as binomial
from keyrng._src.samplers.multivariate.multinomial import multinomial

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

_UTIL, _TRUNCATED = "numpyro.distributions.util", "numpyro.distributions.truncated"


def _binomial(
    result: Result, key: jax.Array, p: jax.Array, n: jax.Array, shape: Shape
) -> jax.Array:
    # NumPyro gives 0 for invalid parameters, and takes a p above 1 for 1.
    n, p = jnp.where(n > 0, n, 0), jnp.where(jnp.isfinite(p), jnp.clip(p, 0, 1), 0)
    if n.dtype.itemsize <= 4 and not jnp.issubdtype(n.dtype, np.floating):
        return binomial(key, n, p, result.shape, int).astype(result.dtype)
    return large_counts.binomial(key, n, p, result.shape, jnp.result_type(float)).astype(
        result.dtype
    )


def _multinomial(
    result: Result, key: jax.Array, p: jax.Array, n: jax.Array, n_max: int, shape: Shape
) -> jax.Array:
    # A row without probabilities has all its counts in the first category.
    p = jnp.maximum(p.astype(jnp.result_type(float)), 0)
    total = p.sum(-1, keepdims=True)
    p, first = aligned(p, jnp.arange(p.shape[-1]) == 0)
    p = jnp.where((total > 0) & (total < np.inf), p, first.astype(p.dtype))
    n = jnp.broadcast_to(jnp.maximum(n, 0), result.shape[:-1])
    return multinomial(key, n, p, dtype=int).astype(result.dtype)


def _categorical(result: Result, key: jax.Array, p: jax.Array, shape: Shape) -> jax.Array:
    picks = lenient_picks(key, p, shape=result.shape, operation=LENIENT_PICK_BY_WEIGHTS)
    has_nan, picks = aligned(jnp.isnan(p).any(-1), picks)
    return jnp.where(has_nan, 0, picks).astype(result.dtype)


def _von_mises(
    result: Result, key: jax.Array, concentration: jax.Array, shape: Shape, dtype: np.dtype
) -> jax.Array:
    return vonmises(key, 0.0, concentration, result.shape, result.dtype)


def _require_normal_base(arguments: Arguments) -> None:
    base, normal = vars(arguments["self"]).get("base_dist"), sys.modules[_TRUNCATED].Normal
    if type(base) is not normal:
        raise Fallback(Reason.OVERRIDE if isinstance(base, normal) else Reason.OPTION)


def _truncated_normal(
    result: Result, self: "Distribution", key: jax.Array, sample_shape: Shape
) -> jax.Array:
    bounds = getattr(self, "low", -np.inf), getattr(self, "high", np.inf)
    parameters = self.base_dist.loc, self.base_dist.scale, *bounds
    loc, scale, low, high = aligned(*(jnp.asarray(x).astype(result.dtype) for x in parameters))
    # NumPyro draws between reversed bounds too.
    low, high = jnp.where(high < low, high, low), jnp.where(high < low, low, high)

    def standard(bound: jax.Array) -> jax.Array:
        # An infinite bound would make every derivative NaN.
        is_open = jnp.isinf(bound)
        return jnp.where(is_open, bound, (jnp.where(is_open, 0, bound) - loc) / abs(scale))

    draws = truncated_normal(key, standard(low), standard(high), result.shape, result.dtype)
    loc, scale, low, high, draws = aligned(loc, scale, low, high, draws)
    values = loc + abs(scale) * draws
    return jnp.where(values < low, low, jnp.where(values > high, high, values))


_TAILS = "_tail_prob_at_low", "_tail_prob_at_high"
_SIDES = {
    "Left": ("low", *_TAILS),
    "Right": ("high", "_cdf_at_high"),
    "TwoSided": ("low", "high", *_TAILS),
}

PATCHES = [
    Patch(_UTIL, "_binomial", _binomial, "Binomial", arrays=("p", "n")),
    Patch(_UTIL, "_multinomial", _multinomial, "Multinomial", arrays=("p", "n")),
    Patch(_UTIL, "_categorical", _categorical, "Categorical", arrays=("p",)),
    Patch(_UTIL, "_von_mises_centered", _von_mises, "VonMises", arrays=("concentration",)),
    *(
        Patch(
            _TRUNCATED,
            f"{side}TruncatedDistribution.sample",
            _truncated_normal,
            "TruncatedDistribution",
            before_jit=_require_normal_base,
            needs=("Normal",),
            attributes=("base_dist", "batch_shape", "icdf", *own),
        )
        for side, own in _SIDES.items()
    ),
]
