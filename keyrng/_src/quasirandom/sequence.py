"""A digital sequence in base 2: each point is a linear function, over bits, of its index."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import static_size


def bit_product(selectors: jax.Array, matrix: jax.Array) -> jax.Array:
    """The XOR of the matrix's rows that each selector's bits pick, column by column."""
    bits = lax.broadcasted_iota(np.uint32, (len(matrix), 1, 1), 0)
    is_picked = (selectors[None] >> bits) & 1 == 1
    return jnp.bitwise_xor.reduce(jnp.where(is_picked, matrix[:, None], 0))


def digital_points(directions: jax.Array, first: jax.Array, count: int) -> jax.Array:
    """Consecutive points as words, in the Gray-code order of Antonov and Saleev (1979).

    A point is the XOR of one term for its index's low bits and one for the rest. Both come from
    small tables that broadcast, so a coordinate costs one XOR and no gather.
    """
    run = _run_length(count)
    runs, low_bits = (count + run - 1) // run, run.bit_length() - 1
    low = (first % run + lax.iota(np.uint32, run))[:, None]
    high = (first // run + lax.iota(np.uint32, runs))[:, None]
    # Bit k of the index toggles bits k and k - 1 of its Gray code.
    steps = directions ^ jnp.pad(directions[:-1], ((1, 0), (0, 0)))
    low_terms = bit_product(low, steps[:low_bits])[None]
    high_terms, next_terms = (bit_product(high + i, steps[low_bits:])[:, None] for i in range(2))
    # Unless `first` is a multiple of the run's length, the low bits overflow within each run.
    points = low_terms ^ jnp.where(low[None] >= run, next_terms, high_terms)
    return points.reshape(runs * run, directions.shape[1])[:count]


def _run_length(count: int) -> int:
    """The number of points that share a high term: a power of two that keeps both tables small."""
    size = static_size((count,)) or 1
    balanced = 2 << size.bit_length() // 2
    # Cutting off a part of the last run would make devices exchange points, so avoid it if cheap.
    divisor = math.gcd(size, balanced)
    return divisor if divisor >= 8 or size < 2**10 else balanced
