"""Ranges of float parameters, each stated once for known values and for traced ones."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments import (
    Numbers,
    Parameter,
    Shape,
    as_floats,
    checks_values,
    lies_between,
    require,
    working_dtype,
)
from keyrng._src.numerics.ranges import ROUNDING, at_least_tiny, is_positive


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
        if type(value) is float or type(value) is int:
            return _checked_number(self, value, name, dtype, checks_values())
        return _checked(self, value, name, working_dtype(dtype))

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


@functools.lru_cache(maxsize=256, typed=True)
def _checked_number(
    domain: Domain, value: float, name: str, dtype: np.dtype, is_checked: bool
) -> Numbers:
    return _checked(domain, value, name, working_dtype(dtype))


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
PROBABILITY = Domain(
    "in [0, 1]",
    lambda p: (p >= -ROUNDING) & (p <= 1 + ROUNDING),
    lambda p: jnp.where(p < 0, 0, jnp.where(p > 1, 1, p)),
    (-ROUNDING, 1 + ROUNDING),
)

# These include infinity, for distributions that have a limit there.
ANY_NUMBER = Domain("a number", lambda x: x == x, interior=_REAL)
ZERO_TO_INFINITY = Domain("at least 0", lambda x: x > -_tiny(x), interior=_ABOVE_ZERO)
ABOVE_ZERO = Domain("positive", is_positive, at_least_tiny, _ABOVE_ZERO)
