"""Stochastic rounding as one step, so that its words never pass through memory."""

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.generators.stream import Stream
from keyrng._src.laws.law import Kernels, Law
from keyrng._src.numerics.stochastic_rounding import round_to_float


def _rounded(stream: Stream, dtype: np.dtype, x: jax.Array) -> jax.Array:
    return round_to_float(jnp.broadcast_to(x, stream.shape), stream.words(), dtype)


def _inputs(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    return [np.tan(np.pi * unit).astype(np.float32)]


ROUNDED = Law("rounded", _rounded, Kernels(("bfloat16",), _inputs, platforms=("cpu",)))
"""Its parameter is a float32."""
