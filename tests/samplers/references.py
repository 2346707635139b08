"""Distributions for which SciPy is missing, slow or approximate, worked out in float64."""

import numpy as np
from scipy import special


class Tabulated:
    """A continuous distribution, from the logarithm of an unscaled density on a fine grid."""

    def __init__(self, log_density, low, high, support=None):
        self.edges, self.ends = np.linspace(low, high, 2**16 + 1), support or (low, high)
        logs = log_density((self.edges[1:] + self.edges[:-1]) / 2)
        sums = np.concatenate([[0], np.cumsum(np.exp(logs - logs.max()))])
        self.sums = sums / sums[-1]

    def support(self):
        return self.ends

    def cdf(self, x):
        return np.interp(x, self.edges, self.sums)

    def ppf(self, level):
        return np.interp(level, self.sums, self.edges)


def angle_from_mean(kappa, d, signed=False):
    """The angle between a von Mises-Fisher direction and its mean."""
    reach = min(np.pi, (12 + 2 * d**0.5) / (kappa + 1e-9) ** 0.5)

    def log_density(x):
        return special.xlogy(d - 2, abs(np.sin(x))) - 2 * kappa * np.sin(x / 2) ** 2

    return Tabulated(log_density, -reach * signed, reach, (-np.pi * signed, np.pi))


class Counts:
    """A distribution on the integers from `low` to `high`, from the chance to exceed each."""

    def __init__(self, sf, low, high=np.inf):
        self.sf, self.low, self.high = sf, low, high

    def support(self):
        return self.low, self.high

    def pmf(self, k):
        return self.sf(k - 1) - self.sf(k)

    def cdf(self, k):
        return 1 - self.sf(np.clip(np.floor(k), self.low - 1, self.high))

    def ppf(self, level):
        below = np.full(np.shape(level), self.low - 1.0)
        for bit in reversed(range(63)):
            below += 2.0**bit * (self.cdf(below + 2.0**bit) < level)
        return below + 1


def zipf(a):
    return Counts(lambda k: special.zeta(a, k + 1) / special.zeta(a, 1), 1)


def logseries(p):
    """Sums for the first counts, and then the exponential integral with a midpoint correction."""
    rate, total, first = -np.log(p), -np.log1p(-p), np.arange(1, 2**12 + 1)

    def far_tail(k):
        x = k + 0.5
        return special.exp1(rate * x) - np.exp(-rate * x) * (rate + 1 / x) / (24 * x)

    tails = np.cumsum(np.append(p**first / first, far_tail(first[-1]))[::-1])[::-1]

    def sf(k):
        near = tails[np.minimum(k, first[-1]).astype(int)]
        return np.where(k < first[-1], near, far_tail(k)) / total

    return Counts(sf, 1)


def hypergeometric_chances(values, good, bad, sample):
    """Those of consecutive counts that hold nearly all the mass, from the ratios of neighbours."""
    good, bad, sample = map(float, (good, bad, sample))
    inside = (values >= max(0, sample - bad)) & (values <= min(good, sample))
    k = values[inside][:-1].astype(np.float64)
    ratios = (good - k) * (sample - k) / ((k + 1) * (bad - sample + k + 1))
    logs = np.concatenate([[0], np.cumsum(np.log(ratios))])
    chances = np.zeros(len(values))
    chances[inside] = np.exp(logs - logs.max())
    return chances / chances.sum()


def hypergeometric(good, bad, sample):
    good, bad, sample = map(int, (good, bad, sample))
    mean = good * sample // (good + bad)
    reach = int(9 * min(mean, good - mean, sample - mean) ** 0.5) + 40
    values = np.arange(mean - reach, mean + reach)
    tails = np.cumsum(hypergeometric_chances(values, good, bad, sample)[::-1])[::-1]
    return Counts(
        lambda k: np.interp(k + 1, values, tails, 1, 0), max(0, sample - bad), min(good, sample)
    )
