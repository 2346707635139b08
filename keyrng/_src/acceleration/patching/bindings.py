"""Points the references by which programs reach JAX's samplers at their replacements, and back."""

import contextlib
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from keyrng._src.acceleration.patching import replacements
from keyrng._src.acceleration.patching.replacements import ORIGINALS, REPLACEMENTS
from keyrng._src.jax_support.internals.samplers import SAMPLER_MODULES, initialize_with

# Samplers that these took on import are switched too. A user's module may hold JAX's function on
# purpose, so it is left alone.
_LIBRARIES = {"blackjax", "distrax", "equinox", "flax", "numpyro", "optax"}

Successors = dict[int, Any]
"""What takes the place of each function, by the `id` of that function."""


def switch(enabled: bool) -> None:
    """Bind the replacements, or the very functions that JAX had."""
    old, new = (ORIGINALS, REPLACEMENTS) if enabled else (REPLACEMENTS, ORIGINALS)
    successors = {id(old[name]): new[name] for name in old}
    for module in SAMPLER_MODULES:
        _rebind_names(module, successors)
    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] in _LIBRARIES and isinstance(module, ModuleType):
            _rebind_names(module, successors)
            for function in _functions_of(module):
                _rebind_captured(function, successors)
    initialize_with(REPLACEMENTS["normal"] if enabled else None)
    replacements.switch(enabled)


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
