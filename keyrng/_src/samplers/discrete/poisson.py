"""Poisson counts."""

import functools
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    EVERY_INTEGER,
    Exactness,
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_dtype,
    as_real,
    cached_for_numbers,
    require_choice,
    require_within,
    result_shape,
)
from keyrng._src.keys.source import Source
from keyrng._src.laws.counts import LARGEST, POISSON
from keyrng._src.numerics.float_pairs import as_pair, unrounded
from keyrng._src.numerics.ranges import ROUNDING
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at
from keyrng._src.samplers.discrete.count_dtypes import count_capacity, draw_counts


def poisson(
    key: jax.Array,
    lam: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: Exactness = "exact",
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Poisson counts, within 1e-4 of the distribution in total variation.

    Counts beyond the dtype stop at its maximum.

    The method is a search below a rate of 10, and Hormann's transformed rejection above, with no
    normal approximation.

    Args:
        key: A random key.
        lam: The rate, from 0 to 2**40. A known rate must fit in the dtype. One just below 0 by
            rounding counts as 0.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: An integer dtype. The default is int32, or int64 with x64 on.
        method: `"exact"` or `"approximate"`, as in JAX. Both give the exact distribution.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The counts. An invalid traced rate gives -1, which in an unsigned dtype is the maximum.

    Examples:
        >>> round(float(keyrng.poisson(keyrng.key(0), 3, (100_000,)).mean()), 1)
        3.0
    """
    require_choice(method, "method", Exactness)
    dtype = as_dtype(dtype, EVERY_INTEGER, int)
    rate, exact = _checked_rate(lam, dtype)
    shape = result_shape(shape, lam=rate)
    start = start_at(offset, shape)
    return _poisson(key, exact, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@cached_for_numbers
def _checked_rate(lam: Parameter, dtype: np.dtype) -> tuple[Numbers, Any]:
    """The rate as an array, and as `_poisson` takes it."""
    rate = as_real(lam, "lam")
    require_within(-ROUNDING, *_rate_limit(dtype), lam=rate)
    return rate, unrounded(rate)


@functools.cache
def _rate_limit(dtype: np.dtype) -> tuple[float, str]:
    highest = count_capacity(dtype)
    if highest >= LARGEST:
        return LARGEST, "lam must lie in [0, 2**40]"
    rule = f"lam must lie in [0, {highest}] for counts to fit in {dtype} (int64 goes up to 2**40)"
    return highest, rule


@compiled
def _poisson(source: Source, lam: Any, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return draw_counts(source, POISSON, shape, dtype, *as_pair(lam))
