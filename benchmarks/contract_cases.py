"""The samplers and options to time, which are those that the contract suite describes."""

import dataclasses
import inspect
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

import keyrng

# The cases lie in the checkout, while keyrng itself may be an installed one.
sys.path.append(str(Path(__file__).resolve().parent.parent))
from tests.samplers.contract import Sampler, as_arrays, families


class Draw:
    """A sampler in its first dtype, by default with its ordinary parameters."""

    def __init__(self, sampler: Sampler, parameters: dict | None = None) -> None:
        self.sampler, self.name, self.dtype = sampler, sampler.name, sampler.dtypes[0]
        self.parameters = as_arrays(parameters or sampler.cases[0].parameters, self.dtype)

    def __call__(self, module: Any, key: jax.Array, parameters: dict, shape: tuple) -> jax.Array:
        sampler = dataclasses.replace(self.sampler, module=module)
        return sampler.draw(key, parameters, shape, self.dtype)

    def __str__(self) -> str:
        shown = (f"{x:g}" if x.ndim == 0 else str(list(x.shape)) for x in self.parameters.values())
        return f"{self.sampler}({', '.join(shown)})" if self.parameters else str(self.sampler)

    def count_for(self, values: int) -> int:
        """The number of draws that make about so many values."""
        return max(values // math.prod(self.type_by(keyrng).shape), 1)

    def type_by(self, module: Any) -> Any:
        """The shape and dtype of one draw."""
        return jax.eval_shape(lambda: self(module, keyrng.key(0), self.parameters, (1,)))

    @property
    def is_in_jax(self) -> bool:
        """Whether the installed JAX has the sampler, with this option."""
        original = getattr(jax.random, self.name, None)
        return (
            original is not None
            and self.sampler.static.keys() <= inspect.signature(original).parameters.keys()
        )


def draws() -> Iterator[Draw]:
    """One for each sampler and option."""
    samplers = (sampler for family in families().values() for sampler in family)
    return (Draw(sampler) for sampler in samplers if sampler.module is keyrng)
