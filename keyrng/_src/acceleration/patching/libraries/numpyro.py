"""NumPyro's binomial, multinomial, categorical and von Mises draws."""

import sys
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.acceleration.patching import large_counts
from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.acceleration.patching.lenient_picks import lenient_picks
from keyrng._src.acceleration.patching.parameters import (
    aligned,
    binomial_chance,
    rarer_by_logits,
    successes,
    whole,
)
from keyrng._src.acceleration.patching.patch import Patch, Result
from keyrng._src.arguments import Shape
from keyrng._src.picks.sum_tree import LENIENT_PICK_BY_WEIGHTS
from keyrng._src.samplers.continuous.vonmises import vonmises
from keyrng._src.samplers.discrete.binomial import binomial
from keyrng._src.samplers.multivariate.multinomial import multinomial

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

_PACKAGE = "numpyro.distributions"
_UTIL, _CONJUGATE = f"{_PACKAGE}.util", f"{_PACKAGE}.conjugate"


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


def _binomial_by_logits(
    result: Result, self: "Distribution", key: jax.Array, sample_shape: Shape
) -> jax.Array:
    n = self.total_count.astype(result.dtype)
    chance, is_failure = binomial_chance(n, self.probs, rarer_by_logits(self.logits))
    return successes(n, is_failure, _binomial(result, key, chance, self.total_count, result.shape))


def _beta_binomial(self: "Distribution", key: jax.Array, sample_shape: Shape = ()) -> jax.Array:
    """NumPyro's own steps, but with failures drawn where the chance of success rounds too far."""
    library = sys.modules[_CONJUGATE]
    if type(self._beta) is not library.Beta:
        raise Fallback(Reason.OVERRIDE)
    if not hasattr(self._beta, "_dirichlet"):
        raise Fallback(Reason.MOVED)
    if not library.is_prng_key(key):
        raise Fallback(Reason.ARGUMENT_FORM)
    chance_key, count_key = jax.random.split(key)
    shares, n = self._beta._dirichlet.sample(chance_key, sample_shape), self.total_count
    chance, is_failure = binomial_chance(n, shares[..., 0], shares.min(-1))
    return successes(n, is_failure, library.BinomialProbs(chance, n).sample(count_key))


def _multinomial(
    result: Result, key: jax.Array, p: jax.Array, n: jax.Array, n_max: int, shape: Shape
) -> jax.Array:
    # A row without probabilities has all its counts in the first category.
    p = jnp.maximum(p.astype(jnp.result_type(float)), 0)
    total = p.sum(-1, keepdims=True)
    p, first = aligned(p, jnp.arange(p.shape[-1]) == 0)
    p = jnp.where((total > 0) & (total < np.inf), p, first.astype(p.dtype))
    n = jnp.broadcast_to(jnp.maximum(whole(n), 0), result.shape[:-1])
    return multinomial(key, n, p, dtype=int).astype(result.dtype)


def _categorical(result: Result, key: jax.Array, p: jax.Array, shape: Shape) -> jax.Array:
    picks = lenient_picks(key, p, shape=result.shape, operation=LENIENT_PICK_BY_WEIGHTS)
    has_nan, picks = aligned(jnp.isnan(p).any(-1), picks)
    return jnp.where(has_nan, 0, picks).astype(result.dtype)


def _von_mises(
    result: Result, key: jax.Array, concentration: jax.Array, shape: Shape, dtype: np.dtype
) -> jax.Array:
    return vonmises(key, 0.0, concentration, result.shape, result.dtype)


PATCHES = [
    Patch(_UTIL, "_binomial", _binomial, "Binomial", arrays=("p", "n")),
    Patch(_UTIL, "_multinomial", _multinomial, "Multinomial", arrays=("p", "n")),
    Patch(_UTIL, "_categorical", _categorical, "Categorical", arrays=("p",)),
    Patch(_UTIL, "_von_mises_centered", _von_mises, "VonMises", arrays=("concentration",)),
    Patch(
        f"{_PACKAGE}.discrete",
        "BinomialLogits.sample",
        _binomial_by_logits,
        "Binomial",
        attributes=("logits", "probs", "total_count", "batch_shape"),
    ),
    Patch(
        _CONJUGATE,
        "BetaBinomial.sample",
        _beta_binomial,
        "BetaBinomial",
        jit=False,
        needs=("Beta", "BinomialProbs", "is_prng_key"),
        attributes=("_beta", "total_count"),
    ),
]
