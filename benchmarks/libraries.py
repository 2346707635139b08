"""The libraries' own samplers, for 10^5 values, with and without samplers=True."""

import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import harness
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from blackjax.smc import resampling
from harness import Case
from tensorflow_probability.substrates.jax import distributions as tfd

import keyrng

SIZE = 10**5
PEER = "the library"


def probabilities(count: int) -> np.ndarray:
    return np.random.default_rng(0).dirichlet(np.ones(count))


def in_numpyro(make: Callable[[Any], Any], count: int = SIZE) -> Callable[..., jax.Array]:
    return lambda key, x: make(x).sample(key, (count,))


def in_tfp(make: Callable[[Any], Any], count: int = SIZE) -> Callable[..., jax.Array]:
    return lambda key, x: make(x).sample(count, key)


def in_blackjax(name: str) -> Callable[..., jax.Array]:
    return lambda key, weights: getattr(resampling, name)(key, weights, SIZE)


ROWS: dict[str, tuple[Callable[..., jax.Array], Any, float | None]] = {
    "NumPyro Binomial(100, 0.3)": (in_numpyro(lambda p: dist.Binomial(100, p)), 0.3, 12),
    "NumPyro Multinomial(50, [5])": (
        in_numpyro(lambda p: dist.Multinomial(50, p), SIZE // 5),
        probabilities(5),
        6,
    ),
    "NumPyro Categorical([1000])": (in_numpyro(dist.Categorical), probabilities(1000), 30),
    "NumPyro VonMises(0, 4)": (in_numpyro(lambda kappa: dist.VonMises(0.0, kappa)), 4.0, 15),
    "NumPyro TruncatedNormal(low=1)": (
        in_numpyro(lambda low: dist.TruncatedNormal(low=low)),
        1.0,
        1,
    ),
    "NumPyro TruncatedGamma(2.5, low=1)": (
        in_numpyro(lambda a: dist.TruncatedGamma(a, low=1.0)),
        2.5,
        100,
    ),
    "NumPyro truncated StudentT(4), low=1": (
        in_numpyro(lambda df: dist.TruncatedDistribution(dist.StudentT(df), 1.0)),
        4.0,
        20,
    ),
    **{
        f"NumPyro truncated {base.__name__}, low=1": (
            in_numpyro(partial(dist.TruncatedDistribution, base())),
            1.0,
            1,
        )
        for base in (dist.Cauchy, dist.Laplace, dist.Logistic)
    },
    "TFP Poisson(20)": (in_tfp(tfd.Poisson), 20.0, 10),
    "TFP Binomial(100, 0.3)": (in_tfp(lambda p: tfd.Binomial(100.0, probs=p)), 0.3, 8),
    "TFP Gamma(2.5)": (in_tfp(lambda a: tfd.Gamma(a, 1.0)), 2.5, 4),
    "TFP Beta(2, 3)": (in_tfp(lambda a: tfd.Beta(a, 3.0)), 2.0, None),
    "TFP NegativeBinomial(5, 0.7)": (
        in_tfp(lambda p: tfd.NegativeBinomial(5.0, probs=p)),
        0.7,
        None,
    ),
    **{
        f"BlackJAX {name} resampling": (in_blackjax(name), probabilities(SIZE), 5)
        for name in ("systematic", "stratified", "multinomial")
    },
}


def compiled(draw: Callable[..., jax.Array], parameter: Any, is_accelerated: bool) -> harness.Work:
    keyrng.accelerate(is_accelerated, samplers=True)
    arguments = jax.random.key(0), jnp.asarray(parameter)
    executable = jax.jit(draw).lower(*arguments).compile()
    return lambda: executable(*arguments).block_until_ready()


def cases(only: str) -> Iterator[Case]:
    for name, (draw, parameter, target) in ROWS.items():
        if re.search(only, name):
            ours, theirs = (compiled(draw, parameter, each) for each in (True, False))
            yield Case(name, ours, {PEER: theirs}, {PEER: target} if target else {}, SIZE)


def main() -> None:
    options = harness.command_line(__doc__).parse_args()
    # TFP asks for float64 whatever the x64 flag.
    warnings.filterwarnings("ignore", "Explicitly requested dtype")
    print(harness.describe_machine())
    results = harness.print_table(
        (harness.measure(case, 3, 0.02) for case in cases(options.only)), [PEER]
    )
    if options.plot:
        harness.plot(results, PEER, options.plot)


if __name__ == "__main__":
    main()
