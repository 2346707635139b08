"""A key opened for drawing: all that samplers see of keys, generators and backends."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import Shape
from keyrng._src.backends.primitive import draw
from keyrng._src.backends.request import Request
from keyrng._src.backends.setting import current_backend
from keyrng._src.generators import PHILOX, THREEFRY, Generator
from keyrng._src.generators.generator import Tag
from keyrng._src.jax_support.internals.batching import register_batching
from keyrng._src.jax_support.internals.lowering import register_lowering
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.jax_support.workarounds.pallas import words_of
from keyrng._src.laws.integers import BLOCK
from keyrng._src.laws.law import Law

# `jax_debug_key_reuse` counts a key as used when a primitive that it does not know takes it.
_consume_p = Primitive("keyrng_consume")
_consume_p.def_impl(lambda key: key)
_consume_p.def_abstract_eval(lambda key: key)
register_batching(_consume_p, lambda keys, axes: (_consume_p.bind(*keys), axes[0]))
register_lowering(_consume_p, lambda ctx, key: [key])

_THREEFRY_DTYPE = jax.random.key_dtype(THREEFRY.name)
_KEY_DTYPE_CLASS = type(_THREEFRY_DTYPE)
_BY_DTYPE = {_THREEFRY_DTYPE.name: THREEFRY, f"key<{PHILOX.name}>": PHILOX}


def is_typed(key: Any) -> bool:
    """Whether this is a typed key array, not raw words."""
    return type(getattr(key, "dtype", None)) is _KEY_DTYPE_CLASS


def generator_of(key: Any) -> Generator | None:
    """The generator of a key array, or None for JAX's other implementations."""
    if not is_typed(key):
        return THREEFRY if key.shape[-1] == THREEFRY.key_words else None
    return _BY_DTYPE.get(key.dtype.name)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Source:
    """A key's words, and the place in its stream where draws start. It is a pytree.

    Two draws from one source overlap: a sampler that needs several takes a `part` for each.
    """

    generator: Generator = field(metadata={"static": True})
    words: jax.Array
    start: Any = field(default_factory=lambda: np.zeros(2, np.uint32))

    def draw(self, law: Law, shape: Shape, dtype: DTypeLike, *parameters: Any) -> jax.Array:
        """Values of the law, whose parameters broadcast to the shape."""
        request = Request(law, self.generator, shape, np.dtype(dtype), current_backend())
        return draw(request, self.words, self.start, *parameters)

    def children(self, high: ArrayLike, low: ArrayLike, shape: Shape = ()) -> jax.Array:
        """The words of the child keys at consecutive counters from (high, low) on."""
        if isinstance(high, int) and isinstance(low, int):
            counter: Any = np.array([high, low], np.uint32)
        else:
            counter = jnp.stack([jnp.asarray(word, np.uint32) for word in (high, low)])
        return Source(self.generator, self.words, counter).draw(BLOCK, shape, np.uint32)

    def part(self, number: ArrayLike) -> "Source":
        """An independent source with the same start, which no `split` or `fold_in` can reach."""
        return Source(self.generator, self.children(Tag.PART, number), self.start)


def open_key(key: jax.Array, *, consume: bool = True) -> Source:
    """The source of one key. A key of another JAX implementation seeds a Philox source."""
    generator = generator_of(key)
    if generator is None:
        return Source(PHILOX, jax.random.bits(key, (PHILOX.key_words,), np.uint32))
    if is_typed(key) and in_pallas():
        key = words_of(key)
    elif is_typed(key):
        key = jax.random.key_data(_consume_p.bind(key) if consume else key)
    return Source(generator, key)
