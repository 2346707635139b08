"""Von Mises-Fisher and log-Dirichlet, beyond the contract suite."""

import jax
import numpy as np
import pytest

import keyrng

KEY, SIZE = keyrng.key(13), 2**16


@pytest.mark.thorough
@pytest.mark.parametrize("mu", [[1.0, 0.0, 0.0], [0.0, -2.0, 1.0]])
def test_vonmises_fisher_has_an_unbiased_derivative_in_its_mean(mu):
    """In three dimensions, the mean of the draws is the unit `mu` times the Langevin function."""
    mu, length = np.float32(mu), np.linalg.norm(mu)
    jacobian = jax.jacfwd(lambda mu: keyrng.vonmises_fisher(KEY, mu, 4.0, SIZE).mean(0))(mu)
    turning = (np.eye(3) - np.outer(mu, mu) / length**2) / length
    np.testing.assert_allclose(jacobian, (1 / np.tanh(4) - 1 / 4) * turning, atol=0.015)


@pytest.mark.thorough
@pytest.mark.parametrize("size, d", [(12_000, 3), (2**15, 3), (2**15, 2), (5000, 17)])
def test_rows_are_normalised_at_sizes_where_xla_tiles_their_sums(size, d):
    vector = np.arange(1.0, d + 1)
    lengths = np.linalg.norm(keyrng.vonmises_fisher(KEY, vector, 4.0, size), axis=-1)
    np.testing.assert_allclose(lengths, 1, rtol=1e-6)
    np.testing.assert_allclose(np.exp(keyrng.logdirichlet(KEY, vector, size)).sum(-1), 1, rtol=1e-6)


@pytest.mark.thorough
def test_reverse_mode_equals_forward_mode_at_those_sizes():
    weights = np.random.default_rng(0).random((2**15, 3), np.float32)

    def loss(vector, kappa):
        draws = keyrng.vonmises_fisher(KEY, vector, kappa, 2**15)
        return ((draws + keyrng.logdirichlet(KEY, vector, 2**15)) * weights).mean()

    arguments = np.float32([1, 2, 3]), np.float32(4)
    reverse, forward = (jax.jit(d(loss, (0, 1)))(*arguments) for d in (jax.grad, jax.jacfwd))
    np.testing.assert_allclose(np.hstack(reverse), np.hstack(forward), rtol=1e-3)


def test_logdirichlet_is_the_logarithm_of_dirichlet():
    alpha = [[0.5, 2.0, 7.0], [1e-3, 0.0, 1e-2], [2e-38, 4e-38, 1e-37]]
    logs, shares = (draw(KEY, alpha, (256, 3)) for draw in (keyrng.logdirichlet, keyrng.dirichlet))
    np.testing.assert_allclose(np.exp(logs), shares, rtol=1e-4, atol=1e-37)
    np.testing.assert_array_equal(np.isfinite(logs).all(0), np.array(alpha) > 0)
    # Beside the leader, a logarithm is minus an exponential value over its concentration.
    assert 0.5 < np.median(logs[:, 2, 0][logs[:, 2, 0] < 0]) / (np.log(0.5) / 2e-38) < 2
