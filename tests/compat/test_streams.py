"""Properties of the streams that have no runtime here to compare with."""

import itertools
import math
from fractions import Fraction

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from keyrng.compat import _fma, _libm, burn, knok, migraphx, ort, rlx
from tests.compat.support import assert_same_bits

seeds = st.integers(0, 2**64 - 1)
sizes = st.integers(0, 40) | st.integers(16_380, 16_390)  # emulations work 2**14 values at a time
moderate = st.floats(-(2.0**20), 2.0**20, width=32)


@given(seeds, sizes, sizes, st.sampled_from(["libc++", "msvc", "msvc-17.11"]))
def test_two_even_runs_of_normals_equal_one(seed, first, second, stdlib):
    key = ort.key(global_seed=seed, node_index=0, stdlib=stdlib)
    head, later = ort.normal(key, 2 * first)
    tail, last = ort.normal(later, 2 * second)
    assert_same_bits((np.concatenate([head, tail]), last), ort.normal(key, 2 * (first + second)))


@given(seeds, sizes, sizes)
@example(2**64 - 3, 2, 5)
def test_knok_keys_count_elements(seed, first, second):
    _, later = knok.uniform(knok.key(seed), first)
    whole, last = knok.randint(knok.key(seed), first + second, -9, 9)
    assert_same_bits(knok.randint(later, second, -9, 9), (np.asarray(whole)[first:], last))


@given(seeds, st.lists(st.integers(0, 600), max_size=4))
def test_burn_keys_count_tensors(seed, tensor_sizes):
    key = burn.key(seed)
    for draw, size in zip(itertools.cycle([burn.normal, burn.bernoulli]), tensor_sizes):
        _, key = draw(key, size)
    assert_same_bits(key, burn.key(seed, call=len(tensor_sizes)))


@given(seeds, sizes, st.sampled_from(["philox", "ort"]), st.sampled_from([rlx.uniform, rlx.normal]))
def test_a_short_rlx_fill_is_a_prefix(seed, size, backend, fill):
    options = rlx.Options(seed, backend)
    longer = np.asarray(fill(options, 5, size + 9, op_seed=3.0))
    assert_same_bits(fill(options, 5, size, op_seed=3.0), longer[:size])


@given(seeds, st.integers(0, 1500))
def test_migraphx_jumps_equal_single_steps(seed, size):
    x, y, z, want = 123456789, 362436069, 521288629 ^ seed, []
    for _ in range(size):
        t = (x ^ x << 16) % 2**64
        t ^= t >> 5
        x, y, z = y, z, (t ^ t << 1) % 2**64 ^ y ^ z
        want.append(z % 2**31)
    assert_same_bits(migraphx.generate(size, np.uint32, seed, "random"), np.uint32(want))


@given(st.floats(0, 1, width=32), moderate, moderate)
@example(1 - 2.0**-23, 1 + 2.0**-23, 2.0**24 + 2)  # rounding to float64 first lands on a tie
def test_fused_multiply_add_rounds_once(x, factor, addend):
    (got,) = _fma.fma(np.float32([x]), np.float32(factor), np.float32(addend))
    exact = Fraction(x) * Fraction(factor) + Fraction(addend)
    with np.errstate(under="ignore"):
        neighbours = np.nextafter(got, np.float32([-np.inf, np.inf]))
    error, *others = (abs(Fraction(float(value)) - exact) for value in (got, *neighbours))
    assert error <= min(others)


@given(st.floats(), st.floats(), seeds)
@example(0.2, -0.1, 0)
@example(1 + 2.0**-52, 2.0**53 + 2, 0)
@example(3e-310, -1e-310, 0)
def test_float64_fused_multiply_add_is_the_c_librarys(factor, addend, seed):
    x = np.append(np.random.default_rng(seed).normal(size=500), [0, 1 - 2.0**-52, 0.5])
    with np.errstate(all="ignore"):
        got, want = _fma.fma(x, factor, addend), _fma._fma_in_c(x, factor, addend)
    np.testing.assert_array_equal(got, want)


def test_float64_log_is_the_c_librarys():
    rng = np.random.default_rng(0)
    units, powers = rng.random(10**5), 2.0 ** -rng.integers(1, 54, 10**5)
    edges = np.arange(1, 2**14) / 2**11
    x = np.concatenate([units, 8 * units, units**40, 1 - units * powers, 1 + units * powers, edges])
    assert_same_bits(_libm.log(x), np.array([math.log(value) for value in x]))
