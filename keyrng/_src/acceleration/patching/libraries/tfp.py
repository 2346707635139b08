"""TensorFlow Probability's Poisson, binomial and gamma draws on JAX.

Its other distributions build on these. Its own rules for derivatives lie round the gamma draw.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from keyrng._src.acceleration.patching import large_counts
from keyrng._src.acceleration.patching.parameters import aligned
from keyrng._src.acceleration.patching.patch import Patch, Result
from keyrng._src.arguments import Shape, working_dtype
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.samplers.continuous.gamma import gamma, loggamma

_DISTRIBUTIONS = "tensorflow_probability.substrates.jax.distributions"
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
    counts, probs = aligned(counts, probs)
    n, p = jnp.where(counts > 0, counts, 0), jnp.where(counts > 0, jnp.clip(probs, 0, 1), 0)
    return large_counts.binomial(seed, n, p, result.shape, working_dtype(p.dtype)).astype(
        result.dtype
    )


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
        f"{_DISTRIBUTIONS}.binomial",
        "_random_binomial_noncpu",
        _binomial,
        "Binomial",
        key="seed",
        arrays=("counts", "probs"),
    ),
    Patch(
        f"{_DISTRIBUTIONS}.gamma",
        "_random_gamma_noncpu",
        _gamma,
        "Gamma",
        key="seed",
        arrays=("concentration", "rate", "log_rate"),
    ),
]
