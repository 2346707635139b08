"""How a gamma draw x moves with its shape a while its quantile stays put.

D = d log x / da is -(dP/da) / (x p), for the distribution function P and the density p. Three
expansions of fixed length cover all a and x, so there is no loop and XLA fuses the whole. Two are
the derivatives of the usual series and continued fraction for P (as in Moore, 1982), and the third
is an asymptotic series for large a. csrc/laws/gamma_slope.h is the twin.
"""

import functools
import math
from fractions import Fraction
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.jax_support.workarounds.fusion import per_element
from keyrng._src.numerics.elementary import polynomial

_ASYMPTOTIC_SHAPE = 10


class _Lengths(NamedTuple):
    series: int
    fraction: int
    asymptotic: int


LENGTHS = {"float32": _Lengths(24, 10, 8), "float64": _Lengths(40, 34, 18)}


def scale_of(a: jax.Array) -> jax.Array:
    """What a draw's logarithm is taken relative to: max(a, 1), with the derivative of a at 1."""
    return jnp.where(a < 1, 1, a)


@jax.jit
def relative_log_slope(a: jax.Array, relative_log: jax.Array) -> jax.Array:
    """The derivative in a of log(x / max(a, 1)), given its value. It is 0 where x is."""
    lengths = LENGTHS[a.dtype.name]
    is_zero = relative_log == -np.inf
    a = per_element(a, is_zero, 1)
    is_central = (a >= _ASYMPTOTIC_SHAPE) & (abs(relative_log) < 1)
    # An expansion gets harmless arguments where it is unused, or its NaN would reach a derivative.
    central = _asymptotic(
        jnp.maximum(a, _ASYMPTOTIC_SHAPE / 2),
        jnp.where(is_central, relative_log, 0),
        lengths.asymptotic,
    )
    relative_log = jnp.where(is_zero, 0, relative_log)
    x = scale_of(a) * accuracy.exp(relative_log)
    is_low = x < a + 2
    log_x = relative_log + accuracy.log(scale_of(a))
    low, gap = _series(a, jnp.where(is_low, x, 0), log_x, lengths.series)
    high = _continued_fraction(a, jnp.where(is_low, a + 2, x), gap + 1 / a, lengths.fraction)
    outer = jnp.where(is_low, low, high) - jnp.where(a < 1, 0, 1 / a)
    slope = jnp.minimum(jnp.where(is_central, central, outer), jnp.finfo(a.dtype).max)
    return jnp.where(is_zero, 0, slope)


@jax.jit
def value_slope(a: jax.Array, x: jax.Array) -> jax.Array:
    """The derivative in a of x, given x. It is 0 where x is, and 1 at an infinite shape."""
    is_zero, is_infinite = x == 0, a == np.inf
    is_limit = is_zero | is_infinite
    a, x = jnp.where(is_limit, 1, a), jnp.where(is_limit, 1, x)
    ratio = x / scale_of(a)
    slope = x * relative_log_slope(a, accuracy.log(ratio)) + jnp.where(a < 1, 0, ratio)
    return jnp.where(is_limit, is_infinite.astype(x.dtype), slope)


def _series(
    a: jax.Array, x: jax.Array, log_x: jax.Array, terms: int
) -> tuple[jax.Array, jax.Array]:
    """D as the sum of (digamma(a + n + 1) - log x) x**n / (a (a + 1) ... (a + n)).

    Also gives log x - digamma(a + 1), which the sum passes through.
    """
    far = a + (terms + 1)
    tail = polynomial([1 / 252, -1 / 120, 1 / 12], 1 / (far * far))
    total = gap = log_x - (accuracy.log(far) - (0.5 + tail / far) / far)
    for n in range(terms, 0, -1):
        step = 1 / (a + n)
        gap = gap + step
        total = gap + x * step * total
    return -total / a, gap


def _continued_fraction(a: jax.Array, x: jax.Array, gap: jax.Array, depth: int) -> jax.Array:
    """D from Legendre's fraction for x p / (1 - P), given log x - digamma(a)."""
    excess = x - a
    value, slope = excess + (2 * depth + 1), -jnp.ones_like(x)
    for n in range(depth, 0, -1):
        quotient = n / value
        term = quotient * (a - n)
        value, slope = excess + (2 * n - 1) + term, quotient * (1 - term * slope / n) - 1
    return (gap - slope / value) / value


def _asymptotic(a: jax.Array, relative_log: jax.Array, degree: int) -> jax.Array:
    """D - 1/a for large a, as a polynomial in 1/a and log(x / a)."""
    orders = [polynomial(row[::-1], relative_log) for row in asymptotic_table(degree)]
    return polynomial(orders[::-1], 1 / a) / a


@functools.cache
def asymptotic_table(degree: int) -> list[list[float]]:
    """Row k holds the Taylor coefficients, in L = log(x / a), of D's term in a**-(k + 1).

    D solves D' - a (e**L - 1) D = digamma(a) - log a - L. So the first term is L / (e**L - 1), and
    each next one is the last one's derivative, less its value at 0, over e**L - 1.
    """
    # Exact fractions, since the coefficients are small differences of large terms.
    first = np.array([Fraction(1)])
    for n in range(1, 2 * degree + 1):
        first = np.append(first, -sum(c / math.factorial(n - i + 1) for i, c in enumerate(first)))
    table, row = [], first
    for order in range(degree):
        table.append([float(c) for c in row[: degree + 1 - order]])
        quotient = (np.arange(len(row), dtype=object) * row)[2:]
        row = np.convolve(quotient, first)[: len(quotient)]
    table[0][0] = 0.0  # this term is the 1/a that `_asymptotic` leaves out
    return table
