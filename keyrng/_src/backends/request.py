"""The static description of one draw."""

from dataclasses import dataclass

import numpy as np

from keyrng._src.arguments import Shape
from keyrng._src.generators import Generator
from keyrng._src.laws.integers import BLOCK
from keyrng._src.laws.law import Law


@dataclass(frozen=True)
class Request:
    """What to draw for each key.

    The operands share some number of leading batch axes, each of full size or of size 1. After
    those, keys have an axis of key words, starts have an axis of two words (high, low), and each
    parameter has axes that broadcast to `shape`.
    """

    law: Law
    generator: Generator
    shape: Shape
    dtype: np.dtype
    backend: str

    @property
    def element_shape(self) -> Shape:
        """The axes that follow `shape` in the output."""
        return (self.generator.key_words,) if self.law is BLOCK else ()
