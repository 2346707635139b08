"""Every sampler of jax.random, for a million values and for one value under vmap."""

import functools
import inspect
import math
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import harness
import jax
import numpy as np
from harness import Case, jitted
from mkl_peer import mkl_peer

import keyrng
from keyrng._src.samplers.multivariate.multinomial import shape_argument

SIZE = 2**20
KEYS = 2**16
JAX, NUMPY, MKL, ALONE = PEERS = ["jax.random", "NumPy", "MKL", "the draw alone"]
RNG = np.random.default_rng(0)
F32 = np.float32


@dataclass
class Sampler:
    """A sampler that takes `shape`, with its arguments after the key."""

    name: str
    arguments: tuple = ()
    numpy: Callable[..., Any] | None = None
    """Called with the same arguments and `size`."""
    targets: dict[str, float] = field(default_factory=dict)
    mkl: tuple[float, ...] | None = None
    values_per_draw: int = 1

    @property
    def label(self) -> str:
        shown = (str(a) if np.ndim(a) == 0 else f"{list(np.shape(a))}" for a in self.arguments)
        return f"{self.name}({', '.join(shown)})" if self.arguments else self.name

    @property
    def is_elementwise(self) -> bool:
        return "offset" in inspect.signature(getattr(keyrng, self.name)).parameters

    def draw(self, lib: Any, key: jax.Array, *arguments: Any, shape: tuple) -> jax.Array:
        if self.name == "randint":
            return lib.randint(key, shape, *arguments)
        return getattr(lib, self.name)(key, *arguments, shape=shape)


GAMMA, COUNTS, VARYING = {JAX: 100, NUMPY: 5}, {JAX: 40, NUMPY: 6}, {JAX: 25, NUMPY: 3}
ELEMENTWISE = {JAX: 4.0}
numpy_gamma = functools.partial(RNG.standard_gamma, dtype=F32)
CHANCES = np.array([0.1, 0.2, 0.3, 0.4], F32)
COVARIANCE = np.eye(4, dtype=F32) + 0.5

SAMPLERS = [
    Sampler("gamma", (2.5,), numpy_gamma, GAMMA, mkl=(2.5, 0, 1)),
    Sampler("gamma", (0.3,), numpy_gamma, GAMMA, mkl=(0.3, 0, 1)),
    Sampler("beta", (2.0, 3.0), RNG.beta, GAMMA),
    Sampler("poisson", (3.0,), RNG.poisson, COUNTS, mkl=(3,)),
    Sampler("poisson", (20.0,), RNG.poisson, COUNTS, mkl=(20,)),
    Sampler("binomial", (100, 0.3), RNG.binomial, COUNTS),
    Sampler("exponential", (), functools.partial(RNG.standard_exponential, dtype=F32)),
    Sampler("gumbel", (), RNG.gumbel),
    Sampler("truncated_normal", (-2.0, 2.0), None),
    Sampler("ball", (4,), values_per_draw=4),
    Sampler("bernoulli", (0.3,)),
    Sampler("bits"),
    Sampler("categorical", (np.log(CHANCES),)),
    Sampler("cauchy", (), RNG.standard_cauchy),
    Sampler("chisquare", (5.0,), RNG.chisquare),
    Sampler("choice", (1000,), RNG.choice),
    Sampler("dirichlet", (10 * CHANCES,), RNG.dirichlet, values_per_draw=4),
    Sampler("double_sided_maxwell", (1.0, 2.0)),
    Sampler("f", (5.0, 8.0), RNG.f),
    Sampler("generalized_normal", (1.5,)),
    Sampler("geometric", (0.1,), RNG.geometric),
    Sampler("laplace", (), RNG.laplace),
    Sampler("loggamma", (2.5,)),
    Sampler("logistic", (), RNG.logistic),
    Sampler("lognormal", (), RNG.lognormal),
    Sampler("maxwell"),
    Sampler(
        "multivariate_normal", (CHANCES, COVARIANCE), RNG.multivariate_normal, values_per_draw=4
    ),
    Sampler("normal", (), functools.partial(RNG.standard_normal, dtype=F32)),
    Sampler("orthogonal", (8,), values_per_draw=64),
    Sampler("pareto", (3.0,), RNG.pareto),
    Sampler("rademacher"),
    Sampler("randint", (0, 1000), functools.partial(RNG.integers, dtype=np.int32)),
    Sampler("rayleigh", (2.0,), RNG.rayleigh),
    Sampler("t", (5.0,), RNG.standard_t),
    Sampler("triangular", (0.0, 1.0, 4.0), RNG.triangular),
    Sampler("uniform", (), functools.partial(RNG.random, dtype=F32)),
    Sampler("wald", (2.0,), functools.partial(RNG.wald, scale=1.0)),
    Sampler("weibull_min", (2.0, 1.5), lambda scale, k, size: scale * RNG.weibull(k, size)),
]
PER_ELEMENT = ("gamma", "poisson", "binomial", "truncated_normal")

