"""Generated loops keep their draws, gradients and memory when keyrng rewrites them."""

import jax
import numpy as np
import pytest

import keyrng
from keyrng._src.acceleration.lowering.draw_ahead import plan
from tests.acceleration.calls import GAMMA_RELATIVES
from tests.acceleration.lowering import generated_loops as generated
from tests.acceleration.lowering.generated_loops import (
    arguments,
    in_one_loop,
    loop_from,
    one_by_one,
    program,
)
from tests.support import assert_close, assert_same, jax_samplers

pytestmark = [pytest.mark.last_bits, pytest.mark.usefixtures("as_jax_needs")]

SEEDS = range(len(generated.SAMPLERS) + 8)
QUICK = {*map(generated.SAMPLERS.index, ["normal", "randint", "wald"]), SEEDS[-8]}


def loops(without=()):
    return [
        pytest.param(
            loop,
            id=f"{seed}-{loop.sampler}-{loop.key_type}-{loop.wrapper}",
            marks=() if seed in QUICK else pytest.mark.thorough,
        )
        for seed, loop in enumerate(map(loop_from, SEEDS))
        if loop.sampler not in without
    ]


@pytest.fixture(autouse=True)
def short_chunks_and_width(monkeypatch, request):
    monkeypatch.setattr(plan, "_MOST_STEPS", generated.CHUNK)
    loop = request.getfixturevalue("loop") if "loop" in request.fixturenames else None
    with jax.enable_x64(bool(loop and loop.x64)):
        yield


def compiled(loop):
    return jax.jit(program(loop, in_one_loop)).lower(*arguments(loop)).compile()


def assert_same_results(loop, actual, expected):
    jax.tree.map(assert_same, actual[1], expected[1])
    # These are sums of the program's own, which XLA may round otherwise.
    jax.tree.map(assert_close, actual[0], expected[0])
    if isinstance(actual[0], tuple):
        x, slope = actual[0]
        assert_close(slope * np.asarray(arguments(loop)[1])[: x.size].reshape(x.shape), x)


# A loop with JAX's gamma is never rewritten, and takes long to compile. Two stand for all.
@pytest.mark.parametrize("loop", loops(without=GAMMA_RELATIVES - {"gamma", "t"}))
def test_the_plain_mode_gives_what_jax_gives(plans, loop):
    without = compiled(loop)
    keyrng.accelerate()
    rewritten = compiled(loop)
    assert_same_results(loop, rewritten(*arguments(loop)), without(*arguments(loop)))
    ours, theirs = (each.memory_analysis().temp_size_in_bytes for each in (rewritten, without))
    assert ours <= theirs + plan.MOST_BYTES
    assert plans or not loop.should_draw_ahead or loop.sampler in GAMMA_RELATIVES
    assert not plans or loop.key_type in generated.EXACT_UNDER_VMAP


@pytest.mark.parametrize("loop", loops())
def test_with_the_samplers_a_loop_gives_what_its_steps_give(plans, loop):
    keyrng.accelerate(samplers=True)
    # The last bits of a float depend on the backend, which "auto" chooses by the loop.
    with keyrng.backend("native"):
        rewritten = compiled(loop)
        expected = program(loop, one_by_one)(*arguments(loop))
    assert_same_results(loop, rewritten(*arguments(loop)), expected)
    assert plans or not loop.should_draw_ahead


def test_the_programs_cover_every_axis_and_most_are_rewritten():
    every = list(map(loop_from, SEEDS))
    assert {loop.sampler for loop in every if loop.should_draw_ahead} >= set(jax_samplers())
    assert {loop.key_type for loop in every} == {*generated.EXACT_UNDER_VMAP, *generated.OTHER_KEYS}
    assert {loop.wrapper for loop in every} == {*generated.WRAPPERS, *generated.HIDING_WRAPPERS}
    for axis in zip(*(loop for loop in every if loop.should_draw_ahead), strict=True):
        assert len(set(axis)) > 1
    assert sum(loop.should_draw_ahead for loop in every) > len(every) / 2
