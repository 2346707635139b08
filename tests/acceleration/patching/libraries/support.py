"""Compares a library's draws with and without its patches."""

import jax
import numpy as np

import keyrng
from keyrng._src.acceleration import patching
from tests.acceleration.patching.support import marks_in
from tests.samplers.contract import Projection
from tests.samplers.fit import assert_fits

KEY = jax.random.key(21)
SIZE = 2**15


def with_and_without(function):
    """The function's results with the patches, and with the library as it is."""
    keyrng.accelerate(samplers=True)
    ours = function()
    assert not patching.notes()
    keyrng.accelerate(False)
    return ours, function()


def outcome(function):
    """The type of the result, or else the kind of error."""
    try:
        return jax.tree.map(lambda x: (x.shape, x.dtype), jax.eval_shape(lambda: function()))
    except Exception as error:
        return type(error)


def served(function):
    """The function's result, which a library's patch must have drawn on keyrng."""
    keyrng.accelerate(samplers=True)
    traced = jax.jit(lambda: function()).trace()
    marks = marks_in(traced.jaxpr)
    assert {label for label, _ in marks} - patching.SAMPLER_NAMES
    assert {reason for _, reason in marks} == {None}, marks
    return jax.tree.map(np.asarray, traced.lower().compile()())


def assert_law(draws, distribution):
    assert_fits(np.asarray(draws), Projection(None, distribution))
