"""gamma and its relatives."""

from types import SimpleNamespace

import numpy as np
from scipy import special, stats

from tests.samplers.contract import FLOATS, Case, Projection, Sampler

SINGLE, WIDE_FLOATS = ("float32",), ("float32", "float64")
SIZE = 2**17
BAD = (-1.0, np.nan)
INF = np.inf


def _sampler(name, law, names, settings, bad=(0.0, *BAD), **fields):
    """`settings` maps each case's name to its values of the parameters in `names`."""
    names, dtypes = names.split(), fields.pop("dtypes", SINGLE)
    # Half precision is only a rounding at the end, so the first case covers it.
    wide = [dtype for dtype in dtypes if dtype in WIDE_FLOATS]
    cases = [
        Case(case, dict(zip(names, values, strict=True)), wide if number else None)
        for number, (case, values) in enumerate(settings.items())
    ]
    fields.setdefault("invalid", [{name: value} for name in names for value in bad])
    return Sampler(name, law, cases, dtypes, differentiable=names, size=SIZE, **fields)


def _gamma(a, scale=1):
    """SciPy's law. Beyond 1e7 its far tails are off, and Wilson and Hilferty's are within 1e-9."""
    if a < 1e7:
        return stats.gamma(a, scale=scale)
    root = stats.norm(1 - 1 / (9 * a), (9 * a) ** -0.5)
    return SimpleNamespace(
        cdf=lambda x: root.cdf(np.cbrt(x / (a * scale))),
        ppf=lambda q: a * scale * root.ppf(q) ** 3,
        support=lambda: (0, np.inf),
    )


def _loggamma(a):
    if a < 1e7:
        return stats.loggamma(a)
    law = _gamma(a)
    return SimpleNamespace(
        cdf=lambda x: law.cdf(np.exp(x)),
        ppf=lambda q: np.log(law.ppf(q)),
        support=lambda: (-np.inf, np.inf),
    )


def _beta(a, b):
    """SciPy's distribution function, with quantiles that are quiet at extreme shapes."""
    return SimpleNamespace(
        cdf=lambda x: special.betainc(a, b, np.clip(x, 0, 1)),
        ppf=lambda q: special.betaincinv(a, b, q),
        support=lambda: (0, 1),
    )


def _dirichlet(alpha):
    """A component and a sum of two are beta."""
    return [
        Projection(
            lambda x, part=part: x[:, part].sum(-1), _beta(share, alpha.sum() - share), 1e-30
        )
        for part in ([0], [2], [0, 1])
        for share in [alpha[part].sum()]
    ]


def _ball(p):
    """A coordinate is a signed root of a beta, and the volume within a point's norm is uniform."""
    power = _beta(1 / p, 2 / p + 1)
    coordinate = SimpleNamespace(
        cdf=lambda x: 0.5 + np.sign(x) * power.cdf(abs(x) ** p) / 2,
        ppf=lambda q: np.sign(q - 0.5) * power.ppf(abs(2 * q - 1)) ** (1 / p),
        support=lambda: (-1, 1),
    )
    return [
        Projection(lambda x: x[:, 0], coordinate),
        Projection(lambda x: np.linalg.norm(x, p, axis=-1) ** 3, stats.uniform(), 16 + 16 / p),
    ]


SHAPES = {
    "ordinary": [2.5],
    "tiny": [1e-4],
    "underflowing": [0.01],
    "small": [0.3],
    "below one": [0.999],
    "one": [1.0],
    "large": [100.0],
    "million": [1e6],
    "billion": [1e9],
}
FREEDOMS = {"ordinary": [5.0], "small": [0.2], "one": [1.0], "two": [2.0], "billion": [1e9]}

SAMPLERS = [
    _sampler(
        "gamma",
        _gamma,
        "a",
        SHAPES,
        BAD,
        dtypes=FLOATS,
        limits=[({"a": 0.0}, 0), ({"a": 1e-42}, 0), ({"a": -1e-42}, 0), ({"a": INF}, INF)],
    ),
    _sampler(
        "loggamma",
        _loggamma,
        "a",
        SHAPES,
        BAD,
        dtypes=WIDE_FLOATS,
        limits=[({"a": 0.0}, -INF), ({"a": INF}, INF)],
    ),
    _sampler(
        "chisquare",
        lambda df: _gamma(df / 2, 2),
        "df",
        FREEDOMS,
        BAD,
        limits=[({"df": 0.0}, 0), ({"df": 1e-42}, 0), ({"df": INF}, INF)],
    ),
    _sampler(
        "beta",
        _beta,
        "a b",
        {
            "ordinary": [2.0, 3.0],
            "arcsine": [0.5, 0.5],
            "tiny": [1e-4, 3e-4],
            "underflowing": [0.01, 2.0],
            "near one": [1e6, 0.5],
            "lopsided": [3.0, 1e9],
            "billion": [1e9, 3e8],
        },
        invalid=[{name: value} for name in "ab" for value in BAD]
        + [{"a": 0.0, "b": 0.0}, {"a": INF, "b": INF}],
        limits=[
            ({"b": 0.0}, 1),
            ({"a": 0.0}, 0),
            ({"a": INF}, 1),
            ({"b": INF}, 0),
            ({"a": 1e-42, "b": 0.0}, 1),
        ],
    ),
    _sampler(
        "dirichlet",
        _dirichlet,
        "alpha",
        {
            "ordinary": [[1.5, 0.5, 3.0]],
            "tiny": [[1e-4, 2e-4, 3e-4]],
            "mixed": [[0.01, 1e-4, 50.0]],
            "billion": [[1e9, 3e8, 5e8]],
        },
        invalid=[{"alpha": [1.0, value, 1.0]} for value in (*BAD, INF)] + [{"alpha": [0.0] * 3}],
        limits=[
            ({"alpha": [0.0, 1.0, -1.5e-8]}, [0, 1, 0]),
            ({"alpha": [0.0, 0.0, 1e-44]}, [0, 0, 1]),
        ],
        holds=lambda x, alpha: abs(x.sum(-1) - 1) < 3e-7,
        elementwise=False,
    ),
    _sampler(
        "t",
        lambda df: stats.t(df),
        "df",
        FREEDOMS | {"overflowing": [0.02]},
    ),
    _sampler(
        "f",
        lambda dfnum, dfden: stats.f(dfnum, dfden),
        "dfnum dfden",
        {
            "ordinary": [3.0, 7.0],
            "small": [0.5, 0.3],
            "tiny": [2e-4, 6e-4],
            "lopsided": [1.0, 1e9],
            "billion": [1e9, 3e8],
        },
        limits=[({"dfnum": INF, "dfden": INF}, 1), ({"dfnum": 1e-42}, 0)],
    ),
    _sampler(
        "generalized_normal",
        lambda p: stats.gennorm(p) if p < 1e6 else stats.uniform(-1, 2),
        "p",
        {"ordinary": [1.5], "heavy": [0.1], "flat": [20.0], "box": [1e9]},
    ),
    _sampler(
        "ball",
        _ball,
        "p",
        {"ordinary": [2.0], "spiky": [0.2], "octahedron": [1.0], "boxy": [20.0]},
        static={"d": 3},
        elementwise=False,
    ),
]
