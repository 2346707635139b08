"""The samplers that invert a distribution function."""

import numpy as np
from scipy import stats

from tests.samplers.contract import Case, Projection, Sampler

WIDE_RANGE = ("float32", "float64", "bfloat16")


def _triangle(name, left, mode, right, dtypes=None):
    return Case(name, {"left": left, "mode": mode, "right": right}, dtypes)


def _weibull(name, scale, concentration, dtypes=None):
    return Case(name, {"scale": scale, "concentration": concentration}, dtypes)


def _geometric_laws(p):
    """Small chances must also be right in the last digits, which a float would round away."""
    laws = [Projection(None, stats.geom(p))]
    if 1e-8 <= p <= 1e-6:
        laws.append(Projection(lambda counts: counts % 256, stats.randint(0, 256)))
    return laws


SAMPLERS = [
    Sampler("cauchy", stats.cauchy, has_kernel=False),
    Sampler("exponential", stats.expon),
    Sampler("gumbel", stats.gumbel_r),
    Sampler("laplace", stats.laplace),
    Sampler("logistic", stats.logistic),
    Sampler(
        "pareto",
        distribution=lambda b: stats.pareto(b),
        cases=[
            Case("ordinary", {"b": 3.0}),
            Case("heavy", {"b": 0.05}),
            Case("steep", {"b": 1e4}),
        ],
        invalid=[{"b": -1.0}, {"b": np.nan}],
        limits=[({"b": np.inf}, 1), *(({"b": b}, np.inf) for b in (0.0, -0.0, 1e-42))],
        differentiable=["b"],
    ),
    Sampler(
        "rayleigh",
        distribution=lambda scale: stats.rayleigh(scale=scale),
        cases=[
            Case("ordinary", {"scale": 2.0}),
            Case("tiny", {"scale": 1e-30}, WIDE_RANGE),
            Case("huge", {"scale": 1e37}, WIDE_RANGE),
        ],
        invalid=[{"scale": -1.0}, {"scale": np.nan}],
        limits=[({"scale": 0.0}, 0), ({"scale": np.inf}, np.inf)],
        differentiable=["scale"],
    ),
    Sampler(
        "weibull_min",
        distribution=lambda scale, concentration: stats.weibull_min(concentration, scale=scale),
        cases=[
            _weibull("ordinary", 2.0, 1.5),
            _weibull("heavy", 1.0, 0.05),
            _weibull("steep", 1e3, 500.0),
            _weibull("power beyond the dtype", 1e-20, 0.02, WIDE_RANGE),
        ],
        invalid=[{"scale": -1.0}, {"concentration": -1.0}, {"concentration": np.nan}],
        limits=[
            ({"concentration": np.inf}, 2),
            ({"scale": 0.0, "concentration": 0.0}, 0),
            ({"scale": np.inf, "concentration": 1e-4}, np.inf),
        ],
        differentiable=["scale", "concentration"],
    ),
    Sampler(
        "triangular",
        has_kernel=False,
        distribution=lambda left, mode, right: stats.triang(
            (mode - left) / (right - left), left, right - left
        ),
        cases=[
            _triangle("ordinary", -1.0, 0.5, 4.0),
            _triangle("falling", 0.0, 0.0, 1.0),
            _triangle("rising", -1.0, 0.0, 0.0),
            _triangle("far", 1000.0, 1000.25, 1001.0),
            _triangle("tiny", 0.0, 1e-25, 3e-25, WIDE_RANGE),
            _triangle("widest", -3e38, 1e38, 3e38, WIDE_RANGE),
        ],
        invalid=[{"mode": 5.0}, {"mode": -2.0}, {"right": np.inf}, {"left": np.nan}],
        limits=[
            ({"left": 2.0, "mode": mode, "right": 2.0}, 2) for mode in (2.0, 2.000001, 1.999999)
        ],
        differentiable=["left", "mode", "right"],
    ),
    Sampler(
        "geometric",
        distribution=_geometric_laws,
        cases=[
            Case("ordinary", {"p": 0.2}),
            Case("nearly certain", {"p": 0.9999}),
            Case("certain", {"p": 1.0}),
            Case("short runs", {"p": 0.003}),
            Case("beyond float32", {"p": 2e-8}, ["int32", "int64"]),
            Case("saturating", {"p": 1e-9}),
            Case("beyond int32", {"p": 1e-13}),
        ],
        dtypes=("int32", "int64", "uint8"),
        invalid=[{"p": 1.5}, {"p": -0.5}, {"p": np.nan}],
        limits=[
            ({"p": 1.0000001}, 1),
            *(({"p": p}, 2**31 - 1) for p in (1e-37, 4e-44, 0.0, -1e-8)),
        ],
        on_invalid=lambda p: 0,
    ),
    Sampler(
        "rademacher",
        has_kernel=False,
        distribution=lambda: stats.rv_discrete(values=([-1, 1], [0.5, 0.5])),
        dtypes=("int32", "bfloat16"),
        with_both_generators=["bfloat16"],
    ),
]
