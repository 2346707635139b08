"""Runs a test for every kernel that the laws declare."""

import functools

import pytest

from keyrng._src.backends.inventory import declared_kernels
from keyrng._src.backends.verification import Comparison
from keyrng._src.generators import GENERATORS

comparison = functools.cache(Comparison)
"""The CPU's tests and the simulator's share what jnp gives, which is slow to compile."""


def _marks(law, dtype, generator):
    """Generators take turns. The routine cases are the first dtypes of laws that do not reject."""
    turn = law.kernels.dtypes.index(dtype.name)
    if list(GENERATORS.values()).index(generator) != (turn + 1) % len(GENERATORS):
        return pytest.mark.exhaustive
    return pytest.mark.thorough if law.kernels.borderline or turn else ()


def every_kernel(platform):
    """Gives `law`, `dtype` and `generator`."""
    cases = [
        (*kernel, each) for kernel in declared_kernels(platform) for each in GENERATORS.values()
    ]
    marked = [pytest.param(*case, marks=_marks(*case)) for case in cases]
    return pytest.mark.parametrize(("law", "dtype", "generator"), marked, ids=str)


def assert_holds_what_is_declared(listed, platform):
    declared = [(law.name, dtype.name) for law, dtype in declared_kernels(platform)]
    assert sorted(listed) == sorted(declared)
