"""The core samplers and key functions beside jax.random, NumPy, MKL and a constant fill."""

import functools
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import harness
import jax
import jax.numpy as jnp
import numpy as np
from harness import Case, Work, jitted
from mkl_peer import mkl_peer

import keyrng

SIZE = 2**22
JAX = "jax.random"
PEERS = [JAX, "NumPy", "MKL", "fill"]

# Each takes keyrng or jax.random, a key and a size.
DRAWS: dict[str, Callable[..., jax.Array]] = {
    "bits": lambda lib, key, n: lib.bits(key, (n,)),
    "uniform": lambda lib, key, n: lib.uniform(key, (n,)),
    "normal": lambda lib, key, n: lib.normal(key, (n,)),
    "bernoulli": lambda lib, key, n: lib.bernoulli(key, 0.3, (n,)),
    "randint": lambda lib, key, n: lib.randint(key, (n,), 0, 1000),
}
NUMPY_DRAWS: dict[str, Callable[..., np.ndarray]] = {
    "bits": lambda rng, n: rng.integers(2**32, size=n, dtype=np.uint32),
    "uniform": lambda rng, n: rng.random(n, np.float32),
    "normal": lambda rng, n: rng.standard_normal(n, np.float32),
    "bernoulli": lambda rng, n: rng.random(n, np.float32) < 0.3,
    "randint": lambda rng, n: rng.integers(1000, size=n, dtype=np.int32),
}


def bulk(generator: str, sampler: str, size: int, target: float | None) -> Case:
    """One long draw."""
    ours, theirs = ("philox", "philox4x32") if generator == "Philox" else (None, None)
    draw, rng = DRAWS[sampler], np.random.default_rng(0)
    filler = jnp.ones((), bool if sampler == "bernoulli" else np.float32)
    peers = {
        JAX: jitted(lambda key: draw(jax.random, key, size), jax.random.key(0, impl=theirs)),
        "NumPy": lambda: NUMPY_DRAWS[sampler](rng, size),
        "fill": jitted(lambda value: jnp.full(size, value), filler),
    }
    work = jitted(lambda key: draw(keyrng, key, size), keyrng.key(0, ours))
    name = f"{generator} {sampler}" + ("" if size == SIZE else f", {size // SIZE}x the size")
    return Case(name, work, peers, {JAX: target} if target else {}, size)


def versus(name: str, make: Callable[[Any], Work], target: float, units: int) -> Case:
    """The same program written for keyrng and for jax.random."""
    return Case(name, make(keyrng), {JAX: make(jax.random)}, {JAX: target}, units)


def scan_of_small_draws(lib: Any, steps: int) -> Work:
    def step(carry: tuple, _: None) -> tuple:
        key, subkey = lib.split(carry[0])
        return (key, carry[1] + lib.normal(subkey, (4,))), None

    return jitted(lambda key: jax.lax.scan(step, (key, jnp.zeros(4)), length=steps), lib.key(0))


def compilation(lib: Any, shape: tuple[int, ...]) -> Work:
    """Tracing, lowering and compiling 30 chained splits, each with a draw, from cold caches."""

    def chain(key: jax.Array) -> list[jax.Array]:
        draws = []
        for _ in range(30):
            key, subkey = lib.split(key)
            draws.append(lib.normal(subkey, shape))
        return draws

    key = lib.key(0)
    return lambda: (jax.clear_caches(), jax.jit(chain).lower(key).compile())


def on_jnp(work: Work) -> Any:
    with keyrng.backend("jnp"):
        return work()


def eager_calls(key: jax.Array) -> dict[str, Callable[[Any], jax.Array]]:
    """Calls whose arguments need checks or conversions."""
    step, few = jnp.int32(3), jnp.arange(1, 5)
    chances, many = jnp.full(4, 0.3), jnp.linspace(1, 2, 10**6)
    return {
        "key": lambda lib: lib.key(3),
        "fold_in": lambda lib: lib.fold_in(key, 3),
        "fold_in, JAX integer": lambda lib: lib.fold_in(key, step),
        "uniform, number bounds": lambda lib: lib.uniform(key, (4,), None, -1.0, 1.0),
        "uniform, array bound": lambda lib: lib.uniform(key, (4,), None, 0.0, chances),
        "uniform, 10^6 bounds": lambda lib: lib.uniform(key, (10**6,), None, many, many),
        "bernoulli, array p": lambda lib: lib.bernoulli(key, chances),
        "bernoulli, high": lambda lib: lib.bernoulli(key, 0.3, (4,), "high"),
        "randint, array bound": lambda lib: lib.randint(key, (4,), 0, few),
    }


