"""One ordinary call of each sampler of jax.random."""

import numpy as np

SHAPE = (3, 50)
PLAIN = (
    "bits cauchy exponential gumbel laplace logistic lognormal maxwell normal rademacher uniform"
)
GAMMA_RELATIVES = {
    "ball",
    "beta",
    "chisquare",
    "dirichlet",
    "f",
    "gamma",
    "generalized_normal",
    "loggamma",
    "t",
}
CALLS = {
    **{name: {} for name in PLAIN.split()},
    "ball": {"d": 2},
    "bernoulli": {"p": 0.3},
    "beta": {"a": 2.0, "b": 0.5},
    "binomial": {"n": 50, "p": 0.3},
    "categorical": {"logits": np.float32([0, 1, 2])},
    "chisquare": {"df": 3.0},
    "choice": {"a": 500, "replace": False},
    "dirichlet": {"alpha": np.float32([1, 2])},
    "double_sided_maxwell": {"loc": 0.0, "scale": 1.0},
    "f": {"dfnum": 3.0, "dfden": 4.0},
    "gamma": {"a": 2.5},
    "generalized_normal": {"p": 1.5},
    "geometric": {"p": 0.3},
    "loggamma": {"a": 0.1},
    "multinomial": {"n": 9.0, "p": np.full(50, 0.02, np.float32)},
    "multivariate_normal": {"mean": np.zeros(2, np.float32), "cov": np.eye(2, dtype=np.float32)},
    "orthogonal": {"n": 2},
    "pareto": {"b": 3.0},
    "permutation": {"x": 500},
    "poisson": {"lam": 20.0},
    "randint": {"minval": 0, "maxval": 1000},
    "rayleigh": {"scale": 2.0},
    "t": {"df": 4.0},
    "triangular": {"left": 0.0, "mode": 1.0, "right": 3.0},
    "truncated_normal": {"lower": -1.0, "upper": 2.0},
    "wald": {"mean": 1.5},
    "weibull_min": {"scale": 1.0, "concentration": 2.0},
}
