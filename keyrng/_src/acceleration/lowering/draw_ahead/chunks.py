"""A scan as a loop over chunks of steps, each of which chains its keys, draws, and runs the rest.

The last chunk may be short. Its loops then end early, so that the body is compiled only once.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.acceleration.lowering.draw_ahead.body import Operation
from keyrng._src.acceleration.lowering.draw_ahead.evaluation import Arrays, evaluate, for_many_steps
from keyrng._src.acceleration.lowering.draw_ahead.plan import Plan
from keyrng._src.jax_support.internals.types import ArrayType, varying_axes

Index = jax.Array | np.int32 | int


class _State(NamedTuple):
    carried: list[jax.Array]
    stacked: list[jax.Array]


def _varying_like(aval: ArrayType, array: Index) -> jax.Array:
    """Under `shard_map`, a type says along which axes the value differs between devices."""
    axes = varying_axes(aval) - varying_axes(jax.typeof(array))
    return lax.pcast(array, tuple(axes), to="varying") if axes else jnp.asarray(array)


def _row(array: jax.Array, index: Index) -> jax.Array:
    index = _varying_like(jax.typeof(array), index)
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def _with_rows(arrays: list[jax.Array], rows: list[jax.Array], index: Index) -> list[jax.Array]:
    return [
        lax.dynamic_update_index_in_dim(
            array, row, _varying_like(jax.typeof(array), index), 0, allow_negative_indices=False
        )
        for array, row in zip(arrays, rows, strict=True)
    ]


def _repeat(count: Index, step: Callable[[Index, _State], _State], state: _State) -> _State:
    """`fori_loop` as a plain `while_loop`, so that no new scan comes back to be lowered."""
    return lax.while_loop(
        lambda at: at[0] < count, lambda at: (at[0] + np.int32(1), step(*at)), (np.int32(0), state)
    )[1]


class _ChunkedScan:
    def __init__(self, plan: Plan, operands: Sequence[jax.Array]) -> None:
        scan = plan.scan
        self.scan, self.plan, self.body = scan, plan, plan.body
        self.fixed = dict(zip(self.body.fixed, operands, strict=False))
        self.scanned = dict(
            zip(self.body.scanned, operands[scan.fixed + scan.carried :], strict=True)
        )
        self.others = [place for place in range(scan.carried) if place not in plan.chained]

    def run(self, carried: list[jax.Array]) -> _State:
        length, steps = self.scan.length, self.plan.steps
        types = [value.aval for value in self.body.stacked]
        stacked = [_varying_like(t, lax.empty((length, *t.shape), t.dtype)) for t in types]
        unrolled = length - length % self.scan.unroll

        def run_chunk(number: Index, state: _State) -> _State:
            first = number * np.int32(steps)
            count = (
                steps
                if unrolled % steps == 0
                else lax.min(np.int32(unrolled) - first, np.int32(steps))
            )
            return self._chunk(first, count, state)

        state = _State(carried, stacked)
        state = (
            run_chunk(np.int32(0), state)
            if unrolled == steps
            else _repeat(-(-unrolled // steps), run_chunk, state)
        )
        for step in range(unrolled, length):
            everything = list(range(self.scan.carried))
            state = self._step(self.body.operations, everything, {}, np.int32(step), state)
        return state

    def _chunk(self, first: Index, count: Index, state: _State) -> _State:
        chained, history = self._chain(first, count, [state.carried[p] for p in self.plan.chained])
        drawn = self._draw(first, history)

        def run_steps(trip: Index, inner: _State) -> _State:
            for offset in range(self.scan.unroll):
                index = trip * np.int32(self.scan.unroll) + np.int32(offset)
                rows = {
                    v: _row(x, index) for v, x in zip(self.plan.handed_over, drawn, strict=True)
                }
                inner = self._step(self.plan.rest, self.others, rows, first + index, inner)
            return inner

        others = _State([state.carried[place] for place in self.others], state.stacked)
        others = _repeat(count // self.scan.unroll, run_steps, others)
        by_place = dict(zip(self.plan.chained + self.others, chained + others.carried, strict=True))
        return _State([by_place[place] for place in sorted(by_place)], others.stacked)

    def _chain(
        self, first: Index, count: Index, start: list[jax.Array]
    ) -> tuple[list[jax.Array], list[jax.Array]]:
        """The chained state after the chunk, and before each of its steps."""
        if not start:
            return [], []

        def advance(index: Index, state: _State) -> _State:
            given = self._inputs(self.plan.chained, state.carried, first + index)
            results = [self.body.next_carried[place] for place in self.plan.chained]
            history = _with_rows(state.stacked, state.carried, index)
            return _State(evaluate(self.plan.chain, given, results), history)

        # Steps past the end keep the first state. They are drawn for, and never read.
        return _repeat(
            count, advance, _State(start, [lax.broadcast(x, (self.plan.steps,)) for x in start])
        )

    def _draw(self, first: Index, history: list[jax.Array]) -> list[jax.Array]:
        def for_step(step: Index, chained: list[jax.Array]) -> list[jax.Array]:
            given = self._inputs(self.plan.chained, chained, step)
            return evaluate(self.plan.ahead, given, self.plan.handed_over, for_many_steps)

        steps = first + lax.iota(np.int32, self.plan.steps)
        return jax.vmap(for_step)(jnp.minimum(steps, self.scan.length - 1), history)

    def _step(
        self,
        operations: list[Operation],
        places: list[int],
        early: Arrays,
        step: Index,
        state: _State,
    ) -> _State:
        results = [self.body.next_carried[place] for place in places] + self.body.stacked
        outputs = evaluate(operations, self._inputs(places, state.carried, step) | early, results)
        return _State(
            outputs[: len(places)],
            _with_rows(state.stacked, outputs[len(places) :], self._index(step)),
        )

    def _inputs(self, places: list[int], carried: list[jax.Array], step: Index) -> Arrays:
        rows = {value: _row(array, self._index(step)) for value, array in self.scanned.items()}
        state = {self.body.carried[place]: x for place, x in zip(places, carried, strict=True)}
        return self.fixed | rows | state

    def _index(self, step: Index) -> Index:
        return np.int32(self.scan.length - 1) - step if self.scan.is_reversed else step


def scan_in_chunks(plan: Plan, *operands: jax.Array) -> list[jax.Array]:
    """The scan's last state and its stacked outputs."""
    carried = list(operands[plan.scan.fixed : plan.scan.fixed + plan.scan.carried])
    state = _ChunkedScan(plan, operands).run(carried)
    return [*state.carried, *state.stacked]
