"""The drawing methods of NumPy's generators, and which of their arguments may be traced."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from keyrng._src.arguments import is_traced

_METHODS_BY_PARAMETERS = {
    "": "bytes rand randn random random_sample tomaxint "
    "standard_cauchy standard_exponential standard_normal",
    "a": "pareto power weibull zipf",
    "a b": "beta",
    "a size replace p": "choice",
    "alpha": "dirichlet",
    "colors nsample": "multivariate_hypergeometric",
    "df": "chisquare standard_t",
    "df nonc": "noncentral_chisquare",
    "dfnum dfden": "f",
    "dfnum dfden nonc": "noncentral_f",
    "lam": "poisson",
    "left mode right": "triangular",
    "loc scale": "gumbel laplace logistic normal",
    "low high": "integers randint random_integers uniform",
    "mean cov": "multivariate_normal",
    "mean scale": "wald",
    "mean sigma": "lognormal",
    "mu kappa": "vonmises",
    "n p": "binomial negative_binomial",
    "n pvals": "multinomial",
    "ngood nbad nsample": "hypergeometric",
    "p": "geometric logseries",
    "scale": "exponential rayleigh",
    "shape": "standard_gamma",
    "shape scale": "gamma",
    "x": "permutation permuted shuffle",
}

PARAMETERS = {
    method: tuple(names.split())
    for names, methods in _METHODS_BY_PARAMETERS.items()
    for method in methods.split()
}
"""For each method, the names of its leading arguments, as far as the last that may be traced."""
STATIC_NAMES = ("size", "replace")

INTEGER_METHODS = ("integers", "randint", "random_integers")

# Filling every parameter with 1 is valid, but for these.
_STAND_INS = {"right": 2, "pvals": 0, ("logseries", "p"): 0.5, ("zipf", "a"): 2}
_STAND_INS |= {("multivariate_hypergeometric", "nsample"): 0}


def stand_in(method: str, name: str, parameters: Mapping[str, Any]) -> np.ndarray:
    """A valid value of a parameter's shape, from which to learn the shape and dtype of a draw."""
    value = parameters[name]
    if name == "x" and not value.ndim:
        raise TypeError(f"x of {method} sets the shape, so an integer must be known at trace time")
    if name == "cov" and value.ndim == 2:
        return np.eye(*value.shape)
    if method == "choice" and name == "p":
        return np.full(value.shape, 1 / max(value.size, 1))
    if method == "choice" and not value.ndim:
        if not is_traced(value):
            return value
        return np.asarray(parameters["p"].size if "p" in parameters else 1)
    if method in INTEGER_METHODS:
        # Every dtype holds the range from 0 to 1. A bound too wide for an array stays as given.
        if name == "high" and "low" not in parameters:
            return np.full(value.shape, 2**64 - 1, np.uint64)
        return np.full(value.shape, int(name == "high" or "high" not in parameters))
    number = _STAND_INS.get((method, name), _STAND_INS.get(name, 1))
    # Only the dtype of a population shows in the result, and another might not hold the number.
    return np.full(value.shape, number, value.dtype if number == 1 else None)
