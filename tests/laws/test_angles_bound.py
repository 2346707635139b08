"""Von Mises angles by quadrature over the proposal's uniform, and their derivatives in kappa."""

import itertools

import jax
import numpy as np
import pytest
from scipy import integrate

from keyrng._src.laws import angles
from keyrng._src.numerics.angle_slope import angle_slope
from tests.samplers.references import angle_from_mean

KAPPAS = [0.0, 1e-5, 0.3, 1.0, 4.0, 30.0, 1e3, 1e8]


@jax.jit
def proposals(kappa):
    root = angles.contraction(kappa, 1.0)
    signed = (np.arange(-(2**17), 2**17, dtype=np.float32) + 0.5) / 2**18
    tangents, chances = angles.propose_on_circle(root, jax.numpy.asarray(signed))
    return 2 * jax.numpy.arctan(root * tangents), chances


@pytest.mark.thorough
@pytest.mark.parametrize("kappa", [*KAPPAS, 3e38])
def test_float32_angles_have_the_true_distribution_function(kappa):
    drawn, chances = (np.asarray(x, np.float64) for x in proposals(np.float32(kappa)))
    assert chances.max() <= 1 + 1e-6
    assert chances.mean() > 0.65
    shares = (np.cumsum(chances) - chances / 2) / chances.sum()
    assert abs(shares - angle_from_mean(kappa, 2, signed=True).cdf(drawn)).max() < 5e-7


def true_slope(d, kappa, angle, low, high):
    """Minus the distribution function's derivative in kappa, over the density."""

    def integral(factor, start, end):
        def integrand(x):
            gap = np.sin((x + angle) / 2) * np.sin((x - angle) / 2)
            log_ratio = (d - 2) * np.log(np.sin(x) / np.sin(angle)) - 2 * kappa * gap
            return factor(gap) * np.exp(log_ratio)

        nodes = np.linspace(start, end, 9)
        pieces = itertools.pairwise(nodes)
        return sum(integrate.fixed_quad(integrand, *piece, n=60)[0] for piece in pieces)

    (below, above), (gap_below, gap_above) = (
        (integral(factor, low, angle), integral(factor, angle, high))
        for factor in (np.ones_like, np.positive)
    )
    return 2 * (gap_below * above - gap_above * below) / (below + above)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "d, dtype, tolerance",
    [(2, "float32", 1e-5), (2, "float64", 1e-11), (3, "float32", 1e-5), (500, "float32", 1e-3)],
)
def test_the_slope_keeps_the_quantile_fixed(d, dtype, tolerance):
    for kappa in KAPPAS:
        law = angle_from_mean(kappa, d)
        at = law.ppf([1e-6, 1e-2, 0.3, 0.5, 0.7, 0.9, 0.99]).astype(dtype)
        kappa = np.array([kappa], dtype)
        with jax.enable_x64(dtype == "float64"):
            slopes = angle_slope(d, kappa, at)
            np.testing.assert_array_equal(angle_slope(d, kappa, -at), -slopes)
        truth = [true_slope(d, float(kappa[0]), float(x), *law.edges[[0, -1]]) for x in at]
        np.testing.assert_allclose(slopes, truth, rtol=tolerance, err_msg=f"kappa={kappa}")
