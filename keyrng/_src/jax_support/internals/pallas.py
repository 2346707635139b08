"""Whether a Pallas kernel is being traced, and what its traced values were made from."""

import sys
import weakref
from collections.abc import Sequence
from typing import Any

from jax import lax
from jax._src.random import prng


def in_pallas() -> bool:
    """Whether this thread is tracing the body of a Pallas kernel."""
    core = sys.modules.get("jax._src.pallas.core")
    try:
        return core is not None and core.axis_frame() is not None
    except (AssertionError, AttributeError):
        # JAX asserts that there is a kernel, and another thread may still be importing Pallas.
        return False


def _operands(value: Any, primitive: Any) -> Sequence[Any] | None:
    """The operands of the equation that made a value, if it is of this primitive.

    The equation is then left out of the kernel unless something else uses its result. Mosaic GPU
    removes no dead code itself, so this puts it under the tracer's own removal by weak reference.
    """
    equation = getattr(value, "parent", None)
    if equation is None or equation.primitive is not primitive:
        return None
    recorded = value._trace.frame.tracing_eqns
    for position in reversed(range(len(recorded))):
        if recorded[position] is equation:
            recorded[position] = weakref.ref(equation)
            break
    return equation.in_tracers


def stacked_scalars(vector: Any) -> Sequence[Any] | None:
    """The elements of a vector that `lax.stack` made in the current trace, or else None."""
    return _operands(vector, lax.stack_p) if vector.ndim == 1 else None


def wrapped_words(key: Any) -> Any:
    """The words of a key that `wrap_key_data` made in the current trace, or else None."""
    operands = _operands(key, prng.random_wrap_p)
    return None if operands is None else operands[0]
