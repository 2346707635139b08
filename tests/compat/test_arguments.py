"""Bad input gets a clear error, and input as users give it works like the clean form."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from keyrng.compat import Seed, burn, knok, migraphx, ort, rlx
from tests.compat.support import assert_same_bits

NEEDS_X64 = "needs 64-bit mode"
STUCK = "never returns a normal"


def blank(key):
    return jax.tree.map(np.zeros_like, key)


def two_of(key):
    return jax.tree.map(lambda leaf: np.stack([leaf, leaf]), key)


BAD_VALUES = [
    (lambda: ort.key(1, stdlib="gcc"), "stdlib must be one of"),
    (lambda: ort.key(-2.0, stdlib="msvc"), "seed must be from 0"),
    (lambda: ort.key([1, 2]), "seed must be a single value.*vmap"),
    (lambda: ort.key(global_seed=2**64, node_index=0), "global_seed must be from"),
    (lambda: ort.key(global_seed=1, node_index=-1), "node_index must be from 0"),
    (lambda: ort.uniform(ort.key(1), 3, low=2, high=1), "low must not exceed high"),
    (lambda: ort.uniform(ort.key(1), 3, low=np.nan), "low must not exceed high"),
    (lambda: ort.uniform(ort.key(1), (2, -1)), "shape must not be negative"),
    (lambda: ort.uniform(two_of(ort.key(1))), "key must be a single value"),
    (lambda: ort.normal(ort.key(1), 3, scale=0), "scale must be above 0"),
    (lambda: ort.normal(ort.key(1), 3, scale=1e-60), "scale must be above 0"),
    (lambda: ort.normal(blank(ort.key(1))), "no seed leads to"),
    (lambda: ort.normal(blank(ort.key(1, stdlib="msvc"))), "no seed leads to"),
    (lambda: ort.multinomial(ort.key(1), [1.0, 2.0]), "logits must have shape"),
    (lambda: ort.multinomial(ort.key(1), [[]]), "logits must have shape"),
    (lambda: ort.multinomial(ort.key(1), [[1.0]], 0), "sample_size must be from 1"),
    (lambda: ort.dropout(1, [1.0], 1 - 1e-9), "ratio must be from 0 to below 1"),
    (lambda: ort.dropout(1, [1.0], run=-1), "run must be from 0"),
    (lambda: rlx.Options(1, "Philox"), "backend must be one of"),
    (lambda: rlx.uniform(two_of(rlx.Options()), 0), "options must be a single value"),
    (lambda: rlx.normal(rlx.Options(1, "ort"), 2**31 - 2, 3), STUCK),
    (lambda: rlx.normal(rlx.Options(1, "ort"), 1, 3, op_seed=0.0), STUCK),
    (lambda: burn.uniform(burn.key(1), 17334273), "first 17334272 unwritten"),
    (lambda: burn.uniform(burn.key(1), 2**32), "cannot index"),
    (lambda: knok.randint(knok.key(1), 3, 5, 5), "low and high must differ"),
    (lambda: knok.randint(knok.key(1), 3, 0, 2**31), "high must be from"),
    (lambda: migraphx.generate(3, mode="fast"), "mode must be one of"),
    (lambda: migraphx.generate(3, generator="mt"), "generator must be one of"),
    (lambda: ort.normal(ort.key(1), 3, "float64"), NEEDS_X64),
    (lambda: ort.uniform_like(ort.key(1), np.zeros(3)), f"dtype of x.*{NEEDS_X64}"),
    (lambda: ort.bernoulli(ort.key(1), np.zeros(3)), f"dtype of p.*{NEEDS_X64}"),
    (lambda: ort.multinomial(ort.key(1), [[1.0]], 1, np.int64), NEEDS_X64),
    (lambda: ort.dropout(1, np.zeros(3)), NEEDS_X64),
    (lambda: knok.uniform(knok.key(1), 3, np.float64), NEEDS_X64),
    (lambda: knok.randint(knok.key(1), 3, 0, 9, np.int64), NEEDS_X64),
    (lambda: migraphx.generate(3, np.uint64), NEEDS_X64),
]
BAD_TYPES = [
    (lambda: ort.key(), "give either seed"),
    (lambda: ort.key(global_seed=1), "give either seed"),
    (lambda: ort.key(1, global_seed=1, node_index=1), "give either seed"),
    (lambda: ort.key("42"), "seed must be a real number"),
    (lambda: ort.uniform(42), r"key must come from keyrng\.compat\.ort\.key"),
    (lambda: ort.uniform(ort.key(1), 3, "float16"), "dtype must be one of float32, float64"),
    (lambda: ort.normal_like(ort.key(1), np.int32([1])), "dtype of x"),
    (lambda: ort.dropout(1.0, [1.0]), "seed must be one integer"),
    (lambda: ort.dropout(1, np.ones(2, jnp.float8_e5m2)), "float8_e5m2, which has no known stream"),
    (lambda: ort.normal(ort.key(1), 3, jnp.float8_e5m2), "dtype must be one of"),
    (lambda: rlx.uniform(42, 0), "options must come from"),
    (lambda: burn.normal(knok.key(1)), r"burn\.key, got a keyrng\.compat\.knok\.Key"),
    (lambda: knok.uniform(burn.key(1)), r"must come from keyrng\.compat\.knok\.key"),
    (lambda: jax.jit(knok.key)(1.5), "seed must be an integer"),
    (lambda: jax.jit(ort.multinomial)(ort.key(1), np.ones((1, 2)), 3), "sample_size must be known"),
    (lambda: migraphx.generate(3, np.complex64), "dtype must be one of"),
]


@pytest.mark.parametrize(("call", "message"), BAD_VALUES)
def test_bad_values(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("call", "message"), BAD_TYPES)
def test_bad_types(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_known_bad_values_are_refused_while_tracing():
    with pytest.raises(ValueError, match="scale must be above 0"):
        jax.eval_shape(lambda key: ort.normal(key, scale=-1), ort.key(1))


@pytest.mark.parametrize(
    ("function", "value", "message"),
    [
        (lambda low: ort.uniform(ort.key(1), 3, low=low), 2.0, "low must not exceed high"),
        (lambda scale: ort.normal(ort.key(1), 3, scale=scale), 0.0, "scale must be above 0"),
        (lambda ratio: ort.dropout(1, [1.0], ratio), 1.0, "ratio must be from 0"),
        (lambda call: burn.normal(burn.key(1, call)), -1, "call must be from 0"),
        (lambda seed: rlx.normal(rlx.Options(seed, "ort"), 0), 0, STUCK),
        (lambda high: knok.randint(knok.key(1), 3, 0, high), 0, "low and high must differ"),
    ],
)
def test_traced_bad_values_are_refused_while_running(function, value, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        jax.block_until_ready(jax.jit(function)(value))


def test_loose_forms_equal_the_clean_one():
    want = ort.normal(ort.key(7.0), (3,), np.float32, 1.0, 2.0)
    assert_same_bits(ort.normal(ort.key(np.int64(7)), [3], "f4", np.float64(1), 2), want)
    assert_same_bits(ort.normal(ort.key(jnp.array(7)), np.int8(3), float, True, np.array(2)), want)
    assert_same_bits(
        ort.bernoulli(ort.key(7), [0.2, 1]), ort.bernoulli(ort.key(7), np.float32([0.2, 1]))
    )


@pytest.mark.parametrize("seed", [-1, np.int64(-1), np.uint64(2**64 - 1), Seed.of(2**64 - 1)])
def test_wide_seeds_work_without_x64(seed):
    assert int(knok.key(seed)) == -1
    assert rlx.Options(seed).seed == 2**64 - 1
