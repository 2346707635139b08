"""Gamma and beta values on an interval. csrc/laws/log_concave.h is the twin.

The logarithm of a gamma value and the logit of a beta value have log-concave densities, whatever
their concentrations. The laws give the offset in those from an anchor.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.laws.envelope import Side, enveloped_law, side_along, unit_fall
from keyrng._src.laws.law import WIDE_FLOATS, Kernels
from keyrng._src.numerics.elementary import log_one_plus
from keyrng._src.numerics.remainders import exp_remainders, log_remainders


def _largest_exponent(y: jax.Array) -> int:
    return 700 if y.dtype == np.float64 else 80


@dataclass(frozen=True)
class Bent:
    """The log density `slope * y - weight * bend(y)`, for a convex bend that is flat at 0."""

    slope: jax.Array
    weight: jax.Array

    def bend(self, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The bend and its derivative."""
        raise NotImplementedError

    def curvature(self) -> jax.Array:
        """Minus the log density's second derivative at 0."""
        raise NotImplementedError

    def log_density(self, y: jax.Array) -> jax.Array:
        return self.slope * y - self.weight * self.bend(y)[0]

    def at(self, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        return y, self.log_density(y)

    def side(self, sign: int, room: jax.Array) -> Side:
        # A bend grows exponentially at first, so a wide parabola would overshoot.
        reach = unit_fall(abs(self.slope), self.curvature())
        reach = jnp.minimum(reach, 2.0**500 if reach.dtype == np.float64 else 2.0**50)
        distance = log_one_plus(reach * (1 + reach / 2))
        bend, derivative = self.bend(sign * distance)
        fall = self.weight * bend - sign * self.slope * distance
        return side_along(distance, fall, sign * (self.weight * derivative - self.slope), room)


@dataclass(frozen=True)
class LogGamma(Bent):
    """For a concentration a and an anchor m, the weight is m and the slope a - m."""

    def bend(self, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        growth, remainder = exp_remainders(jnp.minimum(y, _largest_exponent(y)))
        return remainder, growth

    def curvature(self) -> jax.Array:
        return self.weight


@dataclass(frozen=True)
class LogitBeta(Bent):
    """The weight is a + b, and the slope a - weight * share."""

    share: jax.Array
    """The beta value at the anchor, at most 1/2."""

    def bend(self, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        """It is log(1 + share * (exp(y) - 1)) - share * y."""
        held = jnp.minimum(y, _largest_exponent(y))
        growth, remainder = exp_remainders(held)
        excess = self.share * growth
        log, shortfall = log_remainders(1 + excess, excess)
        far = log + (y - held) - self.share * y
        bend = jnp.where(excess < 1, self.share * remainder - shortfall, far)
        return bend, (1 - self.share) * excess / (1 + excess)

    def curvature(self) -> jax.Array:
        return self.weight * self.share * (1 - self.share)


def _gamma_parameters(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    """Anchors at a lower bound, at the mode and at an upper bound."""
    weight, kind, room = (
        0.1 * 1e5**unit,
        np.floor(300 * unit % 3) - 1,
        0.01 * 1e4 ** (1e4 * unit % 1),
    )
    parameters = room * (kind >= 0), room * (kind <= 0), kind * weight / 4, weight
    return [x.astype(dtype) for x in parameters]


def _beta_parameters(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    *others, weight = _gamma_parameters(unit, dtype)
    share = (0.5 * 0.01 ** (1e3 * unit % 1)).astype(dtype)
    return [*others, weight / share, share]


LOG_GAMMA = enveloped_law(
    "log_gamma_offset", LogGamma, Kernels(WIDE_FLOATS, _gamma_parameters, drift=32, borderline=5e-5)
)
LOGIT_BETA = enveloped_law(
    "logit_beta_offset",
    LogitBeta,
    Kernels(WIDE_FLOATS, _beta_parameters, drift=32, borderline=5e-5),
)
