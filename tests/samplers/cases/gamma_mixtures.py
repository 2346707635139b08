"""Noncentral chi-squared and F, power, log-Dirichlet and Wishart."""

import numpy as np
from scipy import special, stats

from tests.samplers.contract import Case, Projection, Sampler

BOTH, SINGLE = ["float32", "float64"], ["float32"]


class LogOfBeta:
    """Far below the smallest float64, the distribution function is the first term of its series."""

    def __init__(self, a, b):
        self.a, self.b, self.log_scale = a, b, np.log(a) + special.betaln(a, b)

    def support(self):
        return -np.inf, 0

    def cdf(self, x):
        x = np.minimum(x, 0)
        upper = special.betaincc(self.b, self.a, -np.expm1(x))
        middle = np.where(x > -0.5, upper, special.betainc(self.a, self.b, np.exp(x)))
        return np.where(x < -100, np.exp(self.a * x - self.log_scale), middle)

    def ppf(self, level):
        first_term = (np.log(level) + self.log_scale) / self.a
        exact = np.log(special.betaincinv(self.a, self.b, level).clip(1e-300, 1 - 1e-16))
        return np.where(first_term < -100, first_term, exact)


def log_share_laws(alpha):
    return [
        Projection(lambda x, i=i: x[..., i], LogOfBeta(a, alpha.sum() - a), 0)
        for i, a in enumerate(alpha)
    ]


def wishart_laws(df, scale):
    """Every quadratic form is a multiple of a chi-squared value, and so is a Schur complement."""
    vectors = np.array([[1, 1, 1], [1, 0, 0], [0, 0, 1], [2, -1, 0], [0, 1, -1]])
    laws = [
        Projection(lambda x, v=v: x @ v @ v, stats.chi2(df, 0, v @ scale @ v), 64 * (df + 4))
        for v in vectors
    ]
    if df > 3:
        complement = stats.chi2(df - 2, 0, 1 / np.linalg.inv(scale)[1, 1])
        laws.append(Projection(lambda x: 1 / np.linalg.inv(x)[..., 1, 1], complement, 64 * df))
    return laws


SCALE = [[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]]

SAMPLERS = [
    Sampler(
        "noncentral_chisquare",
        distribution=lambda df, nonc: stats.ncx2(df, nonc),
        cases=[
            Case("ordinary", {"df": 3.0, "nonc": 2.0}),
            Case("central", {"df": 3.0, "nonc": 0.0}),
            Case("below one", {"df": 0.3, "nonc": 1.5}),
            Case("small", {"df": 0.2, "nonc": 0.01}),
            Case("first with a bulk", {"df": 0.5, "nonc": 257.0}),
            Case("far", {"df": 1.0, "nonc": 1e6}),
        ],
        dtypes=BOTH,
        invalid=[{"df": -1.0}, {"nonc": -1.0}, {"nonc": np.inf}, {"nonc": np.nan}],
        limits=[({"df": 0.0, "nonc": 0.0}, 0.0), ({"df": np.inf}, np.inf)],
        differentiable=["df", "nonc"],
        has_kernel=False,
        size=2**16,
    ),
    Sampler(
        "noncentral_f",
        distribution=lambda dfnum, dfden, nonc: stats.ncf(dfnum, dfden, nonc),
        cases=[
            Case("ordinary", {"dfnum": 3.0, "dfden": 10.0, "nonc": 2.0}),
            Case("below one", {"dfnum": 0.4, "dfden": 0.6, "nonc": 1.0}),
            Case("far", {"dfnum": 50.0, "dfden": 1e4, "nonc": 1e3}),
        ],
        dtypes=BOTH,
        invalid=[{"dfnum": 0.0}, {"dfden": -1.0}, {"nonc": -1.0}, {"nonc": np.nan}],
        limits=[({"dfnum": np.inf, "dfden": np.inf}, 1.0)],
        differentiable=["dfnum", "dfden", "nonc"],
        has_kernel=False,
        size=2**16,
    ),
    Sampler(
        "power",
        distribution=lambda a: stats.powerlaw(a),
        cases=[
            Case("ordinary", {"a": 2.5}),
            Case("below one", {"a": 0.02}),
            Case("steep", {"a": 1e5}),
        ],
        dtypes=[*BOTH, "bfloat16"],
        invalid=[{"a": -1.0}, {"a": np.nan}],
        limits=[({"a": 0.0}, 0.0), ({"a": np.inf}, 1.0)],
        differentiable=["a"],
        has_kernel=False,
        size=2**17,
    ),
    Sampler(
        "logdirichlet",
        distribution=log_share_laws,
        cases=[
            Case("ordinary", {"alpha": [0.5, 2.0, 7.0]}),
            Case("underflowing", {"alpha": [1e-3, 2e-5, 1.0]}),
            Case("uneven", {"alpha": [1.0, 3.0, 1e9]}),
            Case("huge", {"alpha": [1e8, 2e8, 4e8]}),
        ],
        dtypes=BOTH,
        invalid=[{"alpha": [1.0, -1.0, 1.0]}, {"alpha": [0.0] * 3}, {"alpha": [1.0, np.inf, 1.0]}],
        differentiable=["alpha"],
        holds=lambda x, alpha: np.isfinite(x).all(-1) & (abs(special.logsumexp(x, -1)) < 1e-6),
        elementwise=False,
        has_kernel=False,
        size=2**15,
    ),
    Sampler(
        "wishart",
        distribution=wishart_laws,
        cases=[
            Case("ordinary", {"df": 5.5, "scale": SCALE}),
            Case("barely regular", {"df": 2.01, "scale": SCALE}),
            Case("rank one", {"df": 1.0, "scale": SCALE}),
            Case("many", {"df": 1e6, "scale": SCALE}),
        ],
        dtypes=BOTH,
        invalid=[
            {"df": 1.5},
            {"df": -1.0},
            {"df": np.inf},
            {"scale": np.diag([1.0, -1.0, 1.0]).tolist()},
        ],
        limits=[({"df": 0.0}, 0.0)],
        differentiable=["df", "scale"],
        holds=lambda x, df, scale: x == x.swapaxes(-1, -2),
        elementwise=False,
        has_kernel=False,
        size=2**15,
    ),
]
