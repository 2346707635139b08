"""Sampling without replacement from an urn of two colours, or of many."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from keyrng._arguments import (
    INTEGERS,
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_dtype,
    as_real,
    as_shape,
    known_value,
    require,
    result_shape,
    static_size,
    working_dtype,
)
from keyrng.laws.hypergeometric import HYPERGEOMETRIC
from keyrng.numerics.ranges import ROUNDING
from keyrng.samplers.compiled import OutSharding, compiled, start_at
from keyrng.samplers.saturation import saturated
from keyrng.source import Source

_LIMIT = 2**31
"""An urn holds fewer items than this."""


def hypergeometric(
    key: jax.Array,
    ngood: Parameter,
    nbad: Parameter,
    nsample: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """The good items in a sample without replacement, within 1e-4 in total variation.

    The time does not grow with the parameters, which are whole numbers of any dtype.

    Args:
        key: A random key.
        ngood: The good items in the urn.
        nbad: The bad items. Together they must be fewer than 2**31.
        nsample: The items to take out, from none to all.
        shape: The shape of the result, to which the parameters broadcast. By default theirs.
        dtype: An integer dtype. The default is int32, or int64 with x64 on. Larger counts give
            its maximum.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The counts, with -1 where a traced parameter is invalid. In an unsigned dtype that is the
        maximum.

    Examples:
        >>> round(float(keyrng.hypergeometric(keyrng.key(0), 500, 1500, 100, (10_000,)).mean()))
        25
    """
    dtype = as_dtype(dtype, INTEGERS, int)
    given = {"ngood": ngood, "nbad": nbad, "nsample": nsample}
    counts = {name: _checked_count(value, name) for name, value in given.items()}
    shape = result_shape(shape, **counts)
    rule = "ngood + nbad must be below 2**31"
    require(lambda *both: _total(*both) < _LIMIT, rule, ngood=counts["ngood"], nbad=counts["nbad"])
    rule = "nsample must not exceed ngood + nbad"
    require(lambda good, bad, sample: _as_count(sample) <= _total(good, bad), rule, **counts)
    start = start_at(offset, shape)
    return _hypergeometric(
        key, *counts.values(), shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


def _total(good: np.ndarray, bad: np.ndarray) -> np.ndarray:
    return np.add(_as_count(good), _as_count(bad), dtype=np.int64)


@compiled
def _hypergeometric(source: Source, *given: jax.Array, shape: Shape, dtype: np.dtype) -> jax.Array:
    counts = source.draw(HYPERGEOMETRIC, shape, np.int32, *map(_as_count, given))
    return saturated(counts, counts >= 0, dtype)


def multivariate_hypergeometric(
    key: jax.Array,
    colors: Parameter,
    nsample: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """How many items of each colour are in a sample without replacement.

    The time grows with the number of colours, and not with the numbers of items.

    Args:
        key: A random key.
        colors: The items of each colour, along the last axis. An urn holds fewer than 2**31 in all.
        nsample: The items to take out, from none to all.
        shape: The batch shape, to which `colors.shape[:-1]` and `nsample` broadcast. By default
            theirs.
        dtype: An integer dtype. The default is int32, or int64 with x64 on. Larger counts give
            its maximum.
        out_sharding: How to shard the result.

    Returns:
        An array of shape `(*shape, colors.shape[-1])`. Invalid traced parameters give a row of -1,
        which in an unsigned dtype is the maximum.

    Examples:
        >>> counts = keyrng.multivariate_hypergeometric(keyrng.key(0), [10, 30, 60], 20, (10_000,))
        >>> counts.mean(0).round().tolist()
        [2.0, 6.0, 12.0]
    """
    dtype = as_dtype(dtype, INTEGERS, int)
    colors, nsample = _checked_count(colors, "colors"), _checked_count(nsample, "nsample")
    if colors.ndim == 0 or not static_size(colors.shape[-1:]):
        raise ValueError(f"colors must have a last axis of 1 or more, got shape {colors.shape}")
    urns = jax.ShapeDtypeStruct(colors.shape[:-1], colors.dtype)
    shape = result_shape(shape, **{"colors' urns": urns}, nsample=nsample)
    if (known := known_value(colors)) is not None:
        total = _as_count(known).sum(-1, np.int64)
        require(lambda total: total < _LIMIT, "colors must sum to less than 2**31", sum=total)
        rule = "nsample must not exceed the sum of colors"
        require(lambda sample, total: _as_count(sample) <= total, rule, nsample=nsample, sum=total)
    shape = as_shape(shape + colors.shape[-1:])
    return _multivariate_hypergeometric(
        key, colors, nsample, shape=shape, dtype=dtype, out_sharding=out_sharding
    )


@compiled
def _multivariate_hypergeometric(
    source: Source, colors: jax.Array, nsample: jax.Array, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    colors, sample = (
        lax.broadcast_to_rank(_as_count(x), len(shape)) for x in (colors, nsample[..., None])
    )
    counts = _share_out(source, colors, jnp.broadcast_to(sample, (*shape[:-1], 1)))
    return saturated(counts, counts >= 0, dtype)


def _share_out(source: Source, colors: jax.Array, sample: jax.Array) -> jax.Array:
    """Merges each colour with one in the other half, shares the sample out, and splits each again.

    A negative count spreads to the total on the way there, and to every share on the way back.
    """
    number = colors.shape[-1]
    if number == 1:
        return jnp.where(sample <= colors, sample, -1)
    padded = jnp.pad(colors, [(0, 0)] * (colors.ndim - 1) + [(0, number % 2)])
    first, second = jnp.split(padded, 2, -1)
    both = _share_out(source.part(0), jnp.where((first | second) < 0, -1, first + second), sample)
    drawn = source.draw(HYPERGEOMETRIC, both.shape, np.int32, first, second, both)
    return jnp.concatenate([drawn, jnp.where(drawn < 0, -1, both - drawn)], -1)[..., :number]


def _checked_count(value: Parameter, name: str) -> Numbers:
    """A count of items. One on the host becomes int32, so that `jit` cannot round it."""
    given = as_real(value, name)
    rule = f"{name} must be a whole number in [0, 2**31)"
    require(lambda known: _as_count(known) >= 0, rule, **{name: given})
    return _as_count(given) if isinstance(given, np.ndarray) else given


def _as_count(x: Any) -> Any:
    """A NumPy or JAX array as int32, with -1 for what is no count. Rounding errors are dropped."""
    xp = jnp if isinstance(x, jax.Array) else np
    if not jnp.issubdtype(x.dtype, np.floating):
        count = x.astype(np.int32)
        return xp.where((count >= 0) & (count.astype(x.dtype) == x), count, np.int32(-1))
    x = x.astype(working_dtype(x.dtype))
    finite = xp.where(abs(x) < 2.0**31 - 0.5, x, -1)
    whole = finite.round()
    is_count = (whole >= 0) & (abs(finite - whole) <= xp.minimum(ROUNDING * (whole + 1), 0.25))
    return xp.where(is_count, whole, -1).astype(np.int32)
