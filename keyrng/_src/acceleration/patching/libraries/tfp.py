"""TensorFlow Probability's Poisson, binomial, multinomial and gamma draws on JAX.

Its other distributions build on these.
"""

import sys
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from keyrng._src.acceleration.patching import large_counts
from keyrng._src.acceleration.patching.parameters import (
    aligned,
    binomial_chance,
    moves_counts,
    rarer_by_logits,
    successes,
    whole,
)
from keyrng._src.acceleration.patching.patch import Patch, Result
from keyrng._src.arguments import Shape, working_dtype
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.samplers.continuous.gamma import gamma, loggamma

if TYPE_CHECKING:
    from tensorflow_probability.substrates.jax.distributions import Distribution

_DISTRIBUTIONS = "tensorflow_probability.substrates.jax.distributions"
_BINOMIAL, _MULTINOMIAL = f"{_DISTRIBUTIONS}.binomial", f"{_DISTRIBUTIONS}.multinomial"
_BACKEND = "tensorflow_probability.python.internal.backend.jax.random_generators"


def _poisson(
    result: Result,
    shape: Shape,
    rates: jax.Array | None,
    log_rates: jax.Array | None,
    output_dtype: DTypeLike,
    seed: jax.Array,
    name: str | None,
) -> jax.Array:
    if rates is None:
        assert log_rates is not None
        rates = accuracy.exp(log_rates.astype(working_dtype(log_rates.dtype)))
    return large_counts.poisson(seed, rates, result.shape).astype(result.dtype)


def _backend_poisson(
    result: Result,
    lam: jax.Array,
    seed: jax.Array,
    shape: Shape,
    dtype: DTypeLike,
    name: str | None,
    max_iters: int | None,
) -> jax.Array:
    # This one, which `NegativeBinomial` calls, marks an invalid rate with -1.
    counts = large_counts.poisson(seed, lam, result.shape)
    return jnp.where(jnp.isnan(counts), -1, counts).astype(result.dtype)


def _binomial(
    result: Result,
    shape: Shape,
    counts: jax.Array,
    probs: jax.Array,
    output_dtype: DTypeLike,
    seed: jax.Array,
    name: str | None,
) -> jax.Array:
    # Without trials the count is 0, and a probability outside [0, 1] counts as the nearer end.
    counts, probs = aligned(whole(counts), probs)
    n, p = jnp.where(counts > 0, counts, 0), jnp.where(counts > 0, jnp.clip(probs, 0, 1), 0)
    return large_counts.binomial(seed, n, p, result.shape, working_dtype(p.dtype)).astype(
        result.dtype
    )


def _array(parameter: object) -> jax.Array:
    """A parameter may be one of TFP's variables, or be computed from one when it is needed."""
    return sys.modules[_BINOMIAL].tf.convert_to_tensor(parameter)


def _binomial_sample(self: "Distribution", n: int, seed: jax.Array) -> jax.Array:
    """TFP's own steps, but with failures drawn where the chance of success rounds too far."""
    library = sys.modules[_BINOMIAL]
    seed, trials = library.samplers.sanitize_seed(seed, salt="binomial"), _array(self._total_count)
    if self._logits is None:
        return library._random_binomial((n,), trials, _array(self._probs), self.dtype, seed)[0]
    p, logits = self._probs_parameter_no_checks(), _array(self._logits)
    trials, chance, is_failure = _by_logits(trials, p, logits)
    counts = library._random_binomial((n,), trials, chance, chance.dtype, seed)[0]
    return successes(trials, is_failure, counts).astype(self.dtype)


@jax.jit
def _by_logits(trials: jax.Array, p: jax.Array, logits: jax.Array) -> tuple[jax.Array, ...]:
    chance, is_failure = binomial_chance(trials, p, rarer_by_logits(logits))
    return whole(trials.astype(chance.dtype)), chance, is_failure


def _multinomial_sample(self: "Distribution", n: int, seed: jax.Array) -> jax.Array:
    trials = whole(_array(self.total_count)).astype(np.int32)
    return _iterated_binomials(n, self._probs_parameter_no_checks(), trials, self.dtype, seed)


def _multinomial_by_logits(
    num_samples: int,
    num_classes: int,
    logits: jax.Array,
    num_trials: jax.Array,
    dtype: DTypeLike,
    seed: jax.Array,
) -> jax.Array:
    probs = sys.modules[_MULTINOMIAL].tf.math.softmax(logits)
    return _iterated_binomials(num_samples, probs, num_trials, dtype, seed)


