"""The loop that every law which rejects runs in. csrc/cpu/rejection.h is its twin."""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from keyrng.generators.stream import Stream, stack, unstack
from keyrng.workarounds.fusion import computed_once, tied_to_loop

Attempt = Callable[[Sequence[Stream], jax.Array], jax.Array]
"""From an attempt's streams, and where values are still wanted, to proposals: NaN if rejected."""


def first_accepted(
    stream: Stream,
    attempt: Attempt,
    dtype: DTypeLike,
    *,
    most_attempts: int,
    streams_per_attempt: int = 1,
    starts_in_own_stream: bool = False,
) -> jax.Array:
    """Each element's first accepted proposal, or 0 if all its attempts fail.

    The attempts read `stream.attempt(0)`, `stream.attempt(1)` and so on in turn, after `stream`
    itself if the law starts in its own stream. That numbering is part of a law's definition.
    """

    def stream_for(turn: jax.Array) -> Stream:
        own = dataclasses.replace(stream, key=tied_to_loop(stream.key, turn))
        if not starts_in_own_stream:
            return own.attempt(turn)
        key = jnp.where(turn == 0, stack(own.key), stack(own.attempt(turn - 1).key))
        return dataclasses.replace(stream, key=unstack(computed_once(key)))

    def is_unfinished(state: tuple) -> jax.Array:
        number, values = state
        return (number < most_attempts) & jnp.isnan(values).any()

    def step(state: tuple) -> tuple:
        number, values = state
        streams = [stream_for(number * streams_per_attempt + i) for i in range(streams_per_attempt)]
        is_pending = jnp.isnan(values)
        return number + 1, jnp.where(is_pending, attempt(streams, is_pending), values)

    start = np.uint32(0), jnp.full(stream.shape, np.nan, dtype)
    _, values = lax.while_loop(is_unfinished, step, start)
    return jnp.where(jnp.isnan(values), 0, values)
