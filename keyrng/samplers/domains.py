"""Ranges of float parameters, each stated once for known values and for traced ones."""

from collections.abc import Callable
from dataclasses import dataclass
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

    @cached_for_numbers
    def checked(self, value: Parameter, name: str, dtype: np.dtype) -> Numbers:
        """The parameter in the precision that `dtype` is computed in, unless known to be wrong."""
        work = working_dtype(dtype)
        array = as_floats(value, name, work)
        rule = f"{name} must be {self.description} in float{8 * work.itemsize}"
        require(self.contains, rule, **{name: array})
        return array

    def or_nan(self, parameter: jax.Array, shape: Shape) -> jax.Array:
        """The clean parameter with the rank of `shape`, and with NaN for whatever is invalid."""
        valid = jnp.where(self.contains(parameter), self.clean(parameter), np.nan)
        return jax.lax.broadcast_to_rank(valid, len(shape))


def _tiny(x: Any) -> Any:
    return np.finfo(x.dtype).tiny


FINITE = Domain("finite", lambda x: abs(x) < np.inf)
NON_NEGATIVE = Domain("at least 0 and finite", lambda x: (x > -_tiny(x)) & (x < np.inf))
POSITIVE = Domain("positive and finite", lambda x: is_positive(x) & (x < np.inf), at_least_tiny)
CHANCE = Domain(
    "in [0, 1]",
    lambda p: (p >= -ROUNDING) & (p <= 1 + ROUNDING),
    lambda p: jnp.where(p < 0, 0, jnp.where(p > 1, 1, p)),
)

# These include infinity, for distributions that have a limit there.
ANY_NUMBER = Domain("a number", lambda x: x == x)
ZERO_TO_INFINITY = Domain("at least 0", lambda x: x > -_tiny(x))
ABOVE_ZERO = Domain("positive", is_positive, at_least_tiny)
