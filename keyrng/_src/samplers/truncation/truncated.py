"""`truncated`, and the laws that it knows."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from keyrng._src.arguments import (
    EVERY_INTEGER,
    Exactness,
    Numbers,
    Parameter,
    Precision,
    Shape,
    as_dtype,
    as_float_dtype,
    as_floats,
    as_real,
    as_shape,
    require,
    require_choice,
    require_within,
    result_shape,
    working_dtype,
)
from keyrng._src.arguments.domains import ABOVE_ZERO, ANY_NUMBER
from keyrng._src.arguments.shapes import common_shape
from keyrng._src.laws.counts import LARGEST
from keyrng._src.numerics.float_pairs import unrounded
from keyrng._src.numerics.ranges import ROUNDING
from keyrng._src.samplers.compiled import start_at
from keyrng._src.samplers.continuous import inversion
from keyrng._src.samplers.continuous.beta import beta
from keyrng._src.samplers.continuous.gamma import chisquare, gamma
from keyrng._src.samplers.continuous.lognormal import lognormal
from keyrng._src.samplers.continuous.normal import normal
from keyrng._src.samplers.continuous.t_and_f import t
from keyrng._src.samplers.continuous.truncated_normal import truncated_normal
from keyrng._src.samplers.discrete.binomial import binomial
from keyrng._src.samplers.discrete.count_dtypes import as_count_dtype
from keyrng._src.samplers.discrete.geometric import geometric
from keyrng._src.samplers.discrete.negative_binomial import negative_binomial
from keyrng._src.samplers.discrete.poisson import poisson
from keyrng._src.samplers.truncation import counts, frames
from keyrng._src.samplers.truncation.continuous import Continuous, draw_continuous
from keyrng._src.samplers.truncation.counts import Counts, draw_counts, greatest_lower

Sampler = Callable[..., jax.Array]
_POSITIVE = (0, np.inf)
_NO_MASS = "the distribution must have mass from lower to upper"


def _at_the_ends(mean: Any) -> list[tuple[Any, Any]]:
    return [(mean == 0, 0), (mean == np.inf, np.inf)]


def _beta_atoms(a: Any, b: Any) -> list[tuple[Any, Any]]:
    def is_outweighed(own: Any, other: Any) -> Any:
        return (own >= 0) & (own < other) & ((own == 0) | (other == np.inf))

    return [(is_outweighed(a, b), 0), (is_outweighed(b, a), 1)]


def _weibull_atoms(scale: Any, power: Any) -> list[tuple[Any, Any]]:
    is_sure = (scale == 0) | (scale == np.inf) | (power == np.inf)
    return [((scale >= 0) & (power >= 0) & is_sure, scale)]


def _short_of_normal(df: Any) -> Any:
    """From here on, a t value differs from a normal one by less than rounding, in any tail."""
    return df.clip(max=float(np.finfo(df.dtype).eps) ** -3)


_LAWS: dict[Sampler, Continuous | Counts | None] = {
    beta: Continuous(frames.beta, (0, 1), _beta_atoms),
    binomial: counts.BINOMIAL,
    inversion.cauchy: Continuous(frames.cauchy),
    chisquare: Continuous(functools.partial(frames.gamma, per_unit=0.5), _POSITIVE, _at_the_ends),
    inversion.exponential: Continuous(frames.laplace, _POSITIVE),
    gamma: Continuous(frames.gamma, _POSITIVE, _at_the_ends),
    geometric: counts.GEOMETRIC,
    inversion.gumbel: Continuous(frames.gumbel),
    inversion.laplace: Continuous(frames.laplace),
    inversion.logistic: Continuous(frames.logistic),
    lognormal: Continuous(
        frames.lognormal, _POSITIVE, lambda sigma: [(sigma == 0, 1)], ANY_NUMBER, abs
    ),
    negative_binomial: counts.NEGATIVE_BINOMIAL,
    normal: None,
    inversion.pareto: Continuous(
        frames.pareto, (1, np.inf), lambda b: [(b == 0, np.inf), (b == np.inf, 1)]
    ),
    poisson: counts.POISSON,
    t: Continuous(frames.t, domain=ABOVE_ZERO, clean=_short_of_normal),
    inversion.weibull_min: Continuous(frames.weibull, _POSITIVE, _weibull_atoms),
}
_SIGNATURES = {sampler: inspect.signature(sampler) for sampler in _LAWS}


def truncated(
    sampler: Sampler, lower: Parameter | None = None, upper: Parameter | None = None
) -> Sampler:
    """A sampler of the same distribution, given that its values lie from `lower` to `upper`.

    It is right however unlikely or narrow the interval is, and takes no longer for that. Counts may
    equal either bound. A float equals one only if its dtype has no number between the two.
    Derivatives of floats, in the bounds and the parameters, keep each value's quantile fixed.

    The method is inversion where that has a closed form. Gamma, chi-squared, beta and t values and
    all counts come from rejection, under an envelope that is fitted to the interval.

    Args:
        sampler: One of keyrng's `beta`, `binomial`, `cauchy`, `chisquare`, `exponential`, `gamma`,
            `geometric`, `gumbel`, `laplace`, `logistic`, `lognormal`, `negative_binomial`,
            `normal`, `pareto`, `poisson`, `t` and `weibull_min`.
        lower: The lower bound, or None. It may be traced, and broadcasts with the parameters.
        upper: The upper bound, likewise.

    Returns:
        A function that takes the sampler's own arguments. An interval with no mass is invalid: it
        raises if it is known, and otherwise gives what the sampler gives for invalid parameters.

    Examples:
        >>> far_out = keyrng.truncated(keyrng.gamma, lower=120)
        >>> round(float(far_out(keyrng.key(0), 2.5, (10_000,)).mean()))
        121
        >>> int(keyrng.truncated(keyrng.poisson, lower=1)(keyrng.key(0), 1e-9, (1000,)).max())
        1
    """
    if not any(sampler is known for known in _LAWS):
        names = ", ".join(known.__name__ for known in _LAWS)
        raise ValueError(f"sampler must be one of keyrng's {names}; got {sampler!r}")
    return _Truncated(
        sampler,
        None if lower is None else as_real(lower, "lower"),
        None if upper is None else as_real(upper, "upper"),
    )


@dataclass(frozen=True, eq=False)
class _Truncated:
    """A sampler on an interval. Unlike a closure, it pickles."""

    sampler: Sampler
    lower: Numbers | None
    upper: Numbers | None

    @property
    def __signature__(self) -> inspect.Signature:
        return _SIGNATURES[self.sampler]

    def __call__(self, *args: Any, **kwargs: Any) -> jax.Array:
        return _draw(self, self.__signature__.bind(*args, **kwargs))


def _draw(truncation: _Truncated, call: inspect.BoundArguments) -> jax.Array:
    sampler, law = truncation.sampler, _LAWS[truncation.sampler]
    lower = np.array(-np.inf) if truncation.lower is None else truncation.lower
    upper = np.array(np.inf) if truncation.upper is None else truncation.upper
    shape = call.arguments.get("shape")
    call.apply_defaults()
    # What is left of these after the options are the parameters.
    given = {name: value for name, value in call.arguments.items() if name != "shape"}
    key, dtype, offset = given.pop("key"), given.pop("dtype"), given.pop("offset")
    out_sharding = given.pop("out_sharding", None)
    require_choice(given.pop("method", "exact"), "method", Exactness)
    require_choice(given.pop("mode", None), "mode", Precision)

    if isinstance(law, Counts):
        dtype = (
            as_count_dtype(dtype) if sampler is binomial else as_dtype(dtype, EVERY_INTEGER, int)
        )
        arrays = _checked_counts(law, lower, upper, given, dtype)
    elif law is None:
        return truncated_normal(
            key, lower, upper, shape, dtype, offset=offset, out_sharding=out_sharding
        )
    else:
        dtype = as_float_dtype(dtype)
        arrays = _checked_floats(law, lower, upper, given, dtype)
    shape = _shape_for(sampler, shape, arrays)
    place = {"shape": shape, "start": start_at(offset, shape), "out_sharding": out_sharding}
    if isinstance(law, Continuous):
        low = None if truncation.lower is None else arrays["lower"]
        high = None if truncation.upper is None else arrays["upper"]
        return draw_continuous(
            key, low, high, *map(arrays.get, given), law=law, dtype=dtype, **place
        )
    exact = (unrounded(x, whole=law.has_trials and name == "n") for name, x in arrays.items())
    return draw_counts(key, *exact, law=law, dtype=dtype, **place)


def _shape_for(sampler: Sampler, shape: Any, arrays: dict[str, Numbers]) -> Shape:
    if sampler is inversion.weibull_min and shape is not None:
        return common_shape(as_shape(shape), **arrays)
    return result_shape(shape, **arrays)


def _checked_floats(
    law: Continuous, lower: Numbers, upper: Numbers, parameters: dict[str, Any], dtype: np.dtype
) -> dict[str, Numbers]:
    work = working_dtype(dtype)
    bounds = {"lower": as_floats(lower, "lower", work), "upper": as_floats(upper, "upper", work)}
    arrays = bounds | {name: law.domain.checked(x, name, dtype) for name, x in parameters.items()}
    result_shape(None, **arrays)
    require(np.less, f"lower must be below upper in {work}", **bounds)
    require(law.has_mass, _NO_MASS, **arrays)
    return arrays


_COUNT_RANGES = {
    "lam": (-ROUNDING, LARGEST, "lam must lie in [0, 2**40]"),
    "p": (-ROUNDING, 1 + ROUNDING, "p must lie in [0, 1]"),
    "n": (0, float(np.finfo(np.float32).max), "n must be at least 0 and finite"),
}


def _checked_counts(
    law: Counts, lower: Numbers, upper: Numbers, parameters: dict[str, Any], dtype: np.dtype
) -> dict[str, Numbers]:
    bounds = {"lower": counts.whole_above(lower), "upper": counts.whole_below(upper)}
    arrays = bounds | {name: as_real(x, name) for name, x in parameters.items()}
    result_shape(None, **arrays)
    for name in parameters:
        least, most, rule = _COUNT_RANGES[name]
        require_within(least, most, rule, **{name: arrays[name]})
    if law.has_trials:
        require_within(0, LARGEST, "n must lie in [0, 2**40]", n=arrays["n"])
    require(np.less_equal, "a whole number must lie from lower to upper", **bounds)
    most = greatest_lower(dtype)
    rule = f"lower must be at most {most:.0f} for counts in {dtype}"
    require_within(-np.inf, most, rule, lower=bounds["lower"])
    require(law.has_mass, _NO_MASS, **arrays)
    return arrays
