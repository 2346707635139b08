"""The sweep's cells that vary the program: lanes, splits, branches, loops, devices and dispatch."""

import functools
import itertools
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import NamedTuple

import harness
import jax
import numpy as np
import small_programs as small
from small_programs import STEPS, in_scan, in_while

LANES = (1, 2, 4, 8, 16, 32, 64, 256)
CALLS = 200
ZERO = np.float32(0)


class Cell(NamedTuple):
    """`prepare(module)` compiles the work, which takes so many `steps`."""

    name: str
    prepare: Callable[[ModuleType], harness.Work]
    steps: int
    target: float = 0.9
    """For `samplers=True` on JAX 0.12."""
    is_in_cpu_time: bool = False


def _keys(*shape: int) -> jax.Array:
    return jax.random.split(jax.random.key(0), tuple(size for size in shape if size > 1))


def _in_lanes(function: Callable, lanes: int) -> Callable:
    return jax.vmap(function) if lanes > 1 else function


def _compiled(run: Callable, lanes: int, devices: int, random: ModuleType) -> harness.Work:
    function, keys = _in_lanes(functools.partial(run, random), lanes), _keys(devices, lanes)
    if devices > 1:
        mesh, each = jax.sharding.Mesh(jax.devices()[:devices], "chains"), jax.P("chains")
        keys = jax.device_put(keys, jax.NamedSharding(mesh, each))
        function = jax.shard_map(
            lambda keys, one=function: one(keys[0])[None],
            mesh=mesh,
            in_specs=each,
            out_specs=each,
            check_vma=False,
        )
    executable = jax.jit(function).lower(keys).compile()
    return lambda: executable(keys).block_until_ready()


def _loop(
    name: str,
    run: Callable,
    lanes: int = 1,
    devices: int = 1,
    target: float = 0.9,
    steps: int = STEPS,
) -> Cell:
    name += f", {lanes} lanes" * (lanes > 1) + f", {devices} devices" * (devices > 1)
    return Cell(name, functools.partial(_compiled, run, lanes, devices), steps, target)


def _from_python(step: small.Step, lanes: int, random: ModuleType) -> harness.Work:
    start = _keys(lanes), jax.numpy.zeros(_keys(lanes).shape)
    executable = jax.jit(_in_lanes(functools.partial(step, random), lanes)).lower(*start).compile()

    def work() -> None:
        state = start
        for _ in range(CALLS):
            state = executable(*state)
            state[1].block_until_ready()

    return work


def eager_draws(sampler: str, random: ModuleType) -> harness.Work:
    draw, key = getattr(random, sampler), _keys(1)
    return lambda: [draw(key).block_until_ready() for _ in range(CALLS)]


def _grid() -> Iterator[Cell]:
    for width, has_branch, lanes in itertools.product((3, 12, 17), (False, True), LANES):
        if width == 12 and (has_branch or lanes > 1):
            continue
        step, name = small.two_scalars(width, has_branch), f"split in {width}"
        name += ", rare cond" * has_branch
        # Under vmap, both branches run.
        steps = STEPS // lanes if has_branch else STEPS
        for (kind, loop), devices in itertools.product(
            {"scan": in_scan, "while": in_while}.items(), (1, 2)
        ):
            is_aimed_at = devices == 1 and not has_branch
            target = (
                1.5 if width > 3 and lanes == 1 else 1.2 if kind == "while" and lanes > 1 else 0.9
            )
            run = loop(step, ZERO, steps)
            yield _loop(
                f"{kind}, {name}", run, lanes, devices, target if is_aimed_at else 0.9, steps
            )
        work = functools.partial(_from_python, step, lanes)
        yield Cell(
            f"step from Python, {name}" + f", {lanes} lanes" * (lanes > 1), work, CALLS, 0.9, True
        )


def _named() -> Iterator[Cell]:
    gillespie = in_while(small.gillespie, np.zeros(3, np.float32))
    yield _loop("Gillespie in a while", gillespie, target=2)
    for lanes in 8, 16, 32:
        yield _loop("Gillespie in a while", gillespie, lanes, target=1.1)
        yield _loop("slice sampler", in_scan(small.slice_sampler, ZERO), lanes, target=1.1)
    for devices in 1, 2:
        chain = in_scan(small.metropolis, np.zeros(24, np.float32), 10 * STEPS)
        yield _loop("Metropolis in 24 dimensions", chain, 1, devices, steps=10 * STEPS)
    yield _loop("truncated_normal with moving bounds", in_scan(small.moving_bounds, ZERO))
    yield _loop("choice(10, p=table[state])", in_scan(small.markov_chain, np.int32(0)))
    for sampler, size in itertools.product(("lognormal", "rayleigh", "pareto", "t"), (64, 512)):
        run = in_scan(small.gradient_of(sampler, size), np.float32(5), 100)
        yield _loop(f"gradient of {size} {sampler}", run, steps=100)
    for sampler in "uniform", "normal":
        yield Cell(f"eager {sampler}", functools.partial(eager_draws, sampler), CALLS, 0.9, True)


def cells() -> Iterator[Cell]:
    yield from _named()
    yield from _grid()
