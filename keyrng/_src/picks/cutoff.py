"""The least logit that top-k, top-p and min-p keep, found without a sort.

Top-k is from Fan, Lewis and Dauphin (2018), top-p from Holtzman et al. (2020), and min-p from
Nguyen et al. (2025). Each keeps the logits from some value up, so one floor stands for all three.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.platform import is_for_cpu
from keyrng._src.picks.operation import RowOperation
from keyrng._src.picks.weighing import scaled_gaps, widened

Condition = Callable[[jax.Array], jax.Array]
"""Whether something holds for each of several ranks, which lie along the last axis."""


def _sign_bit(dtype: np.dtype) -> Any:
    return np.dtype(f"u{dtype.itemsize}").type(1 << (8 * dtype.itemsize - 1))


def _rank_of(floats: jax.Array) -> jax.Array:
    """How many bit patterns lie below each float, from the negative NaNs up."""
    sign = _sign_bit(floats.dtype)
    bits = lax.bitcast_convert_type(floats, sign.dtype)
    return jnp.where(bits >= sign, ~bits, bits | sign)


def _float_at(rank: jax.Array, dtype: np.dtype) -> jax.Array:
    """The inverse of `_rank_of`, with an infinity in place of a NaN."""
    sign = _sign_bit(dtype)
    rank = jnp.clip(rank, *_rank_of(jnp.array([-np.inf, np.inf], dtype)))
    return widened(lax.bitcast_convert_type(jnp.where(rank >= sign, rank ^ sign, ~rank), dtype))


def _by_bytes(holds: Condition, is_wanted: jax.Array, unsigned: np.dtype) -> jax.Array:
    """`_by_bisection` for accelerators, with no loop: it tries all values of a byte at once."""
    digits = np.arange(256, dtype=unsigned).reshape((1,) * (is_wanted.ndim - 1) + (256,))
    highest, *shifts = reversed(range(0, 8 * unsigned.itemsize, 8))
    trials: Any = digits << highest
    for next_digits in *(digits << shift for shift in shifts), digits[..., :1]:
        # With the next byte inside the reduction, the next trials need no launch of their own.
        passed = jnp.where(holds(trials), trials, 0)
        trials = (passed[..., None, :] | next_digits[..., None]).max(-1)
    return trials


def _by_bisection(holds: Condition, is_wanted: jax.Array, unsigned: np.dtype) -> jax.Array:
    """The largest rank for which a condition holds, by bisection on its bits."""

    def settle_bit(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        bit, rank = state
        return bit >> 1, jnp.where(holds(rank | bit), rank | bit, rank)

    first_bit = jnp.where(is_wanted.any(), _sign_bit(unsigned), unsigned.type(0))
    start = first_bit, jnp.zeros(is_wanted.shape, unsigned)
    return lax.while_loop(lambda state: state[0] > 0, settle_bit, start)[1]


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
    ranks, search = _rank_of(logits), _by_bisection if is_for_cpu() else _by_bytes

    def largest_floor(holds: Condition, is_wanted: jax.Array) -> jax.Array:
        found = _float_at(search(holds, is_wanted, ranks.dtype), logits.dtype)
        return jnp.where(is_wanted, jnp.minimum(found, top), -np.inf)

    def keeps_k(floors: jax.Array) -> jax.Array:
        return (ranks[..., None, :] >= floors[..., None]).sum(-1, np.int32) >= k

    floor = jnp.full_like(top, -np.inf)
    if has_k:
        floor = largest_floor(keeps_k, (k > 0) & (k < x.shape[-1]))
    if has_p:
        weights = jnp.where(x < floor, 0, accuracy.exp(scaled_gaps(top, x, scale)))
        # The dropped mass is summed, not the kept one, so that a top_p near 1 loses no precision.
        allowed = weights.sum(-1, keepdims=True) * dropped

        def drops_little(floors: jax.Array) -> jax.Array:
            is_below = ranks[..., None, :] < floors[..., None]
            return jnp.where(is_below, weights[..., None, :], 0).sum(-1) <= allowed

        floor = jnp.maximum(floor, largest_floor(drops_little, dropped > 0))
    return jnp.where(gap > -np.inf, jnp.maximum(floor, _least_within(top, gap, scale)), floor)


@functools.cache
def cutoff(has_k: bool, has_p: bool) -> RowOperation:
    """The operation, with no search for a setting that was not given."""
    return RowOperation(
        "cutoff", functools.partial(_cutoff, has_k=has_k, has_p=has_p), is_random=False
    )
