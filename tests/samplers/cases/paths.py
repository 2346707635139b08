"""Brownian increments and areas. The components of one path are the draws."""

import numpy as np
from scipy import stats

from tests.samplers.contract import Case, Sampler

CASES = [
    Case("ordinary", {"t0": 0.3, "t1": 1.7}),
    Case("whole span", {"t0": -1.0, "t1": 2.0}),
    Case("backwards", {"t0": 0.5, "t1": -0.25}),
    Case("neighbouring leaves", {"t0": 1.976, "t1": 1.98}),
]


def _described(variant, deviation, pick):
    def call(random, key, shape, dtype, t0, t1):
        options = {"span": (-1, 2), "tol": 0.003, "levy_area": variant == "area"}
        return pick(random.brownian(key, t0, t1, shape, dtype, **options))

    return Sampler(
        "brownian",
        variant=variant,
        distribution=lambda t0, t1: stats.norm(0, deviation * abs(t1 - t0) ** 0.5),
        cases=CASES,
        dtypes=("float32", "float64"),
        call=call,
        invalid=[{"t0": -1.1}, {"t1": 2.1}, {"t1": np.nan}],
        limits=[({"t1": 0.3}, 0), ({"t0": 2.0, "t1": 2.0000002}, 0)],
        elementwise=False,
        has_kernel=False,
        size=2**15,
    )


SAMPLERS = [_described("increment", 1, lambda w: w), _described("area", 12**-0.5, lambda wh: wh[1])]
