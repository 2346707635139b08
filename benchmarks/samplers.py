"""Every sampler of the contract suite, for a million values and for one value under vmap."""

import functools
import inspect
import math
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import harness
import jax
import numpy as np
from contract_cases import Draw, draws
from harness import Case, jitted
from mkl_peer import mkl_peer
from scipy import stats

import keyrng

SIZE = 2**20
KEYS = 2**16
JAX, APPROXIMATE, NUMPY = "jax.random", 'its "approximate"', "NumPy"
SCIPY, MKL, ALONE = "SciPy", "MKL", "the draw alone"
PEERS = [JAX, APPROXIMATE, NUMPY, SCIPY, MKL, ALONE]
RNG = np.random.default_rng(0)
F32 = np.float32

GAMMA, COUNTS, VARYING = {JAX: 100, NUMPY: 5}, {JAX: 40, NUMPY: 6}, {JAX: 25, NUMPY: 3}
TARGETS = {"gamma": GAMMA, "beta": GAMMA, "poisson": COUNTS, "binomial": COUNTS}
ELEMENTWISE = {JAX: 4.0}
NOT_IN_JAX = {
    **dict.fromkeys(("vonmises", "negative_binomial", "hypergeometric", "zipf"), 8.0),
    **dict.fromkeys(("logseries", "noncentral_chisquare", "noncentral_f", "power"), 4.0),
}
"""The element-wise samplers that jax.random lacks, and their least ratios to NumPy."""
OTHER_REGIMES = {"gamma": {"a": 0.3}, "poisson": {"lam": 3.0}}
"""Parameters at which a sampler takes another method than at its ordinary ones."""
PER_ELEMENT = ("gamma", "poisson", "binomial", "truncated_normal", *NOT_IN_JAX)
IN_NUMPY: dict[str, Callable[..., Any]] = {
    "cauchy": RNG.standard_cauchy,
    "exponential": functools.partial(RNG.standard_exponential, dtype=F32),
    "gamma": functools.partial(RNG.standard_gamma, dtype=F32),
    "logdirichlet": lambda alpha, size: np.log(RNG.dirichlet(alpha, size)),
    "lognormal": functools.partial(RNG.lognormal, 0),
    "normal": functools.partial(RNG.standard_normal, dtype=F32),
    "randint": functools.partial(RNG.integers, dtype=np.int32),
    "t": RNG.standard_t,
    "uniform": lambda low, high, size: low + (high - low) * RNG.random(size, F32),
    "wald": functools.partial(RNG.wald, scale=1.0),
    "weibull_min": lambda scale, power, size: scale * RNG.weibull(power, size),
    **{
        name: getattr(RNG, name)
        for name in (
            *("beta", "binomial", "chisquare", "dirichlet", "f", "geometric", "gumbel", "laplace"),
            *("logistic", "multivariate_normal", "pareto", "poisson", "rayleigh", "triangular"),
            *("multivariate_hypergeometric", *NOT_IN_JAX),
        )
    },
}
"""Each takes the sampler's parameters in their order, and `size`."""
IN_SCIPY = {"vonmises_fisher": stats.vonmises_fisher, "wishart": stats.wishart}
MKL_LOCATION_AND_SCALE = {"gamma": (0, 1), "poisson": ()}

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


def bulk(draw: Draw, name: str) -> Case:
    """One long draw whose parameters are constants."""
    count, others = draw.count_for(SIZE), {}
    key, parameters = keyrng.key(0), list(draw.parameters.values())

    def program(lib: Any, key: jax.Array) -> jax.Array:
        return draw(lib, key, draw.parameters, (count,))

    if draw.name in IN_NUMPY:
        others[NUMPY] = functools.partial(IN_NUMPY[draw.name], *parameters, size=count)
    if draw.name in IN_SCIPY:
        law = IN_SCIPY[draw.name](*(np.float64(parameter) for parameter in parameters))
        others[SCIPY] = functools.partial(law.rvs, count, RNG)
    if not draw.is_in_jax:
        least = {NUMPY: NOT_IN_JAX[draw.name]} if draw.name in NOT_IN_JAX else {}
        return Case(name, jitted(functools.partial(program, keyrng), key), others, least, SIZE)
    theirs = getattr(jax.random, draw.name)
    if draw.name in TARGETS and "method" in inspect.signature(theirs).parameters:
        options = {"shape": (count,), "method": "approximate"}
        others[APPROXIMATE] = jitted(functools.partial(theirs, **draw.parameters, **options), key)
    if draw.name in MKL_LOCATION_AND_SCALE:
        others |= mkl_peer(draw.name, count, *parameters, *MKL_LOCATION_AND_SCALE[draw.name])
    targets = TARGETS.get(draw.name, ELEMENTWISE if "offset" in draw.sampler.keywords else None)
    return versus(name, program, units=SIZE, others=others, targets=targets)


def per_element(draw: Draw, name: str) -> Case:
    """Each value has its own parameters, within a fifth of the usual ones."""
    arrays = {
        parameter: (usual * RNG.uniform(0.8, 1.2, SIZE)).astype(usual.dtype)
        for parameter, usual in draw.parameters.items()
    }
    program, numpy = functools.partial(draw, shape=(SIZE,)), IN_NUMPY.get(draw.name)
    others = {NUMPY: functools.partial(numpy, *arrays.values())} if numpy else {}
    if not draw.is_in_jax:
        ours = jitted(functools.partial(program, keyrng), keyrng.key(0), jax.device_put(arrays))
        return Case(name, ours, others, units=SIZE)
    return versus(name, program, arrays, units=SIZE, others=others, targets=numpy and VARYING)


def with_gradient(sampler: str, name: str) -> Case:
    """Values and their gradient in as many shapes, beside keyrng's draw without the gradient."""
    key, shapes = keyrng.key(0), jax.device_put(RNG.uniform(0.5, 20, SIZE).astype(F32))

    def both(lib: Any, key: jax.Array, shapes: jax.Array) -> Any:
        values, pull_back = jax.vjp(functools.partial(getattr(lib, sampler), key), shapes)
        return values, pull_back(shapes)

    alone = {ALONE: jitted(getattr(keyrng, sampler), key, shapes)}
    return versus(name, both, shapes, units=SIZE, others=alone, targets={ALONE: 0.4})


def one_per_key(draw: Draw, name: str) -> Case:
    def program(lib: Any, _: jax.Array, keys: jax.Array) -> Any:
        return jax.vmap(lambda key: draw(lib, key, draw.parameters, (1,)))(keys)

    return versus(name, program, keyrng.split(keyrng.key(0), draw.count_for(KEYS)), units=KEYS)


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


def rows() -> Iterator[Row]:
    partial, ordinary = functools.partial, list(draws())
    others = [Draw(d.sampler, OTHER_REGIMES[d.name]) for d in ordinary if d.name in OTHER_REGIMES]
    yield from ((str(draw), partial(bulk, draw)) for draw in ordinary + others)
    for name in ("gamma", "loggamma"):
        yield f"{name} with its gradient", partial(with_gradient, name)
    yield "permutation(2^20)", permutation
    yield "choice(2^20, (128,), replace=False)", few_picks
    yield "choice(1000), weighted", weighted_picks
    yield "categorical, 32 x 32000 logits", next_tokens
    for draw in ordinary + others:
        if draw.name in PER_ELEMENT:
            yield f"per-element {draw}", partial(per_element, draw)
        if draw.is_in_jax:
            yield f"vmap {draw}", partial(one_per_key, draw)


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
