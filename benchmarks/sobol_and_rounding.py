"""Sobol' points beside SciPy's, and stochastic rounding beside the bits that it uses."""

import functools
import os
from collections.abc import Iterator

import harness
import jax
import jax.numpy as jnp
from harness import Case, jitted
from scipy.stats import qmc

import keyrng

SCIPY, BITS, BY_HAND = PEERS = ["SciPy", "keyrng.bits", "jax.random"]
VALUES = 2**22


def sobol_case(count: int, dimensions: int, dtype: str, targets: dict[str, float]) -> Case:
    """SciPy's scrambling is set up outside the timing, and its points are always float64."""
    engine = qmc.Sobol(dimensions, rng=0)
    draw = jitted(lambda key: keyrng.sobol(key, (count, dimensions), dtype), keyrng.key(0))

    def ours() -> jax.Array:
        with jax.enable_x64(dtype == "float64"):
            return draw()

    peers = {SCIPY: lambda: engine.reset().random(count)}
    return Case(f"sobol({count}, {dimensions}), {dtype}", ours, peers, targets, count * dimensions)


def rounded_by_hand(key: jax.Array, x: jax.Array) -> jax.Array:
    """The usual way to bfloat16: add 16 random bits and truncate. It can turn NaN into a number."""
    noisy = x.view(jnp.uint32) + jax.random.bits(key, x.shape, jnp.uint16)
    return (noisy >> 16).astype(jnp.uint16).view(jnp.bfloat16)


def rounding_case(dtype: str, impl: str) -> Case:
    key = keyrng.key(0, impl)
    x = 10 * keyrng.normal(keyrng.key(1), VALUES)
    ours = jitted(functools.partial(keyrng.stochastic_round, dtype=dtype), key, x)
    peers, targets = {BITS: jitted(lambda key: keyrng.bits(key, VALUES), key)}, {}
    if dtype == "bfloat16":
        peers[BY_HAND], targets[BITS] = jitted(rounded_by_hand, jax.random.key(0), x), 0.5
    return Case(f"stochastic_round to {dtype}, {impl}", ours, peers, targets, VALUES)


def cases() -> Iterator[Case]:
    yield sobol_case(2**16, 64, "float32", {SCIPY: 3})
    yield sobol_case(2**16, 64, "float64", {})
    yield sobol_case(2**20, 2, "float32", {})
    yield sobol_case(2**10, 4096, "float32", {})
    yield rounding_case("bfloat16", "philox")
    for dtype in ("bfloat16", "float16", "float8_e4m3fn", "int8"):
        yield rounding_case(dtype, "threefry2x32")


def main() -> None:
    options = harness.command_line(__doc__).parse_args()
    print(f"{harness.describe_machine()}, {os.cpu_count()} cores")
    print("Time per value. Each peer's time is a multiple of it (with the target).\n")
    measured = harness.print_table(harness.measure_matching(cases(), options.only), PEERS)
    if options.plot:
        harness.plot(measured, SCIPY, options.plot)


if __name__ == "__main__":
    main()
