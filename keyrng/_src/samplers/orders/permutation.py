"""Random orders, which need no sort: any position's entry can be computed alone."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import (
    Parameter,
    Shape,
    as_axis,
    as_integer,
    as_real,
    as_shape,
    is_traced,
    require,
    static_size,
)
from keyrng._src.backends.jnp_lowering import flat_index, row_major_strides
from keyrng._src.keys.source import Source
from keyrng._src.laws.integers import BITS
from keyrng._src.laws.permutation import PERMUTED, SMALLEST_DOMAIN
from keyrng._src.samplers.compiled import OutSharding, compiled, sharding_of_gather

_MOST_ENTRIES = 2**62


def permutation(
    key: jax.Array,
    x: Parameter,
    axis: int = 0,
    independent: bool = False,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """The array `x` shuffled along an axis or, for an integer, `arange(x)` shuffled.

    The order comes from a keyed bijection and needs no sort, so it takes linear time.

    Up to 64 entries, the order is that of as many random words. Beyond that it is an additive
    Feistel network of 12 rounds with cycle walking, keyed by 64 bits; it is not a cipher. The tests
    find all n! orders equally likely up to n = 6, and parity and pairs of positions even at powers
    of two and just above.

    Args:
        key: One key.
        x: The array to shuffle, or the number of indices.
        axis: The axis to shuffle along.
        independent: If true, each line along the axis gets an order of its own.
        out_sharding: The result's sharding.

    Returns:
        An array of the shape and dtype of `x` or, for an integer, indices of the default integer
        dtype.

    Examples:
        >>> keyrng.permutation(keyrng.key(0), 5).tolist()
        [3, 4, 0, 1, 2]
        >>> keyrng.permutation(keyrng.key(0), jnp.array([0, 10, 20, 30, 40])).tolist()
        [30, 40, 0, 10, 20]
    """
    entries, n, axis = as_population(x, "x", axis)
    out_sharding = sharding_of_gather(out_sharding, entries)
    if entries is None:
        return _order(key, n=n, dtype=index_dtype(n, "x"), out_sharding=out_sharding)
    shuffle = _shuffled_lines if independent else _shuffled
    return shuffle(key, entries, axis=axis, out_sharding=out_sharding)


def permuted_index(key: jax.Array, index: Parameter, n: Any) -> jax.Array:
    """`permutation(key, n)[index]`, in time and memory that follow `index` and not `n`.

    Use it to read a batch of an epoch's order without storing the order.

    Args:
        key: One key, which fixes the order.
        index: Positions in the order, each in [0, n).
        n: The length of the order: up to 2**32, or 2**62 in 64-bit mode. It may be traced.

    Returns:
        The entries, in the shape of `index`. Where a traced index lies outside [0, n), the result
        has all bits set, which is -1 in a signed dtype.

    Examples:
        >>> key = keyrng.key(0)
        >>> keyrng.permuted_index(key, [0, 1, 2], 5).tolist()
        [3, 4, 0]
        >>> keyrng.permuted_index(key, jnp.arange(256, 288), 10**9).shape
        (32,)
    """
    positions = as_real(index, "index")
    if not jnp.issubdtype(positions.dtype, np.integer) and positions.size:
        raise TypeError(f"index must be an integer or an array of them, got {positions.dtype}")
    size = jnp.asarray(n) if jax.export.is_symbolic_dim(n) else as_integer(n, "n")
    if isinstance(size, int):
        if size < 1:
            raise ValueError(f"n must be at least 1, got {size}")
        dtype, end = index_dtype(size, "n"), size
    else:
        dtype = index_dtype(2**32 if size.dtype == np.uint32 else 1, "n")
        end = np.iinfo(dtype).max
    require(lambda i: (i >= 0) & (i < end), f"index must lie in [0, {end})", index=positions)
    positions = positions if is_traced(positions) else positions.astype(dtype)
    sharding = sharding_of_gather(None, positions)
    if not isinstance(size, int):
        return _entries_of_traced_size(key, positions, size, dtype=dtype, out_sharding=sharding)
    extent = Extent.of(size, may_vary=not is_traced(key))
    return _entries(key, positions, extent, dtype=dtype, out_sharding=sharding)


def as_population(value: Any, name: str, axis: Any) -> tuple[Any, int, int]:
    """The entries, or None for a range; how many lie along the axis; and the axis."""
    if isinstance(value, list | tuple | range):
        value = as_real(list(value), name)
    if jax.export.is_symbolic_dim(value) or np.ndim(value) == 0:
        return None, as_shape(value, name)[0], as_axis(axis, 1)
    if not isinstance(value, jax.Array):
        value = np.asarray(value)
        if value.dtype.kind in "OSUMm":
            raise TypeError(f"{name} must hold numbers, got {value.dtype}; draw indices instead")
        if value.dtype.kind in "iu" and value.dtype.itemsize == 8 and not jax.enable_x64.value:
            narrow = jax.dtypes.canonicalize_dtype(value.dtype)
            rule = f"{name} must fit in {narrow} unless 64-bit mode is on"
            require(lambda x: x == x.astype(narrow), rule, **{name: value})
    axis = as_axis(axis, value.ndim)
    return value, value.shape[axis], axis


def index_dtype(n: int, name: str) -> np.dtype:
    """The default integer dtype, or uint32 where int32 cannot hold n - 1."""
    dtype = jax.dtypes.canonicalize_dtype(int)
    size = static_size((n,)) or 0
    if size > _MOST_ENTRIES:
        raise ValueError(f"{name} must be at most 2**62, got {n}")
    if dtype == np.int32 and size > 2**32:
        raise ValueError(
            f"{name} above 2**32 needs 64-bit mode, got {n}; "
            'call jax.config.update("jax_enable_x64", True)'
        )
    return np.dtype(np.uint32) if dtype == np.int32 and size > 2**31 else dtype


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Extent:
    """The length n of an order. It is a pytree, so that one compilation serves many lengths."""

    last: Any
    """n - 1, in the narrowest unsigned dtype that is sure to hold it."""
    may_be_long: bool = field(metadata={"static": True})
    """Whether n may be large enough for the Feistel network."""
    most_if_short: int = field(metadata={"static": True})
    """The largest smaller n that is possible, or 0 if none is."""

    @staticmethod
    def of(n: Any, may_vary: bool = False) -> "Extent":
        """With `may_vary`, short orders share one compilation too, and take a little longer."""
        if not isinstance(n, int):
            word = np.uint64 if jax.enable_x64.value else np.uint32
            return Extent(jnp.asarray(n).astype(word) - 1, True, SMALLEST_DOMAIN - 1)
        last = np.array(max(n, 1) - 1, np.uint32 if n <= 2**32 else np.uint64)
        if n >= SMALLEST_DOMAIN:
            return Extent(last, True, 0)
        return Extent(last, False, SMALLEST_DOMAIN - 1 if may_vary else max(n, 1))


def first_entries(source: Source, shape: Shape, extent: Extent, dtype: np.dtype) -> jax.Array:
    """As many entries of an order as fill the shape."""
    if not extent.most_if_short:
        return _images(source.part(0), shape, extent.last, dtype)
    positions = flat_index(shape, row_major_strides(shape), 2**32)[1]
    return _entries_at(source, positions, extent, dtype)


def _capped(last: Any) -> Any:
    return jnp.minimum(last, _MOST_ENTRIES - 1) if last.dtype == np.uint64 else last


def _images(source: Source, shape: Shape, last: Any, dtype: np.dtype) -> jax.Array:
    last = jnp.maximum(_capped(last), SMALLEST_DOMAIN - 1)
    low_bits = (8 * last.dtype.itemsize - lax.clz(last)) // 2
    drawn = dtype if dtype.itemsize == last.dtype.itemsize else last.dtype
    return source.draw(PERMUTED, shape, drawn, last, low_bits).astype(dtype)


def _ranks(source: Source, positions: jax.Array, extent: Extent) -> jax.Array:
    """A short order is exact: an entry is the rank of its position's word among n random words."""
    words = source.draw(BITS, (extent.most_if_short,), np.uint32)
    own = words.at[positions].get(mode="clip")
    rank = jnp.zeros(positions.shape, np.uint32)
    # Unrolled, since XLA would store all n * n comparisons of a reduction.
    for other in range(extent.most_if_short):
        is_before = jnp.where(other < positions, words[other] <= own, words[other] < own)
        rank += (is_before & (other <= extent.last)).astype(np.uint32)
    return rank


