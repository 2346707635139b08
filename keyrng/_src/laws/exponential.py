"""The exponential and Gumbel laws, in float32 and float64. csrc/laws/exponential.h is the twin."""

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.generators.stream import Stream
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.law import WIDE_FLOATS, Kernels, Law
from keyrng._src.laws.uniform import SIGNED


def exponential_quantile(signed: jax.Array) -> jax.Array:
    """-log(1 - u), to full relative precision at both ends. It is positive and finite."""
    above = jnp.where(signed > 0, 1 - signed, -signed)
    # Adding back what 1 - u lost to rounding gives the accuracy of log1p with a single logarithm.
    return jnp.where(signed > 0, (above - 1) + signed, 0) - accuracy.log(above)


def gumbel_quantile(signed: jax.Array) -> jax.Array:
    """-log(-log(u))."""
    return -accuracy.log(exponential_quantile(-signed))


def _exponential(stream: Stream, dtype: np.dtype) -> jax.Array:
    return exponential_quantile(SIGNED.define(stream, dtype))


def _gumbel(stream: Stream, dtype: np.dtype) -> jax.Array:
    return gumbel_quantile(SIGNED.define(stream, dtype))


# Short draws take the kernels too: XLA's logarithm would give them other last bits than long ones.
_KERNELS = Kernels(WIDE_FLOATS, drift=8)
EXPONENTIAL = Law("exponential", _exponential, _KERNELS)
GUMBEL = Law("gumbel", _gumbel, _KERNELS)
