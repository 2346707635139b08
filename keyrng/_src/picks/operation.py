"""What the backends need to know of an operation on rows."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np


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
    is_random: bool = True
    """Whether the first operand is a draw. The kernel takes many of those for one row of scores."""
    are_weights: bool = False
    """Whether the scores are weights, and not logits."""
    is_lenient: bool = False
    """Whether a row that cannot be drawn from gives the index that JAX gives, and not -1."""

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class RowRequest:
    """The static description of one use of an operation."""

    operation: RowOperation
    width: int
    dtype: np.dtype
    backend: str
