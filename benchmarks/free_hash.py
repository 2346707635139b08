"""A stand-in for JAX's ThreeFry of a dozen operations. It bounds what faster bits could win.

Its bits are just random enough for a program to take its usual number of steps.
"""

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.jax_support.internals.lowering import Override, lower_fun


def _mixed(*words: jax.Array) -> list[jax.Array]:
    first_key, second_key, high, low = jnp.broadcast_arrays(*words)
    a, b = first_key + high, second_key + low
    for factor in 0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35:
        product = (b ^ (b >> 16)) * np.uint32(factor)
        a, b = b + np.uint32(factor), a ^ product ^ (product >> 15)
    return [a, b]


FREE_HASH = Override(
    "a free hash", "threefry2x32", lambda _, ctx, *words: lower_fun(_mixed)(ctx, *words)
)
