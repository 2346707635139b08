"""Negative binomial, hypergeometric, Zipf and logarithmic counts."""

import numpy as np
from scipy import stats

from tests.samplers import references
from tests.samplers.contract import Case, Projection, Sampler

MOST = 2**31 - 1
NARROW, WIDE = ["int32"], ["int64"]


def marker(**parameters):
    return -1


def urn_laws(colors, nsample):
    """The sum of any set of colours is hypergeometric."""

    def law(subset):
        good = colors[subset].sum()
        counts = references.hypergeometric(good, colors.sum() - good, nsample)
        return Projection(lambda x: x[..., subset].sum(-1), counts)

    return [law(subset) for subset in ([0], [1], [2], [4], [0, 3], [1, 2], [2, 3, 4])]


def urn(name, good, bad, sample):
    return Case(name, {"ngood": good, "nbad": bad, "nsample": sample})


SAMPLERS = [
    Sampler(
        "negative_binomial",
        distribution=lambda n, p: stats.nbinom(n, p),
        cases=[
            Case("ordinary", {"n": 5.0, "p": 0.3}),
            Case("fraction", {"n": 0.05, "p": 0.01}),
            Case("rare", {"n": 2.0, "p": 0.9999}),
            Case("nearly Poisson", {"n": 1e7, "p": 0.999999}),
            Case("billion", {"n": 1e9, "p": 0.4}),
            Case("overflowing", {"n": 2.0, "p": 1e-9}),
            Case("past 2**40", {"n": 3.0, "p": 2e-12}, WIDE),
        ],
        dtypes=NARROW + WIDE,
        invalid=[{"n": -1.0}, {"n": np.inf}, {"p": -0.1}, {"p": 1.1}, {"p": np.nan}],
        limits=[({"p": 1.0}, 0), ({"n": 0.0}, 0), ({"p": 0.0}, MOST), ({"n": 0.0, "p": 0.0}, 0)],
        on_invalid=marker,
        has_kernel=False,
        size=2**16,
    ),
    Sampler(
        "hypergeometric",
        distribution=lambda ngood, nbad, nsample: references.hypergeometric(ngood, nbad, nsample),
        cases=[
            urn("ordinary", 500, 700, 100),
            urn("two items", 1, 1, 1),
            urn("mostly good", 30, 7, 12),
            urn("most are taken", 9, 20, 25),
            urn("narrowest hat", 20, 20, 20),
            urn("rare", 3, 10**9, 10**8),
            urn("billions", 10**9 + 7, 10**9 - 31, 10**9 + 333),
        ],
        dtypes=NARROW,
        invalid=[{"ngood": -1}, {"nbad": -1}, {"nsample": -1}, {"nsample": 1201}, {"ngood": MOST}],
        limits=[
            ({"nsample": 0}, 0),
            ({"nsample": 1200}, 500),
            ({"nbad": 0}, 100),
            ({"ngood": 0, "nbad": 0, "nsample": 0}, 0),
        ],
        on_invalid=marker,
        has_kernel=False,
        size=2**17,
    ),
    Sampler(
        "multivariate_hypergeometric",
        distribution=urn_laws,
        cases=[
            Case("ordinary", {"colors": [10, 200, 5, 40, 25], "nsample": 100}),
            Case("uneven", {"colors": [10**9, 3, 10**5, 0, 10**9 + 1], "nsample": 10**9}),
        ],
        dtypes=NARROW,
        invalid=[
            {"nsample": 281},
            {"nsample": -1},
            {"colors": [90, 90, -1, 90, 90]},
            {"colors": [MOST, MOST, MOST, MOST, 200]},
        ],
        on_invalid=marker,
        holds=lambda x, colors, nsample: (x.sum(-1) == nsample) & (x <= colors).all(-1),
        elementwise=False,
        has_kernel=False,
        size=2**15,
    ),
    Sampler(
        "zipf",
        distribution=references.zipf,
        cases=[
            Case("ordinary", {"a": 2.5}),
            Case("steep", {"a": 12.0}),
            Case("heavy", {"a": 1.5}),
            Case("overflowing", {"a": 1.02}, NARROW),
        ],
        dtypes=NARROW + WIDE,
        invalid=[{"a": 0.9}, {"a": np.nan}],
        limits=[({"a": 1.0}, MOST), ({"a": np.inf}, 1)],
        on_invalid=marker,
        has_kernel=False,
        size=2**17,
    ),
    Sampler(
        "logseries",
        distribution=references.logseries,
        cases=[
            Case("ordinary", {"p": 0.6}),
            Case("rare", {"p": 1e-4}),
            Case("no knee", {"p": 0.45}),
            Case("heavy", {"p": 1 - 2.0**-24}),
            Case("heaviest", {"p": 1 - 2.0**-53}, WIDE),
        ],
        dtypes=NARROW + WIDE,
        invalid=[{"p": -0.1}, {"p": 1.1}, {"p": np.nan}],
        limits=[({"p": 0.0}, 1), ({"p": 1.0}, MOST)],
        on_invalid=marker,
        has_kernel=False,
        size=2**17,
    ),
]
