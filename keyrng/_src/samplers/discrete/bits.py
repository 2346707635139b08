"""Random bits."""

import inspect
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import SMALL_INTEGERS, UNSIGNED, Shape, ShapeLike, as_dtype, as_shape
from keyrng._src.generators import THREEFRY
from keyrng._src.generators.stream import unstack
from keyrng._src.keys.keys import check_key
from keyrng._src.keys.source import Source, generator_of
from keyrng._src.laws.integers import BITS, BLOCK
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at

_DTYPES = UNSIGNED + tuple(dtype for dtype in SMALL_INTEGERS if dtype.name.startswith("u"))
_JAX_OPTIONS = inspect.signature(jax.random.bits).parameters.keys()


def bits(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    num_streams: int | None = None,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
    order: Any = None,
) -> Any:
    """Uniform bits: those of `jax.random.bits`.

    Args:
        key: A random key.
        shape: The shape of the result.
        dtype: An unsigned integer dtype. The default is uint32, or uint64 with x64 on.
        num_streams: 1, 2 or 4, for a tuple of that many independent arrays.
        offset: Give the elements from this index on, in row-major order, of a longer draw.
        out_sharding: How to shard the result.
        order: JAX's hint for compilers. `"unordered"` changes nothing, and a tiled order is handed
            to `jax.random.bits`.

    Returns:
        An array of this shape and dtype, or a tuple of them.

    Examples:
        >>> key = keyrng.key(0)
        >>> keyrng.bits(key, 4, "uint8").tolist()
        [167, 146, 40, 53]
        >>> keyrng.bits(key, 2, "uint8", offset=2).tolist()
        [40, 53]
    """
    shape, dtype = as_shape(shape), as_dtype(dtype, _DTYPES, np.uint64)
    start = start_at(offset, shape)
    check_key(key)
    options: dict[str, Any] = {}
    if num_streams is not None:
        if isinstance(num_streams, bool) or num_streams not in (1, 2, 4):
            raise ValueError(f"num_streams must be None, 1, 2 or 4; got {num_streams!r}")
        options["num_streams"] = num_streams
    if order not in (None, "unordered"):
        if isinstance(order, str) or "order" not in _JAX_OPTIONS or start is not None:
            raise ValueError(
                f'order must be None, "unordered" or, without an offset, a tiled order of JAX; '
                f"got {order!r}"
            )
        options["order"] = order
    is_foreign = start is None and generator_of(key) is None and options.keys() <= _JAX_OPTIONS
    if (is_foreign and dtype in UNSIGNED) or "order" in options:
        return jax.random.bits(key, shape, dtype, out_sharding=out_sharding, **options)
    static = {"shape": shape, "dtype": dtype, "count": num_streams}
    return _bits(key, **static, start=start, out_sharding=out_sharding)


@compiled
def _bits(source: Source, *, shape: Shape, dtype: np.dtype, count: int | None) -> Any:
    if count not in (None, 1):
        return _streams(source, shape, dtype, int(count))
    values = source.draw(BITS, shape, dtype if dtype in UNSIGNED else np.uint8).astype(dtype)
    return values if count is None else (values,)


def _streams(source: Source, shape: Shape, dtype: np.dtype, count: int) -> tuple[jax.Array, ...]:
    """JAX's layout: a ThreeFry key gives two words per element, and any other key one.

    If those are too few, they come from the keys of a `split`.
    """
    generator, is_wide = source.generator, dtype.itemsize == 8
    keys = count * (2 if is_wide else 1) // (2 if generator is THREEFRY else 1)
    children = source.children(generator.split_domain, 0, (keys,))
    sources = [source] if keys == 1 else [Source(generator, c, source.start) for c in children]
    if generator is THREEFRY:
        words = [word for each in sources for word in unstack(each.draw(BLOCK, shape, np.uint32))]
    else:
        words = [each.draw(BITS, shape, np.uint32) for each in sources]
    words = [word.astype(dtype) for word in words]
    if not is_wide:
        return tuple(words)
    return tuple((high << 32) | low for high, low in zip(words[::2], words[1::2], strict=True))
