"""Other samplers' laws on an interval. ../truncation/ checks them against mpmath."""

import numpy as np
from scipy import stats

from tests.samplers.contract import Case, Sampler

INF = np.inf


class Restricted:
    """A SciPy distribution given an interval. Its chances come from the interval's nearer tail."""

    def __init__(self, whole, lower, upper):
        self.is_discrete = hasattr(whole, "pmf")
        if self.is_discrete:
            self.pmf = lambda k: self.cdf(k) - self.cdf(k - 1)
        self.ends = max(lower, whole.support()[0]), min(upper, whole.support()[1])
        before = self.ends[0] - self.is_discrete
        self._tail = whole.sf if whole.sf(before) < 0.5 else whole.cdf
        self._start, self._end = self._tail(before), self._tail(self.ends[1])

    def support(self):
        return self.ends

    def cdf(self, x):
        return np.clip((self._tail(x) - self._start) / (self._end - self._start), 0, 1)

    def ppf(self, levels):
        """By bisection of asinh(x * 1e300), which spreads out the floats about evenly."""

        def value(z):
            return np.sign(z) * np.exp(abs(z) - 700)

        low, high = np.full_like(levels, -1390), np.full_like(levels, 1390)
        for _ in range(56):
            middle = (low + high) / 2
            is_short = (
                self.cdf(
                    value(middle).clip(
                        self.ends[0] - self.is_discrete,
                        min(self.ends[1], 2.0**62) if self.is_discrete else self.ends[1],
                    )
                )
                < levels
            )
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        return np.round(value(high)) if self.is_discrete else value(high)


def _truncated(name, whole, names, cases, dtypes=("float32",), **fields):
    """Each case is its bounds and then the parameters, in the order of `names`."""

    def call(random, key, shape, dtype, lower, upper, offset=0, **parameters):
        sampler = random.truncated(getattr(random, name), lower, upper)
        return sampler(key, shape=shape, dtype=dtype, offset=offset, **parameters)

    def distribution(lower, upper, **parameters):
        return Restricted(whole(**parameters), lower, upper)

    keys = "lower", "upper", *names.split()
    fields.setdefault("differentiable", keys if "float" in dtypes[0] else ())
    return Sampler(
        "truncated",
        distribution,
        [
            Case(label, dict(zip(keys, map(float, row), strict=True)))
            for label, row in cases.items()
        ],
        dtypes,
        variant=name,
        call=call,
        size=2**16,
        is_transformed=name in ("gamma", "poisson", "laplace"),
        **{"invalid": [{"lower": 1e9, "upper": 1e8}, {"upper": np.nan}]} | fields,
    )


def _counts(name, whole, names, cases, invalid=-1, **fields):
    return _truncated(
        name, whole, names, cases, ("int32",), on_invalid=lambda **_: invalid, **fields
    )


def _closed(name, whole, names, cases, **fields):
    return _truncated(name, whole, names, cases, has_kernel=False, **fields)


_EITHER_SIGN = {
    "ordinary": (-1, 2.5),
    "whole line": (-INF, INF),
    "half line": (0, INF),
    "far tail": (230, INF),
    "left tail": (-5.4, -5.2),
    "narrow": (3, 3.000002),
    "narrow at zero": (-1e-6, 3e-6),
}

