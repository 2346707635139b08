"""Multivariate hypergeometric counts."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from keyrng._src.arguments import (
    INTEGERS,
    Parameter,
    Shape,
    ShapeLike,
    as_dtype,
    as_shape,
    known_value,
    require,
    result_shape,
    static_size,
)
from keyrng._src.keys.source import Source
from keyrng._src.laws.hypergeometric import HYPERGEOMETRIC
from keyrng._src.samplers.compiled import OutSharding, compiled
from keyrng._src.samplers.discrete.hypergeometric import (
    POPULATION_LIMIT,
    as_urn_count,
    checked_urn_count,
)
from keyrng._src.samplers.discrete.saturation import saturated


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

    The method draws `hypergeometric` counts down a binary tree of the colours, one for each colour
    but one, so its distance from the distribution is at most the sum of theirs.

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
    colors, nsample = checked_urn_count(colors, "colors"), checked_urn_count(nsample, "nsample")
    if colors.ndim == 0 or not static_size(colors.shape[-1:]):
        raise ValueError(f"colors must have a last axis of 1 or more, got shape {colors.shape}")
    urns = jax.ShapeDtypeStruct(colors.shape[:-1], colors.dtype)
    shape = result_shape(shape, **{"colors' urns": urns}, nsample=nsample)
    if (known := known_value(colors)) is not None:
        total = as_urn_count(known).sum(-1, np.int64)
        require(
            lambda total: total < POPULATION_LIMIT, "colors must sum to less than 2**31", sum=total
        )
        rule = "nsample must not exceed the sum of colors"
        require(
            lambda sample, total: as_urn_count(sample) <= total, rule, nsample=nsample, sum=total
        )
    shape = as_shape(shape + colors.shape[-1:])
    return _multivariate_hypergeometric(
        key, colors, nsample, shape=shape, dtype=dtype, out_sharding=out_sharding
    )


@compiled
def _multivariate_hypergeometric(
    source: Source, colors: jax.Array, nsample: jax.Array, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    colors, sample = (
        lax.broadcast_to_rank(as_urn_count(x), len(shape)) for x in (colors, nsample[..., None])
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
