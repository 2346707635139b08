"""Elementary functions, where JAX's are missing, slow or not accurate enough."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.jax_support.workarounds import accuracy


def polynomial(coefficients: Sequence[Any], x: jax.Array) -> jax.Array:
    """Horner's rule. Coefficients run from the highest degree down."""
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def shifted_log(x: jax.Array, is_shifted: jax.Array) -> jax.Array:
    """log(1 + x) where shifted and log(x) elsewhere. XLA's `log1p` is less accurate."""
    total = jnp.where(is_shifted, 1 + x, x)
    return accuracy.log(total) + jnp.where(is_shifted, x - (total - 1), 0)


def log_one_plus(x: jax.Array) -> jax.Array:
    """log(1 + x), for a finite x of any size."""
    return shifted_log(jnp.where(x < 1, x, 1 + x), x < 1)


def times_exp(factor: jax.Array, exponent: jax.Array) -> jax.Array:
    """factor * exp(exponent), also where the second alone would leave the dtype's range."""
    half = accuracy.exp(exponent / 2)
    return factor * half * half


def sin_pi(x: jax.Array) -> jax.Array:
    """sin(pi x) for |x| <= 1/2 by its series, since XLA does not vectorise `tan` on a CPU."""
    powers = range(21 if x.dtype == np.float64 else 13, 0, -2)
    return x * polynomial([math.pi**n / math.factorial(n) for n in powers], -x * x)