Row = tuple[str, Callable[[str], Case]]
"""A name, and what builds the case of that name: only the rows that are asked for are built."""


def versus(
    name: str,
    program: Callable[..., Any],
    *arrays: Any,
    units: int,
    others: dict[str, harness.Work] | None = None,
    targets: dict[str, float] | None = None,
) -> Case:
    """`program(lib, key, *arrays)` for keyrng and for jax.random, which it must at least match."""
    inputs = jax.device_put((keyrng.key(0), *arrays))
    ours, theirs = (
        jitted(functools.partial(program, lib), *inputs) for lib in (keyrng, jax.random)
    )
    return Case(name, ours, {JAX: theirs, **(others or {})}, targets or {JAX: 1}, units)


def bulk(sampler: Sampler, name: str) -> Case:
    """One long draw whose parameters are constants."""
    count, others = SIZE // sampler.values_per_draw, {}
    if sampler.numpy:
        others[NUMPY] = functools.partial(sampler.numpy, *sampler.arguments, size=count)
    if sampler.mkl:
        others |= mkl_peer(sampler.name, count, *sampler.mkl)
    return versus(
        name,
        lambda lib, key: sampler.draw(lib, key, *sampler.arguments, shape=(count,)),
        units=SIZE,
        others=others,
        targets=sampler.targets or (ELEMENTWISE if sampler.is_elementwise else None),
    )


def per_element(sampler: Sampler, name: str) -> Case:
    """Each value has its own parameters, within a fifth of the usual ones."""
    arrays = [
        (usual * RNG.uniform(0.8, 1.2, SIZE)).astype(np.int32 if type(usual) is int else F32)
        for usual in sampler.arguments
    ]
    return versus(
        name,
        functools.partial(sampler.draw, shape=(SIZE,)),
        *arrays,
        units=SIZE,
        others=sampler.numpy and {NUMPY: functools.partial(sampler.numpy, *arrays)},
        targets=sampler.numpy and VARYING,
    )


def with_gradient(sampler: str, name: str) -> Case:
    """Values and their gradient in as many shapes, beside keyrng's draw without the gradient."""
    key, shapes = keyrng.key(0), jax.device_put(RNG.uniform(0.5, 20, SIZE).astype(F32))

    def both(lib: Any, key: jax.Array, shapes: jax.Array) -> Any:
        values, pull_back = jax.vjp(functools.partial(getattr(lib, sampler), key), shapes)
        return values, pull_back(shapes)

    alone = {ALONE: jitted(getattr(keyrng, sampler), key, shapes)}
    return versus(name, both, shapes, units=SIZE, others=alone, targets={ALONE: 0.4})


def mapped(draw: Callable[..., Any], name: str, values_per_draw: int = 1) -> Case:
    """One `draw(lib, key)` for each of many keys."""
    count = KEYS // values_per_draw

    def program(lib: Any, _: jax.Array, keys: jax.Array) -> Any:
        return jax.vmap(functools.partial(draw, lib))(keys)

    return versus(name, program, keyrng.split(keyrng.key(0), count), units=KEYS)


