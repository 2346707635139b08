"""Square roots of covariance matrices, which rounding may have left slightly invalid."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# How far an entry may be from that of a valid covariance, as a share of the largest variance.
# It is generous because a difference, such as a posterior's, has the rounding of its larger terms.
_SLACK = 2.0**-7
# A decomposition is redone if it misses a variance by this share.
_MISS = 2.0**-10


def _variances(cov: jax.Array) -> jax.Array:
    return cov.diagonal(0, -2, -1)


def _slack(cov: jax.Array) -> jax.Array:
    return _SLACK * _variances(cov).max(-1, keepdims=True, initial=0)


def is_triangle(cov: np.ndarray) -> bool:
    """Whether some matrix has only zeros on one side of its diagonal, and more than noise opposite.

    That is a factor, or half of a covariance. Any other asymmetry may be the rounding of terms that
    were far larger than the result.
    """
    if cov.shape[-1] < 2 or (cov[..., 0, 1].all() and cov[..., 1, 0].all()):
        return False
    lower, upper = (np.tril(abs(side), -1).max((-2, -1)) for side in (cov, cov.mT))
    noise = 2 * _SLACK * cov.diagonal(0, -2, -1).max(-1)
    return bool(((np.minimum(lower, upper) == 0) & (np.maximum(lower, upper) > abs(noise))).any())


@functools.partial(jax.jit, static_argnums=1)
def covariance_root(cov: jax.Array, method: str) -> jax.Array:
    """A matrix whose product with its transpose is the symmetric part of `cov`, or else NaN."""
    if method == "cholesky":
        return jnp.linalg.cholesky(cov)
    cov = cov + (cov.mT - cov) / 2
    scales = _balancing_scales(lax.stop_gradient(cov), method)
    root = scales[..., None] * _spectral_root(_divided(cov, scales), method)
    # Dropping or mirroring negative eigenvalues adds to the variances.
    surplus = (root * root).sum(-1) - _variances(cov)
    is_valid = (surplus <= (2 if method == "svd" else 1) * _slack(cov)).all(-1)
    root = jnp.where(_variances(cov)[..., None] > 0, root, 0)
    return jnp.where(is_valid[..., None, None], root, np.nan)


def _spectral_root(cov: jax.Array, method: str) -> jax.Array:
    """The principal axes, each times its standard deviation."""
    if method == "eigh":
        variances, axes = jnp.linalg.eigh(cov)
    else:
        axes, variances, _ = jnp.linalg.svd(cov)
    is_null = variances <= 0
    return axes * jnp.where(is_null, 0, jnp.sqrt(jnp.where(is_null, 1, variances)))[..., None, :]


def _divided(cov: jax.Array, scales: jax.Array) -> jax.Array:
    return cov / scales[..., :, None] / scales[..., None, :]


def _balancing_scales(cov: jax.Array, method: str) -> jax.Array:
    """The units in which to decompose each matrix: 1, or else its standard deviations.

    Eigenvalues are accurate only relative to the largest, which can swamp a coordinate on a small
    scale. The correlation matrix cures that (van der Sluis's equilibration, 1969), but magnifies
    the noise of variances that are only rounding. So both are tried, and the better one is taken.
    """
    variances = _variances(cov)
    is_positive, largest = variances > 0, variances.max(-1, keepdims=True, initial=0)
    own = jnp.where(is_positive, variances, jnp.where(largest > 0, largest, 1))
    candidates = jnp.stack([jnp.ones_like(own), jnp.sqrt(own)])

    def compare(state: tuple) -> tuple:
        roots = candidates[..., None] * _spectral_root(_divided(cov[None], candidates), method)
        misses = abs((roots * roots).sum(-1) / own[None] - 1)
        plain, balanced = jnp.where(is_positive[None], misses, 0).max(-1, keepdims=True, initial=0)
        is_better = (plain > _MISS) & (balanced < jnp.minimum(plain, _SLACK))
        return jnp.zeros_like(state[0]), jnp.where(is_better, candidates[1], state[1])

    # A loop of one turn or none, since `vmap` would make a `cond` run both of its branches.
    may_miss = (own * _MISS < 16 * jnp.finfo(cov.dtype).eps * largest).any()
    return lax.while_loop(lambda state: state[0], compare, (may_miss, candidates[0]))[1]
