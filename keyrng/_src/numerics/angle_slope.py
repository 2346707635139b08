"""How a von Mises-Fisher angle moves with the concentration while its quantile stays put.

With w = sin(angle / 2)**2, the density p is proportional to sin(angle)**(d - 2) exp(-2 kappa w).
The slope is the integral of 2 (mean of w - w) p / p(angle), from the angle to either 0 or pi.
Towards the end that lies away from the mean, no terms cancel and the density soon dies out. So one
Gauss-Legendre rule serves every kappa and every dimension d.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.numerics.bessel_ratio import remainder
from keyrng._src.numerics.elementary import sin_pi

# The rule's nodes, and how many times 1 / sqrt(kappa + d - 2) it reaches.
_RULES = {"float32": (20, 9.0), "float64": (40, 14.0)}


@functools.partial(jax.jit, static_argnums=0)
def angle_slope(d: int, kappa: jax.Array, angle: jax.Array) -> jax.Array:
    """The derivative in kappa of an angle in [-pi, pi]. Both have the same rank."""
    limits, (nodes, reach) = np.finfo(angle.dtype), _RULES[angle.dtype.name]
    kappa = jnp.minimum(kappa, float(limits.max) / 8)
    rest = remainder(float(d), kappa)
    mean = 0.5 * rest / (kappa + rest)

    def shape_at(turns: jax.Array) -> tuple[jax.Array, jax.Array | float]:
        """w and the sine, at an angle of so many whole turns."""
        half_sine = sin_pi(turns)
        sine = jnp.maximum(half_sine * sin_pi(0.5 - turns), limits.tiny) if d > 2 else 1.0
        return half_sine * half_sine, sine

    start = jnp.minimum(abs(angle) / math.tau, 0.5)
    own, own_sine = shape_at(start)
    longest = (reach / math.tau) * lax.rsqrt(jnp.maximum(kappa + (d - 2), 1))
    span = jnp.where(own < mean, -jnp.minimum(start, longest), jnp.minimum(0.5 - start, longest))

    def add_node(total: jax.Array, node: jax.Array) -> tuple[jax.Array, None]:
        place, weight = node
        w, sine = shape_at(start + span * place)
        log_ratio = kappa * (2 * (own - w))
        if d > 2:
            log_ratio += (d - 2) * accuracy.log(jnp.maximum(sine / own_sine, limits.tiny))
        return total + weight * (mean - w) * accuracy.exp(log_ratio), None

    places, weights = np.polynomial.legendre.leggauss(nodes)
    rule = np.stack([(places + 1) / 2, weights], -1).astype(angle.dtype)
    total, _ = lax.scan(add_node, jnp.zeros_like(span), jnp.asarray(rule))
    return jnp.where(angle < 0, -span, span) * math.tau * total
