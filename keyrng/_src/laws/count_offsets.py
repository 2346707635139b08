"""Counts on an interval, as offsets from the likeliest. csrc/laws/count_offsets.h is the twin.

A count k is known by its middle, k + 1/2. Its log chance less the anchor's is `slope * offset`, and
deviances (Loader, 2000) that are flat at the anchor. So nothing cancels, however large the counts
are and however far out the interval lies. Offsets are whole float32 numbers.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.laws.envelope import Side, enveloped_law, side_along, unit_fall
from keyrng._src.laws.law import Kernels
from keyrng._src.numerics.elementary import log_one_plus
from keyrng._src.numerics.remainders import exp_remainders, log_remainders, stirling_remainder


def _moved(middle: jax.Array, offset: jax.Array) -> jax.Array:
    return jnp.maximum(middle + offset, 0.5)


def _stirling_change(start: jax.Array, end: jax.Array) -> jax.Array:
    return stirling_remainder(end) - stirling_remainder(start)


def _factorial_bend(middle: jax.Array, offset: jax.Array) -> jax.Array:
    """How much log k! grows over an offset, less offset * log(middle)."""
    end = _moved(middle, offset)
    return end * log_remainders(middle / end, -offset / end)[1] - _stirling_change(middle, end)


@dataclass(frozen=True)
class PoissonOffsets:
    """The slope is log(rate / middle)."""

    slope: jax.Array
    middle: jax.Array

    def bend(self, offset: jax.Array) -> jax.Array:
        """What the log chance falls short of `slope * offset`."""
        return _factorial_bend(self.middle, offset)

    def stiffness(self) -> jax.Array | float:
        """The bend's curvature at the anchor, over that of a Poisson count."""
        return 1.0

    def at(self, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        size = jnp.floor(abs(y) + 0.5)
        offset = jnp.where(y < 0, -size, size)
        return offset, self.slope * offset - self.bend(offset)

    def side(self, sign: int, room: jax.Array) -> Side:
        """The tangent of a parabola that lies above the log chances up to where it touches.

        The step of the log chance at an edge e between counts is slope + log(1 - x), for
        x = e stiffness / (middle + e). The parabola has 2 x / (2 - x) for that logarithm's size.
        """
        descent, stiffness = -sign * self.slope, self.stiffness()
        reach = unit_fall(descent, stiffness / self.middle)
        easing = jnp.maximum(sign * (1 - stiffness / 2), 0)
        gain = reach * stiffness / (self.middle + reach * easing)
        # A count takes the offsets that round to it.
        return side_along(reach + 0.5, reach * (descent + gain / 2), descent + gain, room + 0.5)


@dataclass(frozen=True)
class BinomialOffsets(PoissonOffsets):
    """The slope is log(p * failures / ((1 - p) * middle))."""

    failures: jax.Array
    """The middle of the number of failures at the anchor."""

    def bend(self, offset: jax.Array) -> jax.Array:
        return _factorial_bend(self.middle, offset) + _factorial_bend(self.failures, -offset)

    def stiffness(self) -> jax.Array:
        return 1 + self.middle / self.failures


@dataclass(frozen=True)
class _ConcaveFailures(PoissonOffsets):
    """Negative binomial counts of n >= 1. The slope is log((1 - p) (middle + surplus) / middle)."""

    surplus: jax.Array
    """n - 1."""

    def bend(self, offset: jax.Array) -> jax.Array:
        """Two of `_factorial_bend` would cancel where the offset is far above n."""
        trials, end = self.middle + self.surplus, _moved(self.middle, offset)
        growth = (end + self.surplus) / trials
        own = log_remainders(growth * (self.middle / end), -offset / end * self.stiffness())[1]
        deviance = end * own + self.surplus * log_remainders(growth, offset / trials)[1]
        stirling = _stirling_change(trials, end + self.surplus) - _stirling_change(self.middle, end)
        return deviance + stirling

    def stiffness(self) -> jax.Array:
        return self.surplus / (self.middle + self.surplus)


@dataclass(frozen=True)
class _ConvexFailures:
    """Negative binomial counts of n < 1, whose chances fall, but not log-concavely.

    The anchor is the interval's second count, and takes the y from -1 to 0. The first takes the
    rest of the room below. Later counts have chances under x**(n - 1) exp(slope x), and that
    density is log-concave in x**n, to which y is linear. The slope is log(1 - p).
    """

    slope: jax.Array
    middle: jax.Array
    surplus: jax.Array

    def _power_and_start(self) -> tuple[jax.Array, jax.Array]:
        return jnp.maximum(1 + self.surplus, 2.0**-30), self.middle + 0.5

    def _shortfall(self, middle: jax.Array) -> jax.Array:
        """What log((k + n - 1)! / k!) falls short of (n - 1) log(middle + n - 1)."""
        trials = middle + self.surplus
        deviance = middle * log_remainders(trials / middle, self.surplus / middle)[1]
        return deviance + _stirling_change(middle, trials)

    def at(self, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        power, start = self._power_and_start()
        log_x = jnp.minimum(log_one_plus(power * jnp.maximum(y, 0) / start) / power, 80)
        offset = jnp.floor(start * exp_remainders(log_x)[0]) + 1
        log_trials = log_one_plus(offset / (self.middle + self.surplus))
        shortfall = self._shortfall(self.middle + offset) - self._shortfall(self.middle)
        log_density = self.slope * offset + self.surplus * (log_trials - log_x) - shortfall
        is_later = y > 0
        early = jnp.where(y < -1, np.float32(-1), np.float32(0))
        return jnp.where(is_later, offset, early), jnp.where(is_later, log_density, 0)

    def side(self, sign: int, room: jax.Array) -> Side:
        if sign < 0:
            return Side(room, jnp.zeros_like(room))
        power, start = self._power_and_start()
        offset = jnp.minimum(-1 / self.slope, room)
        growth = exp_remainders(power * log_one_plus(offset / start))[0]
        distance, rate = start * growth / power, -self.slope * (1 + offset / start) / (1 + growth)
        extent = jnp.where(offset < room, np.inf, distance)
        return side_along(distance, -self.slope * offset, rate, extent)


class NegativeBinomialOffsets:
    """Each element takes the form that suits its n."""

    def __init__(self, slope: jax.Array, middle: jax.Array, surplus: jax.Array) -> None:
        self.is_convex = surplus < 0
        self.forms = (
            _ConvexFailures(slope, middle, surplus),
            _ConcaveFailures(slope, middle, surplus),
        )

    def at(self, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self._suited(*(form.at(y) for form in self.forms))

    def side(self, sign: int, room: jax.Array) -> Side:
        return Side(*self._suited(*(form.side(sign, room) for form in self.forms)))

    def _suited(
        self, convex: tuple[jax.Array, jax.Array], concave: tuple[jax.Array, jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        first, second = (
            jnp.where(self.is_convex, *both) for both in zip(convex, concave, strict=True)
        )
        return first, second


def _poisson_parameters(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    """Anchors at a lower bound, at the mode and at an upper bound."""
    count, kind = np.floor(1e4**unit) - 1, np.floor(300 * unit % 3) - 1
    room, slope = np.floor(1e3 ** (1e4 * unit % 1)), kind * 4 / np.sqrt(count + 1)
    parameters = np.minimum(room, count) * (kind >= 0), room * (kind <= 0), slope, count + 0.5
    return [x.astype(dtype) for x in parameters]


def _binomial_parameters(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    below, above, *others = _poisson_parameters(unit, dtype)
    return [below, above, *others, (above + np.floor(1e4 ** (1e3 * unit % 1)) - 0.5).astype(dtype)]


def _failure_parameters(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    n = 0.01 * 1e5 ** (1e3 * unit % 1)
    concave = _poisson_parameters(unit, dtype)
    convex = 2 + n, concave[1], -(0.01**unit), concave[3] + 1
    chosen = (np.where(n < 1, *both) for both in zip(convex, concave, strict=True))
    return [x.astype(dtype) for x in (*chosen, n - 1)]


POISSON_OFFSET, BINOMIAL_OFFSET, NEGATIVE_BINOMIAL_OFFSET = (
    enveloped_law(name, density, Kernels(("float32",), parameters, borderline=1e-4))
    for name, density, parameters in (
        ("poisson_offset", PoissonOffsets, _poisson_parameters),
        ("binomial_offset", BinomialOffsets, _binomial_parameters),
        ("negative_binomial_offset", NegativeBinomialOffsets, _failure_parameters),
    )
)
