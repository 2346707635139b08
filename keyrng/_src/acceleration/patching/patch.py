"""The description of one function or method that keyrng replaces."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import jax
import numpy as np

Function = Callable[..., object]
Arguments = dict[str, object]
"""A call's arguments, by the names of the original's parameters."""

Result = jax.ShapeDtypeStruct
"""The shape and dtype of the original's draws."""


@dataclass(frozen=True, eq=False)
class Patch:
    """A function or method, and how to make its draws with keyrng."""

    module: str
    name: str
    """`function` or `Class.method`."""
    draw: Function
    """`draw(result, **arguments)` gives an array of the type `result`, under `jit`.

    It has the original's parameters, or `**named` for any. If it raises `Fallback`, the original
    serves the call.
    """
    label: str
    """What the report calls it."""

    _: KW_ONLY
    key: str | None = "key"
    """The key's parameter, or None if `draw` sees to the keys itself."""
    arrays: tuple[str, ...] = ()
    """The parameters that are traced. A method's `self` is traced too, as a pytree."""
    population: str | None = None
    """One of those that holds entries of any dtype, or else is a size and so is not traced."""
    dtypes: tuple[np.dtype, ...] | None = None
    """The dtypes that `draw` can give, or None for all that the original can."""

    before_jit: Callable[[Arguments], object] | None = None
    """Sees the arguments as they came. It may change them, raise `Fallback` or give the result."""
    after_draw: Callable[[jax.Array], object] | None = None
    """From the draws to the original's result, if that is a pytree that begins with them."""
    jit: bool = True
    """If False, `draw` takes only the arguments, as they came, and answers for the whole result.

    It then calls other replacements, or marks its own draws.
    """

    needs: tuple[str, ...] = ()
    """Further names of the module that `draw` relies on."""
    attributes: tuple[str, ...] = ()
    """The fields and methods of `self` that the original method reaches.

    An object that overrides one of them is left to the original, which honours the override.
    """

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]
