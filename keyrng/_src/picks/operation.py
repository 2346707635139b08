"""What the backends need to know of an operation on rows."""

from collections.abc import Callable
from dataclasses import dataclass

import jax


@dataclass(frozen=True, eq=False, repr=False)
class RowOperation:
    """A function from a row of scores, and one row of each operand, to a row of results.

    It draws nothing itself: random words are among its operands. All arrays have the same number
    of leading axes, which broadcast, and one further axis.
    """

    name: str
    """The name that csrc/cpu/host/pick_handler.cc knows it by."""
    define: Callable[..., jax.Array]
    """`define(scores, *operands, width)`, where `width` is the length of a row of results."""
    has_kernel: bool = True
    takes_many_draws: bool = False
    """Whether the kernel takes any number of rows of the first operand, laid end to end."""
    tiny: int = 0
    """Up to this many scores, inline code beats the call of a kernel."""

    def __repr__(self) -> str:
        return self.name
