"""Matrix products that keep all their digits, and their speed."""

import functools

import jax
import jax.numpy as jnp
from jax import lax


def full_precision_einsum(subscripts: str, *operands: jax.Array) -> jax.Array:
    """`jnp.einsum` in the precision of its operands.

    A GPU's default for float32 keeps only ten bits. A CPU's keeps all, and asking it for more makes
    a product in a loop ten times as slow. Needed on JAX 0.12.2, and not on 0.10.2.
    """
    product = functools.partial(jnp.einsum, subscripts)
    return lax.platform_dependent(
        *operands,
        cpu=functools.partial(product, precision="default"),
        default=functools.partial(product, precision="highest"),
    )
