"""Check the constants of the envelope that `poisson` and `binomial` share, against SciPy.

A proposal is kept with a chance of height * factor, where the height is proportional to the true
chance of the count. The draws follow the distribution as long as that product never exceeds 1, and
its mean is the share of attempts that succeed. This prints both over a grid of means and chances.
The envelope is keyrng's own code; the chances are SciPy's, so a fault in `Envelope.height` cannot
hide one.
"""

import argparse

import jax
import numpy as np
from scipy import stats

from keyrng._src.laws.counts import Count, Envelope, binomial_count, poisson_count
from keyrng._src.numerics.float_pairs import Pair

CHANCES = (1e-4, 0.01, 0.1, 0.2, 0.3, 0.4, 0.45, 0.5)
# SciPy's Poisson chances lose digits beyond this mean. tests/laws/test_counts_bound.py goes on.
LARGEST_MEAN = 1e7


@jax.jit
def proposals(count: Count, words: np.ndarray) -> tuple[jax.Array, ...]:
    """The first count of each proposed cell, the cell's width, and the factor."""
    envelope = Envelope(count)
    cell, factor = envelope.propose(words)
    return count.base + cell * envelope.width, envelope.width, factor


def fit(count: Count, distribution: stats.rv_discrete, points: int) -> tuple[float, float]:
    """The greatest chance to keep a proposal, and the least mean chance, over the settings."""
    words = ((np.arange(points) + 0.5) / points * 2**32 - 2**31).astype(np.int32)[None]
    first, width, factor = (np.asarray(x, np.float64) for x in proposals(count, words))
    # A height is a chance times sqrt(2 pi variance). In a cell it is greatest at an end, or flat.
    scale = factor * np.sqrt(2 * np.pi * distribution.var())
    kept = np.stack([distribution.pmf(first + end) * scale for end in (0, width - 1)])
    return kept.max(), kept.mean((0, 2)).min()


def as_exact_pair(x: np.ndarray) -> Pair:
    return Pair(x.astype(np.float32), np.zeros(x.shape, np.float32))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", type=int, default=400, help="means per distribution")
    parser.add_argument("--points", type=int, default=4096, help="uniforms per setting")
    options = parser.parse_args()
    # The fit is tightest at small means, where the distributions are most skewed and coarse.
    half = options.settings // 2
    means = np.r_[np.linspace(10, 40, half), np.geomspace(40, LARGEST_MEAN, half)][:, None]
    rates = as_exact_pair(means)
    rows = {"poisson": (poisson_count(*rates), stats.poisson(np.float64(rates.high)))}
    for chance in CHANCES:
        n, p = (
            as_exact_pair(np.ceil(means / chance * (1 + 1e-6))),
            as_exact_pair(0 * means + chance),
        )
        distribution = stats.binom(np.float64(n.high), np.float64(p.high))
        rows[f"binomial, p = {chance}"] = binomial_count(*n, *p), distribution

    fits = {name: fit(*row, options.points) for name, row in rows.items()}
    print("| distribution | greatest chance to keep | least share kept |\n|---|--:|--:|")
    for name, (greatest, least) in fits.items():
        print(f"| {name} | {greatest:.4f} | {least:.4f} |")
    if not all(greatest <= 1 for greatest, _ in fits.values()):
        raise SystemExit("the envelope does not cover every distribution")


if __name__ == "__main__":
    main()
