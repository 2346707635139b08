"""The mean angle of vonmises may be any finite float."""

import jax
import mpmath
import numpy as np
import pytest

import keyrng

KEY = keyrng.key(0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_mean_angle_is_reduced_exactly(dtype):
    exponents = np.arange(-2, np.finfo(dtype).maxexp)
    mu = np.ldexp(np.random.default_rng(0).uniform(-1, 1, len(exponents)), exponents).astype(dtype)
    with jax.enable_x64(dtype == np.float64):
        angles = np.asarray(keyrng.vonmises(KEY, mu, np.inf, dtype=dtype))
    with mpmath.workprec(1200):
        errors = [
            2 * mpmath.sin((mpmath.mpf(float(m)) - float(x)) / 2)
            for m, x in zip(mu, angles, strict=True)
        ]
    assert max(map(abs, errors)) <= 8 * np.finfo(dtype).eps
    assert (abs(angles) <= dtype(np.pi)).all()


def test_draws_centre_on_a_large_mean_angle():
    for draw in keyrng.vonmises, jax.jit(keyrng.vonmises, static_argnums=3):
        assert abs(draw(KEY, 1e6, 1e4, (10**4,)).mean() - -0.357564) < 5e-4
