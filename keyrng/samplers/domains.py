"""Ranges of float parameters, each stated once for known values and for traced ones."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._arguments import (
    Numbers,
    Parameter,
    Shape,
    as_floats,
    cached_for_numbers,
    extremes,
    known_value,
    require,
    working_dtype,
)
from keyrng.numerics.ranges import ROUNDING, at_least_tiny, is_positive


@dataclass(frozen=True, eq=False)
class Domain:
    """The values that a parameter may take."""

    description: str
    contains: Callable[[Any], Any]
    """Works alike on NumPy's arrays and on JAX's, although XLA takes subnormal numbers for 0."""
    clean: Callable[[jax.Array], jax.Array] = lambda x: x
    """Moves the values at the domain's edges to ones that a sampler can compute with."""
    interior: tuple[float, float] = (0, 0)
    """An open interval within the domain. Values in it pass by a quicker check than `contains`."""

    def checked(self, value: Parameter, name: str, dtype: np.dtype) -> Numbers:
        """The parameter in the precision that `dtype` is computed in, unless known to be wrong."""
        check = _checked_number if type(value) in (float, int) else _checked
        return check(self, value, name, working_dtype(dtype))

    def or_nan(self, parameter: jax.Array, shape: Shape) -> jax.Array:
        """The clean parameter with the rank of `shape`, and with NaN for whatever is invalid."""
        valid = jnp.where(self.contains(parameter), self.clean(parameter), np.nan)
        return jax.lax.broadcast_to_rank(valid, len(shape))


def _checked(domain: Domain, value: Parameter, name: str, work: np.dtype) -> Numbers:
    array = as_floats(value, name, work)
    if not lies_between(*domain.interior, array):
        rule = f"{name} must be {domain.description} in float{8 * work.itemsize}"
        require(domain.contains, rule, **{name: array})
    return array


_checked_number = cached_for_numbers(_checked)


def lies_between(low: float, high: float, values: Numbers) -> bool:
    """Whether no value is known to be NaN or outside the open interval."""
    ends = extremes(values)
    return ends is None or low < ends[0] <= ends[1] < high


def is_known_rising(*parameters: Numbers) -> bool:
    """Whether the parameters are known, and each is below the next. A quick check of most calls."""
    known: list[Any] = [known_value(parameter) for parameter in parameters]
    if any(each is None or each.shape not in ((), known[0].shape) for each in known):
        return False
    below = [a < b for a, b in itertools.pairwise(known)]
    return all(np.count_nonzero(each) == each.size for each in below)


def of_shape(shape: Shape) -> Any:
    """A stand-in for an array of this shape, for `result_shape`."""
    return SimpleNamespace(shape=shape)


def _tiny(x: Any) -> Any:
    return np.finfo(x.dtype).tiny


_REAL, _ABOVE_ZERO = (-np.inf, np.inf), (0, np.inf)

FINITE = Domain("finite", lambda x: abs(x) < np.inf, interior=_REAL)
NON_NEGATIVE = Domain(
    "at least 0 and finite", lambda x: (x > -_tiny(x)) & (x < np.inf), interior=_ABOVE_ZERO
)
POSITIVE = Domain(
    "positive and finite", lambda x: is_positive(x) & (x < np.inf), at_least_tiny, _ABOVE_ZERO
)
CHANCE = Domain(
    "in [0, 1]",
    lambda p: (p >= -ROUNDING) & (p <= 1 + ROUNDING),
    lambda p: jnp.where(p < 0, 0, jnp.where(p > 1, 1, p)),
    (-ROUNDING, 1 + ROUNDING),
)

# These include infinity, for distributions that have a limit there.
ANY_NUMBER = Domain("a number", lambda x: x == x, interior=_REAL)
ZERO_TO_INFINITY = Domain("at least 0", lambda x: x > -_tiny(x), interior=_ABOVE_ZERO)
ABOVE_ZERO = Domain("positive", is_positive, at_least_tiny, _ABOVE_ZERO)
