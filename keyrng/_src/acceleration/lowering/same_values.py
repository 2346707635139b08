"""Serves `jax.random`'s own ThreeFry primitives with keyrng's kernels, bit for bit."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import Shape
from keyrng._src.backends.rules import lower_plainly
from keyrng._src.generators import THREEFRY
from keyrng._src.jax_support.internals.lowering import (
    Context,
    Lowered,
    Override,
    Rule,
    is_export,
    lower_fun,
)
from keyrng._src.jax_support.internals.types import ArrayType
from keyrng._src.jax_support.workarounds.fusion import buffer_dtype_for_bits
from keyrng._src.keys.jax_primitives import PARAMETERS, why_left_to_jax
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


def _lower(
    name: str,
    serve: Callable[..., jax.Array],
    original: Rule,
    ctx: Context,
    *operands: Lowered,
    **parameters: Any,
) -> Sequence[Lowered]:
    key = cast(ArrayType, ctx.avals_in[0])
    if (
        generator_of(key) is not THREEFRY
        or is_export(ctx)
        or why_left_to_jax(name, key, parameters)
    ):
        return original(ctx, *operands, **parameters)
    function = functools.partial(serve, **{each: parameters[each] for each in PARAMETERS[name]})
    return lower_plainly(lower_fun(function, False), ctx, *operands)


SAME_VALUES = {
    name: Override(f"kernels for JAX's {name}", name, functools.partial(_lower, name, serve))
    for name, serve in (
        ("random_bits", _bits),
        ("random_split", _split),
        ("random_fold_in", _fold_in),
    )
}
