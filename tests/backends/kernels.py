"""Runs a test for every kernel that the laws declare."""

import functools

import pytest

from keyrng._src.backends.inventory import declared_kernels
from keyrng._src.backends.verification import Comparison
from keyrng._src.generators import PHILOX, THREEFRY
from keyrng._src.laws.integers import BITS
from tests.support import IMPLS, impl_for

comparison = functools.cache(Comparison)
"""The CPU's tests and the simulator's share what jnp gives, which is slow to compile."""


def _cases(platform):
    """A law's first dtype meets both generators, and so does every width of plain bits."""
    for law, dtype in declared_kernels(platform):
        first = "float32" if "float32" in law.kernels.dtypes else law.kernels.dtypes[0]
        for impl in IMPLS if dtype == first or law is BITS else [impl_for(dtype)]:
            is_routine = dtype == first and impl == IMPLS[0] and not law.kernels.borderline
            generator = THREEFRY if impl == IMPLS[0] else PHILOX
            yield pytest.param(
                law, dtype, generator, marks=() if is_routine else pytest.mark.thorough
            )


def every_kernel(platform):
    """Gives `law`, `dtype` and `generator`."""
    return pytest.mark.parametrize(("law", "dtype", "generator"), list(_cases(platform)), ids=str)


def assert_holds_what_is_declared(listed, platform):
    declared = [(law.name, dtype.name) for law, dtype in declared_kernels(platform)]
    assert sorted(listed) == sorted(declared)
