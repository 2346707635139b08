"""Finds the further references that libraries hold to a sampler, and points them elsewhere."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType

from keyrng._src.acceleration.patching.patch import Function
from keyrng._src.jax_support.internals.samplers import INNER_SAMPLERS

# Samplers that these took on import are switched too. A user's module may hold the original on
# purpose, so it is left alone.
_LIBRARIES = {"blackjax", "distrax", "equinox", "flax", "numpyro", "optax"}

Successors = dict[int, Function]
"""What takes the place of each function, by the `id` of that function."""


def rebind_aliases(changes: Iterable[tuple[Function, Function]]) -> None:
    """For each pair, put the second function wherever JAX or a library holds the first."""
    successors = {id(old): new for old, new in changes}
    if successors and INNER_SAMPLERS.works():
        _rebind_names(INNER_SAMPLERS.module, successors)
    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] in _LIBRARIES and isinstance(module, ModuleType):
            _rebind_names(module, successors)
            for function in _functions_of(module):
                _rebind_captured(function, successors)


def _rebind_names(module: ModuleType, successors: Successors) -> None:
    """BlackJAX imports `normal` by name."""
    for name, value in vars(module).copy().items():
        if id(value) in successors:
            setattr(module, name, successors[id(value)])


def _functions_of(module: ModuleType) -> Iterator[FunctionType]:
    """The functions and methods that were written in this module."""
    for value in vars(module).copy().values():
        for member in vars(value).values() if issubclass(type(value), type) else [value]:
            if type(member) is FunctionType and member.__globals__ is vars(module):
                yield member


def _rebind_captured(function: FunctionType, successors: Successors) -> None:
    """Optax has `normal` as a default argument, and Flax's `Rngs` holds samplers in closures."""
    defaults = function.__defaults__ or ()
    if any(id(value) in successors for value in defaults):
        function.__defaults__ = tuple(successors.get(id(value), value) for value in defaults)
    for cell in function.__closure__ or ():
        # Reading an empty cell raises.
        with contextlib.suppress(ValueError):
            if id(cell.cell_contents) in successors:
                cell.cell_contents = successors[id(cell.cell_contents)]
