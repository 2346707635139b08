"""Operations per element in the programs that accelerators get, beside those of jax.random.

This needs no accelerator, and it measures no time. It counts the arithmetic, comparisons and
selections on whole arrays in the HLO before XLA optimises it. A loop's body counts once.
"""

import argparse
import collections
import functools
import re
from collections.abc import Callable
from typing import Any

import jax

import keyrng

SHAPE = (4096,)
DRAWS: dict[str, Callable[[Any, jax.Array, jax.Array], jax.Array]] = {
    "bits": lambda lib, key, x: lib.bits(key, SHAPE),
    "uniform": lambda lib, key, x: lib.uniform(key, SHAPE),
    "normal": lambda lib, key, x: lib.normal(key, SHAPE),
    "bernoulli": lambda lib, key, x: lib.bernoulli(key, x, SHAPE),
    "randint": lambda lib, key, x: lib.randint(key, SHAPE, 0, 1000),
    "exponential": lambda lib, key, x: lib.exponential(key, SHAPE),
    "gumbel": lambda lib, key, x: lib.gumbel(key, SHAPE),
    "truncated_normal": lambda lib, key, x: lib.truncated_normal(key, -x, x, SHAPE),
    "gamma": lambda lib, key, x: lib.gamma(key, x, SHAPE),
    "poisson": lambda lib, key, x: lib.poisson(key, x, SHAPE),
    "binomial": lambda lib, key, x: lib.binomial(key, 100.0, x, SHAPE),
}
# These only name or arrange values.
FREE = {
    "parameter",
    "constant",
    "broadcast",
    "reshape",
    "tuple",
    "get-tuple-element",
    "opt-barrier",
}
CONTROL = {"call", "while", "conditional"}
INSTRUCTION = re.compile(r"= (?P<type>.*?) (?P<opcode>[a-z][a-z0-9-]*)\((?P<rest>.*)")


def count(hlo: str) -> collections.Counter[str]:
    """How often each opcode makes an array of the draw's size, with calls followed."""
    bodies = dict(re.findall(r"^(?:ENTRY )?%?([\w.-]+) [^\n]*\{\n(.*?)^\}", hlo, re.M | re.S))

    @functools.cache
    def within(name: str) -> collections.Counter[str]:
        counts: collections.Counter[str] = collections.Counter()
        for found in INSTRUCTION.finditer(bodies[name]):
            opcode = found["opcode"]
            if opcode in CONTROL:
                counts["while"] += opcode == "while"
                attributes = found["rest"].partition("), ")[2]
                for callee in bodies.keys() & re.findall(r"[\w.-]+", attributes):
                    counts += within(callee)
            elif opcode not in FREE and str(SHAPE[0]) in found["type"]:
                counts[opcode] += 1
        return counts

    (entry,) = re.findall(r"^ENTRY %?([\w.-]+)", hlo, re.M)
    return within(entry)


def describe(draw: Callable[..., jax.Array], lib: Any, key: jax.Array, platform: str) -> str:
    """The count of operations, with any gathers, loops and custom calls."""
    traced = jax.jit(functools.partial(draw, lib)).trace(key, 0.5)
    counts = count(traced.lower(lowering_platforms=(platform,)).as_text("hlo"))
    special = {"gather": "gathers", "while": "loops", "custom-call": "custom calls"}
    notes = [f"{label}: {counts[opcode]}" for opcode, label in special.items() if counts[opcode]]
    total = counts.total() - counts["while"]
    return f"{total} ({', '.join(notes)})" if notes else str(total)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", default="tpu", choices=("tpu", "cuda"))
    platform = parser.parse_args().platform
    threefry, philox = keyrng.key(0), keyrng.key(0, "philox")
    columns = [(keyrng, threefry), (keyrng, philox), (jax.random, threefry)]
    print(f"Operations per element for {platform}, JAX {jax.__version__}\n")
    print("| sampler | keyrng, ThreeFry | keyrng, Philox | jax.random |\n|---|--:|--:|--:|")
    for name, draw in DRAWS.items():
        cells = (describe(draw, lib, key, platform) for lib, key in columns)
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
