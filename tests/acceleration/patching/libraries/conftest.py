import warnings

import jax
import pytest


@pytest.fixture(autouse=True)
def as_libraries_need():
    with (
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        warnings.catch_warnings(action="ignore"),
    ):
        yield