def _entries_at(source: Source, positions: jax.Array, extent: Extent, dtype: np.dtype) -> jax.Array:
    """The order's entries at unsigned positions below n."""
    if not extent.may_be_long:
        return _ranks(source, positions, extent).astype(dtype)
    high = (positions >> 32) if positions.dtype == np.uint64 else jnp.zeros_like(positions)
    starts = jnp.stack([high, positions], axis=-1).astype(np.uint32)
    words = lax.broadcast_to_rank(source.part(0).words, starts.ndim)
    images = _images(Source(source.generator, words, starts), (), extent.last, dtype)
    if not extent.most_if_short:
        return images
    is_short = extent.last < SMALLEST_DOMAIN - 1
    return jnp.where(is_short, _ranks(source, positions, extent).astype(dtype), images)


def _checked_entries(
    source: Source, index: jax.Array, extent: Extent, *, dtype: np.dtype
) -> jax.Array:
    positions = index.astype(np.uint64 if dtype.itemsize == 8 else np.uint32)
    last = extent.last.astype(positions.dtype)
    is_valid = (index >= 0) & (positions <= last) & (last == _capped(last))
    return jnp.where(is_valid, _entries_at(source, positions, extent, dtype), ~dtype.type(0))


_entries = compiled(_checked_entries)


@compiled
def _entries_of_traced_size(
    source: Source, index: jax.Array, n: jax.Array, *, dtype: np.dtype
) -> jax.Array:
    entries = _checked_entries(source, index, Extent.of(n), dtype=dtype)
    return jnp.where(n > 0, entries, ~dtype.type(0))


@compiled
def _order(source: Source, *, n: int, dtype: np.dtype) -> jax.Array:
    return first_entries(source, (n,), Extent.of(n), dtype)


@compiled
def _shuffled(source: Source, x: jax.Array, *, axis: int) -> jax.Array:
    n = x.shape[axis]
    order = first_entries(source, (n,), Extent.of(n), index_dtype(n, "x"))
    return jnp.take(x, order, axis, mode="clip")


@compiled
def _shuffled_lines(source: Source, x: jax.Array, *, axis: int) -> jax.Array:
    lines = jnp.moveaxis(x, axis, -1)
    *batch, n = lines.shape

    def order(line: jax.Array) -> jax.Array:
        return first_entries(source.part(line), (n,), Extent.of(n), index_dtype(n, "x"))

    numbers = flat_index(tuple(batch), row_major_strides(tuple(batch)), 2**32)[1]
    orders = jnp.vectorize(order, signature="()->(n)")(numbers)
    return jnp.moveaxis(jnp.take_along_axis(lines, orders, -1, mode="clip"), -1, axis)
