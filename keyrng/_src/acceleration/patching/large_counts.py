"""Counts from more trials, or a higher rate, than keyrng's samplers take, to a float's accuracy."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import Shape, narrowed, working_dtype
from keyrng._src.keys.derivation import split
from keyrng._src.laws.counts import LARGEST
from keyrng._src.samplers.discrete.binomial import binomial as exact_binomial
from keyrng._src.samplers.discrete.poisson import poisson as exact_poisson
from keyrng._src.samplers.multivariate.multinomial import multinomial as exact_multinomial
from keyrng._src.samplers.multivariate.multinomial import shape_argument


def _may_reach(n: jax.Array, bound: float) -> bool:
    limits = jnp.finfo if jnp.issubdtype(n.dtype, np.floating) else jnp.iinfo
    return n.dtype != bool and float(limits(n.dtype).max) >= bound


def poisson(key: jax.Array, rate: jax.Array, shape: Shape) -> jax.Array:
    """`keyrng.poisson` as floats, for any rate. A negative one gives NaN.

    Where the counts would not fit an integer, a draw with a smaller rate is stretched. Both are
    normal to the accuracy of a float.
    """
    work, most = (
        jax.dtypes.canonicalize_dtype(float),
        LARGEST / 2 if jax.enable_x64.value else 2.0**30,
    )
    rate = lax.broadcast_to_rank(lax.stop_gradient(rate).astype(work), len(shape))
    drawn = exact_poisson(key, jnp.minimum(rate, most), shape)
    excess = (drawn - int(most)).astype(work)
    stretched = jnp.where(rate < np.inf, jnp.round(rate + excess * jnp.sqrt(rate / most)), rate)
    # XLA takes `exp(x) >= 0` for true also of a NaN.
    is_valid = (rate >= 0) & (drawn >= 0)
    return jnp.where(rate > most, stretched, jnp.where(is_valid, drawn.astype(work), np.nan))


def binomial(
    key: jax.Array, n: jax.Array, p: jax.Array, shape: Shape, dtype: np.dtype
) -> jax.Array:
    """`keyrng.binomial` in a float dtype, for any `n`.

    Beyond 2**40 trials, a draw from 2**40 with the same mean is stretched to the right variance.
    If the mean is small, both are Poisson and nothing is stretched; otherwise both are normal.
    """
    if not _may_reach(n, LARGEST):
        return exact_binomial(key, n, p, shape, dtype)
    work = working_dtype(np.dtype(np.float64) if 8 in (n.itemsize, p.itemsize) else dtype)
    n, p = (lax.broadcast_to_rank(lax.stop_gradient(x).astype(work), len(shape)) for x in (n, p))
    is_large = (n > LARGEST) & (p >= 0) & (p <= 1)
    trials = jnp.where(is_large & (n < np.inf), n, LARGEST)
    rarer = jnp.where(is_large, jnp.minimum(p, 1 - p), 0)
    mean = trials * rarer
    chance = jnp.minimum(mean / LARGEST, 0.5)
    stand_in = jnp.where(is_large, LARGEST, n), jnp.where(is_large, chance, p)
    drawn = exact_binomial(key, *stand_in, shape, work)
    variance = jnp.maximum(LARGEST * chance * (1 - chance), np.finfo(work).tiny)
    stretched = jnp.round(
        mean + (drawn - LARGEST * chance) * jnp.sqrt(mean * (1 - rarer) / variance)
    )
    large = jnp.where(n == np.inf, n, jnp.where(p > 0.5, trials - stretched, stretched))
    return narrowed(jnp.where(is_large, large, drawn), dtype)


def multinomial(
    key: jax.Array,
    n: jax.Array,
    p: jax.Array,
    shape: Shape,
    dtype: np.dtype,
    unroll: int | bool = 1,
) -> jax.Array:
    """`keyrng.multinomial`, for any `n`. `shape` ends in the number of categories."""

    def exact() -> jax.Array:
        return exact_multinomial(key, n, p, shape=shape_argument(shape), dtype=dtype, unroll=unroll)

    def take_share(
        left: jax.Array, category: tuple[jax.Array, jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        count = binomial(category[0], left, category[1], left.shape, left.dtype)
        return left - count, count

    def in_floats() -> jax.Array:
        weights = jnp.moveaxis(jnp.broadcast_to(p.astype(float), shape), -1, 0)
        remaining = lax.cumsum(weights, reverse=True)
        shares = weights / jnp.where(remaining == 0, 1, remaining)
        trials = jnp.broadcast_to(jnp.floor(n.astype(float)), shape[:-1])
        _, counts = lax.scan(take_share, trials, (split(key, shape[-1]), shares))
        return jnp.moveaxis(counts, 0, -1).astype(dtype)

    bound = LARGEST if jax.enable_x64.value else 2.0**31
    if not _may_reach(n, bound):
        return exact()
    return lax.cond((n.astype(float) >= bound).any(), in_floats, exact)
