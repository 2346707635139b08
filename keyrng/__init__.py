"""Fast, accurate functional random numbers for JAX."""

import inspect as _inspect

from jax.random import random_gamma_p

from keyrng._src.acceleration import accelerate, report
from keyrng._src.acceleration import load_ipython_extension as load_ipython_extension
from keyrng._src.acceleration import unload_ipython_extension as unload_ipython_extension
from keyrng._src.backends.setting import backend
from keyrng._src.keys.blocks import philox4x32, threefry2x32
from keyrng._src.keys.derivation import fold_in, split
from keyrng._src.keys.keys import (
    Key,
    PRNGKey,
    clone,
    key,
    key_data,
    key_dtype,
    key_impl,
    wrap_key_data,
)
from keyrng._src.keys.text import from_string, to_string
from keyrng._src.keys.trees import split_like
from keyrng._src.picks.categorical import categorical
from keyrng._src.picks.choice import choice
from keyrng._src.picks.resample import resample
from keyrng._src.picks.truncated_logits import truncated_logits
from keyrng._src.quasirandom.sobol import sobol
from keyrng._src.samplers.continuous.beta import beta
from keyrng._src.samplers.continuous.gamma import chisquare, gamma, loggamma
from keyrng._src.samplers.continuous.generalized_normal import generalized_normal
from keyrng._src.samplers.continuous.inversion import (
    cauchy,
    exponential,
    gumbel,
    laplace,
    logistic,
    pareto,
    rayleigh,
    triangular,
    weibull_min,
)
from keyrng._src.samplers.continuous.lognormal import lognormal
from keyrng._src.samplers.continuous.maxwell import double_sided_maxwell, maxwell
from keyrng._src.samplers.continuous.noncentral import noncentral_chisquare, noncentral_f
from keyrng._src.samplers.continuous.normal import normal
from keyrng._src.samplers.continuous.power import power
from keyrng._src.samplers.continuous.t_and_f import f, t
from keyrng._src.samplers.continuous.truncated_normal import truncated_normal
from keyrng._src.samplers.continuous.uniform import uniform
from keyrng._src.samplers.continuous.vonmises import vonmises
from keyrng._src.samplers.continuous.wald import wald
from keyrng._src.samplers.discrete.bernoulli import bernoulli
from keyrng._src.samplers.discrete.binomial import binomial
from keyrng._src.samplers.discrete.bits import bits
from keyrng._src.samplers.discrete.geometric import geometric
from keyrng._src.samplers.discrete.hypergeometric import hypergeometric
from keyrng._src.samplers.discrete.negative_binomial import negative_binomial
from keyrng._src.samplers.discrete.poisson import poisson
from keyrng._src.samplers.discrete.rademacher import rademacher
from keyrng._src.samplers.discrete.randint import randint
from keyrng._src.samplers.discrete.stochastic_round import stochastic_round
from keyrng._src.samplers.discrete.zipf_and_logseries import logseries, zipf
from keyrng._src.samplers.multivariate.ball import ball
from keyrng._src.samplers.multivariate.dirichlet import dirichlet, logdirichlet
from keyrng._src.samplers.multivariate.hypergeometric import multivariate_hypergeometric
from keyrng._src.samplers.multivariate.multinomial import multinomial
from keyrng._src.samplers.multivariate.normal import multivariate_normal
from keyrng._src.samplers.multivariate.orthogonal import orthogonal
from keyrng._src.samplers.multivariate.vonmises_fisher import vonmises_fisher
from keyrng._src.samplers.multivariate.wishart import wishart
from keyrng._src.samplers.orders.permutation import permutation, permuted_index
from keyrng._src.samplers.paths.brownian import brownian
from keyrng._src.samplers.truncation.truncated import truncated
from keyrng._src.version import __version__ as __version__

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
    "brownian",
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
    "report",
    "resample",
    "sobol",
    "split",
    "split_like",
    "stochastic_round",
    "t",
    "threefry2x32",
    "to_string",
    "triangular",
    "truncated",
    "truncated_logits",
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
