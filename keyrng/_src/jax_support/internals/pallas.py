"""Whether a Pallas kernel is being traced, and what its traced values were made from."""

import os
import sys
import traceback
import weakref
from collections.abc import Sequence

import jax
import numpy as np
from jax import lax

from keyrng._src.jax_support.features import Feature

_CORE = "jax._src.pallas.core"
_KERNELS = Feature("a quick test for Pallas kernels", axis_frame=f"{_CORE}:axis_frame")
_FOLDER = os.path.join(os.path.dirname(jax.__file__), "_src", "pallas")


def in_pallas() -> bool:
    """Whether this thread is tracing the body of a Pallas kernel."""
    if _CORE not in sys.modules and "jax.experimental.pallas" not in sys.modules:
        return False
    if not _KERNELS.works():
        frames = traceback.walk_stack(sys._getframe())
        return any(frame.f_code.co_filename.startswith(_FOLDER) for frame, _ in frames)
    try:
        return _KERNELS.axis_frame() is not None
    except AssertionError:
        # JAX asserts that there is a kernel.
        return False


def _read_operands(value: jax.Array, primitive: str) -> Sequence[jax.Array] | None:
    equation = getattr(value, "parent", None)
    if equation is None or equation.primitive.name != primitive:
        return None
    recorded = value._trace.frame.tracing_eqns  # type: ignore[attr-defined]
    for position in reversed(range(len(recorded))):
        if recorded[position] is equation:
            recorded[position] = weakref.ref(equation)
            break
    return equation.in_tracers


def _tracers_know_their_operands(_: Feature) -> bool:
    found = []
    word = jax.ShapeDtypeStruct((), np.uint32)
    jax.eval_shape(lambda x: found.append(_read_operands(lax.stack([x, x], 0), "stack")), word)
    return found[0] is not None


_SCALAR_KEYS = Feature("keys as scalars in Pallas kernels", _tracers_know_their_operands)


def _operands(value: jax.Array, primitive: str) -> Sequence[jax.Array] | None:
    """The operands of the equation that made a value, if it is of this primitive.

    The equation is then left out of the kernel unless something else uses its result. Mosaic GPU
    removes no dead code itself, so this puts it under the tracer's own removal by weak reference.
    """
    return _read_operands(value, primitive) if _SCALAR_KEYS.works() else None


def stacked_scalars(vector: jax.Array) -> Sequence[jax.Array] | None:
    """The elements of a vector that `lax.stack` made in the current trace, or else None."""
    return _operands(vector, "stack") if vector.ndim == 1 else None


def wrapped_words(key: jax.Array) -> jax.Array | None:
    """The words of a key that `wrap_key_data` made in the current trace, or else None."""
    operands = _operands(key, "random_wrap")
    return None if operands is None else operands[0]
