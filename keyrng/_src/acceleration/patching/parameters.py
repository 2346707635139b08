"""Small steps that the draws of several patches take with their parameters."""

import jax


def aligned(*arrays: jax.Array) -> list[jax.Array]:
    """The arrays with one rank, since the user may have forbidden rank promotion."""
    rank = max(array.ndim for array in arrays)
    return [jax.lax.broadcast_to_rank(array, rank) for array in arrays]
