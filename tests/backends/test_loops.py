"""In a loop, the program alone decides on a kernel, and only the subkeys in use are computed."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from jax import lax

import keyrng
from keyrng._src.backends.loops import SMALL_LOOPS
from tests.support import assert_same

KEY = keyrng.key(1)


def kernel_calls(function, *arguments):
    return re.findall(
        r"custom_call @keyrng_\w+.*-> (.*)", jax.jit(function).lower(*arguments).as_text()
    )


def repeated(step):
    def body(state):
        key, subkey = keyrng.split(state[1])
        return state[0] + 1, key, state[2] + step(subkey).sum().astype(np.float32)

    return lambda key: lax.while_loop(lambda state: state[0] < 9, body, (0, key, 0.0))[2]


@pytest.mark.parametrize(
    ("step", "has_kernel"),
    [
        (lambda key: keyrng.exponential(key, (8,)), False),
        (lambda key: keyrng.categorical(key, jnp.zeros(4)), False),
        (lambda key: keyrng.exponential(key, (5000,)), True),
        (lambda key: keyrng.categorical(key, jnp.zeros(5000)), True),
        (lambda key: keyrng.brownian(key, 0.25, 0.5, span=(0, 1), tol=0.01), True),
        (lambda key: jnp.sort(keyrng.normal(key, (200,))), True),
    ],
)
def test_a_small_loop_calls_no_kernel(step, has_kernel):
    assert kernel_calls(step, KEY)
    assert bool(kernel_calls(repeated(step), KEY)) == has_kernel


def test_a_draw_in_a_rare_branch_leaves_a_small_loop_whole():
    def step(key):
        return lax.cond(
            keyrng.bernoulli(key, 0.01), lambda: keyrng.uniform(key, (200,)).max(), lambda: 0.0
        )

    # An older XLA compiles no such loop into one function.
    assert bool(kernel_calls(repeated(step), KEY)) == (jax.__version_info__ < (0, 12))


@pytest.mark.parametrize("loop_is_first", [False, True])
def test_one_jitted_function_gets_a_kernel_outside_a_loop_and_none_inside(loop_is_first):
    draw = jax.jit(lambda key: keyrng.exponential(key, (8,)))
    parts = [draw, repeated(draw)][:: -1 if loop_is_first else 1]
    assert kernel_calls(lambda key: [part(key) for part in parts], KEY) == ["tensor<8xf32>"]


def test_a_wide_split_computes_only_the_keys_in_use():
    def step(key):
        keys = keyrng.split(key, 17)
        return keyrng.bits(keys[3]) ^ keyrng.bits(keys[-1])

    calls = kernel_calls(jax.vmap(repeated(step)), keyrng.split(KEY, 1000))
    assert "tensor<1000x2xui32>" in calls and not any("x17x" in call for call in calls)


READERS = {
    "index": lambda keys: [keys[1], keys[-1]],
    "unpacked": lambda keys: list(keys)[::2],
    "range": lambda keys: [keys[0], keys[1:]],
    "whole": lambda keys: [keys[0], keys],
    "words": lambda keys: [keyrng.key_data(keys)[1], keyrng.key_data(keys)[:, 0]],
    "branch": lambda keys: [
        lax.cond(True, lambda key: keyrng.split(key)[1], keyrng.clone, keys[1])
    ],
}


@pytest.mark.thorough
@pytest.mark.parametrize("module", [keyrng, jax.random], ids=["keyrng", "jax.random"])
@settings(max_examples=4, phases=[Phase.generate])
@given(
    kind=st.sampled_from(["threefry2x32", "philox", "raw"]),
    width=st.sampled_from([2, 3, 17]),
    lanes=st.sampled_from([(), (3,), (2, 200)]),
)
def test_subkeys_in_a_loop_are_those_outside(module, kind, width, lanes):
    def read(key):
        return [each(module.split(key, width)) for each in READERS.values()]

    keys = keyrng.split(keyrng.key(4, None if kind == "raw" else kind), (2, *lanes))
    keys = keyrng.key_data(keys) if kind == "raw" else keys
    for _ in lanes:
        read = jax.vmap(read)
    expected = jax.jit(jax.vmap(read))(keys)
    keyrng.accelerate()
    try:
        jax.tree.map(assert_same, lax.map(read, keys), expected)
    finally:
        keyrng.accelerate(False)


def test_a_loop_without_draws_of_keyrngs_is_lowered_as_jax_does():
    def text():
        loop = lambda key: lax.fori_loop(0, 9, lambda _, key: jax.random.split(key)[1], key)  # noqa: E731
        return jax.jit(loop).lower(KEY).as_text()

    with_rule = text()
    SMALL_LOOPS.switch(False)
    try:
        assert text() == with_rule
    finally:
        SMALL_LOOPS.switch(True)
