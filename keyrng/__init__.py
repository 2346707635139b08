"""Fast, accurate functional random numbers for JAX."""

import inspect as _inspect

from jax.random import random_gamma_p

from keyrng._version import __version__ as __version__
from keyrng.acceleration import accelerate
from keyrng.acceleration import load_ipython_extension as load_ipython_extension
from keyrng.acceleration import unload_ipython_extension as unload_ipython_extension
from keyrng.backends.setting import backend
from keyrng.blocks import philox4x32, threefry2x32
from keyrng.keys import (
    Key,
    PRNGKey,
    clone,
    fold_in,
    key,
    key_data,
    key_dtype,
    key_impl,
    split,
    wrap_key_data,
)
from keyrng.samplers.bits import bits
from keyrng.samplers.choices import categorical, choice
from keyrng.samplers.counts import binomial, multinomial, poisson
from keyrng.samplers.directions import vonmises, vonmises_fisher
from keyrng.samplers.floats import normal, uniform
from keyrng.samplers.gamma import (
    ball,
    beta,
    chisquare,
    dirichlet,
    f,
    gamma,
    generalized_normal,
    loggamma,
    t,
)
from keyrng.samplers.gaussian import (
    double_sided_maxwell,
    lognormal,
    maxwell,
    multivariate_normal,
    orthogonal,
    wald,
)
from keyrng.samplers.integers import bernoulli, randint
from keyrng.samplers.inversion import (
    cauchy,
    exponential,
    geometric,
    gumbel,
    laplace,
    logistic,
    pareto,
    rademacher,
    rayleigh,
    triangular,
    weibull_min,
)
from keyrng.samplers.long_tails import logseries, zipf
from keyrng.samplers.negative_binomial import negative_binomial
from keyrng.samplers.noncentral import noncentral_chisquare, noncentral_f
from keyrng.samplers.proportions import logdirichlet, power
from keyrng.samplers.quasirandom import sobol
from keyrng.samplers.resampling import resample
from keyrng.samplers.rounding import stochastic_round
from keyrng.samplers.shuffles import permutation, permuted_index
from keyrng.samplers.truncated import truncated_normal
from keyrng.samplers.urns import hypergeometric, multivariate_hypergeometric
from keyrng.samplers.wishart import wishart
from keyrng.text import from_string, to_string
from keyrng.trees import split_like

__all__ = [
    "Key",
    "PRNGKey",
    "accelerate",
    "backend",
    "ball",
    "bernoulli",
    "beta",
    "binomial",
    "bits",
    "categorical",
    "cauchy",
    "chisquare",
    "choice",
    "clone",
    "dirichlet",
    "double_sided_maxwell",
    "exponential",
    "f",
    "fold_in",
    "from_string",
    "gamma",
    "generalized_normal",
    "geometric",
    "gumbel",
    "hypergeometric",
    "key",
    "key_data",
    "key_dtype",
    "key_impl",
    "laplace",
    "logdirichlet",
    "loggamma",
    "logistic",
    "lognormal",
    "logseries",
    "maxwell",
    "multinomial",
    "multivariate_hypergeometric",
    "multivariate_normal",
    "negative_binomial",
    "noncentral_chisquare",
    "noncentral_f",
    "normal",
    "orthogonal",
    "pareto",
    "permutation",
    "permuted_index",
    "philox4x32",
    "poisson",
    "power",
    "rademacher",
    "randint",
    "random_gamma_p",
    "rayleigh",
    "resample",
    "sobol",
    "split",
    "split_like",
    "stochastic_round",
    "t",
    "threefry2x32",
    "to_string",
    "triangular",
    "truncated_normal",
    "uniform",
    "vonmises",
    "vonmises_fisher",
    "wald",
    "weibull_min",
    "wishart",
    "wrap_key_data",
    "zipf",
]

# A pickle then names `keyrng.<name>`, which leaves the files behind it free to move.
for _name in __all__:
    if _inspect.isfunction(_public := globals()[_name]):
        _public.__module__ = __name__