def one_per_key(sampler: Sampler, name: str) -> Case:
    def draw(lib: Any, key: jax.Array) -> jax.Array:
        return sampler.draw(lib, key, *sampler.arguments, shape=())

    return mapped(draw, name, sampler.values_per_draw)


def permutation(name: str) -> Case:
    return versus(
        name,
        lambda lib, key: lib.permutation(key, SIZE),
        units=SIZE,
        others={NUMPY: lambda: RNG.permutation(SIZE)},
        targets={JAX: 50, NUMPY: 4},
    )


def few_picks(name: str) -> Case:
    return versus(
        name,
        lambda lib, key: lib.choice(key, SIZE, (128,), replace=False),
        units=128,
        others={NUMPY: lambda: RNG.choice(SIZE, 128, replace=False)},
        targets={JAX: 3000},
    )


def weighted_picks(name: str) -> Case:
    weights = RNG.dirichlet(np.ones(1000))
    return versus(
        name,
        lambda lib, key, p: lib.choice(key, 1000, (SIZE,), p=p),
        weights.astype(F32),
        units=SIZE,
        others={NUMPY: lambda: RNG.choice(1000, SIZE, p=weights)},
    )


def next_tokens(name: str) -> Case:
    logits = RNG.standard_normal((32, 32000), F32)
    return versus(
        name,
        lambda lib, key, logits: lib.categorical(key, logits),
        logits,
        units=math.prod(logits.shape),
        targets={JAX: 15},
    )


def multinomial(name: str) -> Case:
    count = SIZE // len(CHANCES)
    return versus(
        name,
        lambda lib, key, p: lib.multinomial(key, 100.0, p, shape=shape_argument((count, 4))),
        CHANCES,
        units=SIZE,
        others={NUMPY: lambda: RNG.multinomial(100, CHANCES, count)},
    )


def rows() -> Iterator[Row]:
    partial = functools.partial
    yield from ((sampler.label, partial(bulk, sampler)) for sampler in SAMPLERS)
    for name in ("gamma", "loggamma"):
        yield f"{name} with its gradient", partial(with_gradient, name)
    yield "multinomial(100, [4])", multinomial
    yield "permutation(2^20)", permutation
    yield "choice(2^20, (128,), replace=False)", few_picks
    yield "choice(1000), weighted", weighted_picks
    yield "categorical, 32 x 32000 logits", next_tokens
    for sampler in SAMPLERS:
        if sampler.name in PER_ELEMENT:
            yield f"per-element {sampler.label}", partial(per_element, sampler)
    yield from ((f"vmap {sampler.label}", partial(one_per_key, sampler)) for sampler in SAMPLERS)
    yield (
        "vmap multinomial(100, [4])",
        partial(mapped, lambda lib, key: lib.multinomial(key, 100.0, CHANCES), values_per_draw=4),
    )
    yield (
        "vmap permutation(8)",
        partial(mapped, lambda lib, key: lib.permutation(key, 8), values_per_draw=8),
    )


def results(only: str, peers: str) -> Iterator[harness.Result]:
    for name, build in rows():
        if re.search(only, name):
            case = build(name)
            case.peers = {peer: work for peer, work in case.peers.items() if re.search(peers, peer)}
            # Few rounds, because some of jax.random's calls take most of a second.
            yield harness.measure(case, rounds=3, budget=0.03)


def main() -> None:
    parser = harness.command_line(__doc__)
    parser.add_argument("--peers", default="", metavar="REGEX", help="time the matching peers only")
    options = parser.parse_args()
    print(f"{harness.describe_machine()}, {os.cpu_count()} cores")
    print(f"Time per value, of {SIZE} from one key or of {KEYS} under vmap, one draw per key.")
    print("Each peer's time is a multiple of it (with the target).\n")
    measured = harness.print_table(results(options.only, options.peers), PEERS)
    if options.plot:
        harness.plot(measured, JAX, options.plot)


if __name__ == "__main__":
    main()
