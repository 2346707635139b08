"""A sampler's parts, as a law sees them."""

import dataclasses

import jax.numpy as jnp
import numpy as np

from keyrng._src.generators.generator import Tag
from keyrng._src.generators.stream import Stream, stored_stack, unstack


def part_of(stream: Stream, number: int) -> Stream:
    """The same places in the stream of `Source.part(number)`."""
    counter = jnp.asarray(np.uint32(Tag.PART)), jnp.asarray(np.uint32(number))
    subkey = stored_stack(dataclasses.replace(stream, index=counter).blocks())
    return dataclasses.replace(stream, key=unstack(subkey))
