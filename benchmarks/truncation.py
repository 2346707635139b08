"""keyrng.truncated beside NumPyro, SciPy and redrawing, with parameters per element."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import harness
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from harness import Case, Work, jitted
from scipy import stats

import keyrng

NUMPYRO, SCIPY, REDRAW = "NumPyro", "SciPy", "redrawing"
VALUES, KEY = 2**16, jax.random.key(0)


def spread(low: float, high: float) -> np.ndarray:
    return np.random.default_rng(int(100 * high)).uniform(low, high, VALUES).astype(np.float32)


def by_scipy(name: str, lower: float, upper: float, **parameters: np.ndarray) -> Work:
    law, rng = stats.make_distribution(getattr(stats, name)), np.random.default_rng(0)
    return lambda: stats.truncate(law(**parameters), lower, upper).sample(rng=rng)


def until_positive(sampler: Callable[..., jax.Array], *parameters: np.ndarray) -> Work:
    """What users write with jax.random."""

    def draw(key: jax.Array, *parameters: jax.Array) -> jax.Array:
        def again(state: tuple) -> tuple:
            key, subkey = jax.random.split(state[0])
            return key, jnp.where(state[1] > 0, state[1], sampler(subkey, *parameters).astype(int))

        start = key, jnp.zeros(VALUES, int)
        return jax.lax.while_loop(lambda state: (state[1] == 0).any(), again, start)[1]

    return jitted(draw, KEY, *map(jnp.asarray, parameters))


def by_numpyro(make: Callable[..., dist.Distribution], parameter: np.ndarray) -> Work:
    return jitted(lambda key, x: make(x).sample(key), KEY, jnp.asarray(parameter))


def case(name: str, bounds: tuple, peers: dict[str, Work], *parameters: np.ndarray) -> Case:
    draw = keyrng.truncated(getattr(keyrng, name), *bounds)
    ours = jitted(draw, KEY, *map(jnp.asarray, parameters))
    where = f"from {bounds[0]}" + "".join(f" to {upper}" for upper in bounds[1:])
    return Case(f"{name} {where}", ours, peers, units=VALUES)


def cases() -> Iterator[Case]:
    a, b, rate, p = spread(1, 8), spread(2, 9), spread(0.05, 3), spread(0.2, 0.8)
    peers = {
        NUMPYRO: by_numpyro(lambda a: dist.TruncatedGamma(a, low=1.0, high=6.0), a),
        SCIPY: by_scipy("gamma", 1, 6, a=a),
    }
    yield case("gamma", (1, 6), peers, a)
    yield case("gamma", (120,), {}, a)
    yield case("beta", (0.2, 0.7), {SCIPY: by_scipy("beta", 0.2, 0.7, a=a, b=b)}, a, b)
    peers = {
        NUMPYRO: by_numpyro(lambda df: dist.TruncatedDistribution(dist.StudentT(df), 1.0), b),
        SCIPY: by_scipy("t", 1, np.inf, df=b),
    }
    yield case("t", (1,), peers, b)
    yield case("lognormal", (2,), {SCIPY: by_scipy("lognorm", 2, np.inf, s=p)}, p)
    yield case("poisson", (1,), {REDRAW: until_positive(jax.random.poisson, rate)}, rate)
    n = np.float32(5)
    yield case("binomial", (1,), {REDRAW: until_positive(jax.random.binomial, n, p)}, n, p)
    yield case("negative_binomial", (1,), {}, rate, p)


def plot_densities(path: Path) -> None:
    """The guide's figure."""
    from matplotlib.figure import Figure

    panels = [
        ("gamma", stats.gamma, (2.5,), 120, 126),
        ("beta", stats.beta, (0.5, 0.2), 0.02, 0.9),
        ("t", stats.t, (4,), 300, 900),
        ("negative_binomial", stats.nbinom, (0.3, 0.1), 1, 20),
    ]
    figure = Figure(figsize=(9, 2.4), layout="constrained")
    for axes, (name, family, parameters, lower, upper) in zip(
        figure.subplots(1, 4), panels, strict=True
    ):
        draws = keyrng.truncated(getattr(keyrng, name), lower, upper)(KEY, *parameters, (VALUES,))
        law = family(*parameters)
        is_count = hasattr(law, "pmf")
        edges = np.arange(lower - 0.5, upper + 1) if is_count else np.linspace(lower, upper, 41)
        tails = law.sf(edges)
        axes.hist(np.asarray(draws), edges, density=True, color="#2a6f97")
        exact = np.diff(tails) / np.diff(edges) / (tails[-1] - tails[0])
        axes.plot((edges[1:] + edges[:-1]) / 2, exact, color="black", linewidth=1)
        shown = ", ".join(map(str, parameters))
        axes.set_title(f"{name}({shown})\nfrom {lower} to {upper}", fontsize=9)
        axes.set_yticks([])
        axes.spines[["top", "left", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    options = harness.command_line(__doc__).parse_args()
    if options.plot:
        return plot_densities(options.plot)
    print(f"{harness.describe_machine()}, {os.cpu_count()} cores")
    print("Time per value. Each peer's time is a multiple of it.\n")
    matching = (each for each in cases() if re.search(options.only, each.name))
    harness.print_table(
        (harness.measure(each, 3, 0.02) for each in matching), [NUMPYRO, SCIPY, REDRAW]
    )


if __name__ == "__main__":
    main()