def _iterated_binomials(
    size: int, probs: jax.Array, trials: jax.Array, dtype: DTypeLike, seed: jax.Array
) -> jax.Array:
    """TFP's own method, which finds the chance that is left by subtracting from 1.

    That rounds away small chances at the end. Where this matters, the likeliest goes last.
    """
    draw = sys.modules[_MULTINOMIAL]._sample_multinomial_as_iterated_binomial
    partner = _partner_of_last(probs, trials)
    counts = draw(size, probs.shape[-1], _swapped(probs, partner), trials, dtype, seed)
    return _swapped(counts, partner)


@jax.jit
def _partner_of_last(probs: jax.Array, trials: jax.Array) -> jax.Array:
    trials, last = aligned(trials, probs[..., -1].astype(working_dtype(probs.dtype)))
    is_rounded = moves_counts(trials, last, float(jnp.finfo(probs.dtype).eps) / 2)
    is_rounded, likeliest = aligned(is_rounded, probs.argmax(-1))
    return jnp.where(is_rounded, likeliest, probs.shape[-1] - 1)


@jax.jit
def _swapped(rows: jax.Array, partner: jax.Array) -> jax.Array:
    """The rows, each with its last entry and that at `partner` exchanged."""
    rows, partner, index = aligned(rows, partner[..., None], jnp.arange(rows.shape[-1]))
    is_partner = index == partner
    moved = jnp.where(is_partner, rows, 0).sum(-1, dtype=rows.dtype, keepdims=True)
    return jnp.where(is_partner, rows[..., -1:], jnp.where(index == index.size - 1, moved, rows))


def _gamma(
    result: Result,
    shape: Shape,
    concentration: jax.Array,
    rate: jax.Array | None,
    log_rate: jax.Array | None,
    seed: jax.Array,
    log_space: bool,
) -> jax.Array:
    work = working_dtype(result.dtype)
    if not log_space:
        return _plain_gamma(
            result, seed, concentration, accuracy.exp(log_rate) if log_rate is not None else rate
        )
    logs = loggamma(seed, concentration, result.shape, work)
    if log_rate is None and rate is not None:
        log_rate = accuracy.log(rate.astype(work))
    if log_rate is not None:
        logs = jnp.subtract(*aligned(logs, log_rate.astype(work)))
    return logs.astype(result.dtype)


def _plain_gamma(
    result: Result, seed: jax.Array, concentration: jax.Array, rate: jax.Array | None
) -> jax.Array:
    """Not through the logarithm, which would round large values. TFP's are never 0."""
    values = gamma(seed, concentration, result.shape, working_dtype(result.dtype))
    if rate is not None:
        values, rate = aligned(values, rate.astype(values.dtype))
        values = jnp.where(rate == 0, np.inf, values / jnp.where(rate > 0, rate, np.nan))
    values = values.astype(result.dtype)
    return jnp.where(values == 0, jnp.finfo(result.dtype).tiny, values)


PATCHES = [
    Patch(
        f"{_DISTRIBUTIONS}.poisson",
        "_random_poisson_noncpu",
        _poisson,
        "Poisson",
        key="seed",
        arrays=("rates", "log_rates"),
    ),
    Patch(_BACKEND, "_poisson_jax_impl", _backend_poisson, "Poisson", key="seed", arrays=("lam",)),
    Patch(
        _BINOMIAL,
        "_random_binomial_noncpu",
        _binomial,
        "Binomial",
        key="seed",
        arrays=("counts", "probs"),
    ),
    Patch(
        _BINOMIAL,
        "Binomial._sample_n",
        _binomial_sample,
        "Binomial",
        key="seed",
        jit=False,
        needs=("_random_binomial", "samplers", "tf"),
        attributes=("_total_count", "_logits", "_probs", "_probs_parameter_no_checks"),
    ),
    Patch(
        _MULTINOMIAL,
        "Multinomial._sample_n",
        _multinomial_sample,
        "Multinomial",
        key="seed",
        jit=False,
        needs=("_sample_multinomial_as_iterated_binomial",),
        attributes=("total_count", "_probs_parameter_no_checks"),
    ),
    Patch(
        _MULTINOMIAL,
        "draw_sample",
        _multinomial_by_logits,
        "Multinomial",
        key="seed",
        jit=False,
        needs=("_sample_multinomial_as_iterated_binomial", "tf"),
    ),
    # This function holds TFP's rule for derivatives, which divides by draws that underflow.
    Patch(
        f"{_DISTRIBUTIONS}.gamma",
        "_random_gamma_gradient",
        _gamma,
        "Gamma",
        key="seed",
        arrays=("concentration", "rate", "log_rate"),
        # The 1 tells TFP's callers that its general method, and not TensorFlow's own, has run.
        after_draw=lambda draws: (draws, jnp.ones((), np.float32)),
    ),
]
