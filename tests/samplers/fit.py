"""Goodness of fit, from the counts of draws at or below quantiles that reach into both tails.

Rounding makes the chance of each count a range. Counts are judged by the nearer end of the range,
so that one test serves continuous and discrete distributions in every dtype.
"""

import jax.numpy as jnp
import numpy as np
from scipy import special

from tests.samplers.contract import is_float

# The suite makes some 10**5 independent comparisons, so a right sampler is almost never refused.
SIGNIFICANCE = 1e-8
_TAIL = 2.0 ** -np.arange(7, 31)
_LEVELS = np.concatenate([_TAIL[::-1], np.arange(1, 64) / 64, 1 - _TAIL])


def assert_fits(draws, projection, label=""):
    """The draws, or their projection, lie in it's support and follow the distribution."""
    function, distribution, scale = projection
    if function is None:
        values, rounding = draws, _Rounded(draws.dtype)
    else:
        eps = float(jnp.finfo(draws.dtype).eps) if is_float(draws) else 0.0
        values = np.asarray(function(draws.astype(np.float64) if is_float(draws) else draws))
        rounding = _Blurred(0.0 if hasattr(distribution, "pmf") else eps, scale)
    values = np.sort(values.astype(np.float64), axis=None)
    with np.errstate(all="ignore"):
        lowest, highest = rounding.reach(*distribution.support())
        assert lowest <= values[0] and values[-1] <= highest, (
            f"{label}: draws from {values[0]} to {values[-1]} leave the support"
        )
        edges, least, most = rounding.chances(distribution, _quantiles(distribution))
    assert np.isfinite(least + most).all(), f"{label}: the distribution's cdf gave NaN"
    counts = np.searchsorted(values, edges, side="right")
    for name, p_values in _tests(counts, least, most, values.size).items():
        worst = np.argmin(p_values)
        where = f" at {edges[worst]}" if len(p_values) > 2 else ""
        assert p_values[worst] > SIGNIFICANCE, f"{label}: {name}{where}: p = {p_values[worst]:.1e}"


def _quantiles(distribution):
    low, high = map(float, distribution.support())
    if hasattr(distribution, "pmf") and high - low <= 2048:
        return np.arange(low, high + 1)
    # The outermost edges catch a single infinity.
    quantiles = np.concatenate([[-np.inf, np.inf], distribution.ppf(_LEVELS)])
    return quantiles[~np.isnan(quantiles)]


class _Rounded:
    """Draws that are exact values, rounded either way to a dtype."""

    def __init__(self, dtype):
        self.dtype = np.dtype(np.uint8) if dtype == np.bool_ else dtype
        self.is_float = jnp.issubdtype(dtype, np.floating)

    def reach(self, low, high):
        ends = np.array([low, high], np.float64)
        return ends.astype(self.dtype).astype(np.float64) if self.is_float else ends

    def chances(self, distribution, quantiles):
        """Edges, and the least and greatest chance of a draw at or below each."""
        if not self.is_float:
            limits = np.iinfo(self.dtype)
            edges = np.unique(np.floor(quantiles).clip(limits.min, limits.max - 1))
            return edges, distribution.cdf(edges), distribution.cdf(edges)
        largest = jnp.finfo(self.dtype).max
        top = float(np.nextafter(largest, self.dtype.type(0)))
        edges = quantiles.clip(-float(largest), top).astype(self.dtype)
        following = np.nextafter(edges, largest).astype(np.float64)
        edges, first = np.unique(edges.astype(np.float64), return_index=True)
        following = (
            np.ceil(following[first]) - 1 if hasattr(distribution, "pmf") else following[first]
        )
        # XLA flushes subnormal numbers to zero.
        tiny = np.finfo(np.float64 if self.dtype == np.float64 else np.float32).tiny
        flushed = abs(edges) < tiny
        least = distribution.cdf(np.where(flushed & (edges < 0), -tiny, edges))
        return (
            edges,
            least,
            distribution.cdf(np.where(flushed, np.maximum(tiny, following), following)),
        )


class _Blurred:
    """Values that are off by at most eps * (|value| + scale)."""

    def __init__(self, eps, scale):
        self.error = lambda value: eps * (abs(np.nan_to_num(value)) + scale)

    def reach(self, low, high):
        return low - self.error(low), high + self.error(high)

    def chances(self, distribution, quantiles):
        edges = np.unique(quantiles[np.isfinite(quantiles)])
        return (
            edges,
            distribution.cdf(edges - self.error(edges)),
            distribution.cdf(edges + self.error(edges)),
        )


def _tests(counts, least, most, size):
    def binomial(counts, least, most):
        # The margin covers the error of a cdf in float64.
        too_few = special.bdtr(counts, size, np.clip(least - 1e-14, 0, 1))
        return np.minimum(too_few, special.bdtrc(counts - 1, size, np.clip(most + 1e-14, 0, 1)))

    def before(chances):
        return np.concatenate([[0], chances[:-1]])

    return {
        "share up to the edge": binomial(counts, least, most),
        "share of the bin that ends": binomial(
            np.diff(counts, prepend=0), least - before(most), most - before(least)
        ),
        "location and spread": _score_tests(counts / size, least, most, size),
    }


def _score_tests(shares, least, most, size):
    """The mean and variance of normal scores, which add up small errors of the same sign."""
    usable = np.minimum(least, 1 - most) * size >= 100
    if usable.sum() < 3:
        return np.ones(2)
    shares, least, most = shares[usable], least[usable], most[usable]
    chances = (least + most) / 2
    scores = special.ndtri(chances)
    covariance = (np.minimum.outer(chances, chances) - np.outer(chances, chances)) / size
    weights = np.gradient(scores) * np.stack([np.ones_like(scores), scores])
    excess = abs(weights @ (shares - chances)) - abs(weights) @ (most - least) / 2
    deviation = np.sqrt(np.einsum("ki,ij,kj->k", weights, covariance, weights))
    return 2 * special.ndtr(-excess / np.maximum(deviation, 1e-300))