SAMPLERS = [
    _truncated(
        "gamma",
        stats.gamma,
        "a",
        {
            "ordinary": (1, 4, 2.5),
            "whole line": (-INF, INF, 2.5),
            "far tail": (240, INF, 2.5),
            "far left tail": (0, 27, 200),
            "narrow": (2, 2.000002, 2.5),
            "tiny": (1e-30, INF, 1e-3),
            "tiny, beyond the mode": (0.01, INF, 1e-3),
            "huge": (999_000, 1_003_000, 1e6),
            "minute": (0, INF, 1e-25),
        },
        ("float32", "float64", "bfloat16"),
        invalid=[
            {"lower": 5.0},
            {"upper": np.nan},
            {"a": -1.0},
            {"a": 0.0},
            {"lower": -2.0, "upper": -1.0},
        ],
        limits=[({"a": 0.0, "lower": 0.0}, 0), ({"a": INF, "upper": INF}, INF)],
        holds=lambda draws, lower, upper, a: (lower <= draws) & (draws <= upper),
    ),
    _truncated(
        "beta",
        stats.beta,
        "a b",
        {
            "ordinary": (0.2, 0.7, 2, 3),
            "mirrored": (0.1, 1, 5, 0.5),
            "far tail": (0.9, 1, 3, 100),
            "far left tail": (0, 1e-20, 5, 2),
            "narrow": (0.75, 0.7500005, 2, 3),
            "tiny": (1e-30, 0.999, 1e-3, 2e-3),
            "huge": (0.505, 1, 1e6, 1e6),
            "lopsided": (1e-9, 1, 1e-3, 1e6),
        },
        ("float32", "float64"),
        limits=[({"b": 0.0, "upper": 1.0}, 1)],
    ),
    _truncated(
        "t",
        stats.t,
        "df",
        {
            "ordinary": (-1, 2.5, 4),
            "half line": (-INF, 0, 4),
            "far tail": (1e25, INF, 4),
            "narrow": (-3.000002, -3, 4),
            "tiny": (-1e30, 1e20, 1e-3),
            "huge": (21, INF, 1e6),
            "normal": (-1, INF, INF),
        },
    ),
    _counts(
        "poisson",
        lambda lam: stats.poisson(lam),
        "lam",
        {
            "positive": (1, INF, 0.7),
            "rare": (1, INF, 0.001),
            "both sides": (2, 9, 5),
            "far tail": (90, INF, 3),
            "far left tail": (0, 200, 650),
            "huge": (1_000_500, INF, 1e6),
        },
        limits=[({"lam": 0.0, "lower": 0.0}, 0), ({"upper": 1.5}, 1)],
    ),
    _counts(
        "binomial",
        stats.binom,
        "n p",
        {
            "positive": (1, INF, 10, 0.2),
            "both sides": (3, 8, 9, 0.5),
            "far tail": (95, INF, 100, 0.07),
            "nearly all": (0, 999_998, 1e6, 1 - 2.0**-20),
            "huge": (0, 290_000, 1e6, 0.3),
        },
        limits=[({"p": 1.0}, 10), ({"lower": 10.0}, 10)],
    ),
    _counts(
        "negative_binomial",
        stats.nbinom,
        "n p",
        {
            "positive": (1, INF, 3, 0.25),
            "far tail": (850, INF, 3, 0.25),
            "huge": (1_002_000, 1_004_000, 1e6, 0.5),
            "long": (100, INF, 1.01, 1e-4),
            "convex": (0, 40, 0.5, 0.05),
            "convex and positive": (1, INF, 1e-3, 1e-3),
            "convex far tail": (300, INF, 0.1, 0.5),
        },
        limits=[({"p": 1.0, "lower": 0.0}, 0), ({"p": 0.0}, 2**31 - 1)],
    ),
    _counts(
        "geometric",
        stats.geom,
        "p",
        {"both sides": (3, 9, 0.2), "far tail": (1000, INF, 0.2), "long": (5, 1e9, 2.0**-30)},
        invalid=0,
    ),
    _closed("cauchy", stats.cauchy, "", _EITHER_SIGN),
    _closed("gumbel", stats.gumbel_r, "", _EITHER_SIGN),
    _closed("laplace", stats.laplace, "", _EITHER_SIGN),
    _closed("logistic", stats.logistic, "", _EITHER_SIGN),
    _closed("exponential", stats.expon, "", {"ordinary": (0.5, 2), "far tail": (230, INF)}),
    _closed("pareto", stats.pareto, "b", {"ordinary": (1.5, 5, 2), "far tail": (1e20, INF, 5)}),
    _closed(
        "lognormal",
        lambda sigma: stats.lognorm(sigma),
        "sigma",
        {"ordinary": (0.5, 5, 1), "far tail": (1e9, INF, 1), "narrow": (0.999, 1.003, 1)},
        limits=[({"sigma": 0.0}, 1)],
    ),
    _truncated(
        "chisquare",
        stats.chi2,
        "df",
        {"ordinary": (1, 5, 3), "far tail": (480, INF, 1)},
        has_kernel=False,
    ),
    _closed(
        "weibull_min",
        lambda scale, concentration: stats.weibull_min(concentration, scale=scale),
        "scale concentration",
        {
            "ordinary": (0.5, 3, 2, 1.5),
            "whole line": (0, INF, 2, 1.5),
            "far tail": (75, INF, 2, 1.5),
            "far left tail": (0, 1e-20, 2, 5),
            "narrow": (3, 3.000002, 2, 1.5),
        },
        limits=[({"concentration": INF}, 2)],
    ),
]
