"""Traces some of a step's operations again, inside the calls that they were written out of.

The calls matter: on JAX 0.10.2, XLA merges two constants of one function, and not one that is an
argument. That changes the last bits of a `uniform` with bounds, and many more of a `wald`.
"""

import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax

from keyrng._src.acceleration.lowering.draw_ahead.body import Operation, Value
from keyrng._src.acceleration.lowering.draw_ahead.movable import is_of_pairs
from keyrng._src.jax_support.internals.jaxprs import bind_again

Arrays = dict[Value, jax.Array]
Run = Callable[[Operation, list[jax.Array]], list[jax.Array]]


def as_traced(operation: Operation, arguments: list[jax.Array]) -> list[jax.Array]:
    """The operation's results."""
    return bind_again(operation.equation, arguments, operation.callers)


def for_many_steps(operation: Operation, arguments: list[jax.Array]) -> list[jax.Array]:
    """XLA may hand a large reduction to a library, which on JAX 0.10.2 drops a NaN."""
    if not is_of_pairs(operation):
        return as_traced(operation, arguments)
    pair = jnp.unstack(arguments[0], axis=operation.equation.params["axes"][0])
    return [(lax.add if operation.name == "reduce_sum" else lax.max)(*pair)]


def evaluate(
    operations: Sequence[Operation],
    given: Arrays,
    results: Sequence[Value],
    run: Run = as_traced,
    depth: int = 0,
) -> list[jax.Array]:
    """The results. The operations all lie within the same `depth` outermost calls."""
    arrays = dict(given)
    last_read = {value: at for at, each in enumerate(operations) for value in each.inputs}
    last_read |= dict.fromkeys(results, len(operations))

    def read(value: Value) -> jax.Array:
        return arrays.get(value, value.constant)

    def call(inner: list[Operation], end: int) -> None:
        made = [value for each in inner for value in each.outputs]
        read_inside = (value for each in inner for value in each.inputs)
        inputs = [v for v in dict.fromkeys(read_inside) if v in arrays or v.depth <= depth]
        outputs = [value for value in made if last_read.get(value, -1) >= end]

        def called(*arguments: jax.Array) -> list[jax.Array]:
            passed = dict(zip(inputs, arguments, strict=True))
            return evaluate(inner, passed, outputs, run, depth + 1)

        arrays.update(zip(outputs, jax.jit(called)(*map(read, inputs)), strict=True))

    end = 0
    for caller, group in itertools.groupby(operations, lambda op: op.callers[depth : depth + 1]):
        inner = list(group)
        end += len(inner)
        if caller:
            call(inner, end)
            continue
        for each in inner:
            arrays.update(zip(each.outputs, run(each, list(map(read, each.inputs))), strict=True))
    return list(map(read, results))
