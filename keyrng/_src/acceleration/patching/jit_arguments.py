"""Splits a call's arguments into those that `jit` traces and those of its cache key."""

from collections.abc import Hashable, Iterator, KeysView, ValuesView

import jax
import numpy as np
from jax.tree_util import PyTreeDef

from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.acceleration.patching.patch import Arguments, Patch
from keyrng._src.arguments import is_traced

Constants = tuple[tuple[str, Hashable], ...]
"""The names and values of the arguments that are no arrays."""
Layout = tuple[str | PyTreeDef, ...]
"""What the operands are: a name for each argument, and a structure for the leaves of `self`."""

_NUMBERS = (float, int, complex, np.ndarray, np.generic, jax.Array)


def split(arguments: Arguments, patch: Patch) -> tuple[Constants, Layout, list[object]]:
    """The constants, and the layout and values of the operands. It may raise `Fallback`."""
    constants, operands = [], []
    layout: list[str | PyTreeDef] = []
    for name, value in arguments.items():
        if name == "self":
            leaves, structure = jax.tree.flatten(value)
            layout.append(structure)
            # A field meets floats in Python's own arithmetic, which takes any integer.
            operands += [_operand(float(x) if _overflows(x) else x) for x in leaves]  # type: ignore[arg-type]
        elif name == patch.key or _is_array(name, value, patch):
            layout.append(name)
            operands.append(_operand(value))
        elif type(value) is list and "self" in arguments:
            # Methods join shapes with `+`, so a list is no tuple to them.
            raise Fallback(Reason.ARGUMENT_FORM)
        else:
            constants.append((name, _constant(value)))
    return tuple(constants), tuple(layout), operands


def join(constants: Constants, layout: Layout, operands: Iterator[jax.Array]) -> Arguments:
    """The arguments that were split."""
    arguments: Arguments = dict(constants)
    for entry in layout:
        if isinstance(entry, str):
            arguments[entry] = next(operands)
        else:
            arguments["self"] = entry.unflatten([next(operands) for _ in range(entry.num_leaves)])
    return arguments


def _is_array(name: str, value: object, patch: Patch) -> bool:
    if name == patch.population:
        return bool(getattr(value, "ndim", 0)) or isinstance(value, list | tuple)
    return name in patch.arrays and value is not None


def _operand(value: object) -> object:
    if not isinstance(value, _NUMBERS) or _overflows(value):
        raise Fallback(Reason.ARGUMENT_FORM)
    return value


def _overflows(value: object) -> bool:
    """Whether this is a Python integer that `jit` refuses."""
    if type(value) is not int or abs(value) < 2**31:
        return False
    limits = np.iinfo(jax.dtypes.canonicalize_dtype(int))
    return not limits.min <= value <= limits.max


def _constant(value: object) -> Hashable:
    """A shape, an axis or a flag in a form for `jit`'s cache key."""
    if value is None or type(value) in (int, str, bool):
        return value
    if isinstance(value, (tuple, list, KeysView, ValuesView)):
        return tuple([int(item) if isinstance(item, int) else _constant(item) for item in value])
    # JAX mostly refuses a float here, but the cache would take it for the equal integer.
    if isinstance(value, float | np.floating) or is_traced(value):
        raise Fallback(Reason.ARGUMENT_FORM)
    if isinstance(value, np.ndarray | jax.Array):
        return _constant(value.tolist())
    if not isinstance(value, Hashable):
        raise Fallback(Reason.ARGUMENT_FORM)
    return value
