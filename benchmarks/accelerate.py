"""Single jax.random draws with keyrng.accelerate() and without. programs.py has whole programs."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import harness
import jax
import jax.numpy as jnp
from flax import linen
from harness import Case, Work

import keyrng

OFF = "unaccelerated"
SIZE = 2**22
Program = tuple[Callable[..., Any], tuple]
"""A function and its arguments."""


def draw(sampler: Callable[..., jax.Array], *arguments: Any) -> Program:
    return lambda key: sampler(key, *arguments), (jax.random.key(0),)


def dropout() -> Program:
    layer = linen.Dropout(0.1, deterministic=False)
    return lambda key, x: layer.apply({}, x, rngs=key), (jax.random.key(0), jnp.ones(SIZE))


def scan_of_small_draws() -> Program:
    def step(carry: tuple, _: None) -> tuple:
        key, subkey = jax.random.split(carry[0])
        return (key, carry[1] + jax.random.normal(subkey, (4,))), None

    return lambda key: jax.lax.scan(step, (key, jnp.zeros(4)), length=10**4), (jax.random.key(0),)


def chain_of_draws(shape: tuple[int, ...]) -> Program:
    def chain(key: jax.Array) -> list[jax.Array]:
        draws = []
        for _ in range(30):
            key, subkey = jax.random.split(key)
            draws.append(jax.random.normal(subkey, shape))
        return draws

    return chain, (jax.random.key(0),)


PROGRAMS: dict[str, tuple[Callable[[], Program], float | None]] = {
    "normal, 2^22": (lambda: draw(jax.random.normal, (SIZE,)), 4),
    "Flax dropout layer, 2^22": (dropout, 4),
    "scan of small draws": (scan_of_small_draws, 2),
    "uniform, 100": (lambda: draw(jax.random.uniform, (100,)), None),
    "gamma, 2^14": (lambda: draw(jax.random.gamma, 2.5, (2**14,)), None),
    "poisson, 2^14": (lambda: draw(jax.random.poisson, 20, (2**14,)), None),
    "permutation, 2^14": (lambda: draw(jax.random.permutation, 2**14), None),
    "30 splits and normal((8,))": (lambda: chain_of_draws((8,)), None),
    "30 splits and normal((256, 256))": (lambda: chain_of_draws((256, 256)), None),
}


def compilation(program: Program, enabled: bool) -> Work:
    """Work that traces, lowers and compiles from cold caches, and returns the executable."""

    def work() -> Any:
        keyrng.accelerate(enabled)
        jax.clear_caches()
        return jax.jit(program[0]).lower(*program[1]).compile()

    return work


def execution(program: Program, enabled: bool) -> Work:
    executable = compilation(program, enabled)()
    return lambda: jax.block_until_ready(executable(*program[1]))


def results(only: str) -> Iterator[harness.Result]:
    for name, (make, target) in PROGRAMS.items():
        if re.search(only, name):
            program = make()
            on, off = (execution(program, enabled) for enabled in (True, False))
            yield harness.measure(Case(name, on, {OFF: off}, {OFF: target} if target else {}))
            on, off = (compilation(program, enabled) for enabled in (True, False))
            yield harness.measure(Case("  compiling it", on, {OFF: off}, {OFF: 0.67}), rounds=9)
    yield from harness.measure_matching(eager_cases(), only)


def eager_cases() -> Iterator[Case]:
    """Small draws outside `jit` with `samplers=True`, where the call itself is the cost."""
    keyrng.accelerate(False)
    own = dict(vars(jax.random))
    keyrng.accelerate(samplers=True)
    key, weights = jax.random.key(0), jnp.ones(4)
    calls = {
        "normal": ((4,),),
        "uniform": ((4,),),
        "bernoulli": (0.3, (4,)),
        "randint": ((4,), 0, 9),
        "gamma": (weights,),
        "categorical": (weights,),
        "choice": (100, (4,)),
    }
    for name, arguments in calls.items():
        on, off = (eager(f, key, *arguments) for f in (getattr(jax.random, name), own[name]))
        yield Case(f"eager {name} of 4, samplers=True", on, {OFF: off}, {OFF: 1})


def eager(sampler: Callable[..., jax.Array], *arguments: Any) -> Work:
    return lambda: sampler(*arguments).block_until_ready()


def main() -> None:
    options = harness.command_line(__doc__).parse_args()
    print(harness.describe_machine())
    print("Time with accelerate(); the time without as a multiple of it (and the target).\n")
    measured = harness.print_table(results(options.only), [OFF])
    if options.plot:
        harness.plot([r for r in measured if "compiling" not in r.name], OFF, options.plot)


if __name__ == "__main__":
    main()
