"""The random fills of rlx-ir 0.2.8.

Every fill starts afresh from the options and the node's key, so there is no state to carry. The
"philox" backend is not standard Philox, and the "ort" backend does not match ONNX Runtime: both
are reproduced as rlx has them.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from keyrng._src.arguments import Parameter, ShapeLike, as_real, as_shape, require_choice
from keyrng.compat import _libm
from keyrng.compat._bridge import (
    Layout,
    any_traced,
    chunks,
    on_host,
    to_gaussian,
    to_interval,
    words_layout,
)
from keyrng.compat._engines import MODULUS, Engine, Lehmer
from keyrng.compat._gradients import draw_on_host
from keyrng.compat._inputs import FLOAT32, Seed, as_scalar, as_seed, require_type, to_words
from keyrng.compat._philox import philox_blocks
from keyrng.compat.ort._stdlib import Library

__all__ = ["Options", "combine_seed", "normal", "normal_like", "uniform", "uniform_like"]

_BACKENDS = ("philox", "ort", "zero")
_NODE_KEY_STRIDE = 0x9E3779B97F4A7C15
_PHILOX_MULTIPLIERS = (0xD2561A75, 0xCD9E8D57)  # standard Philox has 0xD2511F53 first

_ORT_BACKEND = Library(
    Lehmer,
    functools.partial(Lehmer, 48271),
    canonical=lambda engine, count, dtype: engine.draw(count).astype(dtype) * 2.0**-31,
    accepts=lambda a, b, s: (s < 1) & (s != 0),
)


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Options:
    """rlx's global seed and backend, as an immutable pytree.

    Both are stored as arrays, so a jitted function is not recompiled when either changes.

    Args:
        seed: An integer of up to 64 bits.
        backend: "philox", "ort" or "zero".

    Examples:
        >>> from keyrng.compat import rlx
        >>> rlx.Options(7, "ort")
        Options(seed=7, backend='ort')
    """

    _seed: Seed
    _backend_index: Any

    def __init__(self, seed: ArrayLike | Seed = 42, backend: str = "philox") -> None:
        require_choice(backend, "backend", _BACKENDS)
        self._store(as_seed(seed, "seed"), np.int32(_BACKENDS.index(backend)))

    @property
    def seed(self) -> int:
        """The seed, from 0 to 2**64 - 1. It cannot be read while it is traced."""
        return int(self._seed)

    @property
    def backend(self) -> str:
        """The name of the backend. It cannot be read while it is traced."""
        return _BACKENDS[self._backend_index]

    def __repr__(self) -> str:
        if any_traced(self) or getattr(self._backend_index, "shape", None) != ():
            return f"Options(seed={self._seed}, backend={self._backend_index!r})"
        return f"Options(seed={self.seed}, backend={self.backend!r})"

    def tree_flatten(self) -> tuple[tuple[Seed, Any], None]:
        """Take the options apart, for JAX."""
        return (self._seed, self._backend_index), None

    @classmethod
    def tree_unflatten(cls, _: None, children: tuple[Seed, Any]) -> "Options":
        """Put the options together, for JAX, whose leaves must not be checked."""
        options = object.__new__(cls)
        options._store(*children)
        return options

    def _store(self, seed: Seed, backend_index: Any) -> None:
        vars(self).update(_seed=seed, _backend_index=backend_index)


def combine_seed(seed: ArrayLike | Seed, node_key: ArrayLike | Seed) -> int | Seed:
    """Mix the global seed with a node's key, as the "philox" backend does.

    Args:
        seed: The global seed, of up to 64 bits.
        node_key: The node's 64-bit key.

    Returns:
        An unsigned 64-bit `int`, or a `Seed` holding it if an argument is traced.

    Examples:
        >>> from keyrng.compat import rlx
        >>> rlx.combine_seed(42, 7)
        6018027440424182973
    """
    terms = as_seed(seed, "seed"), as_seed(node_key, "node_key")
    if not any_traced(terms):
        return _combined(*terms)
    return Seed(*on_host(_fill_combined, [words_layout(2)], *terms))


def uniform(
    options: Options,
    node_key: ArrayLike | Seed,
    shape: ShapeLike = (),
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    op_seed: ArrayLike | None = None,
) -> jax.Array:
    """Fill an array with values from `low` to `high`, which rounding can reach.

    Args:
        options: The global seed and the backend.
        node_key: The node's 64-bit key.
        shape: The shape of the result.
        low: The lower bound, a scalar.
        high: The upper bound, a scalar.
        op_seed: The node's optional float32 seed. It replaces both other seeds in the "ort"
            backend, and the rest ignore it.

    Returns:
        The values, in float32.

    Examples:
        >>> from keyrng.compat import rlx
        >>> print(rlx.uniform(rlx.Options(42), 7, 3))
        [0.7132654 0.5593311 0.9243038]
    """
    bounds = as_scalar(low, "low"), as_scalar(high, "high")
    return _draw(_fill_uniform, options, node_key, op_seed, shape, to_interval, bounds)


def uniform_like(
    options: Options,
    node_key: ArrayLike | Seed,
    x: Parameter,
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    op_seed: ArrayLike | None = None,
) -> jax.Array:
    """`uniform` with the shape of `x`.

    Args:
        options: The global seed and the backend.
        node_key: The node's 64-bit key.
        x: The input, of which only the shape matters.
        low: The lower bound, a scalar.
        high: The upper bound, a scalar.
        op_seed: As for `uniform`.

    Returns:
        The values, in float32.

    Examples:
        >>> from keyrng.compat import rlx
        >>> print(rlx.uniform_like(rlx.Options(42), 7, jnp.zeros(3)))
        [0.7132654 0.5593311 0.9243038]
    """
    return uniform(options, node_key, as_real(x, "x").shape, low, high, op_seed)


def normal(
    options: Options,
    node_key: ArrayLike | Seed,
    shape: ShapeLike = (),
    mean: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    op_seed: ArrayLike | None = None,
) -> jax.Array:
    """Fill an array with normal values.

    In the "ort" backend, a seed that is a multiple of 2**31 - 1 is an error: rlx hangs on it.

    Args:
        options: The global seed and the backend.
        node_key: The node's 64-bit key.
        shape: The shape of the result.
        mean: The mean, a scalar.
        scale: The standard deviation, a scalar.
        op_seed: As for `uniform`.

    Returns:
        The values, in float32.

    Examples:
        >>> from keyrng.compat import rlx
        >>> print(rlx.normal(rlx.Options(42), 7, 3))
        [-0.76560885  0.24129017 -0.7199462 ]
    """
    parameters = as_scalar(mean, "mean"), as_scalar(scale, "scale")
    return _draw(_fill_normal, options, node_key, op_seed, shape, to_gaussian, parameters)


def normal_like(
    options: Options,
    node_key: ArrayLike | Seed,
    x: Parameter,
    mean: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    op_seed: ArrayLike | None = None,
) -> jax.Array:
    """`normal` with the shape of `x`.

    Args:
        options: The global seed and the backend.
        node_key: The node's 64-bit key.
        x: The input, of which only the shape matters.
        mean: The mean, a scalar.
        scale: The standard deviation, a scalar.
        op_seed: As for `uniform`.

    Returns:
        The values, in float32.

    Examples:
        >>> from keyrng.compat import rlx
        >>> print(rlx.normal_like(rlx.Options(42), 7, jnp.zeros(3)))
        [-0.76560885  0.24129017 -0.7199462 ]
    """
    return normal(options, node_key, as_real(x, "x").shape, mean, scale, op_seed)


_Source = tuple[Options, Seed, Any]  # the options, the node's key and its op_seed


def _draw(
    emulate: Any,
    options: Options,
    node_key: Any,
    op_seed: Any,
    shape: ShapeLike,
    family: Any,
    parameters: tuple[Any, Any],
) -> jax.Array:
    require_type(options, Options, "options", "rlx.Options")
    as_seed(options._seed, "options")
    op_seed = None if op_seed is None else as_scalar(op_seed, "op_seed")
    source = options, as_seed(node_key, "node_key"), op_seed
    output = Layout(as_shape(shape), FLOAT32)
    (values,) = draw_on_host(emulate, [output], source, family, parameters)
    if not any_traced(parameters):
        return values
    # The zeros do not depend on the parameters, so no gradient may reach them.
    return jnp.where(options._backend_index == _BACKENDS.index("zero"), np.float32(0), values)


def _combined(seed: Seed, node_key: Seed) -> int:
    return (int(seed) + int(node_key) * _NODE_KEY_STRIDE) % 2**64


def _fill_combined(words: np.ndarray, seed: Seed, node_key: Seed) -> None:
    words[:] = to_words(_combined(seed, node_key))


def _fill_uniform(out: np.ndarray, source: _Source, low: Any, high: Any) -> None:
    options, node_key, _ = source
    low, high = np.float32(low), np.float32(high)
    if options.backend == "zero":
        out[:] = 0
    elif options.backend == "ort":
        _ORT_BACKEND.fill_uniform(out, _ort_engine(*source), low, high)
    else:
        key = _combined(options._seed, node_key)
        for start, part in chunks(out):
            part[:] = to_interval(_philox_units(key, start, part.size), low, high)


def _fill_normal(out: np.ndarray, source: _Source, mean: Any, scale: Any) -> None:
    options, node_key, _ = source
    mean, scale = np.float32(mean), np.float32(scale)
    if options.backend == "zero":
        out[:] = 0
    elif options.backend == "ort":
        engine = _ort_engine(*source)
        if out.size and not engine.state().any():
            raise ValueError(
                "rlx's 'ort' backend never returns a normal from this seed, which leaves its "
                "engine stuck at 0; change op_seed or, without one, the sum of seed and node_key"
            )
        _ORT_BACKEND.fill_normal(out, engine, mean, scale)
    else:
        key = _combined(options._seed, node_key)
        for start, part in chunks(out):
            units = _philox_units(key, 2 * start, 2 * part.size)
            radius = np.sqrt(-2 * _libm.log(np.maximum(units[0::2], np.finfo(np.float32).tiny)))
            _, cosine = _libm.sincosf(_libm.TWO_PI * units[1::2])
            part[:] = to_gaussian(radius * cosine, mean, scale)


def _ort_engine(options: Options, node_key: Seed, op_seed: Any) -> Engine:
    if op_seed is None:
        seed = (options.seed + int(node_key)) % 2**32
    else:  # Rust's `as u32` saturates, and turns NaN into 0
        attribute = float(np.float32(op_seed))
        seed = math.trunc(min(attribute, 2**32 - 1)) if attribute > 0 else 0
    return _ORT_BACKEND.resume(np.array([seed % MODULUS]))


def _philox_units(key: int, start: int, count: int) -> np.ndarray:
    return (_philox_words(key, start, count) >> 8).view(np.int32).astype(np.float32) * 2.0**-24


def _philox_words(key: int, start: int, count: int) -> np.ndarray:
    """`count` words of the stream, from a position that is a multiple of 4."""
    blocks = np.arange(start // 4, (start + count + 3) // 4, dtype=np.uint64)
    words = philox_blocks(key, blocks, np.zeros_like(blocks), _PHILOX_MULTIPLIERS)
    return words.T.reshape(-1)[:count]
