"""The samplers that jax.random lacks, beside NumPy's Generator, or SciPy where NumPy has none."""

from collections.abc import Callable, Iterator
from typing import Any

import harness
import jax
import numpy as np
from harness import Case, jitted
from scipy import stats

import keyrng

SIZE = 2**20
NUMPY, SCIPY = PEERS = ["NumPy", "SciPy"]
RNG = np.random.default_rng(0)

# Each has its arguments after the key, and the least ratio to NumPy.
ELEMENTWISE: list[tuple[str, tuple, float]] = [
    ("vonmises", (0.0, 4.0), 8),
    ("negative_binomial", (5, 0.3), 8),
    ("hypergeometric", (500, 700, 100), 8),
    ("zipf", (2.5,), 8),
    ("logseries", (0.6,), 4),
    ("noncentral_chisquare", (3.0, 2.0), 4),
    ("noncentral_f", (3.0, 10.0, 2.0), 4),
    ("power", (2.5,), 4),
]


def _ours(name: str, size: int, *arguments: Any) -> harness.Work:
    """The sampler under `jit`, with traced parameters."""

    def draw(key: jax.Array, *traced: jax.Array) -> jax.Array:
        return getattr(keyrng, name)(key, *traced, (size,))

    return jitted(draw, keyrng.key(0), *jax.device_put(arguments))


def _numpy(name: str, size: int, *arguments: Any) -> harness.Work:
    return lambda: getattr(RNG, name)(*arguments, size)


def _varying(argument: Any) -> np.ndarray:
    """Another value for each element, up to half as large again."""
    return (argument * RNG.uniform(1, 1.5, SIZE)).astype(jax.numpy.result_type(argument))


def _elementwise_cases() -> Iterator[Case]:
    for name, shared, target in ELEMENTWISE:
        label = f"{name}({', '.join(map(str, shared))})"
        peers = {NUMPY: _numpy(name, SIZE, *shared)}
        yield Case(label, _ours(name, SIZE, *shared), peers, {NUMPY: target}, SIZE)
    for name, shared, _ in ELEMENTWISE:
        varying = [_varying(argument) for argument in shared]
        peers = {NUMPY: _numpy(name, SIZE, *varying)}
        yield Case(f"{name}, varying parameters", _ours(name, SIZE, *varying), peers, units=SIZE)


def _vector_cases() -> Iterator[Case]:
    size, colors, alpha = SIZE // 16, np.arange(100, 900, 100), np.arange(1.0, 9.0)
    mu, scale = np.array([0.6, 0.0, 0.8]), np.eye(4) + 0.5
    rows: list[tuple[str, tuple, str, Callable[[], Any]]] = [
        (
            "multivariate_hypergeometric",
            (colors, 500),
            NUMPY,
            lambda: RNG.multivariate_hypergeometric(colors, 500, size),
        ),
        ("logdirichlet", (alpha,), NUMPY, lambda: np.log(RNG.dirichlet(alpha, size))),
        ("vonmises_fisher", (mu, 4.0), SCIPY, lambda: stats.vonmises_fisher(mu, 4).rvs(size, RNG)),
        ("wishart", (6.0, scale), SCIPY, lambda: stats.wishart(6, scale).rvs(size, RNG)),
    ]
    for name, arguments, peer, work in rows:
        yield Case(f"{name}, per draw", _ours(name, size, *arguments), {peer: work}, units=size)


def main() -> None:
    options = harness.command_line(__doc__).parse_args()
    print(harness.describe_machine())
    cases = (case for group in (_elementwise_cases, _vector_cases) for case in group())
    results = harness.print_table(harness.measure_matching(cases, options.only), PEERS)
    if options.plot:
        harness.plot(results, NUMPY, options.plot)


if __name__ == "__main__":
    main()
