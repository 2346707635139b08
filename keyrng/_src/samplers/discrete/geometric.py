"""Geometric counts."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    EVERY_INTEGER,
    INTEGERS,
    Parameter,
    Shape,
    ShapeLike,
    as_dtype,
    result_shape,
)
from keyrng._src.arguments.domains import PROBABILITY
from keyrng._src.keys.source import Source
from keyrng._src.laws.geometric import GEOMETRIC, chance_dtype
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at


def geometric(
    key: jax.Array,
    p: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """The number of trials up to and including the first success.

    Counts beyond the dtype become its largest value, and so does every count for `p` = 0.

    The method finds a run of trials by inversion, and takes fresh bits for the place within it.

    Args:
        key: A random key.
        p: Each trial's probability of success, in [0, 1] up to rounding.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: An integer dtype. The default is int32, or int64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The counts, with 0 where a traced `p` is invalid.

    Examples:
        >>> round(float(keyrng.geometric(keyrng.key(0), 0.25, (100_000,)).mean()), 1)
        4.0
    """
    dtype = as_dtype(dtype, EVERY_INTEGER, int)
    p = PROBABILITY.checked(p, "p", chance_dtype(dtype))
    shape = result_shape(shape, p=p)
    start = start_at(offset, shape)
    return _geometric(key, p, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _geometric(source: Source, p: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    if dtype in INTEGERS:
        return source.draw(GEOMETRIC, shape, dtype, p)
    return jnp.minimum(source.draw(GEOMETRIC, shape, np.int8, p), jnp.iinfo(dtype).max).astype(
        dtype
    )
