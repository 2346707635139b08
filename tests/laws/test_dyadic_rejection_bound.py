"""The total variation of Zipf and logarithmic counts, computed by going through the words."""

import jax
import numpy as np
import pytest
from scipy import special

from keyrng._src.laws import dyadic_rejection as octaves
from tests.laws.promise import TOTAL_VARIATION
from tests.samplers import references

LEAST_YIELD = 0.55
"""The rate from which the law's `ATTEMPTS` is derived."""
RUN = np.arange(2**16, dtype=np.uint32)


@jax.jit(static_argnums=0)
def octaves_at(envelope, parameter, words):
    return envelope.of(parameter).octave(words)


@jax.jit(static_argnums=0)
def cells_in(envelope, parameter, octave):
    """The significand and the chance to keep it, for each value of a word's top 16 bits."""
    significands = octaves.propose_in(octave, RUN << 16)[0]
    return significands, envelope.of(parameter).chance(octave, significands)


def octave_chances(envelope, parameter):
    """Runs of words whose ends differ are gone through one by one."""
    first, last = (
        np.asarray(octaves_at(envelope, parameter, RUN << 16 | end)) for end in (0, 0xFFFF)
    )
    words = np.bincount(first[first == last], minlength=octaves.LAST_OCTAVE + 1) * len(RUN)
    for top in RUN[first != last]:
        words += np.bincount(octaves_at(envelope, parameter, top << 16 | RUN), minlength=len(words))
    return words / 2**32


def distance_and_yield(envelope, parameter, pmf, sf):
    """With all counts from 2**64 on as one value, which is what the widest dtype can tell."""
    parameter, drawn, truth, uneven = np.float32(parameter), [], [], 0
    chances = octave_chances(envelope, parameter)
    for octave in np.flatnonzero(chances):
        digits = min(octave, octaves.CELL_DIGITS)
        both = cells_in(envelope, parameter, np.int32(octave))
        significands, keep = (np.asarray(x, np.float64)[:: 2 ** (16 - digits)] for x in both)
        assert keep.max() <= 1 + 1e-6
        # The uniform has the word's other bits, on both sides of 0.
        steps = 2.0 ** (31 - digits)
        keep = np.minimum((np.floor(keep * steps) + 0.5) / steps, 1)
        masses = chances[octave] * keep / len(keep)
        drawn.append(masses if octave < 64 else masses.sum(keepdims=True))
        if octave < 64:
            width = 2.0 ** (octave - digits)
            start = 2.0**octave + width * np.arange(len(keep))
            assert (significands * 2.0**octave // width * width == start).all()
            first, last = pmf(start), pmf(start + (width - 1))
            truth.append((first + last) / 2 * width)
            uneven += (first - last).sum() * width / 4
    drawn, truth = np.concatenate(drawn), np.concatenate(truth)
    kept = drawn.sum()
    beyond, true_beyond = drawn[len(truth) :].sum() / kept, sf(2.0**64)
    missed = abs(1 - truth.sum() - true_beyond)
    apart = abs(drawn[: len(truth)] / kept - truth).sum() + abs(beyond - true_beyond)
    return (apart + uneven + missed) / 2, kept


def zipf_distance(a, drawn_with):
    def pmf(k):
        return k**-a / special.zeta(a, 1)

    return distance_and_yield(octaves.ZipfEnvelope, drawn_with - 1, pmf, references.zipf(a).sf)


@pytest.mark.parametrize("a", [1 + 1e-9, 1.003, 1.06, 1.5, 2.5, 8.0, 70.0])
def test_zipf_is_within_the_bound(a):
    distance, kept = zipf_distance(a, a)
    assert distance < TOTAL_VARIATION
    assert kept > LEAST_YIELD


def test_the_bound_would_notice_a_slightly_wrong_exponent():
    assert zipf_distance(1.06, 1.0601)[0] > TOTAL_VARIATION


@pytest.mark.parametrize("q", [1 - 1e-12, 0.9, 0.53, 0.52, 0.31, 0.09, 1e-3, 1e-6, 1e-9, 2.0**-53])
def test_logseries_is_within_the_bound(q):
    rate = -np.log(1 - q)

    def pmf(k):
        return np.exp(-rate * k) / (k * -np.log1p(q - 1))

    distance, kept = distance_and_yield(octaves.LogSeriesEnvelope, rate, pmf, lambda k: 0)
    assert distance < TOTAL_VARIATION
    assert kept > LEAST_YIELD
