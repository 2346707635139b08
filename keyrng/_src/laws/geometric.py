"""The geometric law, by inversion. csrc/laws/geometric.h is its twin.

A float cannot tell large counts apart, so the inversion counts whole runs of 2**k failures. Runs
are so short that the place of the success within the last one is nearly uniform, and comes from
fresh bits. `p` is float64 for a 64-bit output, and float32 otherwise. An invalid one gives 0.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.generators.stream import Stream
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.exponential import exponential_quantile
from keyrng._src.laws.integers import BITS
from keyrng._src.laws.law import ALL_INTEGERS, Kernels, Law
from keyrng._src.laws.parts import part_of
from keyrng._src.laws.uniform import SIGNED
from keyrng._src.numerics.ranges import ROUNDING, at_least_tiny


def chance_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype of `p` for an output dtype."""
    return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)


def _geometric(stream: Stream, dtype: np.dtype, p: jax.Array) -> jax.Array:
    is_valid = (p >= -ROUNDING) & (p <= 1 + ROUNDING)
    p = at_least_tiny(jnp.minimum(p, 1))
    word, bits = np.dtype(f"uint{8 * p.dtype.itemsize}"), 8 * p.dtype.itemsize
    # The chance of a success within a run is below 2**-6 in float32 and 2**-16 in float64.
    exponent = lax.bitcast_convert_type(p, word) >> jnp.finfo(p.dtype).nmant
    unit_run = jnp.finfo(p.dtype).maxexp - 2 - (6 if bits == 32 else 16)
    length = word.type(1) << (unit_run - exponent.clip(unit_run - bits + 1, unit_run))
    rate = jnp.minimum(-accuracy.log1p(-p), 2.0**100)
    runs = exponential_quantile(-SIGNED.define(stream, p.dtype)) / (rate * length.astype(p.dtype))

    place = BITS.define(part_of(stream, 0), word) & (length - 1)
    # Early places are slightly likelier than late ones. So a late place is swapped for its mirror
    # image with the chance that makes up the difference, by the unused fraction of `runs`.
    mirrored = length - 1 - place
    surplus = rate * (place.astype(p.dtype) - mirrored.astype(p.dtype)) / 2
    place = jnp.where(runs - jnp.floor(runs) < surplus, mirrored, place)

    largest = word.type(jnp.iinfo(dtype).max)
    fits = runs * length.astype(p.dtype) < 2.0**bits
    failures = jnp.where(fits, runs.astype(word) * length + place, largest)
    return jnp.where(is_valid, jnp.minimum(failures, largest - 1) + 1, 0).astype(dtype)


def _chances(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    return [(1e-10 ** (unit**4)).astype(chance_dtype(dtype))]


GEOMETRIC = Law("geometric", _geometric, Kernels(ALL_INTEGERS, _chances, borderline=1e-4))