def cases() -> Iterator[Case]:
    yield from (bulk("ThreeFry", sampler, SIZE, 8) for sampler in DRAWS)
    yield from (bulk("Philox", sampler, SIZE, 7) for sampler in ("uniform", "normal"))
    key = keyrng.key(0)
    rows, many = keyrng.split(key, 2**16), keyrng.split(key, 2**20)
    yield versus(
        "vmap of normal((64,)), 65536 keys",
        lambda lib: jitted(jax.vmap(lambda key: lib.normal(key, (64,))), rows),
        10,
        SIZE,
    )
    yield versus(
        "vmap of uniform(()), 2^20 keys", lambda lib: jitted(jax.vmap(lib.uniform), many), 10, 2**20
    )
    yield versus(
        "split into 2^20", lambda lib: jitted(lambda key: lib.split(key, 2**20), key), 5, 2**20
    )
    yield versus(
        "scan step of split and normal((4,))", lambda lib: scan_of_small_draws(lib, 10**4), 3, 10**4
    )
    yield versus("eager split", lambda lib: lambda: lib.split(key).block_until_ready(), 1, 1)
    for sampler, draw in DRAWS.items():
        yield versus(
            f"eager {sampler}((4,))",
            lambda lib, draw=draw: lambda: draw(lib, key, 4).block_until_ready(),
            1,
            1,
        )
    for name, call in eager_calls(key).items():
        yield versus(
            f"eager {name}", lambda lib, call=call: lambda: call(lib).block_until_ready(), 1, 1
        )
    for sampler, target in (("bits", 4), ("normal", 2)):
        case = bulk("ThreeFry", sampler, SIZE, target)
        case.name, case.ours = f"jnp backend, {case.name}", functools.partial(on_jnp, case.ours)
        yield case
    for shape, target in (((256, 256), 2), ((8,), 0.5)):
        name = f"compile 30 splits and normal({shape})"
        yield versus(name, functools.partial(compilation, shape=shape), target, 1)
    for generator in ("ThreeFry", "Philox"):
        yield from (bulk(generator, sampler, 10 * SIZE, None) for sampler in ("uniform", "normal"))


def one_core_cases() -> Iterator[Case]:
    for sampler in ("uniform", "normal"):
        case = bulk("Philox", sampler, SIZE, None)
        peers = {**mkl_peer(sampler, SIZE, 0, 1), "fill": case.peers["fill"]}
        yield Case(f"{case.name}, one core", case.ours, peers, {"MKL": 1}, SIZE)


def results(only: str) -> Iterator[harness.Result]:
    yield from harness.measure_matching(cases(), only)
    # XLA sizes its thread pool at start-up, so the pinned rows need a process of their own.
    if hasattr(os, "sched_setaffinity"):
        command = [sys.executable, __file__, "--only", only, "--pinned"]
        yield from pickle.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def print_scratch() -> None:
    print(f"\nScratch bytes for {SIZE} values, as the compiler reports them:")
    for sampler, draw in DRAWS.items():
        ours, theirs = (
            jax.jit(draw, static_argnums=(0, 2)).lower(lib, lib.key(0), SIZE).compile()
            for lib in (keyrng, jax.random)
        )
        print(
            f"  {sampler:<10} keyrng {ours.memory_analysis().temp_size_in_bytes:>6}   "
            f"{JAX} {theirs.memory_analysis().temp_size_in_bytes:>10}"
        )


def main() -> None:
    parser = harness.command_line(__doc__)
    parser.add_argument("--pinned", action="store_true", help="(internal) the one-core rows")
    options = parser.parse_args()
    if options.pinned:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        pickle.dump(
            list(harness.measure_matching(one_core_cases(), options.only)), sys.stdout.buffer
        )
        return
    print(f"{harness.describe_machine()}, {os.cpu_count()} cores")
    print("Time per value, step or call; each peer's time as a multiple of it (AVX-512 target).\n")
    measured = harness.print_table(results(options.only), PEERS)
    if re.search(options.only, "scratch"):
        print_scratch()
    if options.plot:
        harness.plot(measured, JAX, options.plot)


if __name__ == "__main__":
    main()
