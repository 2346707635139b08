"""Serves `jax.random`'s own ThreeFry primitives with keyrng's kernels, bit for bit."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive, primitives

from keyrng._src.arguments import Shape
from keyrng._src.backends.rules import lower_plainly
from keyrng._src.generators import THREEFRY
from keyrng._src.jax_support.internals.lowering import (
    is_export,
    lower_fun,
)
from keyrng._src.jax_support.workarounds.fusion import buffer_dtype_for_bits
from keyrng._src.keys.source import Source, generator_of
from keyrng._src.laws.integers import BITS, BLOCK


def _from_the_start(words: jax.Array) -> Source:
    return Source(THREEFRY, words, np.zeros((1,) * (words.ndim - 1) + (2,), np.uint32))


def _bits(words: jax.Array, *, bit_width: int, shape: Shape) -> jax.Array:
    dtype = buffer_dtype_for_bits(bit_width, math.prod(shape))
    return _from_the_start(words).draw(BITS, tuple(shape), dtype).view(f"uint{bit_width}")


def _split(words: jax.Array, *, shape: Shape) -> jax.Array:
    return _from_the_start(words).draw(BLOCK, tuple(shape), np.uint32)


def _fold_in(words: jax.Array, data: jax.Array) -> jax.Array:
    counters = jnp.stack([jnp.zeros_like(data), data], axis=-1).astype(np.uint32)
    rank = max(words.ndim, counters.ndim)
    source = Source(THREEFRY, *(lax.broadcast_to_rank(x, rank) for x in (words, counters)))
    return source.draw(BLOCK, (), np.uint32)


# For each primitive, the function that serves it and the parameters that the function takes.
_SERVED: dict[Primitive, tuple[Callable[..., jax.Array], set[str]]] = {
    primitives.random_bits_p: (_bits, {"bit_width", "shape"}),
    primitives.random_split_p: (_split, {"shape"}),
    primitives.random_fold_in_p: (_fold_in, set()),
}


def _is_harmless(name: str, value: Any) -> bool:
    """Whether a parameter of a later JAX leaves the values as they are. An unknown one may not."""
    # The result's type carries the sharding too.
    return name == "out_sharding" or (name, value) == ("num_streams", 1)


def _lower(primitive: Primitive, ctx: Any, *operands: Any, **parameters: Any) -> Any:
    """The lowered result, or None if JAX must compute it."""
    serve, names = _SERVED[primitive]
    if (
        generator_of(ctx.avals_in[0]) is THREEFRY
        and jax.threefry_partitionable.value
        and not is_export(ctx)
        and names <= parameters.keys()
        and all(name in names or _is_harmless(name, value) for name, value in parameters.items())
    ):
        function = functools.partial(serve, **{name: parameters[name] for name in names})
        return lower_plainly(lower_fun(function, False), ctx, *operands)
    return None


RULES = {primitive: functools.partial(_lower, primitive) for primitive in _SERVED}
