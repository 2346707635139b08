"""Directions on a circle and on spheres."""

import numpy as np
from scipy import stats

from tests.samplers.contract import Case, Projection, Sampler
from tests.samplers.references import angle_from_mean

BOTH, SINGLE = ["float32", "float64"], ["float32"]


def circle_laws(mu, kappa):
    def deviation(x):
        return x - mu - 2 * np.pi * np.round((x - mu) / (2 * np.pi))

    return [Projection(deviation, angle_from_mean(kappa, 2, signed=True), 8 * abs(mu))]


def sphere_laws(mu, kappa):
    """The angle from the mean, and a coordinate of the uniform direction at right angles to it."""
    d = len(mu)
    axes = np.linalg.qr(np.column_stack([mu, np.sin(np.arange(d) + 1.0)]))[0]
    mean, other = mu / np.linalg.norm(mu), axes[:, 1]

    def across(x):
        return np.linalg.norm(x - np.multiply.outer(x @ mean, mean), axis=-1)

    angle = Projection(lambda x: np.arctan2(across(x), x @ mean), angle_from_mean(kappa, d), 8)
    if d == 2:
        return [angle, Projection(lambda x: x @ other > 0, stats.bernoulli(0.5))]
    coordinate = stats.beta(d / 2 - 1, d / 2 - 1, -1, 2)
    return [angle, Projection(lambda x: x @ other / across(x), coordinate, 8 + 8 * kappa**0.5)]


SAMPLERS = [
    Sampler(
        "vonmises",
        distribution=circle_laws,
        cases=[
            Case("ordinary", {"mu": 0.5, "kappa": 4.0}),
            Case("uniform", {"mu": 0.0, "kappa": 0.0}),
            Case("broad", {"mu": -2.0, "kappa": 0.3}),
            Case("across the cut", {"mu": 3.1, "kappa": 50.0}),
            Case("several turns", {"mu": 20.0, "kappa": 1.0}),
            Case("sharp", {"mu": 0.0, "kappa": 1e8}),
            Case("sharpest", {"mu": 0.0, "kappa": 3e38}),
        ],
        dtypes=BOTH,
        invalid=[{"kappa": -1.0}, {"kappa": np.nan}, {"mu": np.inf}],
        limits=[({"kappa": np.inf}, 0.5)],
        differentiable=["mu", "kappa"],
        holds=lambda x, mu, kappa: abs(x) <= np.float32(np.pi),
        has_kernel=False,
        size=2**17,
    ),
    Sampler(
        "vonmises_fisher",
        distribution=sphere_laws,
        cases=[
            Case("ordinary", {"mu": [0.6, 0.0, -0.8], "kappa": 4.0}),
            Case("uniform", {"mu": [0.0, 0.0, 1.0], "kappa": 0.0}),
            Case("sharp", {"mu": [-1.0, 2.0, 3.0], "kappa": 1e8}),
            Case("huge mean", {"mu": [-3e38, 0.0, 1e38], "kappa": 30.0}),
            Case("tiny mean", {"mu": [1e-40, -2e-40, 0.0], "kappa": 30.0}),
            Case("circle", {"mu": [1.0, 1.0], "kappa": 2.0}, SINGLE),
            Case("many dimensions", {"mu": [1.0, -2.0] * 32, "kappa": 50.0}, SINGLE),
        ],
        dtypes=BOTH,
        invalid=[{"kappa": -1.0}, {"mu": [0.0, 0.0, 0.0]}, {"mu": [np.inf, 0.0, 1.0]}],
        differentiable=["kappa"],
        holds=lambda x, mu, kappa: abs(np.linalg.norm(x, axis=-1) - 1) < 1e-6,
        elementwise=False,
        has_kernel=False,
        size=2**15,
    ),
]
