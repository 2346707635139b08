"""Looks for where keyrng loses: every sampler of jax.random, at every size and in every setting.

A cell is one sampler, size and setting, timed in each of the three ways in. All cells take hours,
mostly to compile, so choose some with --only, or a random sample of them with --sample.
"""

import itertools
import random
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import harness
import jax
import jax.numpy as jnp
import numpy as np
from contract_cases import Draw, draws
from harness import Case, Result
from jax import lax

import keyrng

SIZES = (1, 8, 64, 512, 2**13, 2**20)
SETTINGS = ("alone", "vmap", "scan", "scan, changing", "while", "while, changing")
DIRECT, PLAIN, SAMPLERS = MODES = ["import keyrng", "accelerate()", "samplers=True"]
LEAST_RATIO = 0.9


class Cell(NamedTuple):
    draw: Draw
    size: int
    setting: str
    has_gradient: bool

    def __str__(self) -> str:
        return f"{self.draw.sampler} {self.size} {self.setting}" + ", gradient" * self.has_gradient

    @property
    def steps(self) -> int:
        return 1 if self.setting in ("alone", "vmap") else int(np.clip(2**16 // self.size, 2, 512))


def cells() -> Iterator[Cell]:
    for draw in draws():
        gradients = (False, True) if draw.sampler.differentiable else (False,)
        for rest in itertools.product(SIZES, SETTINGS, gradients) if draw.is_in_jax else ():
            if draw.parameters or "changing" not in rest[1]:
                yield Cell(draw, *rest)


def one_step(cell: Cell, module: Any, count: int) -> Callable[[jax.Array, dict], Any]:
    """The draws, and their gradient if the cell has one."""

    def forward(key: jax.Array, parameters: dict) -> jax.Array:
        return cell.draw(module, key, parameters, (count,))

    def with_gradient(key: jax.Array, parameters: dict) -> Any:
        varied = {name: parameters[name] for name in cell.draw.sampler.differentiable}
        values, pull_back = jax.vjp(lambda varied: forward(key, parameters | varied), varied)
        return values, pull_back(values)

    return with_gradient if cell.has_gradient else forward


def program(cell: Cell, module: Any) -> Callable[[jax.Array, dict], Any]:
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


def compiled(cell: Cell, mode: str | None) -> harness.Work:
    keyrng.accelerate(mode in (PLAIN, SAMPLERS), samplers=mode == SAMPLERS)
    arguments = jax.device_put((keyrng.key(0), cell.draw.parameters))
    function = program(cell, keyrng if mode == DIRECT else jax.random)
    executable = jax.jit(function).lower(*arguments).compile()
    return lambda: jax.block_until_ready(executable(*arguments))


def measure(cell: Cell, modes: list[str]) -> Result:
    """JAX's time per step, and how many times as fast each mode is."""
    case = Case(
        str(cell),
        compiled(cell, None),
        {mode: compiled(cell, mode) for mode in modes},
        units=cell.steps,
    )
    result = harness.measure(case, rounds=3, budget=0.002)
    if max(result.ratios.values()) > 1 / LEAST_RATIO:
        # A short timing is noisy, so a loss is confirmed by a longer one.
        result = harness.measure(case, rounds=7, budget=0.005)
    ratios = {mode: 1 / ratio for mode, ratio in result.ratios.items()}
    return Result(result.name, result.seconds, ratios, dict.fromkeys(modes, LEAST_RATIO))


def main() -> None:
    parser = harness.command_line(__doc__)
    parser.add_argument("--sample", type=int, metavar="N", help="time N of the cells, at random")
    parser.add_argument("--seed", type=int, default=0, help="which sample to take")
    parser.add_argument("--modes", default="", metavar="REGEX", help="time the matching modes only")
    options = parser.parse_args()
    chosen = [cell for cell in cells() if re.search(options.only, str(cell))]
    modes = [mode for mode in MODES if re.search(options.modes, mode)]
    total = len(chosen)
    if options.sample is not None:
        chosen = random.Random(options.seed).sample(chosen, min(options.sample, total))
    results = []
    for number, cell in enumerate(chosen, 1):
        results.append(result := measure(cell, modes))
        ratios = " ".join(f"{ratio:.2f}" for ratio in result.ratios.values())
        print(f"{number} of {len(chosen)}: {cell}: {ratios}", file=sys.stderr, flush=True)
    results.sort(key=lambda result: min(result.ratios.values()))
    losses = sum(min(result.ratios.values()) < LEAST_RATIO for result in results)
    print(harness.describe_machine())
    print(f"{len(results)} of {total} cells, worst first; {losses} are under {LEAST_RATIO}x.\n")
    harness.print_table(results, modes, timed="jax.random")
    if options.plot:
        harness.plot(results[:40], modes[-1], options.plot)


if __name__ == "__main__":
    main()
