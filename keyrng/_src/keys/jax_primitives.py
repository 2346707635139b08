"""Which draws keyrng makes for JAX's own `bits`, `split` and `fold_in`, as those are lowered."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import primitives

from keyrng._src.backends.primitive import DrawTask
from keyrng._src.backends.request import Request
from keyrng._src.backends.setting import current_backend
from keyrng._src.backends.task import TASK_READERS
from keyrng._src.generators import PHILOX, THREEFRY
from keyrng._src.jax_support.internals.types import ArrayType, in_words, plain_type
from keyrng._src.jax_support.workarounds.fusion import buffer_dtype_for_bits
from keyrng._src.keys.source import generator_of
from keyrng._src.laws.integers import BITS, BLOCK

PARAMETERS = {
    "random_bits": {"bit_width", "shape"},
    "random_split": {"shape"},
    "random_fold_in": set(),
}

served_for_threefry: set[str] = set()
"""The primitives that `accelerate` has taken over. Philox keys always come to keyrng."""


def _is_harmless(name: str, value: object) -> bool:
    """Whether a parameter of a later JAX leaves the values as they are. An unknown one may not."""
    # The result's type carries the sharding too.
    return name == "out_sharding" or (name, value) == ("num_streams", 1)


def why_left_to_jax(primitive: str, key: ArrayType, parameters: dict[str, Any]) -> str | None:
    """Why JAX computes this primitive itself, or None if keyrng does."""
    generator, names = generator_of(key), PARAMETERS[primitive]
    if generator not in (THREEFRY, PHILOX):
        return f"keyrng lacks the generator of a {key.dtype}; use a ThreeFry or keyrng Philox key"
    if generator is THREEFRY and primitive not in served_for_threefry:
        return "acceleration is off; call keyrng.accelerate(samplers=True)"
    # A JAX without the flag has only this layout.
    if generator is THREEFRY and not getattr(jax.config, "jax_threefry_partitionable", True):
        return "the flag jax_threefry_partitionable is off"
    if not names <= parameters.keys() or not all(
        name in names or _is_harmless(name, value) for name, value in parameters.items()
    ):
        return "keyrng does not know this option of JAX's"
    return None


def _task(primitive: str, key: ArrayType, *data: ArrayType, **parameters: Any) -> DrawTask | None:
    generator = generator_of(key)
    if generator is None or why_left_to_jax(primitive, key, parameters):
        return None
    law, shape, dtype = BLOCK, tuple(parameters.get("shape", ())), "uint32"
    if primitive == "random_bits":
        law, dtype = BITS, buffer_dtype_for_bits(parameters["bit_width"], math.prod(shape))
    batch = jnp.broadcast_shapes(key.shape, *(each.shape for each in data))
    words = plain_type((*batch, in_words(key).shape[-1]), np.uint32)
    start = plain_type((*(batch if data else (1,) * len(batch)), 2), np.uint32)
    return DrawTask(
        Request(law, generator, shape, np.dtype(dtype), current_backend()), (words, start)
    )


for _name in PARAMETERS:
    if _primitive := getattr(primitives, f"{_name}_p", None):
        TASK_READERS[_primitive] = functools.partial(_task, _name)
