"""BlackJAX's systematic, stratified and multinomial resampling."""

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.acceleration.patching.patch import Patch, Result
from keyrng._src.arguments import working_dtype
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.keys.source import Source
from keyrng._src.laws.integers import BITS
from keyrng._src.picks.primitive import on_rows
from keyrng._src.picks.resample import Method, resample
from keyrng._src.picks.scores import as_scores
from keyrng._src.picks.sum_tree import SORTED_PICKS
from keyrng._src.samplers.compiled import compiled

_MODULE = "blackjax.smc.resampling"


def _require_one_axis(weights: jax.Array) -> None:
    if weights.ndim != 1 or weights.shape == (0,):
        raise Fallback(Reason.SHAPE)


def _as_blackjax(result: Result, weights: jax.Array, ancestors: jax.Array) -> jax.Array:
    """Without any weight, BlackJAX answers with the first NaN, or else with the last particle."""
    last = len(weights) - 1
    stand_in = jnp.where(jnp.isnan(weights), jnp.arange(last + 1), last).min()
    return jnp.where((weights > 0).any(), ancestors.astype(int), stand_in).astype(result.dtype)


def _evenly(
    result: Result, rng_key: jax.Array, weights: jax.Array, num_samples: int, is_systematic: bool
) -> jax.Array:
    _require_one_axis(weights)
    log_weights = accuracy.log(weights.astype(working_dtype(weights.dtype)))
    method: Method = "systematic" if is_systematic else "stratified"
    return _as_blackjax(result, weights, resample(rng_key, log_weights, num_samples, method))


def _multinomial(
    result: Result, rng_key: jax.Array, weights: jax.Array, num_samples: int
) -> jax.Array:
    _require_one_axis(weights)
    ancestors = _sorted_picks(rng_key, jnp.where(weights > 0, weights, 0), count=num_samples)
    return _as_blackjax(result, weights, ancestors)


@compiled
def _sorted_picks(source: Source, weights: jax.Array, *, count: int) -> jax.Array:
    words = source.draw(BITS, (2 * count,), np.uint32)
    return on_rows(SORTED_PICKS, as_scores(weights), words, width=count)


PATCHES = [
    Patch(
        _MODULE,
        "_systematic_or_stratified",
        _evenly,
        "resampling",
        key="rng_key",
        arrays=("weights",),
    ),
    Patch(_MODULE, "multinomial", _multinomial, "resampling", key="rng_key", arrays=("weights",)),
]
