"""The derivatives of gamma draws, as laws that read no stream, so that they can have kernels.

The parameters of each are a shape and a draw of it.
"""

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.generators.stream import Stream
from keyrng._src.laws.law import WIDE_FLOATS, Kernels, Law
from keyrng._src.numerics.gamma_slope import relative_log_slope, value_slope


def _of_value(stream: Stream, dtype: np.dtype, a: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.broadcast_to(value_slope(a, x), stream.shape)


def _of_relative_log(stream: Stream, dtype: np.dtype, a: jax.Array, log: jax.Array) -> jax.Array:
    return jnp.broadcast_to(relative_log_slope(a, log), stream.shape)


def _relative_logs(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    return [(0.1 * 1e3**unit).astype(dtype), (1000 * unit % 1 * 8 - 6).astype(dtype)]


def _values(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    a, log = _relative_logs(unit, dtype)
    return [a, np.maximum(a, 1) * np.exp(log)]


# The series cancels where it hands over to the continued fraction, which magnifies rounding.
VALUE_SLOPE = Law("gamma_slope", _of_value, Kernels(WIDE_FLOATS, _values, drift=256), is_long=True)
RELATIVE_LOG_SLOPE = Law(
    "gamma_relative_log_slope",
    _of_relative_log,
    Kernels(WIDE_FLOATS, _relative_logs, drift=256),
    is_long=True,
)
