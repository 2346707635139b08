"""multivariate_normal with covariances as programs compute them."""

import functools

import jax
import numpy as np
import pytest

import keyrng
from tests.samplers.cases.gaussian import INDEFINITE, MEAN, linear_laws
from tests.samplers.fit import assert_fits
from tests.support import assert_same

KEY = keyrng.key(11)
SIZE = 2**15
SPECTRAL = pytest.mark.parametrize("method", ["eigh", "svd"])


def draw(cov, method, size=SIZE):
    mean = np.zeros(np.shape(cov)[-1], np.float32)
    return keyrng.multivariate_normal(KEY, mean, cov, (size,), method=method)


def kernel(x, y, length=0.2):
    return np.exp(-((x[:, None] - y[None]) ** 2) / (2 * length**2))


def assert_covariance(draws, cov, noise=0.0):
    """Within sampling error on each coordinate's own scale, but for an absolute noise."""
    deviations = np.sqrt(np.maximum(np.diag(cov), 0))
    allowed = 7 / SIZE**0.5 * np.outer(deviations, deviations) + noise
    assert (abs(np.cov(np.float64(draws).T) - cov) <= allowed).all()


@pytest.mark.thorough
@SPECTRAL
def test_a_singular_covariance_is_taken_and_an_indefinite_one_is_not(method):
    def sample(cov):
        return keyrng.multivariate_normal(KEY, MEAN, cov, (2**16,), method=method)

    factor = np.array([[1.1, 0.3], [-0.7, 2.0], [0.4, 0.9]])
    singular = factor @ factor.T
    draws = np.asarray(sample(singular))
    for projection in linear_laws(np.array(MEAN), singular):
        assert_fits(draws, projection)
    assert abs((draws - MEAN) @ np.cross(*factor.T)).max() < 0.02

    for cov in (INDEFINITE, [[1, 1.1, 0], [1.1, 1, 0], [0, 0, 1]], np.diag([1, 1, -0.1])):
        with pytest.raises(ValueError, match="semi-definite"):
            sample(cov)
    assert np.isnan(jax.jit(sample)(np.float32(INDEFINITE))).all()


@pytest.mark.thorough
def test_cholesky_is_checked_in_the_precision_of_the_draw():
    """This kernel is positive definite in float64, and float32 cannot factorise it."""
    x = np.linspace(0, 1, 200)
    cov = kernel(x, x) + 1e-7 * np.eye(200)
    assert np.linalg.eigvalsh(cov).min() > 0
    for sample in (draw, jax.jit(lambda *_: draw(cov, "cholesky"), static_argnums=1)):
        with pytest.raises(ValueError, match='method="eigh"'):
            sample(cov, "cholesky")
    assert_covariance(draw(cov, "eigh"), cov)


@pytest.mark.thorough
@SPECTRAL
def test_coordinates_on_very_different_scales_keep_their_own_accuracy(method):
    correlations = 0.6 ** abs(np.arange(4)[:, None] - np.arange(4))
    deviations = np.array([1e-3, 1e3, 1e-3, 1e3])
    covs = np.float32([correlations * np.outer(deviations, deviations), correlations])
    for draws, cov in zip(
        jax.vmap(functools.partial(draw, method=method))(covs), covs, strict=True
    ):
        assert_covariance(draws, cov)
    assert_covariance(draw(covs[0], method), covs[0])


def test_a_decomposition_that_is_accurate_as_it_stands_is_kept():
    draws = draw(np.diag([1, 1e-8]), "eigh", 9)
    expected = np.asarray(keyrng.normal(KEY, (9, 2)))[:, ::-1] * [1, 1e-4]
    np.testing.assert_allclose(abs(draws), abs(expected), rtol=1e-6)


@SPECTRAL
@pytest.mark.parametrize("noise", [1e-2, 1e-4])
def test_a_posterior_has_the_rounding_of_its_prior(method, noise):
    seen, asked = np.linspace(0, 1, 12), np.linspace(0, 1, 50)
    root = np.linalg.cholesky(kernel(seen, seen) + noise * np.eye(12))
    explained = np.float32(np.linalg.solve(root, kernel(seen, asked)))
    cov = np.float32(kernel(asked, asked)) - explained.T @ explained
    assert np.linalg.eigvalsh(cov).min() < -1e-7
    assert_covariance(draw(cov, method), cov)


@SPECTRAL
def test_a_coordinate_without_variance_may_have_noise_beside_it(method):
    cov = np.array([[2.55, 0.81, -1.5e-8], [0.81, 1.92, -3.5e-9], [0, 0, 0]])
    draws = draw(cov, method)
    assert_covariance(draws, cov, 1e-7)
    assert not np.asarray(draws)[:, 2].any()


def test_float32_arguments_give_float32_with_x64_on(x64):
    x = np.linspace(0, 1, 50)
    cov = np.float32(kernel(x, x))
    draws = draw(cov, "eigh")
    assert_covariance(draws, cov)
    assert_same(draws, np.float32(draw(np.float64(cov), "eigh")))


@SPECTRAL
def test_derivatives_reach_the_covariance(method):
    """The mean squared length is the trace, so it grows in proportion to the covariance."""
    cov = np.float32([[2, 0.5], [0.5, 1]])
    value, slope = jax.jit(jax.value_and_grad(lambda s: (draw(s * cov, method, 9) ** 2).sum()))(1.0)
    np.testing.assert_allclose(slope, value, rtol=1e-4)


@pytest.mark.parametrize("method", ["cholesky", "eigh", "svd"])
def test_asymmetry_from_larger_terms_is_averaged_away(method):
    cov = np.float32([[2e-3, 1e-3], [1.05e-3, 2e-3]])
    expected = draw((cov + cov.T) / 2, method, 9)
    for sample in draw, jax.jit(draw, static_argnums=(1, 2)):
        np.testing.assert_allclose(sample(cov, method, 9), expected, rtol=1e-5, atol=1e-8)


def test_only_a_known_triangle_is_refused():
    triangle = np.float32([[2, 0], [1, 2]])
    with pytest.raises(ValueError, match="cov must be symmetric"):
        draw(np.stack([np.eye(2), triangle]), "cholesky", 2)
    with pytest.raises(ValueError, match="scale must be symmetric"):
        keyrng.wishart(KEY, 3, triangle.T)
    traced = jax.jit(draw, static_argnums=(1, 2))(triangle, "cholesky", 9)
    assert_same(traced, draw(np.float32([[2, 0.5], [0.5, 2]]), "cholesky", 9))
    assert np.isfinite(keyrng.wishart(KEY, 3, [[2e-3, 1e-3], [1.05e-3, 2e-3]])).all()
