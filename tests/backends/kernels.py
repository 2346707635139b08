"""Runs a test for every kernel that the laws declare."""

import functools

import pytest

from keyrng.backends.inventory import declared_kernels
from keyrng.backends.verification import Comparison
from keyrng.generators import GENERATORS

comparison = functools.cache(Comparison)
"""The CPU's tests and the simulator's share what jnp gives, which is slow to compile."""


def every_kernel(platform):
    """Gives `law`, `dtype` and `generator`. Generators take turns, and the rest are thorough."""
    turns = {kernel: turn for turn, kernel in enumerate(declared_kernels("cpu"))}
    cases = [
        pytest.param(
            *kernel,
            generator,
            marks=() if turns[kernel] % len(GENERATORS) == number else pytest.mark.thorough,
        )
        for kernel in declared_kernels(platform)
        for number, generator in enumerate(GENERATORS.values())
    ]
    return pytest.mark.parametrize(("law", "dtype", "generator"), cases, ids=str)


def assert_holds_what_is_declared(listed, platform):
    declared = [(law.name, dtype.name) for law, dtype in declared_kernels(platform)]
    assert sorted(listed) == sorted(declared)
