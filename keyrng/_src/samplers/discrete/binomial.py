"""Binomial counts."""

import functools
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_real,
    cached_for_numbers,
    require,
    require_within,
    result_shape,
)
from keyrng._src.keys.source import Source
from keyrng._src.laws.counts import BINOMIAL, LARGEST
from keyrng._src.numerics.float_pairs import as_pair, unrounded
from keyrng._src.numerics.ranges import ROUNDING
from keyrng._src.samplers.compiled import compiled, start_at
from keyrng._src.samplers.discrete.count_dtypes import (
    as_count_dtype,
    count_capacity,
    count_fits,
    draw_counts,
    too_narrow_error,
)


def binomial(
    key: jax.Array,
    n: Parameter,
    p: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
) -> jax.Array:
    """Successes in `n` trials of probability `p`, within 1e-4 in total variation.

    Counts beyond the dtype are infinite, or stop at its maximum. Derivatives are zero.

    The method is a search below a mean of 10, and Hormann's transformed rejection above, with no
    normal approximation. A Python float `p` keeps 48 bits where `n` is large enough to need them.

    Args:
        key: A random key.
        n: The number of trials, from 0 to 2**40. A fraction of a trial is dropped.
        p: Each trial's probability, in [0, 1] up to rounding.
        shape: The shape of the result, to which the parameters broadcast. By default theirs.
        dtype: A float or integer dtype, which must hold a known mean. The default is float32, or
            float64 with x64 on. float32 rounds counts above 2**24; an integer dtype keeps them.
        offset: The index in the key's stream at which the draw starts.

    Returns:
        The counts. Invalid traced parameters give NaN, or -1 in an integer dtype.

    Examples:
        >>> round(float(keyrng.binomial(keyrng.key(0), 10, 0.3, (100_000,)).mean()), 1)
        3.0
    """
    dtype = as_count_dtype(dtype)
    trials, chance, exact = _checked_trials_and_chance(n, p, dtype)
    shape = result_shape(shape, n=trials, p=chance)
    return _binomial(key, exact, shape=shape, dtype=dtype, start=start_at(offset, shape))


@cached_for_numbers
def _checked_trials_and_chance(
    n: Parameter, p: Parameter, dtype: np.dtype
) -> tuple[Numbers, Numbers, Any]:
    """Each as an array, and then both as `_binomial` takes them."""
    trials, chance = as_real(n, "n"), as_real(p, "p")
    require_within(0, LARGEST, "n must lie in [0, 2**40]", n=trials)
    require_within(-ROUNDING, 1 + ROUNDING, "p must lie in [0, 1]", p=chance)
    if count_capacity(dtype) < LARGEST:
        result_shape(None, n=trials, p=chance)
        require(functools.partial(count_fits, dtype), too_narrow_error(dtype), n=trials, p=chance)
    exact: Any = unrounded(trials, whole=True), unrounded(chance)
    if type(exact[0]) is type(exact[1]) is tuple and trials.ndim == chance.ndim == 0:
        # Each transfer of a host value adds a tenth to an eager call.
        exact = np.array(exact, np.float32)
    return trials, chance, exact


@compiled
def _binomial(source: Source, parameters: Any, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    n, p = parameters if isinstance(parameters, tuple) else map(tuple, parameters)
    return draw_counts(source, BINOMIAL, shape, dtype, *as_pair(n, whole=True), *as_pair(p))
