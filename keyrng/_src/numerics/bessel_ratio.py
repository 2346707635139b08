"""The ratio I(d/2, z) / I(d/2 - 1, z) of modified Bessel functions, for d > 0 and z >= 0.

It is Perron's continued fraction, which converges quickly at every order and argument (Gautschi and
Slavik, 1978). With the `remainder` r, the ratio is z / (z + r), and 1 less it is r / (z + r).
"""

import jax
import jax.numpy as jnp
import numpy as np


def remainder(d: jax.Array | float, z: jax.Array) -> jax.Array:
    """It falls from d at z = 0 to (d - 1) / 2."""
    # It has long settled where twice z would overflow.
    z = jnp.minimum(z, float(np.finfo(z.dtype).max) / 8)
    tail = jnp.zeros_like(z)
    for n in range(48 if z.dtype == np.float64 else 22, 0, -1):
        tail = (d + (2 * n - 1)) * (z / (d + n + 2 * z - tail))
    return d - tail
