"""Small draws outside jit, where the time is that of checking the arguments and of dispatch."""

import functools
from collections.abc import Iterator

import harness
import jax
import jax.numpy as jnp
from harness import Case

import keyrng

CALLS = 100
PARAMETERS = {
    "gamma": {"a": 2.5},
    "beta": {"a": 2.0, "b": 3.0},
    "t": {"df": 5.0},
    "poisson": {"lam": 3.0},
    "binomial": {"n": 100.0, "p": 0.3},
    "geometric": {"p": 0.1},
    "lognormal": {"sigma": 0.5},
    "pareto": {"b": 3.0},
    "uniform": {"minval": -1.0, "maxval": 2.0},
    "truncated_normal": {"lower": -2.0, "upper": 2.0},
    "triangular": {"left": 0.0, "mode": 1.0, "right": 4.0},
    "weibull_min": {"scale": 2.0, "concentration": 1.5},
    "double_sided_maxwell": {"loc": 1.0, "scale": 2.0},
}


def repeated(module: object, name: str, calls: list[dict]) -> None:
    sampler, key = getattr(module, name), KEY
    for parameters in calls:
        values = sampler(key, shape=(4,), **parameters)
    values.block_until_ready()


def case(label: str, name: str, calls: list[dict]) -> Case:
    ours, theirs = (functools.partial(repeated, m, name, calls) for m in (keyrng, jax.random))
    return Case(label, ours, {"jax.random": theirs}, {"jax.random": 0.9}, CALLS)


def cases() -> Iterator[Case]:
    for name, numbers in PARAMETERS.items():
        arrays = [{k: jnp.full(4, x) for k, x in numbers.items()} for _ in range(CALLS)]
        yield case(f"{name}, numbers", name, [numbers] * CALLS)
        yield case(f"{name}, the same arrays", name, arrays[:1] * CALLS)
        yield case(f"{name}, other arrays each time", name, arrays)
    normal = {"mean": jnp.zeros(3), "cov": jnp.eye(3)}
    yield case("multivariate_normal, the same arrays", "multivariate_normal", [normal] * CALLS)


def main() -> None:
    options = harness.command_line(__doc__).parse_args()
    print(harness.describe_machine())
    results = harness.print_table(harness.measure_matching(cases(), options.only), ["jax.random"])
    if options.plot:
        harness.plot(results, "jax.random", options.plot)


KEY = keyrng.key(0)

if __name__ == "__main__":
    main()
