"""Wishart matrices of singular and of the smallest scales."""

import numpy as np
import pytest
from scipy import stats

import keyrng
from tests.samplers.contract import Projection
from tests.samplers.fit import assert_fits

KEY = keyrng.key(13)


@pytest.mark.thorough
def test_wishart_takes_a_singular_scale_by_another_method():
    scale = np.ones((2, 2))
    with pytest.raises(ValueError, match=r"scale must be positive definite.*eigh"):
        keyrng.wishart(KEY, 3, scale)
    draws = np.asarray(keyrng.wishart(KEY, 3, scale, 2**12, method="eigh"))
    np.testing.assert_allclose(draws, draws[:, :1, :1] * scale, rtol=1e-3, atol=1e-3)
    assert_fits(draws[:, 0, 0], Projection(None, stats.chi2(3)))


@pytest.mark.thorough
@pytest.mark.parametrize("n", [0, 1])
def test_wishart_takes_the_smallest_matrices(n):
    assert keyrng.wishart(KEY, [3, 4], np.eye(n)).shape == (2, n, n)
