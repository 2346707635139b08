"""TensorFlow Probability's Poisson, binomial and gamma draws on JAX.

Its other distributions build on these. Its own rules for derivatives lie round the gamma draw.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import keyrng
from keyrng._src.acceleration.patching import large_counts
from keyrng._src.acceleration.patching.adapters import aligned
from keyrng._src.acceleration.patching.libraries.patching import function_patch
from keyrng._src.arguments import working_dtype
from keyrng._src.jax_support.workarounds import accuracy

_DISTRIBUTIONS = "tensorflow_probability.substrates.jax.distributions"
_BACKEND = "tensorflow_probability.python.internal.backend.jax.random_generators"


def _poisson(
    result: Any,
    shape: Any,
    rates: Any = None,
    log_rates: Any = None,
    output_dtype: Any = None,
    seed: Any = None,
    name: Any = None,
) -> jax.Array:
    rates = (
        accuracy.exp(log_rates.astype(working_dtype(log_rates.dtype))) if rates is None else rates
    )
    return large_counts.poisson(seed, rates, result.shape).astype(result.dtype)


def _backend_poisson(
    result: Any, lam: jax.Array, seed: jax.Array, shape: Any, dtype: Any, name: Any, max_iters: Any
) -> jax.Array:
    # This one, which `NegativeBinomial` calls, marks an invalid rate with -1.
    counts = large_counts.poisson(seed, lam, result.shape)
    return jnp.where(jnp.isnan(counts), -1, counts).astype(result.dtype)


def _binomial(
    result: Any,
    shape: Any,
    counts: jax.Array,
    probs: jax.Array,
    output_dtype: Any = None,
    seed: Any = None,
    name: Any = None,
) -> jax.Array:
    # Without trials the count is 0, and a probability outside [0, 1] counts as the nearer end.
    counts, probs = aligned(counts, probs)
    n, p = jnp.where(counts > 0, counts, 0), jnp.where(counts > 0, jnp.clip(probs, 0, 1), 0)
    return large_counts.binomial(seed, n, p, result.shape, working_dtype(p.dtype)).astype(
        result.dtype
    )


def _gamma(
    result: Any,
    shape: Any,
    concentration: jax.Array,
    rate: Any = None,
    log_rate: Any = None,
    seed: Any = None,
    log_space: bool = False,
) -> jax.Array:
    work = working_dtype(result.dtype)
    if not log_space:
        return _plain_gamma(
            result, seed, concentration, accuracy.exp(log_rate) if log_rate is not None else rate
        )
    logs = keyrng.loggamma(seed, concentration, result.shape, work)
    if rate is not None or log_rate is not None:
        shift = accuracy.log(rate.astype(work)) if log_rate is None else log_rate.astype(work)
        logs = jnp.subtract(*aligned(logs, shift))
    return logs.astype(result.dtype)


def _plain_gamma(result: Any, seed: jax.Array, concentration: jax.Array, rate: Any) -> jax.Array:
    """Not through the logarithm, which would round large values. TFP's are never 0."""
    values = keyrng.gamma(seed, concentration, result.shape, working_dtype(result.dtype))
    if rate is not None:
        values, rate = aligned(values, rate.astype(values.dtype))
        values = jnp.where(rate == 0, np.inf, values / jnp.where(rate > 0, rate, np.nan))
    values = values.astype(result.dtype)
    return jnp.where(values == 0, jnp.finfo(result.dtype).tiny, values)


PATCHES = [
    function_patch(
        f"{_DISTRIBUTIONS}.poisson",
        "_random_poisson_noncpu",
        _poisson,
        "Poisson",
        key="seed",
        arrays="rates log_rates",
    ),
    function_patch(
        _BACKEND, "_poisson_jax_impl", _backend_poisson, "Poisson", key="seed", arrays="lam"
    ),
    function_patch(
        f"{_DISTRIBUTIONS}.binomial",
        "_random_binomial_noncpu",
        _binomial,
        "Binomial",
        key="seed",
        arrays="counts probs",
    ),
    function_patch(
        f"{_DISTRIBUTIONS}.gamma",
        "_random_gamma_noncpu",
        _gamma,
        "Gamma",
        key="seed",
        arrays="concentration rate log_rate",
    ),
]
