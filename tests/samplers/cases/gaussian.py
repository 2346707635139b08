"""The samplers that are built from normal values."""

import numpy as np
from scipy import stats

from tests.samplers.contract import Case, Projection, Sampler

WIDE_RANGE = ("float32", "float64", "bfloat16")
MEAN = [1.0, -2.0, 0.5]
COVARIANCE = [[2.0, 0.5, -1.0], [0.5, 1.0, 0.25], [-1.0, 0.25, 3.0]]
UNLIKE_SCALES = (np.outer([1e-15, 1, 1e15], [1e-15, 1, 1e15]) * COVARIANCE).tolist()
INDEFINITE = [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 2.0]]


class DoubleMaxwell:
    """Its square, standardised and halved, is gamma(3/2)."""

    def __init__(self, loc, scale):
        self.loc, self.scale = loc, scale

    def cdf(self, x):
        z = (x - self.loc) / self.scale
        return 0.5 + np.sign(z) * stats.maxwell.cdf(np.minimum(abs(z), 100)) / 2

    def ppf(self, q):
        return self.loc + self.scale * np.sign(q - 0.5) * stats.maxwell.ppf(abs(2 * q - 1))

    def support(self):
        return -np.inf, np.inf


class Wald:
    """SciPy's law with its quantiles found by bisection, since its own fail at extreme means."""

    def __init__(self, mean):
        self.law = stats.invgauss(mean)

    def cdf(self, x):
        return self.law.cdf(np.clip(x, 1e-12, 1e20))

    def ppf(self, q):
        logarithm = np.zeros_like(q)
        for step in 2.0 ** np.arange(5, -30, -1):
            logarithm += np.where(self.cdf(np.exp(logarithm)) < q, step, -step)
        return np.exp(logarithm)

    def support(self):
        return 0, np.inf


def linear_laws(mean, cov):
    def along(direction):
        deviation = np.sqrt(direction @ cov @ direction)
        reach = abs(direction) @ (abs(mean) + 3 * np.sqrt(np.diag(cov)))
        return Projection(lambda x: x @ direction, stats.norm(mean @ direction, deviation), reach)

    return [along(direction) for direction in np.array([[1, 1, 1], [1, 0, 0], [0, 1, -1.0]])]


def _coordinate(dimensions):
    """The law of one coordinate of a uniformly random unit vector."""
    return stats.beta((dimensions - 1) / 2, (dimensions - 1) / 2, -1, 2)


def _orthogonal_laws():
    return [
        Projection(lambda q: q[:, 0, 0], _coordinate(4)),
        Projection(lambda q: q[:, 2, 3], _coordinate(4)),
        Projection(lambda q: q[:, 1].sum(-1) / 2, _coordinate(4)),
        Projection(lambda q: np.linalg.det(q[:, :, :3]) > 0, stats.bernoulli(0.5)),
    ]


def _double_sided_maxwell(random, key, shape, dtype, loc, scale, offset=None):
    options = {} if offset is None else {"offset": offset}
    leading = shape[: len(shape) - np.ndim(loc)]
    return random.double_sided_maxwell(key, loc, scale, leading, dtype, **options)


SAMPLERS = [
    Sampler(
        "lognormal",
        distribution=lambda sigma: stats.lognorm(sigma),
        cases=[
            Case("ordinary", {"sigma": 0.75}),
            Case("tight", {"sigma": 1e-4}),
            Case("beyond the dtype", {"sigma": 30.0}),
        ],
        invalid=[{"sigma": np.nan}],
        limits=[({"sigma": 0.0}, 1)],
        differentiable=["sigma"],
    ),
    Sampler("maxwell", distribution=stats.maxwell, has_kernel=False),
    Sampler(
        "double_sided_maxwell",
        has_kernel=False,
        distribution=DoubleMaxwell,
        call=_double_sided_maxwell,
        cases=[
            Case("ordinary", {"loc": 1.0, "scale": 2.0}),
            Case("tiny", {"loc": 0.0, "scale": 1e-30}, WIDE_RANGE),
        ],
        invalid=[{"scale": np.nan}, {"loc": np.nan}, {"loc": np.inf, "scale": np.inf}],
        limits=[({"scale": 0.0}, 1), ({"loc": -np.inf}, -np.inf)],
        differentiable=["loc", "scale"],
    ),
    Sampler(
        "wald",
        distribution=Wald,
        cases=[
            Case("ordinary", {"mean": 2.0}),
            Case("small", {"mean": 1e-4}),
            Case("large", {"mean": 1e4}),
            Case("huge", {"mean": 1e30}),
        ],
        invalid=[{"mean": -1.0}, {"mean": np.nan}],
        limits=[({"mean": 0.0}, 0), ({"mean": 1e-42}, 0)],
        differentiable=["mean"],
    ),
    Sampler(
        "multivariate_normal",
        has_kernel=False,
        distribution=linear_laws,
        cases=[
            Case("ordinary", {"mean": MEAN, "cov": COVARIANCE}),
            Case("unlike scales", {"mean": [0.0] * 3, "cov": UNLIKE_SCALES}, WIDE_RANGE),
        ],
        invalid=[
            {"cov": INDEFINITE},
            {"mean": [np.nan] * 3},
        ],
        limits=[({"mean": [-np.inf] * 3}, -np.inf)],
        size=2**16,
        differentiable=["mean", "cov"],
    ),
    Sampler(
        "orthogonal",
        has_kernel=False,
        distribution=_orthogonal_laws,
        static={"n": 3, "m": 4},
        # The factorisation magnifies rounding by the condition number of a normal matrix.
        size=2**14,
    ),
]
