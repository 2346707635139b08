"""Stochastic rounding."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    EVERY_INTEGER,
    FLOATS,
    Numbers,
    Parameter,
    as_dtype,
    as_floats,
    as_real,
    working_dtype,
)
from keyrng._src.jax_support.workarounds.rounding import widened_exactly
from keyrng._src.keys.source import Source
from keyrng._src.laws.integers import BITS
from keyrng._src.laws.rounding import ROUNDED
from keyrng._src.numerics.stochastic_rounding import round_to_float, round_to_integer
from keyrng._src.samplers.compiled import OutSharding, compiled, sharding_of_gather, start_at

# Any layout will do here, so take whichever the installed JAX has.
_TINY_FLOATS = tuple(np.dtype(name) for name in dir(jnp) if name.startswith(("float4_", "float8_")))
TARGETS = FLOATS + _TINY_FLOATS + EVERY_INTEGER


def stochastic_round(
    key: jax.Array,
    x: Parameter,
    dtype: DTypeLike,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """`x` rounded up or down at random to a dtype, so that the mean of the result is `x`.

    Values that the dtype can hold stay as they are, subnormal ones included. Values beyond its
    range overflow as in `astype` if it has an infinity, and otherwise saturate. NaN stays NaN, and
    infinity becomes NaN in a dtype that has only NaN. In a dtype with neither, such as an integer
    type, infinity saturates and NaN gives 0. Gradients pass straight through a float result.

    Compute `x` in a wider dtype and use a new key at each step: then small updates add up, which
    rounding to nearest would lose. The dtype may be any float type of 8 to 64 bits,
    `float4_e2m1fn`, or an integer type of 2 to 64 bits. To saturate in every dtype, clip `x` first.
    A zero keeps the sign of `x` where the dtype can. Without a sign, negative values saturate at
    the least value, which is 2**-127 in `float8_e8m0fnu`.

    Element i moves away from zero if element i of `bits(key, x.shape, "uint32")` is below
    floor(2**32 r), where r is the fraction of the step that |x| has covered. So the bias is under
    2**-32 of a step. From float32 it is exactly 0, unless |x| is below 2**-9 of the dtype's least
    positive value. With x64 off, JAX rounds float64 input to float32 first. Integers go exactly to
    an integer dtype, and through JAX's default float to a float dtype.

    Args:
        key: Decides the direction for each element, independently.
        x: The real numbers to round.
        dtype: A float or integer dtype, such as bfloat16, a float8 type or int8.
        offset: Rounds `x` as the elements from this index on, in row-major order, of a longer
            array. It may be traced.
        out_sharding: How to shard the result.

    Returns:
        An array of that dtype, with the shape of `x`.

    Examples:
        >>> rounded = keyrng.stochastic_round(keyrng.key(0), jnp.full(100_000, 2.3), "int8")
        >>> jnp.unique(rounded).tolist(), round(float(rounded.mean()), 2)
        ([2, 3], 2.3)
    """
    if dtype is None:
        raise TypeError("dtype must name the type to round to, such as jnp.bfloat16; got None")
    dtype, values = as_dtype(dtype, TARGETS, float), as_real(x, "x")
    if isinstance(values, np.ndarray):
        # With x64 off, JAX would wrap a wide integer and warn of a huge float.
        if _are_integers(values.dtype, dtype):
            values = _saturated(values, dtype)
        else:
            values = as_floats(values, "x", _float_for(values.dtype))
    start, sharding = start_at(offset, values.shape), sharding_of_gather(out_sharding, values)
    return _stochastic_round(key, values, dtype=dtype, start=start, out_sharding=sharding)


def _are_integers(*dtypes: np.dtype) -> bool:
    return all(jnp.issubdtype(dtype, np.integer) for dtype in dtypes)


def _float_for(dtype: np.dtype) -> np.dtype:
    """The dtype from which to round values of this one."""
    return jax.dtypes.canonicalize_dtype(working_dtype(dtype) if dtype in FLOATS else float)


def _saturated(integers: Numbers, dtype: np.dtype) -> Numbers:
    """Integers in another integer dtype, with no float between that could round them."""
    own, target = jnp.iinfo(integers.dtype), jnp.iinfo(dtype)
    bounds = np.array([max(own.min, target.min), min(own.max, target.max)], integers.dtype)
    return integers.clip(*bounds).astype(dtype)


@compiled
def _stochastic_round(source: Source, x: jax.Array, *, dtype: np.dtype) -> jax.Array:
    if x.dtype == dtype:
        return x
    if _are_integers(x.dtype, dtype):
        return jnp.asarray(_saturated(x, dtype))
    work = _float_for(x.dtype)
    x = widened_exactly(x, work) if x.dtype in FLOATS else x.astype(work)
    if _are_integers(dtype):
        return round_to_integer(x, source.draw(BITS, x.shape, np.uint32), dtype)
    if dtype.itemsize >= x.itemsize:
        return x.astype(dtype)
    if x.dtype == np.float32 and dtype.name in ROUNDED.kernels.dtypes:
        return _straight_through(x, source.draw(ROUNDED, x.shape, dtype, x))
    return _straight_through(x, round_to_float(x, source.draw(BITS, x.shape, np.uint32), dtype))


@jax.custom_jvp
def _straight_through(x: jax.Array, rounded: jax.Array) -> jax.Array:
    """The rounded values, with the derivatives of x."""
    return rounded


@_straight_through.defjvp
def _straight_through_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    rounded = _straight_through(*primals)
    return rounded, tangents[0].astype(rounded.dtype)
