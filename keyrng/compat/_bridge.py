"""The one path from JAX to the NumPy emulations.

XLA fuses multiply-adds, divides by reciprocals and has its own `log`, so no arithmetic of a foreign
stream runs in it. An emulation is a function `emulate(*outputs, *operands)` that fills flat NumPy
arrays; `on_host` calls it directly, or through `jax.pure_callback` when JAX is tracing.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from keyrng._src.arguments import is_traced
from keyrng.compat._float_mode import ieee_arithmetic

Emulation = Callable[..., None]

# Elements handled at a time: few enough that NumPy's temporaries stay in cache.
CHUNK = 1 << 14


class Layout(NamedTuple):
    """The shape and dtype of one array."""

    shape: tuple[int, ...]
    dtype: np.dtype


def words_layout(count: int) -> Layout:
    """The layout of `count` words of generator state."""
    return Layout((count,), np.dtype(np.uint32))


def chunks(out: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield consecutive views of a flat array, each with the index it starts at."""
    for start in range(0, out.size, CHUNK):
        yield start, out[start : start + CHUNK]


def any_traced(*values: Any) -> bool:
    """Tell whether any leaf of `values` is a tracer."""
    return any(map(is_traced, jax.tree.leaves(values)))


def needs_callback(*operands: Any) -> bool:
    """Tell whether a draw must wait until the program runs."""
    # Under `jit` even an iota is traced. Known operands must not turn into a huge constant there.
    return any_traced(operands, lax.iota(np.uint32, 0))


def check_early(check: Callable[..., None], *values: Any) -> None:
    """Run an emulation's own check before compilation, if its values are known by then."""
    if not any_traced(values):
        with ieee_arithmetic():
            check(*values)


def on_host(emulate: Emulation, outputs: Sequence[Layout], *operands: Any) -> list[jax.Array]:
    """Run `emulate(*flat outputs, *operands)` and return the outputs, which have no gradient.

    The operands are pytrees of arrays, and reach `emulate` with NumPy leaves.
    """
    leaves, structure = jax.tree.flatten(operands)
    # An eager `grad` unwraps its tracers, which can leave Python floats.
    leaves = [leaf if isinstance(leaf, jax.Array) else np.asarray(leaf) for leaf in leaves]
    layouts = tuple(Layout(leaf.shape, leaf.dtype) for leaf in leaves)
    call = _HostCall(emulate, tuple(outputs), structure, layouts)
    if not needs_callback(leaves):
        return jax.device_put(call.run([np.asarray(leaf) for leaf in leaves]))

    packed = jax.pure_callback(
        call,
        [jax.ShapeDtypeStruct(*_packed_layout(output)) for output in outputs],
        *(_pack(lax.stop_gradient(leaf) if is_traced(leaf) else leaf) for leaf in leaves),
        vmap_method="expand_dims",
    )
    return [
        lax.bitcast_convert_type(array, dtype) if _is_wide(dtype) else array
        for array, (_, dtype) in zip(packed, outputs, strict=True)
    ]


def to_interval(unit: Any, low: Any, high: Any) -> Any:
    """Map values on [0, 1] to [low, high], rounding as every emulated runtime does."""
    return unit * (high - low) + low


def to_gaussian(standard: Any, mean: Any, scale: Any) -> Any:
    """Give standard normal values a mean and a scale."""
    return standard * scale + mean


@dataclasses.dataclass(frozen=True)
class _HostCall:
    """A callback that compares by value, so that JAX compiles it once."""

    emulate: Emulation
    outputs: tuple[Layout, ...]
    structure: Any
    inputs: tuple[Layout, ...]

    def __call__(self, *packed: jax.Array) -> list[np.ndarray]:
        leaves = [
            np.ascontiguousarray(array).view(dtype)[..., 0]
            if _is_wide(dtype)
            else np.asarray(array)
            for array, (_, dtype) in zip(packed, self.inputs, strict=True)
        ]
        return [_pack(result) for result in self.run(leaves)]

    def run(self, leaves: list[np.ndarray]) -> list[np.ndarray]:
        """Emulate once for each index of the leading axes that `vmap` has added."""
        pairs = list(zip(leaves, self.inputs, strict=True))
        batch = np.broadcast_shapes(*(x.shape[: x.ndim - len(shape)] for x, (shape, _) in pairs))
        leaves = [np.broadcast_to(leaf, batch + shape) for leaf, (shape, _) in pairs]
        results = [np.empty(batch + shape, dtype) for shape, dtype in self.outputs]
        with ieee_arithmetic():
            for index in np.ndindex(batch):
                operands = self.structure.unflatten([leaf[index] for leaf in leaves])
                self.emulate(*(result[*index, ...].reshape(-1) for result in results), *operands)
        return results


def _is_wide(dtype: np.dtype) -> bool:
    return dtype.itemsize == 8


def _packed_layout(layout: Layout) -> Layout:
    return Layout((*layout.shape, 2), np.dtype(np.uint32)) if _is_wide(layout.dtype) else layout


def _pack(array: Any) -> Any:
    """Split 64-bit elements into words: a callback's thread does not see a scoped `enable_x64`."""
    if not _is_wide(array.dtype):
        return array
    if isinstance(array, jax.Array):
        return lax.bitcast_convert_type(array, np.uint32)
    return np.asarray(array, order="C")[..., np.newaxis].view(np.uint32)
