"""Rules for `vmap`."""

from collections.abc import Callable, Sequence
from typing import Any

from jax.extend.core import Primitive
from jax.interpreters import batching


def register_batching(primitive: Primitive, rule: Callable[..., tuple[Any, Any]]) -> None:
    """Batch a primitive of one result with `rule(operands, axes, **parameters)`.

    The rule is called only if some operand is batched, and gives the result and its batch axis.
    """

    def batched(_: Any, operands: Sequence[Any], axes: Sequence[Any], **parameters: Any) -> tuple:
        if all(axis is None for axis in axes):
            return primitive.bind(*operands, **parameters), None
        return rule(operands, axes, **parameters)

    batching.fancy_primitive_batchers[primitive] = batched
