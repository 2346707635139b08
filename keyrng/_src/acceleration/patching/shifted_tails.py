"""Truncated laws with a location and a scale, accurate next to a bound far from `loc`.

There `loc + scale * z` cancels, so values are measured from the bound.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from keyrng._src.arguments import Shape
from keyrng._src.keys.keys import clone
from keyrng._src.keys.source import Source
from keyrng._src.laws.uniform import SIGNED
from keyrng._src.samplers.compiled import compiled
from keyrng._src.samplers.continuous.truncated_normal import truncated_normal
from keyrng._src.samplers.truncation.closed_forms import Laplace, Normal

_MOST_CANCELLED = 64
"""How many times larger than its result the terms of `loc + scale * z` may be."""

_MOST_BENT = 2048
"""From this ratio on, a density is exponential to about 1e-4 in total variation."""

_VANISHING = 2.0**-100


def scaled_truncated_normal(key: jax.Array, shape: Shape, *parameters: jax.Array) -> jax.Array:
    """Takes `loc`, a positive `scale`, `low` and `high`, all of one float dtype."""
    loc, scale, low, high = (lax.broadcast_to_rank(x, len(shape)) for x in parameters)

    def standard(bound: jax.Array) -> jax.Array:
        # An infinite bound would make every derivative NaN.
        is_open = jnp.isinf(bound)
        return jnp.where(is_open, bound, (jnp.where(is_open, 0, bound) - loc) / scale)

    values = loc + scale * truncated_normal(key, standard(low), standard(high), shape, loc.dtype)
    cancels = _cancels(*map(lax.stop_gradient, (loc, scale, low, high)))

    def draw(*safe: jax.Array) -> jax.Array:
        return _from_nearer_bound(clone(key), *safe, shape=shape)

    values = _mended(values, cancels, draw, loc, scale, low, high)
    # With a vanishing scale, the standard bounds overflow.
    nearest = jnp.clip(loc, low, high)
    values = jnp.where(abs(nearest - loc) * _VANISHING >= scale, nearest, values)
    return jnp.where(values < low, low, jnp.where(values > high, high, values))


def with_exponential_ends(
    key: jax.Array,
    values: jax.Array,
    decay: Callable[[jax.Array], jax.Array],
    *parameters: jax.Array,
) -> jax.Array:
    """The values of a symmetric law, drawn anew where they cancel.

    `decay(z)` is how fast the standard density's logarithm falls at z > 0. The parameters are
    `loc`, `scale`, `low` and `high`.
    """
    loc, scale, low, high = (lax.broadcast_to_rank(x, values.ndim) for x in parameters)
    nearest = jnp.clip(loc, low, high)
    gap = abs(nearest - loc)
    spread = jnp.minimum(high - low, scale / lax.broadcast_to_rank(decay(gap / scale), values.ndim))
    cancels = (spread > 0) & (gap > _MOST_BENT * jnp.maximum(abs(nearest), spread))

    def draw(loc: jax.Array, scale: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
        is_above = loc < low
        bound = jnp.where(is_above, low, high)
        rate = decay(abs(bound - loc) / scale) / scale
        is_wide = (high - low) * rate > 64
        width = jnp.where(is_wide, 1, high - low)
        # A lower rate would be just as flat, and might underflow.
        room = jnp.where(is_wide, 64, jnp.maximum(width * rate, jnp.finfo(rate.dtype).eps))
        unit = jnp.where(is_wide, 1 / jnp.where(is_wide, rate, 1), width / room)
        return bound + unit * _exponential_offset(clone(key), room, is_above, shape=values.shape)

    return _mended(values, cancels, draw, loc, scale, low, high)


@compiled
def _exponential_offset(
    source: Source, room: jax.Array, is_above: jax.Array, *, shape: Shape
) -> jax.Array:
    rooms = jnp.where(is_above, 0, room), jnp.where(is_above, room, 0)
    return Laplace().quantile(source.draw(SIGNED, shape, room.dtype), *rooms)


def _mended(
    values: jax.Array, cancels: jax.Array, draw: Callable[..., jax.Array], *parameters: jax.Array
) -> jax.Array:
    """The values, with `draw(loc, scale, low, high)` where they cancel. Mostly none does."""

    # A derivative would otherwise fill this branch's residuals even where it is not taken.
    @jax.checkpoint
    def mended() -> jax.Array:
        # The other elements get harmless parameters, which cannot spoil a derivative.
        safe = map(jnp.where, [cancels] * 4, parameters, (-1, 1, 0, 1))
        return jnp.where(cancels, draw(*safe), values)

    return lax.cond(_in_any_batch(cancels.any()), mended, lambda: values)


def _cancels(loc: jax.Array, scale: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    """Whether the values lie so much nearer to 0 than `loc` does that rounding would show."""
    nearest = jnp.clip(loc, low, high)
    gap = abs(nearest - loc)
    # They spread over the interval's length or over scale**2 / gap, whichever is less.
    is_close = (gap > _MOST_CANCELLED * (high - low)) | (gap > _MOST_CANCELLED**0.5 * scale)
    is_finite = gap * _VANISHING < scale
    return is_close & is_finite & (gap > _MOST_CANCELLED * abs(nearest))


@compiled
def _from_nearer_bound(source: Source, *parameters: jax.Array, shape: Shape) -> jax.Array:
    """The quantiles of `truncated_normal`, as distances from the bound nearer to `loc`."""
    loc, scale, low, high = parameters
    is_above, is_wide = loc < low, high - low > 64 * scale
    bound = jnp.where(is_above, low, high)
    room = jnp.where(is_wide, 64, jnp.where(is_wide, 0, high - low) / scale)
    signed = source.draw(SIGNED, shape, loc.dtype)
    return bound + scale * _offset(abs(bound - loc) / scale, room, is_above, signed)


@jax.custom_jvp
def _offset(start: jax.Array, room: jax.Array, is_above: jax.Array, signed: jax.Array) -> jax.Array:
    rooms = jnp.where(is_above, 0, room), jnp.where(is_above, room, 0)
    return Normal(start).quantile(signed, *rooms)


@_offset.defjvp
def _offset_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    """Reverse mode then keeps two arrays, and not one for each step."""
    start, room, *rest = primals
    value, by_start = jax.jvp(
        lambda x: _offset.fun(x, room, *rest), [start], [jnp.ones_like(start)]
    )
    _, by_room = jax.jvp(lambda x: _offset.fun(start, x, *rest), [room], [jnp.ones_like(room)])
    return value, by_start * tangents[0] + by_room * tangents[1]


@jax.custom_batching.custom_vmap
def _in_any_batch(flag: jax.Array) -> jax.Array:
    """One flag for all lanes of a `vmap`, so that `cond` still skips a branch that none needs."""
    return flag


@_in_any_batch.def_vmap
def _any_lane(size: int, is_batched: list[bool], flags: jax.Array) -> tuple[jax.Array, bool]:
    return _in_any_batch(flags.any()), False
