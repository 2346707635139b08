"""The gamma law of shape a, by Marsaglia and Tsang's rejection (2000).

A normal z proposes d (1 + y)**3, where d = a - 1/3 and y = z / sqrt(9 d). Below 1, the shape
a + 1 is drawn instead and shrunk by exp(-E / a), for a standard exponential E.
A shape of 0 gives 0, an infinite one infinity, and a negative one NaN.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.generators.stream import Stream
from keyrng._src.jax_support.workarounds.fusion import in_own_branch
from keyrng._src.jax_support.workarounds.rounding import sum_where
from keyrng._src.laws.exponential import exponential_quantile
from keyrng._src.laws.law import WIDE_FLOATS, Kernels, Law
from keyrng._src.laws.normal import NORMAL, quantile_ratio
from keyrng._src.laws.rejection import first_accepted
from keyrng._src.laws.uniform import SIGNED, signed_float
from keyrng._src.numerics.elementary import polynomial, shifted_log, times_exp
from keyrng._src.numerics.gamma_slope import scale_of

ATTEMPTS = 16
"""Each fails less than 5 % of the time, so all fail for under 2e-21 of draws, which give d."""


def fine_normal(word: jax.Array) -> jax.Array:
    """`normal_float` from all 32 bits.

    At a huge shape each float is hit by few normals, and 23 bits would share them out unevenly.
    """
    odd = (word | 1).astype(np.int32)
    gap = jnp.clip(-abs(odd) & 0x7FFFFFFF, 0x80, 0x7FFFFF80)
    return odd.astype(np.float32) * quantile_ratio(gap.astype(np.float32))


def _is_valid(a: jax.Array) -> jax.Array:
    return a >= 0


def _centre(a: jax.Array) -> jax.Array:
    """Marsaglia and Tsang's d. Keeping it finite lets an infinite shape through."""
    return jnp.minimum(jnp.where(a < 1, a + 2 / 3, a - 1 / 3), jnp.finfo(a.dtype).max)


def spread(a: jax.Array) -> jax.Array:
    """y / z. An invalid shape gets 0, with which the first attempt succeeds."""
    return jnp.where(_is_valid(a), (1 / 3) / jnp.sqrt(_centre(a)), 0)


def penalty(z: jax.Array, y: jax.Array) -> jax.Array:
    """Minus the logarithm of the chance to accept: 3 d (y - y**2/2 + y**3/3 - log(1 + y)).

    At huge shapes those terms cancel, so small y take the rest of the logarithm's series.
    """
    last_power = 20 if y.dtype == np.float64 else 10
    series = polynomial([1 / power for power in range(last_power, 3, -1)], -y)
    direct = (y - shifted_log(y, y > -1)) / (y * y) + (y / 3 - 0.5)
    return jnp.where(y > -1, z * z / 3 * jnp.where(abs(y) < 0.125, y * y * series, direct), np.inf)


def _trial(streams: Sequence[Stream], dtype: np.dtype) -> tuple[jax.Array, jax.Array]:
    """One attempt's standard normal and signed uniform."""
    if dtype == np.float64:
        return NORMAL.define(streams[0], dtype), SIGNED.define(streams[1], dtype)
    high, low = streams[0].wide_words()
    return fine_normal(high), signed_float(low)


def accepted_y(stream: Stream, a: jax.Array) -> jax.Array:
    """Each element's first accepted y."""
    y_per_z = spread(a)

    def attempt(streams: Sequence[Stream], is_pending: jax.Array) -> jax.Array:
        z, u = _trial(streams, a.dtype)
        y = y_per_z * z
        return jnp.where(exponential_quantile(u) >= penalty(z, y), y, np.nan)

    streams = 2 if a.dtype == np.float64 else 1
    return first_accepted(
        stream, attempt, a.dtype, most_attempts=ATTEMPTS, streams_per_attempt=streams
    )


def log_shrinkage(a: jax.Array, u: jax.Array) -> jax.Array:
    """The logarithm of the factor that takes shape a + 1 to shape a, from a signed uniform."""
    exponent = -exponential_quantile(u) / a
    return jnp.where(a < jnp.finfo(a.dtype).tiny, -np.inf, jnp.where(a < 1, exponent, 0))


def _draw_shrinkage(stream: Stream, a: jax.Array) -> jax.Array:
    return in_own_branch(
        (a < 1).any(),
        lambda: log_shrinkage(a, SIGNED.define(stream, a.dtype)),
        lambda: jnp.zeros(stream.shape, a.dtype),
    )


def _proposal(a: jax.Array, y: jax.Array) -> jax.Array:
    return _centre(a) * (1 + y) ** 3


def _is_central(a: jax.Array, y: jax.Array) -> jax.Array:
    """Where a draw is computed as a + deviation, since 1 + y would drop the digits of a small y."""
    return (a >= 1) & (abs(y) < 0.25)


def deviation_at(a: jax.Array, y: jax.Array) -> jax.Array:
    """The proposal less a."""
    return _centre(a) * (y * (y * (y + 3) + 3)) - 1 / 3


def value_at(a: jax.Array, y: jax.Array) -> jax.Array:
    """The draw before any shrinking."""
    return sum_where(_is_central(a, y), a, deviation_at(a, y), otherwise=_proposal(a, y))


def relative_log_at(a: jax.Array, y: jax.Array) -> jax.Array:
    """log(value_at(a, y) / scale_of(a)), to more digits than that would give."""
    is_central = _is_central(a, y)
    ratio = jnp.where(is_central, deviation_at(a, y), _proposal(a, y)) / scale_of(a)
    return shifted_log(ratio, is_central)


def _gamma(stream: Stream, dtype: np.dtype, a: jax.Array) -> jax.Array:
    value = times_exp(value_at(a, accepted_y(stream, a)), _draw_shrinkage(stream, a))
    return jnp.where(_is_valid(a), jnp.where(value < jnp.finfo(dtype).tiny, 0, value), np.nan)


def _relative_log(stream: Stream, dtype: np.dtype, a: jax.Array) -> jax.Array:
    value = relative_log_at(a, accepted_y(stream, a)) + _draw_shrinkage(stream, a)
    return jnp.where(_is_valid(a), value, np.nan)


_KERNELS = Kernels(
    WIDE_FLOATS, lambda unit, dtype: [(0.1 * 1e5**unit).astype(dtype)], drift=16, borderline=2e-5
)
# A kernel beats a loop in XLA even for one element.
GAMMA = Law("gamma", _gamma, _KERNELS)
RELATIVE_LOG = Law("gamma_relative_log", _relative_log, _KERNELS)
"""log(x / max(a, 1)) for the x that `GAMMA` draws.

It holds what x cannot at tiny shapes, and what log x cannot at huge ones.
"""
