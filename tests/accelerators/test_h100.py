"""What XLA's GPU compiler makes of keyrng's draws: the CPU's values, in few launches and waits."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import keyrng
from keyrng._src.jax_support.workarounds import rounding
from keyrng._src.numerics.float_pairs import to_pair
from tests.accelerators.h100 import Program, needs_plugin
from tests.samplers.contract import Trial, is_float
from tests.samplers.test_contract import TRANSFORMED, assert_agree
from tests.support import assert_same, host, use_backend

pytestmark = [pytest.mark.thorough, needs_plugin]

WORDS = np.uint32([0, 23])
SIZE = 4096
ONE = np.float32(1)
SAMPLERS = [s for s in TRANSFORMED if s.module is keyrng]
# The GPU's linear algebra and sorts are calls into libraries, which cannot run here.
CALLS_LIBRARIES = {"multivariate_normal", "orthogonal", "wishart"}
# The CPU's compiler aborts on the GPU's form of this one.
ONLY_COMPILED = CALLS_LIBRARIES | {"resample"}


def draws_of(sampler):
    return lambda words, parameters: sampler.draw(words, parameters, (SIZE,), sampler.dtypes[0])


def trials_of(sampler):
    """The cases that can share the first one's program."""
    trials = [
        Trial(sampler, case, sampler.dtypes[0], "threefry2x32")
        for case in sampler.cases_for(sampler.dtypes[0])
    ]
    types = [jax.tree.map(jax.typeof, trial.parameters) for trial in trials]
    return [trial for trial, own in zip(trials, types, strict=True) if own == types[0]]


@pytest.mark.parametrize("sampler", SAMPLERS, ids=str)
def test_every_case_gives_the_cpus_values_and_waits_no_more_than_jax(sampler):
    trials, draw = trials_of(sampler), draws_of(sampler)
    program = Program(draw, WORDS, trials[0].parameters)
    assert bool(program.library_calls) == (sampler.name in CALLS_LIBRARIES)
    if sampler.name not in ONLY_COMPILED:
        with use_backend("native"):
            on_cpu = jax.jit(draw)
            for trial in trials:
                assert_agree(
                    trial, *program(WORDS, trial.parameters), on_cpu(WORDS, trial.parameters)
                )
    if program.counts().waits and hasattr(jax.random, sampler.name):
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            in_jax = draws_of(dataclasses.replace(sampler, module=jax.random))
            theirs = Program(in_jax, WORDS, trials[0].parameters).counts()
        assert theirs.sorts or program.counts().waits <= theirs.waits


def has_floats(sampler):
    return sampler.name not in ONLY_COMPILED and any(
        map(is_float, trials_of(sampler)[0].parameters.values())
    )


@pytest.mark.parametrize("sampler", list(filter(has_floats, SAMPLERS)), ids=str)
def test_parameters_that_are_computed_in_half_precision(sampler):
    def halved(parameters, one):
        return {
            name: (x * one).astype(jnp.bfloat16) if is_float(x) else x
            for name, x in parameters.items()
        }

    trial, draw = trials_of(sampler)[0], draws_of(sampler)
    # Just above 1, so that every parameter needs its rounding.
    arguments = WORDS, trial.parameters, np.float32(1.001)
    program = Program(lambda words, *given: draw(words, halved(*given)), *arguments)
    rounded = {
        name: x.astype(trial.parameters[name].dtype) for name, x in halved(*arguments[1:]).items()
    }
    with use_backend("native"):
        assert_agree(trial, *program(*arguments), jax.jit(draw)(WORDS, rounded))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize(
    "settings", [{"temperature": 1e-5}, {"min_p": 0.9, "top_k": 3, "top_p": 0.5}], ids=str
)
def test_tokens_from_logits_that_are_computed_in_the_same_program(dtype, settings):
    def tokens(x, one):
        logits = (x * one + one).astype(dtype)
        return keyrng.categorical(WORDS, logits, **settings), logits

    x = np.random.default_rng(0).normal(size=(512, 1001)).astype(np.float32)
    picks, logits = Program(tokens, x, ONE)(x, np.float32(1.37))
    assert_same(picks, keyrng.categorical(WORDS, logits, **settings))


LOGITS = jax.ShapeDtypeStruct((8, 131072), np.float32)


def test_plain_tokens_take_few_launches_and_no_loop():
    counts = Program(keyrng.categorical, WORDS, LOGITS).counts()
    assert counts.launches <= 8 and not counts.loops and not counts.waits


def test_truncated_tokens_take_few_launches_and_no_wait():
    def tokens(words, logits, top_k, top_p):
        return keyrng.categorical(words, logits, top_k=top_k, top_p=top_p)

    program = Program(tokens, WORDS, LOGITS, np.ones(8, np.int32), np.ones(8, np.float32))
    counts = program.counts()
    assert counts.launches <= 40 and not counts.loops and not counts.waits
    # A pass tries 256 floors at once, which must not take 256 times the memory.
    assert program.scratch_bytes <= 4 * LOGITS.size * 4


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_rounding_to_half_precision_needs_its_workaround(dtype):
    def both(x):
        return x.astype(dtype).astype(np.float32), rounding.widened_exactly(
            (2 * x).astype(dtype), np.dtype("f4")
        )

    x = host(keyrng.uniform(WORDS, 99))
    plain, guarded = Program(both, x)(x)
    assert (plain == x).all()
    assert_same(guarded, (2 * x).astype(jnp.dtype(dtype)).astype(np.float32))


def test_a_rounding_to_float32_needs_its_workaround(x64):
    x = host(keyrng.uniform(WORDS, 99, np.float64))
    (plain,) = Program(lambda x: x - x.astype(np.float32).astype(np.float64), x)(x)
    assert not plain.any()
    assert_same(Program(to_pair, x)(x)[1], np.float32(x - np.float32(x)))
