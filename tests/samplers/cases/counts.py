"""Poisson, binomial and multinomial counts."""

import numpy as np
from scipy import stats

from keyrng._src.samplers.multivariate.multinomial import shape_argument
from tests.samplers.contract import Case, Projection, Sampler


def multinomial_laws(n, p):
    """The sum of any set of categories is binomial."""
    subsets = [[0], [1], [2], [4], [0, 3], [1, 2], [2, 3, 4]]
    return [
        Projection(lambda x, s=s: x[..., s].sum(-1), stats.binom(n, p[s].sum() / p.sum()))
        for s in subsets
    ]


SAMPLERS = [
    Sampler(
        "poisson",
        distribution=lambda lam: stats.poisson(lam),
        cases=[
            Case("ordinary", {"lam": 20.0}),
            Case("rare", {"lam": 1e-4}),
            Case("small", {"lam": 3.0}),
            Case("longest search", {"lam": 9.999}),
            Case("narrowest hat", {"lam": 10.0}),
            Case("first cells", {"lam": 16384.5}),
            Case("billion", {"lam": 1e9}),
        ],
        dtypes=["int32"],
        invalid=[{"lam": -1.0}, {"lam": np.nan}, {"lam": np.inf}, {"lam": 2e12}],
        on_invalid=lambda lam: 2**31 - 1 if lam > 0 else -1,
        limits=[({"lam": lam}, 0) for lam in (0.0, 1e-42, -1e-8)],
        size=2**17,
    ),
    Sampler(
        "binomial",
        distribution=lambda n, p: stats.binom(n, p),
        cases=[
            Case("ordinary", {"n": 100, "p": 0.3}),
            Case("one trial", {"n": 1, "p": 0.7}),
            Case("longest search", {"n": 19, "p": 0.5}),
            Case("narrowest hat", {"n": 20, "p": 0.5}),
            Case("few failures", {"n": 1000, "p": 0.997}),
            Case("rare", {"n": 10**8, "p": 1e-6}),
            Case("billion", {"n": 10**9 + 1, "p": 0.7}),
        ],
        dtypes=["float32"],
        invalid=[{"n": -1}, {"p": -0.1}, {"p": 1.1}, {"p": np.nan}],
        limits=[({"n": 0}, 0), ({"p": -1.5e-8}, 0), ({"p": 1.0}, 100), ({"p": 1.0000002}, 100)],
        size=2**17,
    ),
    Sampler(
        "multinomial",
        distribution=multinomial_laws,
        cases=[
            Case("ordinary", {"n": 100, "p": [0.1, 0.2, 0.05, 0.4, 0.25]}),
            Case("uneven", {"n": 2**24, "p": [3.0, 1e-6, 2e-7, 0.0, 7.0]}),
        ],
        dtypes=["float32"],
        invalid=[
            {"n": -1},
            {"p": [0.0] * 5},
            {"p": [1, 1, -0.1, 1, 1]},
            {"p": [np.inf, 1, 1, 1, 1]},
        ],
        limits=[
            ({"n": 0, "p": [0.0] * 5}, 0),
            ({"p": [0.0, 1.0, 0.0, 0.0, -1.2e-7]}, [0, 100, 0, 0, 0]),
            ({"p": [0.0, 0.0, 1e-44, 0.0, 0.0]}, [0, 0, 100, 0, 0]),
        ],
        holds=lambda draws, n, p: draws.sum(-1) == n,
        call=lambda random, key, shape, dtype, n, p: random.multinomial(
            key, n, p, shape=shape_argument((*shape, p.shape[-1])), dtype=dtype
        ),
        size=2**15,
    ),
]
