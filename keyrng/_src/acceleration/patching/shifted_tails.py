"""The truncated normal with a location and a scale, accurate next to a bound far from `loc`."""

import jax
import jax.numpy as jnp
from jax import lax

from keyrng._src.arguments import Shape
from keyrng._src.keys.keys import clone
from keyrng._src.keys.source import Source
from keyrng._src.laws.uniform import SIGNED
from keyrng._src.samplers.compiled import compiled
from keyrng._src.samplers.continuous.truncated_normal import truncated_normal
from keyrng._src.samplers.truncation.closed_forms import Normal

_MOST_CANCELLED = 64
"""How many times larger than its result the terms of `loc + scale * z` may be."""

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

    # A derivative would otherwise fill this branch's residuals even where it is not taken.
    @jax.checkpoint
    def mended() -> jax.Array:
        # The other elements get harmless parameters, which cannot spoil a derivative.
        safe = map(jnp.where, [cancels] * 4, (loc, scale, low, high), (-1, 1, 0, 1))
        return jnp.where(cancels, _from_nearer_bound(clone(key), *safe, shape=shape), values)

    values = lax.cond(_in_any_batch(cancels.any()), mended, lambda: values)
    # With a vanishing scale, the standard bounds overflow.
    nearest = jnp.clip(loc, low, high)
    values = jnp.where(abs(nearest - loc) * _VANISHING >= scale, nearest, values)
    return jnp.where(values < low, low, jnp.where(values > high, high, values))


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
