"""The noncentral laws at their limits, and their derivative."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import keyrng
from tests.samplers.contract import Projection
from tests.samplers.fit import assert_fits

KEY, SIZE = keyrng.key(13), 2**16


@pytest.mark.thorough
def test_no_noncentrality_gives_the_central_draws():
    np.testing.assert_allclose(
        keyrng.noncentral_chisquare(KEY, 0.7, 0.0, 256), keyrng.chisquare(KEY, 0.7, 256), rtol=1e-6
    )
    np.testing.assert_allclose(
        keyrng.noncentral_f(KEY, 0.7, 3.0, 0.0, 256), keyrng.f(KEY, 0.7, 3.0, 256), rtol=1e-6
    )


@pytest.mark.thorough
def test_no_degrees_of_freedom_leave_an_atom_at_0():
    draws = np.asarray(keyrng.noncentral_chisquare(KEY, 0.0, 3.0, SIZE))
    assert_fits(draws == 0, Projection(None, stats.bernoulli(np.exp(-1.5))))
    assert not jnp.isnan(keyrng.noncentral_f(KEY, 1e-4, 1e-4, 1.0, SIZE)).any()


@pytest.mark.thorough
def test_the_slope_in_the_noncentrality_is_a_ratio_of_densities():
    df, nonc = np.float32([[0.2], [1], [7], [300]]), np.float32([1e-3, 1, 12, 40, 1e4])
    draws, slopes = jax.jvp(
        lambda nonc: keyrng.noncentral_chisquare(KEY, df, nonc, (8, 4, 5)),
        (nonc,),
        (np.ones_like(nonc),),
    )
    above, own = (stats.ncx2.pdf(np.float64(draws), np.float64(df) + i, nonc) for i in (2, 0))
    np.testing.assert_allclose(slopes, above / own, rtol=1e-5)
