"""The loop that every law which rejects runs in. csrc/cpu/rejection.h is its twin."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from keyrng._src.generators.stream import Stream, stack, unstack
from keyrng._src.jax_support.workarounds.fusion import tied_to_loop

Attempt = Callable[[Sequence[Stream], jax.Array], jax.Array]
"""From an attempt's streams, and where values are still wanted, to proposals: NaN if rejected."""


class _Progress(NamedTuple):
    attempts: Any
    held_key: Any
    """If the law starts in its own stream, the key of the stream that the next attempt reads."""
    values: jax.Array
    """NaN where no proposal has been accepted yet."""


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

    def stream_at(turn: jax.Array) -> Stream:
        return dataclasses.replace(stream, key=tied_to_loop(stream.key, turn)).attempt(turn)

    def is_unfinished(state: _Progress) -> jax.Array:
        return (state.attempts < most_attempts) & jnp.isnan(state.values).any()

    def step(state: _Progress) -> _Progress:
        number, held_key, values = state
        streams = [stream_at(number * streams_per_attempt + i) for i in range(streams_per_attempt)]
        if starts_in_own_stream:
            # Every stream is read one turn late, so the last one's key waits for the next attempt.
            streams.insert(0, dataclasses.replace(stream, key=unstack(held_key)))
            held_key = stack(streams.pop().key)
        is_pending = jnp.isnan(values)
        values = jnp.where(is_pending, attempt(streams, is_pending), values)
        return _Progress(number + 1, held_key, values)

    own_key = stack(stream.key) if starts_in_own_stream else None
    start = _Progress(np.uint32(0), own_key, jnp.full(stream.shape, np.nan, dtype))
    values = lax.while_loop(is_unfinished, step, start).values
    return jnp.where(jnp.isnan(values), 0, values)
