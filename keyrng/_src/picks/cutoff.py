"""The least logit that top-k, top-p and min-p keep, found without a sort.

Top-k is from Fan, Lewis and Dauphin (2018), top-p from Holtzman et al. (2020), and min-p from
Nguyen et al. (2025). Each keeps the logits from some value up, so one floor stands for all three.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.platform import is_for_cpu
from keyrng._src.picks.operation import RowOperation
from keyrng._src.picks.weighing import scaled_gaps, widened

Condition = Callable[[jax.Array], jax.Array]
"""Whether something holds for each of several floors, which lie along the last axis."""


def _float_at(rank: jax.Array, dtype: np.dtype) -> jax.Array:
    """The float with this many bit patterns below it, from the negative NaNs up."""
    sign = rank.dtype.type(1 << (8 * dtype.itemsize - 1))
    return widened(lax.bitcast_convert_type(jnp.where(rank >= sign, rank ^ sign, ~rank), dtype))


def _passes(holds: Condition, trial: jax.Array, top: jax.Array) -> jax.Array:
    # Ranks below that of -inf are NaN with the sign set, and must pass.
    return jnp.where(jnp.isnan(trial), jnp.signbit(trial), (trial <= top) & holds(trial))


def _by_bytes(holds: Condition, top: jax.Array, is_wanted: jax.Array, dtype: np.dtype) -> jax.Array:
    """`_by_bisection` for accelerators, with no loop: it tries all values of a byte at once."""
    unsigned = np.dtype(f"u{dtype.itemsize}")
    digits = lax.broadcast_to_rank(lax.iota(unsigned, 256), top.ndim)
    rank = jnp.zeros(top.shape, unsigned)
    for shift in reversed(range(0, 8 * dtype.itemsize, 8)):
        trials = rank | digits << shift
        passes = _passes(holds, _float_at(trials, dtype), top)
        rank = jnp.where(passes, trials, rank).max(-1, keepdims=True)
    return jnp.where(is_wanted, _float_at(rank, dtype), -np.inf)


def _by_bisection(
    holds: Condition, top: jax.Array, is_wanted: jax.Array, dtype: np.dtype
) -> jax.Array:
    """The largest float up to `top` for which a condition holds, by bisection on its bits."""
    unsigned, bits = np.dtype(f"u{dtype.itemsize}"), 8 * dtype.itemsize

    def settle_bit(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        bit, rank = state
        passes = _passes(holds, _float_at(rank | bit, dtype), top)
        return bit >> 1, jnp.where(passes, rank | bit, rank)

    first_bit = jnp.where(is_wanted.any(), unsigned.type(1 << (bits - 1)), unsigned.type(0))
    start = first_bit, jnp.zeros(jnp.broadcast_shapes(top.shape, is_wanted.shape), unsigned)
    _, rank = lax.while_loop(lambda state: state[0] > 0, settle_bit, start)
    return jnp.where(is_wanted, _float_at(rank, dtype), -np.inf)


def _least_within(top: jax.Array, gap: jax.Array, scale: jax.Array) -> jax.Array:
    """top + gap, or the next float up if rounding would let in a logit that is plainly too low."""
    total = top + gap
    # The selection keeps XLA from cancelling a constant top, and the rounding with it.
    reached = jnp.where(total == top, 0, jnp.minimum(total, top) - top)
    return jnp.where((gap - reached) * scale > 2.0**-16, jnp.nextafter(total, top), total)


def _cutoff(
    logits: jax.Array, *settings: jax.Array, width: int, has_k: bool, has_p: bool
) -> jax.Array:
    """The settings are a scale, k, the share of the mass to drop, and a gap below the top.

    A k below 1, a share of 0 and a gap of -inf each keep everything.
    """
    x = widened(logits)
    scale, k, dropped, gap, top = jnp.broadcast_arrays(*settings, x.max(-1, keepdims=True))
    largest_float = _by_bisection if is_for_cpu() else _by_bytes

    def keeps_k(floors: jax.Array) -> jax.Array:
        return (x[..., None, :] >= floors[..., None]).sum(-1, np.int32) >= k

    floor = jnp.full_like(top, -np.inf)
    if has_k:
        floor = largest_float(keeps_k, top, (k > 0) & (k < x.shape[-1]), logits.dtype)
    if has_p:
        weights = jnp.where(x < floor, 0, accuracy.exp(scaled_gaps(top, x, scale)))
        # The dropped mass is summed, not the kept one, so that a top_p near 1 loses no precision.
        allowed = weights.sum(-1, keepdims=True) * dropped

        def drops_little(floors: jax.Array) -> jax.Array:
            is_below = x[..., None, :] < floors[..., None]
            return jnp.where(is_below, weights[..., None, :], 0).sum(-1) <= allowed

        floor = jnp.maximum(floor, largest_float(drops_little, top, dropped > 0, logits.dtype))
    return jnp.where(gap > -np.inf, jnp.maximum(floor, _least_within(top, gap, scale)), floor)


@functools.cache
def cutoff(has_k: bool, has_p: bool) -> RowOperation:
    """The operation, with no search for a setting that was not given."""
    return RowOperation(
        "cutoff", functools.partial(_cutoff, has_k=has_k, has_p=has_p), is_random=False
    )
