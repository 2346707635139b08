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
from keyrng._src.laws.exponential import EXPONENTIAL, exponential_quantile
from keyrng._src.laws.law import WIDE_FLOATS, Kernels, Law
from keyrng._src.laws.truncated import TRUNCATED_NORMAL
from keyrng._src.laws.uniform import SIGNED
from keyrng._src.numerics.ranges import at_least_tiny, made_finite


@dataclass(frozen=True)
class Inversion:
    """A law's definition as `quantile(standard, *parameters)`, which can be differentiated.

    `standard` follows the base law. A derivative draws that in this law's place, and so the more
    of the work its kernel does, the less is left to jnp.
    """

    quantile: Callable[..., jax.Array]
    base: Law = SIGNED
    base_parameters: tuple[float, ...] = ()

    def __call__(self, stream: Stream, dtype: np.dtype, *parameters: jax.Array) -> jax.Array:
        fixed = (jnp.full((1,) * len(stream.shape), x, dtype) for x in self.base_parameters)
        return self.quantile(self.base.define(stream, dtype, *fixed), *parameters)


def _or_nan(parameter: jax.Array) -> jax.Array:
    return jnp.where(parameter >= 0, parameter, np.nan)


def _laplace(signed: jax.Array) -> jax.Array:
    """Mirrored, as JAX's is."""
    return jnp.copysign(accuracy.log(2 * abs(signed)), signed)


def _logistic(signed: jax.Array) -> jax.Array:
    return jnp.copysign(accuracy.log(abs(signed) / (1 - abs(signed))), -signed)


def _rayleigh(signed: jax.Array, scale: jax.Array) -> jax.Array:
    return _or_nan(scale) * jnp.sqrt(2 * exponential_quantile(-signed))


def _pareto(exponential: jax.Array, b: jax.Array) -> jax.Array:
    return accuracy.exp(exponential * (1 / at_least_tiny(_or_nan(b))))


def _weibull(exponential: jax.Array, scale: jax.Array, concentration: jax.Array) -> jax.Array:
    # The power is applied in two halves, since it may overflow where the result does not.
    half_power = 0.5 / at_least_tiny(_or_nan(concentration))
    root = made_finite(accuracy.exp(accuracy.log(exponential) * half_power))
    root = jnp.where((scale == np.inf) & (root == 0), 1, root)
    return _or_nan(scale) * root * root


def _lognormal(normal: jax.Array, sigma: jax.Array) -> jax.Array:
    return accuracy.exp(made_finite(sigma) * normal)


def _law(name: str, inversion: Inversion, drift: float, *ranges: tuple[float, float]) -> Law:
    """The drift holds for parameters in the ranges, with which the kernels are checked."""

    def parameters(unit: np.ndarray, dtype: np.dtype) -> Sequence[np.ndarray]:
        return [(low * (high / low) ** unit).astype(dtype) for low, high in ranges]

    return Law(name, inversion, Kernels(WIDE_FLOATS, parameters, drift))


LAPLACE = _law("laplace", Inversion(_laplace), 8)
LOGISTIC = _law("logistic", Inversion(_logistic), 8)
RAYLEIGH = _law("rayleigh", Inversion(_rayleigh), 8, (0.1, 100))
PARETO = _law("pareto", Inversion(_pareto, EXPONENTIAL), 32, (4, 100))
WEIBULL = _law("weibull", Inversion(_weibull, EXPONENTIAL), 32, (0.1, 100), (1, 10))
# Unlike NORMAL, the truncated normal has the whole word in its tails.
LOGNORMAL = _law(
    "lognormal", Inversion(_lognormal, TRUNCATED_NORMAL, (-np.inf, np.inf)), 32, (0.01, 0.5)
)
