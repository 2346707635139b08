"""Computes only those keys of a split that a loop uses, each as a block of its own.

XLA cannot see through the stacked result of a split. It computes every key, and then copies out the
few that are read. This works on a program that is about to be lowered, and keeps all other
equations as they are.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Primitive, Var

from keyrng._src.backends.primitive import DrawTask, draw
from keyrng._src.backends.request import Request
from keyrng._src.backends.rules import lower_plainly
from keyrng._src.backends.task import TASK_READERS, task_of
from keyrng._src.generators.stream import stack, unstack
from keyrng._src.jax_support.internals.jaxprs import called_parameter, with_equations
from keyrng._src.jax_support.internals.lowering import (
    Context,
    Lowered,
    lower_fun,
    register_lowering,
)
from keyrng._src.jax_support.internals.types import ArrayType, in_words, plain_type, type_of
from keyrng._src.laws.integers import BLOCK
from keyrng._src.numerics.wide import add_wide

_MOST_SUBKEYS = 8
"""Each takes as long to compile as the whole split."""
_VIEWS = ("random_wrap", "random_unwrap")

subkey_p = Primitive("keyrng_subkey")
"""One key of a split, from the split's own operands: a key and, for keyrng's, a start."""
subkey_p.def_abstract_eval(lambda *operands, request, index, result: result)


def _lower_subkey(
    ctx: Context, *operands: Lowered, request: Request, index: int, result: ArrayType
) -> Sequence[Lowered]:
    def block(words: jax.Array, first: jax.Array | None = None) -> jax.Array:
        if first is None:
            counter = np.array([request.generator.split_domain, index], np.uint32)
            start = jnp.asarray(counter.reshape((1,) * (words.ndim - 1) + (2,)))
        else:
            high, low = unstack(first)
            start = stack(add_wide((high, low), (jnp.uint32(0), jnp.uint32(index))))
        return draw(request, words, start).reshape(in_words(result).shape)

    return lower_plainly(lower_fun(block, multiple_results=False), ctx, *operands)


def _subkey_task(key: ArrayType, *_: ArrayType, request: Request, **__: object) -> DrawTask:
    words = in_words(key)
    return DrawTask(request, (words, plain_type((1,) * (words.ndim - 1) + (2,), np.uint32)))


register_lowering(subkey_p, _lower_subkey)
TASK_READERS[subkey_p] = _subkey_task


class _Use(NamedTuple):
    """One key that is read from a split."""

    position: int
    result: Var


def with_separate_subkeys(program: ClosedJaxpr) -> ClosedJaxpr:
    """The program with its splits taken apart, also in its calls and branches."""
    done: dict[int, ClosedJaxpr] = {}

    def rewritten(closed: ClosedJaxpr) -> ClosedJaxpr:
        if id(closed) not in done:
            equations = _separated([within(each) for each in closed.eqns], closed.outvars)
            is_same = list(map(id, equations)) == list(map(id, closed.eqns))
            done[id(closed)] = closed if is_same else with_equations(closed, equations)
        return done[id(closed)]

    def within(equation: JaxprEqn) -> JaxprEqn:
        changed: ClosedJaxpr | tuple[ClosedJaxpr, ...]
        if equation.primitive.name == "cond":
            name, changed = "branches", tuple(map(rewritten, equation.params["branches"]))
        elif called := called_parameter(equation):
            name, changed = called, rewritten(equation.params[called])
        else:
            return equation
        is_same = changed == equation.params[name]
        return equation if is_same else equation.replace(params=equation.params | {name: changed})

    return rewritten(program)


def _separated(equations: list[JaxprEqn], results: Sequence[object]) -> list[JaxprEqn]:
    readers: dict[object, list[JaxprEqn | None]] = defaultdict(list)
    for result in results:
        readers[id(result)].append(None)
    for equation in reversed(equations):
        if equation.effects or any(id(value) in readers for value in equation.outvars):
            for value in equation.invars:
                readers[id(value)].append(equation)
    readers = dict(readers)

    successors: dict[int, list[JaxprEqn]] = {}
    for split in equations:
        task = task_of(split)
        if not isinstance(task, DrawTask) or task.request.law is not BLOCK:
            continue
        uses = len(task.request.shape) == 1 and _uses(split.outvars[0], len(task.batch), readers)
        if uses and len(uses) <= _MOST_SUBKEYS:
            request = dataclasses.replace(task.request, shape=())
            successors[id(split)] = [
                split.replace(
                    primitive=subkey_p,
                    outvars=[use.result],
                    params={"request": request, "index": use.position, "result": use.result.aval},
                )
                for use in uses
            ]

    # What still reads a split that is gone either picked from it, or was never used.
    subkeys = {id(each.outvars[0]) for split in successors.values() for each in split}
    kept: list[JaxprEqn] = []
    gone: set[int] = set()
    for equation in equations:
        if id(equation) in successors or not gone.isdisjoint(map(id, equation.invars)):
            kept += successors.get(id(equation), [])
            gone.update(map(id, equation.outvars))
            gone -= subkeys
        else:
            kept.append(equation)
    return kept


def _uses(keys: Var, axis: int, readers: dict) -> list[_Use] | None:
    """The single keys that are read along the axis, or None if anything else is."""
    uses: list[_Use] = []
    for reader in readers.get(id(keys), ()):
        name = reader and reader.primitive.name
        if name in _VIEWS and (further := _uses(reader.outvars[0], axis, readers)) is not None:
            uses += further
        elif name == "unstack" and reader.params["axis"] == axis:
            uses += [_Use(*each) for each in enumerate(reader.outvars) if id(each[1]) in readers]
        elif name == "slice" and _takes_one(reader, axis):
            uses.append(_Use(reader.params["start_indices"][axis], reader.outvars[0]))
        else:
            return None
    return uses


def _takes_one(equation: JaxprEqn, axis: int) -> bool:
    shape = type_of(equation.invars[0]).shape
    return type_of(equation.outvars[0]).shape == (*shape[:axis], 1, *shape[axis + 1 :])
