"""A draw or a pick with the types of its operands: all that the choice of a kernel looks at."""

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from jax.extend.core import JaxprEqn, Primitive

from keyrng._src.jax_support.internals.types import ArrayType, in_words


@dataclass(frozen=True)
class Task(abc.ABC):
    """One call of a kernel, or the same work in jnp."""

    request: Any
    """The primitive's static parameter, which has a `backend` and a `dtype`."""
    operands: tuple[ArrayType, ...]
    """Plain types, with keys as their words."""

    @property
    @abc.abstractmethod
    def platforms(self) -> tuple[str, ...]:
        """The platforms that have a kernel for it."""

    @property
    @abc.abstractmethod
    def size(self) -> int | None:
        """The number of elements to go through, or None if a kernel cannot take them."""

    @abc.abstractmethod
    def define(self, *operands: jax.Array) -> jax.Array:
        """The result, in plain JAX operations."""

    @property
    def is_long(self) -> bool:
        """Whether the jnp form takes too long to compile to be worth a faster loop."""
        return False

    def suits_devices(self, devices: int) -> bool:
        """Whether to call the kernel in a program that is partitioned among so many devices."""
        return True

    def require_kernel(self, platform: str) -> None:  # noqa: B027
        """Raise if the platform's library lacks the kernel that was declared."""


TASK_READERS: dict[Primitive, Callable[..., Task | None]] = {}
"""For each primitive that may call a kernel, `read(*operand_types, **parameters)`."""


def register_task(primitive: Primitive, kind: type[Task]) -> None:
    """Have a primitive whose parameter is a `request` stand for this kind of task."""
    TASK_READERS[primitive] = lambda *types, request: kind(request, tuple(map(in_words, types)))


def task_of(equation: JaxprEqn) -> Task | None:
    """What keyrng computes for this equation, if anything."""
    read = TASK_READERS.get(equation.primitive)
    return read(*(value.aval for value in equation.invars), **equation.params) if read else None
