"""NumPyro's binomial, multinomial, categorical, von Mises and truncated normal draws."""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import keyrng
from keyrng._src.acceleration.patching import large_counts
from keyrng._src.acceleration.patching.adapters import aligned
from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.acceleration.patching.libraries.patching import function_patch, method_patch
from keyrng._src.acceleration.patching.picks import lenient_picks
from keyrng._src.acceleration.patching.serving import require_served_key
from keyrng._src.arguments import Shape, unchecked_values
from keyrng._src.picks.sum_tree import LENIENT_PICK_BY_WEIGHTS

_UTIL, _TRUNCATED = "numpyro.distributions.util", "numpyro.distributions.truncated"


def _binomial(result: Any, key: jax.Array, p: jax.Array, n: jax.Array, shape: Shape) -> jax.Array:
    # NumPyro gives 0 for invalid parameters, and takes a p above 1 for 1.
    n, p = jnp.where(n > 0, n, 0), jnp.where(jnp.isfinite(p), jnp.clip(p, 0, 1), 0)
    if n.dtype.itemsize <= 4 and not jnp.issubdtype(n.dtype, np.floating):
        return keyrng.binomial(key, n, p, result.shape, int).astype(result.dtype)
    return large_counts.binomial(key, n, p, result.shape, jnp.result_type(float)).astype(
        result.dtype
    )


def _multinomial(
    result: Any, key: jax.Array, p: jax.Array, n: jax.Array, n_max: int, shape: Shape
) -> jax.Array:
    # A row without probabilities has all its counts in the first category.
    p = jnp.maximum(p.astype(jnp.result_type(float)), 0)
    total = p.sum(-1, keepdims=True)
    p, first = aligned(p, jnp.arange(p.shape[-1]) == 0)
    p = jnp.where((total > 0) & (total < np.inf), p, first.astype(p.dtype))
    n = jnp.broadcast_to(jnp.maximum(n, 0), result.shape[:-1])
    return keyrng.multinomial(key, n, p, dtype=int).astype(result.dtype)


def _categorical(result: Any, key: jax.Array, p: jax.Array, shape: Shape) -> jax.Array:
    picks = lenient_picks(key, p, shape=result.shape, operation=LENIENT_PICK_BY_WEIGHTS)
    has_nan, picks = aligned(jnp.isnan(p).any(-1), picks)
    return jnp.where(has_nan, 0, picks).astype(result.dtype)


def _von_mises(
    result: Any, key: jax.Array, concentration: jax.Array, shape: Shape, dtype: Any
) -> jax.Array:
    return keyrng.vonmises(key, 0.0, concentration, result.shape, result.dtype)


def _truncated_sample(self: Any, key: jax.Array, sample_shape: Shape = ()) -> jax.Array:
    if type(self.base_dist) is not sys.modules[_TRUNCATED].Normal:
        raise Fallback(Reason.OPTION)
    require_served_key(key)
    bounds = getattr(self, "low", -np.inf), getattr(self, "high", np.inf)
    normal = self.base_dist
    return _truncated_normal(
        key, normal.loc, normal.scale, *bounds, sample_shape + self.batch_shape
    )


@jax.jit(static_argnums=5)
def _truncated_normal(
    key: jax.Array, loc: Any, scale: Any, low: Any, high: Any, shape: Shape
) -> Any:
    dtype = jnp.result_type(float)
    loc, scale, low, high = aligned(*(x.astype(dtype) for x in (loc, scale, low, high)))
    # NumPyro draws between reversed bounds too.
    low, high = jnp.where(high < low, high, low), jnp.where(high < low, low, high)

    def standard(bound: jax.Array) -> jax.Array:
        # An infinite bound would make every derivative NaN.
        is_open = jnp.isinf(bound)
        return jnp.where(is_open, bound, (jnp.where(is_open, 0, bound) - loc) / abs(scale))

    with unchecked_values():
        draws = keyrng.truncated_normal(key, standard(low), standard(high), shape, dtype)
    loc, scale, low, high, draws = aligned(loc, scale, low, high, draws)
    values = loc + abs(scale) * draws
    return jnp.where(values < low, low, jnp.where(values > high, high, values))


PATCHES = [
    function_patch(_UTIL, "_binomial", _binomial, "Binomial", key="key", arrays="p n"),
    function_patch(_UTIL, "_multinomial", _multinomial, "Multinomial", key="key", arrays="p n"),
    function_patch(_UTIL, "_categorical", _categorical, "Categorical", key="key", arrays="p"),
    function_patch(
        _UTIL, "_von_mises_centered", _von_mises, "VonMises", key="key", arrays="concentration"
    ),
    *(
        method_patch(
            _TRUNCATED,
            f"{side}TruncatedDistribution.sample",
            _truncated_sample,
            "TruncatedDistribution",
            needs=f"Normal base_dist {bounds}",
        )
        for side, bounds in {"Left": "low", "Right": "high", "TwoSided": "low high"}.items()
    ),
]
