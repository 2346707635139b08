"""The exponential and Gumbel laws, in float32 and float64. csrc/laws/exponential.h is the twin."""

import jax
import jax.numpy as jnp

from keyrng.laws.law import WIDE_FLOATS, Kernels, Law
from keyrng.laws.uniform import SIGNED


def exponential_quantile(signed: jax.Array) -> jax.Array:
    """-log(1 - u), to full relative precision at both ends. It is positive and finite."""
    above = jnp.where(signed > 0, 1 - signed, -signed)
    # Adding back what the subtraction rounded off does the work of a second, log1p, branch.
    return jnp.where(signed > 0, (above - 1) + signed, 0) - jnp.log(above)


def gumbel_quantile(signed: jax.Array) -> jax.Array:
    """-log(-log(u))."""
    return -jnp.log(exponential_quantile(-signed))


_KERNELS = Kernels(WIDE_FLOATS, drift=8)
EXPONENTIAL = Law("exponential", lambda *draw: exponential_quantile(SIGNED.define(*draw)), _KERNELS)
GUMBEL = Law("gumbel", lambda *draw: gumbel_quantile(SIGNED.define(*draw)), _KERNELS)
