"""One step of a draw down a tree of sums. csrc/cpu/picks/levels.h is the twin."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.laws.permutation import scramble
from keyrng._src.laws.uniform import signed_float


def entries_at(table: jax.Array, index: jax.Array) -> jax.Array:
    return jnp.take_along_axis(
        table, index, -1, mode="promise_in_bounds", wrap_negative_indices=False
    )


def positions_in(array: jax.Array) -> jax.Array:
    return lax.broadcasted_iota(np.int32, array.shape, array.ndim - 1)


def partner_weight(weight: jax.Array, position: jax.Array, size: Any) -> jax.Array:
    """Entry i of a level pairs with entry i + size // 2. If the size is odd, entry 0 is alone."""
    return jnp.where(position < size % 2, 0, weight)


def partner_share(own: jax.Array, partner: jax.Array) -> jax.Array:
    """The partner's share of a pair, less 1 if it is over half: like a value of the law SIGNED."""
    lesser = jnp.minimum(own, partner) / (own + partner)
    return jnp.where(partner > own, -jnp.maximum(lesser, 2.0**-64), lesser).astype(np.float32)


def takes_partner(words: jax.Array, share: jax.Array, level: Any) -> jax.Array:
    # Each level hashes a uniform word of its own from the draw's 64 bits.
    seed = words[..., :1] + jnp.uint32(level) * np.uint32(0xC2B2AE35)
    fraction = signed_float(scramble(scramble(seed) + words[..., 1:]))
    is_below, is_positive = fraction < share, fraction > 0
    return jnp.where(share < 0, is_below | is_positive, is_below & is_positive)


def step_down(words: jax.Array, node: Any, share: jax.Array, level: Any, size: Any) -> jax.Array:
    """From a pair's sum down to one of the pair, in a level of that size."""
    return jnp.where(takes_partner(words, share, level), node + size // 2, node)
