"""Random signs."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    COMPLEX,
    EVERY_FLOAT,
    EVERY_INTEGER,
    Shape,
    ShapeLike,
    as_dtype,
    as_shape,
)
from keyrng._src.keys.source import Source
from keyrng._src.laws.integers import BERNOULLI
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at

_SIGNED_NUMBERS = (*(d for d in EVERY_INTEGER if jnp.iinfo(d).min < 0), *EVERY_FLOAT, *COMPLEX)


def rademacher(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """-1 or 1 with equal probabilities.

    Each value is the top bit of a random word.

    Args:
        key: A random key.
        shape: The shape of the result.
        dtype: Any dtype that has a sign. The default is int32, or int64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        An array of that shape and dtype.

    Examples:
        >>> sorted(set(keyrng.rademacher(keyrng.key(0), (100,)).tolist()))
        [-1, 1]
    """
    shape, dtype = as_shape(shape), as_dtype(dtype, _SIGNED_NUMBERS, int)
    start = start_at(offset, shape)
    return _rademacher(key, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _rademacher(source: Source, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    heads = source.draw(BERNOULLI, shape, bool, jnp.uint32(2**31))
    return jnp.where(heads, dtype.type(1), dtype.type(-1))
