"""Laws that are a closed form of one `SIGNED` uniform. csrc/laws/quantiles.h is the twin.

Invalid parameters give NaN.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.generators.stream import Stream
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.exponential import exponential_quantile
from keyrng._src.laws.law import WIDE_FLOATS, Kernels, Law
from keyrng._src.laws.truncated import long_normal
from keyrng._src.laws.uniform import SIGNED
from keyrng._src.numerics.ranges import at_least_tiny, made_finite


@dataclass(frozen=True)
class Inversion:
    """A law's definition from `quantile(signed, *parameters)`, which can be differentiated."""

    quantile: Callable[..., jax.Array]

    def __call__(self, stream: Stream, dtype: np.dtype, *parameters: jax.Array) -> jax.Array:
        return self.quantile(SIGNED.define(stream, dtype), *parameters)


def _or_nan(parameter: jax.Array) -> jax.Array:
    return jnp.where(parameter >= 0, parameter, np.nan)


def _laplace(signed: jax.Array) -> jax.Array:
    """Mirrored, as JAX's is."""
    return jnp.copysign(accuracy.log(2 * abs(signed)), signed)


def _logistic(signed: jax.Array) -> jax.Array:
    return jnp.copysign(accuracy.log(abs(signed) / (1 - abs(signed))), -signed)


def _rayleigh(signed: jax.Array, scale: jax.Array) -> jax.Array:
    return _or_nan(scale) * jnp.sqrt(2 * exponential_quantile(-signed))


def _pareto(signed: jax.Array, b: jax.Array) -> jax.Array:
    return accuracy.exp(exponential_quantile(signed) * (1 / at_least_tiny(_or_nan(b))))


def _weibull(signed: jax.Array, scale: jax.Array, concentration: jax.Array) -> jax.Array:
    # The power is applied in two halves, since it may overflow where the result does not.
    half_power = 0.5 / at_least_tiny(_or_nan(concentration))
    root = made_finite(accuracy.exp(accuracy.log(exponential_quantile(signed)) * half_power))
    root = jnp.where((scale == np.inf) & (root == 0), 1, root)
    return _or_nan(scale) * root * root


def _lognormal(signed: jax.Array, sigma: jax.Array) -> jax.Array:
    return accuracy.exp(made_finite(sigma) * long_normal(signed))


def _law(name: str, quantile: Callable, drift: float, *ranges: tuple[float, float]) -> Law:
    """The drift holds for parameters in the ranges, with which the kernels are checked."""

    def parameters(unit: np.ndarray, dtype: np.dtype) -> Sequence[np.ndarray]:
        return [(low * (high / low) ** unit).astype(dtype) for low, high in ranges]

    # Short draws take the kernels too, so that they have the last bits of long ones.
    return Law(name, Inversion(quantile), Kernels(WIDE_FLOATS, parameters, drift), tiny=0)


LAPLACE = _law("laplace", _laplace, 8)
LOGISTIC = _law("logistic", _logistic, 8)
RAYLEIGH = _law("rayleigh", _rayleigh, 8, (0.1, 100))
PARETO = _law("pareto", _pareto, 32, (4, 100))
WEIBULL = _law("weibull", _weibull, 32, (0.1, 100), (1, 10))
LOGNORMAL = _law("lognormal", _lognormal, 32, (0.01, 0.5))
