"""Hypergeometric counts."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    INTEGERS,
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_dtype,
    as_real,
    require,
    result_shape,
    working_dtype,
)
from keyrng._src.keys.source import Source
from keyrng._src.laws.hypergeometric import HYPERGEOMETRIC
from keyrng._src.numerics.ranges import ROUNDING
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at
from keyrng._src.samplers.discrete.saturation import saturated

POPULATION_LIMIT = 2**31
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

    The method proposes a binomial count, and accepts it with a probability that accounts for the
    items left in the urn.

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
    counts = {name: checked_urn_count(value, name) for name, value in given.items()}
    shape = result_shape(shape, **counts)
    rule = "ngood + nbad must be below 2**31"
    require(
        lambda *both: _total(*both) < POPULATION_LIMIT,
        rule,
        ngood=counts["ngood"],
        nbad=counts["nbad"],
    )
    rule = "nsample must not exceed ngood + nbad"
    require(lambda good, bad, sample: as_urn_count(sample) <= _total(good, bad), rule, **counts)
    start = start_at(offset, shape)
    return _hypergeometric(
        key, *counts.values(), shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


def _total(good: np.ndarray, bad: np.ndarray) -> np.ndarray:
    return np.add(as_urn_count(good), as_urn_count(bad), dtype=np.int64)


@compiled
def _hypergeometric(source: Source, *given: jax.Array, shape: Shape, dtype: np.dtype) -> jax.Array:
    counts = source.draw(HYPERGEOMETRIC, shape, np.int32, *map(as_urn_count, given))
    return saturated(counts, counts >= 0, dtype)


def checked_urn_count(value: Parameter, name: str) -> Numbers:
    """A count of items. One on the host becomes int32, so that `jit` cannot round it."""
    given = as_real(value, name)
    rule = f"{name} must be a whole number in [0, 2**31)"
    require(lambda known: as_urn_count(known) >= 0, rule, **{name: given})
    return as_urn_count(given) if isinstance(given, np.ndarray) else given


def as_urn_count(x: Any) -> Any:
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
