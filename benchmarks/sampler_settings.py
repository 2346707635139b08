"""The sweep's cells that vary the sampler: all of jax.random's, in each size and setting."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import harness
import jax
import jax.numpy as jnp
import numpy as np
from contract_cases import Draw, draws
from jax import lax
from program_shapes import Cell

import keyrng

SIZES = (1, 8, 64, 512, 2**13, 2**20)
SETTINGS = ("alone", "vmap", "scan", "scan, changing", "while", "while, changing")


class Setting(NamedTuple):
    draw: Draw
    size: int
    setting: str
    has_gradient: bool

    def __str__(self) -> str:
        return f"{self.draw.sampler} {self.size} {self.setting}" + ", gradient" * self.has_gradient

    @property
    def steps(self) -> int:
        return 1 if self.setting in ("alone", "vmap") else int(np.clip(2**16 // self.size, 2, 512))


def _settings() -> Iterator[Setting]:
    for draw in draws():
        gradients = (False, True) if draw.sampler.differentiable else (False,)
        for rest in itertools.product(SIZES, SETTINGS, gradients) if draw.is_in_jax else ():
            if draw.parameters or "changing" not in rest[1]:
                yield Setting(draw, *rest)


def one_step(cell: Setting, module: Any, count: int) -> Callable[[jax.Array, dict], Any]:
    """The draws, and their gradient if the cell has one."""

    def forward(key: jax.Array, parameters: dict) -> jax.Array:
        return cell.draw(module, key, parameters, (count,))

    def with_gradient(key: jax.Array, parameters: dict) -> Any:
        varied = {name: parameters[name] for name in cell.draw.sampler.differentiable}
        values, pull_back = jax.vjp(lambda varied: forward(key, parameters | varied), varied)
        return values, pull_back(values)

    return with_gradient if cell.has_gradient else forward


def program(cell: Setting, module: Any) -> Callable[[jax.Array, dict], Any]:
    count = cell.draw.count_for(cell.size)
    if cell.setting == "vmap":
        mapped = jax.vmap(one_step(cell, module, 1), (0, None))
        return lambda key, parameters: mapped(module.split(key, count), parameters)
    draw = one_step(cell, module, count)
    if cell.setting == "alone":
        return draw

    def loop(key: jax.Array, parameters: dict) -> Any:
        def step(_: Any, state: tuple) -> tuple:
            (key, subkey), totals = module.split(state[0]), state[1]
            given = parameters
            if "changing" in cell.setting:
                # The compiler cannot know that this adds nothing.
                never = jax.tree.leaves(totals)[0].ravel()[0] == 0.123456
                given = {name: x + never.astype(x.dtype) for name, x in parameters.items()}
            return key, jax.tree.map(lambda total, x: total + x, totals, draw(subkey, given))

        zeros = jax.tree.map(lambda x: jnp.zeros(x.shape), jax.eval_shape(draw, key, parameters))
        # An unknown number of steps makes a while_loop.
        steps = lax.optimization_barrier(cell.steps) if "while" in cell.setting else cell.steps
        return lax.fori_loop(0, steps, step, (key, zeros))[1]

    return loop


def _compiled(setting: Setting, module: Any) -> harness.Work:
    arguments = jax.device_put((keyrng.key(0), setting.draw.parameters))
    executable = jax.jit(program(setting, module)).lower(*arguments).compile()
    return lambda: jax.block_until_ready(executable(*arguments))


def cells() -> Iterator[Cell]:
    for setting in _settings():
        yield Cell(str(setting), functools.partial(_compiled, setting), setting.steps)
