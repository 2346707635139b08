"""The kernels on JAX's default device beside their peers. gpu.py builds them and runs this."""

import functools
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import harness
import jax
import jax.numpy as jnp
import numpy as np
from harness import Case, Work

import keyrng
from keyrng._src.backends.library import library_path
from keyrng._src.cli.timing import DRAWS, KEEP, SLOW_IN_JAX

# Calls are queued this many at a time, so that launching one overlaps running the last.
CALLS = 10
JAX_KEYS = {"jax ThreeFry": "threefry2x32", "jax Philox": "philox4x32", "jax rbg": "rbg"}
GENERATORS = {"Philox": "philox", "ThreeFry": "threefry2x32"}
PHILOX_TARGETS = {
    "uniform": {"fill": 0.9, "cuRAND": 1, "PyTorch": 1},
    "normal": {"fill": 0.75, "cuRAND": 1, "PyTorch": 1},
}


def queued(launch: Callable[[], Any], wait: Callable[[Any], Any]) -> Work:
    """Work of several launches and one wait."""

    def work() -> None:
        for _ in range(CALLS - 1):
            launch()
        wait(launch())

    return work


def in_jax(function: Callable[..., Any], *arguments: Any, backend: str = "jnp") -> Work:
    """The function, compiled when first timed, under one of keyrng's backends."""

    @jax.jit
    def compiled(*arguments: Any) -> Any:
        with keyrng.backend(backend):
            return function(*arguments)

    return queued(lambda: compiled(*arguments), jax.block_until_ready)


def curand_draws(size: int) -> dict[str, Work]:
    """cuRAND's Philox, called directly: CuPy's own samplers add a second pass over the values."""
    import cupy
    from cupy_backends.cuda.libs import curand

    generator = curand.createGenerator(curand.CURAND_RNG_PSEUDO_PHILOX4_32_10)
    output = cupy.empty(size, np.float32)
    launches = {
        "uniform": lambda: curand.generateUniform(generator, output.data.ptr, size),
        "normal": lambda: curand.generateNormal(generator, output.data.ptr, size, 0, 1),
        "bits": lambda: curand.generate(generator, output.data.ptr, size),
    }
    return {name: queued(f, lambda _: output.device.synchronize()) for name, f in launches.items()}


def torch_draws(size: int) -> dict[str, Work]:
    import torch

    x = torch.ones(size, device="cuda")
    launches = {
        "uniform": lambda: torch.rand(size, device="cuda"),
        "normal": lambda: torch.randn(size, device="cuda"),
        "dropout": lambda: torch.nn.functional.dropout(x, 1 - KEEP),
    }
    return {name: queued(f, lambda _: torch.cuda.synchronize()) for name, f in launches.items()}


def outsiders_present(size: int) -> dict[str, dict[str, Work]]:
    """The draws of the peers outside JAX. One that is absent or broken must not cost the run."""
    outsiders = {}
    for peer, make in {"cuRAND": curand_draws, "PyTorch": torch_draws}.items():
        try:
            draws = make(size)
            draws["uniform"]()
            outsiders[peer] = draws
        except Exception as error:
            print(f"{peer} is left out, so its targets are not checked: {error!r}")
    return outsiders


def case(name: str, draw: Callable[..., Any], impl: str, keys: int, x: jax.Array) -> Case:
    """A draw in keyrng and jax.random, mapped over keys if there are several."""

    def work(lib: Any, impl: str, backend: str = "jnp") -> Work:
        function, key = functools.partial(draw, lib), lib.key(0, impl=impl)
        if keys > 1:
            function, key = jax.vmap(function), lib.split(key, keys)
        return in_jax(function, key, x, backend=backend)

    peers = {"keyrng jnp": work(keyrng, impl)}
    # Under vmap, rbg draws everything from the first key, which is another job.
    peers |= {peer: work(jax.random, i) for peer, i in JAX_KEYS.items() if keys == 1 or i != "rbg"}
    return Case(name, work(keyrng, impl, "native"), peers, units=CALLS)


def cases(size: int, outsiders: dict[str, dict[str, Work]]) -> Iterator[Case]:
    """The rows with targets come first, in case time runs out."""
    x = jnp.ones(size)
    fill = in_jax(lambda value: jnp.full(size, value), jnp.ones(()))

    def single_key(generator: str, name: str) -> Case:
        row = case(f"{generator} {name}", DRAWS[name], GENERATORS[generator], 1, x)
        row.peers |= {peer: own[name] for peer, own in outsiders.items() if name in own}
        if name in ("uniform", "normal", "bits"):
            row.peers["fill"] = fill
            is_philox = generator == "Philox"
            row.targets = PHILOX_TARGETS.get(name, {}) if is_philox else {"jax ThreeFry": 1}
        return row

    for generator in GENERATORS:
        yield from (single_key(generator, name) for name in ("uniform", "normal"))
    for name in SLOW_IN_JAX:
        title = f"ThreeFry {name} of 2^{(size // 64).bit_length() - 1}"
        row = case(title, DRAWS[name], "threefry2x32", 1, x[: size // 64])
        row.peers = {peer: row.peers[peer] for peer in ("keyrng jnp", "jax ThreeFry")}
        row.targets = {"jax ThreeFry": 10}
        yield row
    for name in "dropout", "bits", "bernoulli":
        yield from (single_key(generator, name) for generator in GENERATORS)
    for generator, impl in GENERATORS.items():
        name, keys = f"{generator} uniform, 64 for each key", size // 64
        row = case(name, DRAWS["uniform"], impl, keys, x.reshape(keys, 64))
        row.peers["fill"] = fill
        yield row
        name = f"{generator} split into 2^{(size // 16).bit_length() - 1}"
        yield case(name, lambda lib, key, _: lib.split(key, size // 16), impl, 1, x)


def results(rows: Iterator[Case], only: str, failures: list[str]) -> Iterator[harness.Result]:
    """Measure the matching rows. One that fails is noted, and the rest still run."""
    for row in rows:
        if re.search(only, row.name):
            try:
                yield harness.measure(row, rounds=3, budget=0.02)
            except Exception:
                traceback.print_exc()
                failures.append(row.name)


def main() -> None:
    parser = harness.command_line(__doc__)
    parser.add_argument(
        "--log-size", type=int, default=28, choices=range(8, 32), metavar="N", help="2^N values"
    )
    options = parser.parse_args()
    size, device = 2**options.log_size, jax.devices()[0]
    on_gpu = device.platform == "gpu"
    print(
        f"{device.device_kind}, JAX {jax.__version__}, {library_path('cuda' if on_gpu else 'cpu')}"
    )
    outsiders = outsiders_present(size) if on_gpu else {}
    print(f"Time per call of the kernel for 2^{options.log_size} values, and each peer's time as a")
    print("multiple of it (and the target). For the fill, that is the share of its bandwidth.\n")
    failures: list[str] = []
    rows = results(cases(size, outsiders), options.only, failures)
    measured = harness.print_table(rows, ["keyrng jnp", *JAX_KEYS, *outsiders, "fill"])
    if options.plot:
        harness.plot(measured, "jax ThreeFry", options.plot)
    if failures:
        sys.exit(f"These rows failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
