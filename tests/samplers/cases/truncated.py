"""The truncated normal."""

import numpy as np
from scipy import stats

from tests.samplers.contract import Case, Sampler

FINE = ("float32", "float64")


def _law(lower, upper):
    # SciPy's tails cancel on the narrowest intervals, where the density is flat to 1e-9.
    if (upper - lower) * max(1, abs(lower)) < 1e-9:
        return stats.uniform(lower, upper - lower)
    return stats.truncnorm(lower, upper)


def _between(name, lower, upper, dtypes=None):
    return Case(name, {"lower": lower, "upper": upper}, dtypes)


SAMPLERS = [
    Sampler(
        "truncated_normal",
        distribution=_law,
        cases=[
            _between("ordinary", -1.0, 2.0),
            _between("whole line", -np.inf, np.inf),
            _between("half line", -np.inf, 0.0),
            _between("one side", 0.5, 0.75),
            _between("tail", 5.5, 1e6),
            _between("far tail", 15.0, np.inf),
            _between("far left tail", -200.02, -200.0, FINE),
            _between("narrow", 1.0, 1.00001, FINE),
            _between("narrow at zero", -1e-20, 3e-20, (*FINE, "bfloat16")),
            _between("barely narrow", 3.0, 3.01, FINE),
        ],
        invalid=[{"lower": 3.0}, {"upper": np.nan}, {"lower": np.inf, "upper": np.inf}],
        differentiable=["lower", "upper"],
        holds=lambda draws, lower, upper: (lower < draws) & (draws < upper),
    )
]
