"""How logits and weights of any size become weights of at most 1.

XLA's `max` over a long row may skip a NaN, so a NaN is always caught in the total instead.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import working_dtype
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.jax_support.workarounds.rounding import divide_by_shared
from keyrng._src.laws.platform import is_for_tpu
from keyrng._src.picks.operation import RowOperation

LARGEST_DEFICIT = 0.25
"""A weight that is negative by this share of the largest one is never put down to rounding."""


class Weighing(NamedTuple):
    """The rule for some rows of scores."""

    weigh: Callable[[jax.Array], jax.Array]
    """Scores from those rows, as weights."""
    is_valid: Callable[[jax.Array], jax.Array]
    """Whether each row can be drawn from, given its total weight."""


def widened(scores: jax.Array) -> jax.Array:
    """The scores in the dtype that they are computed in."""
    return scores.astype(working_dtype(scores.dtype))


def relative_to(top: jax.Array, logits: jax.Array) -> jax.Array:
    """The logits less their largest. Logits of +inf share everything."""
    return jnp.where(logits == np.inf, 0, logits - top)


def by_logits(logits: jax.Array) -> Weighing:
    """The weights exp(logits)."""
    top = widened(logits).max(-1, keepdims=True)
    return Weighing(lambda x: accuracy.exp(relative_to(top, widened(x))), lambda total: total > 0)


def finite_scaled_gaps(top: jax.Array, logits: jax.Array, scale: jax.Array) -> jax.Array:
    """(logits - top) * scale. The difference comes first, so that large logits keep their spacing.

    Under a small scale both terms are halved, since their difference could overflow.
    """
    half = jnp.where(scale < 1, scale.dtype.type(0.5), 1)
    rate = jnp.minimum(scale / half, jnp.finfo(scale.dtype).max)
    return (logits * half - top * half) * rate


def scaled_gaps(top: jax.Array, logits: jax.Array, scale: jax.Array) -> jax.Array:
    """`finite_scaled_gaps`, in which logits of +inf share everything."""
    return jnp.where(logits == top, 0, finite_scaled_gaps(top, logits, scale))


def by_scaled_logits(logits: jax.Array, scale: jax.Array, floor: jax.Array) -> Weighing:
    """The weights exp(logits * scale), and 0 for logits below the floor."""
    top = widened(logits).max(-1, keepdims=True)

    def weigh(x: jax.Array) -> jax.Array:
        x = widened(x)
        return jnp.where(x < floor, 0, accuracy.exp(scaled_gaps(top, x, scale)))

    return Weighing(weigh, lambda total: (total > 0) & (top > -np.inf) & (scale > 0))


def rounding_share(dtype: np.dtype) -> float:
    """The share of their total by which rounding may have made one of some weights negative."""
    return 2 * float(jnp.finfo(dtype).eps) if dtype in (jnp.float16, jnp.bfloat16) else 2.0**-19


def _as_integers(floats: jax.Array, kind: str = "i") -> jax.Array:
    """The bits, which order subnormal floats too, though XLA's arithmetic reads those as 0."""
    return lax.bitcast_convert_type(floats, f"{kind}{floats.dtype.itemsize}")


def _largest_bits(weights: jax.Array, kind: str) -> jax.Array:
    largest = _as_integers(weights, kind).max(-1, keepdims=True)
    return lax.bitcast_convert_type(largest, weights.dtype)


def _magnified_subnormals(bits: jax.Array, dtype: np.dtype) -> jax.Array:
    lifted = jnp.finfo(dtype).tiny * dtype.type(2.0**64)
    return lax.bitcast_convert_type(bits | _as_integers(lifted), dtype) - lifted


def _magnified(weights: jax.Array) -> jax.Array:
    """Weights that are not negative, times 2**64: exactly, even if they are subnormal."""
    subnormal = _magnified_subnormals(_as_integers(weights), weights.dtype)
    return jnp.where(weights < jnp.finfo(weights.dtype).tiny, subnormal, weights * 2.0**64)


def _lacks_bits(weights: jax.Array) -> bool:
    """A TPU cannot read a float64 as an integer, and has no subnormal ones to rescue."""
    return weights.dtype == np.float64 and is_for_tpu()


def _by_plain_weights(weights: jax.Array, is_lenient: bool) -> Weighing:
    top, least = weights.max(-1, keepdims=True), weights.min(-1, keepdims=True)

    def is_valid(total: jax.Array) -> jax.Array:
        allowed = np.inf if is_lenient else _allowed_deficit(total, weights.dtype)
        return (total > 0) & (top < np.inf) & (-least / top <= allowed)

    return Weighing(lambda x: jnp.where(x <= 0, 0, x / top), is_valid)


def _allowed_deficit(total: jax.Array, dtype: np.dtype) -> jax.Array:
    return jnp.minimum(total * rounding_share(dtype), LARGEST_DEFICIT)


def by_weights(weights: jax.Array, *, is_lenient: bool = False) -> Weighing:
    """The weights over their largest. One that is negative by rounding counts as 0.

    If lenient, so does any negative one.
    """
    if _lacks_bits(weights):
        return _by_plain_weights(weights, is_lenient)
    top, most_negative = (_largest_bits(widened(weights), kind) for kind in "iu")

    def rescaled(x: jax.Array) -> jax.Array:
        return jnp.where(top < 2.0**-64, _magnified(x), x)

    def weigh(x: jax.Array) -> jax.Array:
        x = widened(x)
        return jnp.where(_as_integers(x) > 0, divide_by_shared(rescaled(x), rescaled(top)), 0)

    def is_valid(total: jax.Array) -> jax.Array:
        deficit = divide_by_shared(rescaled(abs(most_negative)), rescaled(top))
        allowed = _allowed_deficit(total, weights.dtype)
        is_signed_well = (_as_integers(most_negative) >= 0) | (
            deficit <= (np.inf if is_lenient else allowed)
        )
        return (_as_integers(top) > 0) & (top < np.inf) & is_signed_well

    return Weighing(weigh, is_valid)


def as_logits(weights: jax.Array, *, width: int) -> jax.Array:
    """The logarithms of weights, even of subnormal ones. Any that is not positive gives -inf."""
    x = widened(weights)
    if _lacks_bits(x):
        return accuracy.log(jnp.maximum(x, 0))
    is_subnormal = x < jnp.finfo(x.dtype).tiny
    magnified = _magnified_subnormals(jnp.maximum(_as_integers(x), 0), x.dtype)
    logits = accuracy.log(jnp.where(is_subnormal, magnified, x))
    return jnp.where(is_subnormal, logits - 64 * float(np.log(2)), logits)


AS_LOGITS = RowOperation("as_logits", as_logits, has_kernel=False, is_random=False)
