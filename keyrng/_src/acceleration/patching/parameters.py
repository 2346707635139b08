"""Small steps that the draws of several patches take with their parameters."""

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments import working_dtype
from keyrng._src.numerics.ranges import ROUNDING


def aligned(*arrays: jax.Array) -> list[jax.Array]:
    """The arrays with one rank, since the user may have forbidden rank promotion."""
    rank = max(array.ndim for array in arrays)
    return [jax.lax.broadcast_to_rank(array, rank) for array in arrays]


def whole(count: jax.Array) -> jax.Array:
    """The count, made whole if it is so up to rounding."""
    if not jnp.issubdtype(count.dtype, np.floating):
        return count
    nearest = jnp.round(count)
    return jnp.where(abs(count - nearest) <= ROUNDING * nearest, nearest, count)


def moves_counts(n: jax.Array, chance: jax.Array, error: jax.Array | float) -> jax.Array:
    """Whether such an error in a small chance moves the law of its count by about 1e-4 or more."""
    n = n.astype(chance.dtype)
    return jnp.square(n * error) > 2.0**-26 * jnp.maximum(n * chance, 1)


@jax.jit
def binomial_chance(n: jax.Array, p: jax.Array, rarer: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The chance to draw with, and whether it is that of a failure.

    That is `p`, unless its rounding matters. `rarer` is the smaller of p and 1 - p, unrounded.
    """
    n, p, rarer = aligned(n, p.astype(rarer.dtype), rarer)
    is_rounded = moves_counts(n, rarer, jnp.minimum(p, 1 - p) - rarer)
    return jnp.where(is_rounded, rarer, p), is_rounded & (p > 0.5)


@jax.jit
def successes(n: jax.Array, is_failure: jax.Array, counts: jax.Array) -> jax.Array:
    """From the counts that were drawn with a `binomial_chance`."""
    n, is_failure, counts = aligned(jax.lax.stop_gradient(n), is_failure, counts)
    return jnp.where(is_failure, jnp.floor(n) - counts, counts)


def rarer_by_logits(logits: jax.Array) -> jax.Array:
    """The smaller of the chances of success and failure."""
    is_float = jnp.issubdtype(logits.dtype, np.floating)
    return jax.nn.sigmoid(-abs(logits.astype(working_dtype(logits.dtype) if is_float else float)))
