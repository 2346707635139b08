"""What the first release pickled still opens, and draws the same numbers.

`first_release.pickle` was written by that release and is never regenerated. It holds every public
name, a `Seed`, and calls as (function, arguments, keywords, the leaves of the result).
"""

import pathlib
import pickle
import pkgutil

import jax
import numpy as np
import pytest

from tests.compat.support import assert_same_bits


@pytest.fixture(scope="module")
def stored():
    return pickle.loads((pathlib.Path(__file__).parent / "first_release.pickle").read_bytes())


def test_public_names_open_as_themselves(stored):
    for name, member in stored["names"].items():
        assert member is pkgutil.resolve_name(name)
        assert pickle.loads(pickle.dumps(member)) is member


def test_a_seed_keeps_its_value(stored):
    assert int(stored["seed"]) == 2**40 + 7


@pytest.mark.parametrize("traced", [False, True])
def test_stored_keys_draw_the_same_numbers(stored, traced):
    def call(function, arguments, keywords):
        if traced and arguments and hasattr(arguments[0], "__dataclass_fields__"):
            return jax.jit(lambda first: function(first, *arguments[1:]))(arguments[0])
        return function(*arguments, **keywords)

    for function, arguments, keywords, want in stored["calls"]:
        if not traced or function.__name__ in ("normal", "dropout", "randint"):
            got = jax.tree.leaves(call(function, arguments, keywords))
            assert_same_bits(list(map(np.asarray, got)), want)
