"""bits, uniform, normal, bernoulli and randint."""

import numpy as np
from scipy import stats

from tests.samplers.contract import Case, Projection, Sampler

WIDE_FLOATS = ("float32", "float64")


def _end_bytes():
    byte = stats.randint(0, 256)
    return [
        Projection(lambda words: words & 255, byte),
        Projection(lambda words: words >> (8 * words.itemsize - 8), byte),
    ]


SAMPLERS = [
    Sampler("bits", distribution=_end_bytes, dtypes=("uint32", "uint64", "uint8", "uint16")),
    Sampler(
        "uniform",
        distribution=lambda minval, maxval: stats.uniform(minval, maxval - minval),
        cases=[
            Case("ordinary", {"minval": -1.0, "maxval": 3.0}),
            Case("unit", {"minval": 0.0, "maxval": 1.0}),
            Case("coarse", {"minval": 10.0, "maxval": 11.0}),
            Case("far", {"minval": 1000.0, "maxval": 1001.0}, WIDE_FLOATS),
            Case("widest", {"minval": -3e38, "maxval": 3e38}, WIDE_FLOATS),
        ],
        invalid=[{"minval": 4.0}, {"maxval": np.inf}, {"minval": np.nan}],
        differentiable=["minval", "maxval"],
        holds=lambda draws, minval, maxval: draws < maxval,
    ),
    Sampler("normal", distribution=stats.norm),
    Sampler(
        "normal",
        variant="high",
        static={"mode": "high"},
        distribution=stats.norm,
        dtypes=WIDE_FLOATS,
        has_kernel=False,
    ),
    Sampler(
        "bernoulli",
        distribution=lambda p: stats.bernoulli(p),
        cases=[
            Case(name, {"p": p})
            for name, p in {"ordinary": 0.3, "rare": 1e-4, "never": 0.0, "always": 1.0}.items()
        ],
        dtypes=("bool",),
    ),
    Sampler(
        "bernoulli",
        variant="high",
        static={"mode": "high"},
        distribution=lambda p: stats.bernoulli(p),
        cases=[Case("ordinary", {"p": 0.3}), Case("always", {"p": 1.0})],
        dtypes=("bool",),
        has_kernel=False,
    ),
    Sampler(
        "randint",
        distribution=lambda minval, maxval: stats.randint(int(minval), int(maxval)),
        cases=[
            Case("ordinary", {"minval": 3, "maxval": 100}),
            Case("single", {"minval": 7, "maxval": 8}),
            Case("whole byte", {"minval": -128, "maxval": 128}, ["int32", "int8"]),
            Case("billion", {"minval": 0, "maxval": 10**9}, ["int32", "int64"]),
            Case("wide", {"minval": -(10**15), "maxval": 3 * 10**15}, ["int64"]),
        ],
        dtypes=("int32", "int64", "int8", "uint16"),
    ),
]
