"""Von Mises-Fisher directions, on a sphere of any dimension."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from keyrng._src.arguments import (
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_shape,
    narrowed,
    require,
    result_shape,
    static_size,
)
from keyrng._src.arguments.domains import FINITE, ZERO_TO_INFINITY
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.jax_support.workarounds.rounding import divide_by_shared
from keyrng._src.jax_support.workarounds.row_sums import per_row, row_sums
from keyrng._src.keys.source import Source
from keyrng._src.laws.angles import POLAR_ANGLE
from keyrng._src.laws.normal import NORMAL
from keyrng._src.numerics.ranges import is_positive, lifted
from keyrng._src.samplers.compiled import OutSharding, compiled
from keyrng._src.samplers.continuous.vonmises import follow_angle


def vonmises_fisher(
    key: jax.Array,
    mu: Parameter,
    kappa: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Unit vectors x, with density proportional to exp(kappa * dot(mu, x)) on the sphere.

    They are differentiable in both parameters, and the derivatives are unbiased.

    The method is Wood's rejection for the angle to `mu`, and reflected normals for the rest.

    Args:
        key: A random key.
        mu: The mean directions, of shape (..., d) with d >= 2. They are scaled to length 1 first.
        kappa: The concentration, from 0 (which gives uniform directions) to infinity.
        shape: The batch shape, to which `mu.shape[:-1]` and `kappa` broadcast. By default theirs.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        out_sharding: How to shard the result.

    Returns:
        An array of shape `(*shape, d)`. A vector is NaN if its traced `kappa` is negative, or its
        traced `mu` is zero or not finite.

    Examples:
        >>> x = keyrng.vonmises_fisher(keyrng.key(0), [0, 0, 1], 10.0, (100_000,))
        >>> x.shape, round(float(x[:, 2].mean()), 2)
        ((100000, 3), 0.9)
    """
    dtype = as_float_dtype(dtype)
    mu, kappa = FINITE.checked(mu, "mu", dtype), ZERO_TO_INFINITY.checked(kappa, "kappa", dtype)
    if (static_size(mu.shape[-1:]) or 0) < 2:
        raise ValueError(f"mu must have a last axis of 2 or more coordinates, got shape {mu.shape}")
    rule = f"mu must not be a zero vector in {mu.dtype}"
    require(lambda known: is_positive(abs(known)).any(-1), rule, mu=mu)
    vectors = jax.ShapeDtypeStruct(mu.shape[:-1], mu.dtype)
    shape = as_shape(result_shape(shape, **{"mu's vectors": vectors}, kappa=kappa) + mu.shape[-1:])
    return _vonmises_fisher(key, mu, kappa, shape=shape, dtype=dtype, out_sharding=out_sharding)


@compiled
def _vonmises_fisher(
    source: Source, mu: jax.Array, kappa: jax.Array, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    *batch, d = shape
    mu, kappa = _unit(FINITE.or_nan(mu, shape)), ZERO_TO_INFINITY.or_nan(kappa[..., None], shape)
    angle = source.draw(POLAR_ANGLE, (*batch, 1), mu.dtype, kappa, mu.dtype.type(d - 1))
    angle = jnp.where(jnp.isnan(kappa), np.nan, follow_angle(d, kappa, angle))
    normal = source.part(0).draw(NORMAL, shape, mu.dtype)
    cosine, sine = per_row(accuracy.cos(angle)), per_row(accuracy.sin(angle))
    return narrowed(cosine * mu + sine * _across(mu, normal), dtype)


def _unit(vectors: jax.Array) -> jax.Array:
    """The vectors over their lengths, however long or short they are."""
    sizes = abs(lax.stop_gradient(vectors))
    raised = lifted(sizes, sizes.max(-1, keepdims=True))
    vectors = jnp.where(raised > sizes, jnp.copysign(raised, vectors), vectors)
    vectors = divide_by_shared(vectors, raised.max(-1, keepdims=True))
    return vectors / jnp.sqrt(row_sums(vectors * vectors))


def _across(mu: jax.Array, normal: jax.Array) -> jax.Array:
    """A uniform unit vector at right angles to the unit vector `mu`.

    One at right angles to the first axis goes through the Householder reflection that takes this
    axis to whichever of mu and -mu is farther away, so that nothing cancels.
    """
    is_first = lax.broadcast_to_rank(np.arange(mu.shape[-1]) == 0, mu.ndim)
    normal = jnp.where(is_first, 0, normal)
    sign = jnp.where(mu[..., :1] < 0, -1, jnp.ones_like(mu[..., :1]))
    mirror = jnp.where(is_first, mu + sign, mu)
    along = per_row(row_sums(mu * normal) / (1 + sign * mu[..., :1]))
    return (normal - along * mirror) / jnp.sqrt(row_sums(normal * normal))
