"""A Gibbs sampler as users write it with jax.random and NumPyro. It knows nothing of keyrng."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from whole_programs import Program

DF, LIMIT, LEAST_PRECISION = 4.0, 0.5, 0.1


def by_gibbs() -> Program:
    """100 sweeps of a regression with t errors, on 1000 outcomes that are cut off at a limit."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1000, 5)).astype(np.float32)
    observed = np.minimum(features.sum(1) + rng.standard_t(DF, 1000), LIMIT).astype(np.float32)

    def sweep(state: tuple, key: jax.Array) -> tuple:
        slopes, precision = state
        keys, fitted = jax.random.split(key, 4), features @ slopes
        beyond = dist.TruncatedDistribution(dist.StudentT(DF, fitted, precision**-0.5), LIMIT)
        outcomes = jnp.where(observed < LIMIT, observed, beyond.sample(keys[0]))
        squares = (outcomes - fitted) ** 2
        weights = jax.random.gamma(keys[1], (DF + 1) / 2, (1000,)) * 2 / (DF + precision * squares)
        rate = weights @ squares / 2
        precision = dist.TruncatedGamma(500.0, rate, low=LEAST_PRECISION).sample(keys[2])
        weighted = features.T * weights * precision
        covariance = jnp.linalg.inv(weighted @ features)
        slopes = jax.random.multivariate_normal(
            keys[3], covariance @ weighted @ outcomes, covariance
        )
        return (slopes, precision), (slopes.mean(), precision)

    def chain(key: jax.Array) -> list[jax.Array]:
        _, traces = jax.lax.scan(sweep, (jnp.ones(5), jnp.ones(())), jax.random.split(key, 100))
        return [trace.mean() for trace in traces]

    return (chain,)
