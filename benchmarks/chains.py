"""Single chains of many small steps, as users write them for jax.random. None knows of keyrng."""

from collections.abc import Callable
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import lax
from numpyro.contrib.control_flow import scan
from whole_programs import Program, react

STEPS = 20_000


def log_density(x: jax.Array) -> jax.Array:
    return -0.5 * (x * x).sum()


def metropolis() -> Program:
    """A random walk on a Gaussian in 24 dimensions."""

    def step(state: tuple, _: None) -> tuple:
        key, x = state
        key, proposing, accepting = jax.random.split(key, 3)
        proposal = x + 0.5 * jax.random.normal(proposing, x.shape)
        accepts = jnp.log(jax.random.uniform(accepting)) < log_density(proposal) - log_density(x)
        return (key, jnp.where(accepts, proposal, x)), (accepts, x[0] ** 2)

    return (
        lambda key: jax.tree.map(jnp.mean, lax.scan(step, (key, jnp.zeros(24)), None, STEPS)[1]),
    )


def langevin() -> Program:
    """Unadjusted Langevin steps on a Gaussian in 30 dimensions."""

    def step(x: jax.Array, key: jax.Array) -> tuple:
        x += 0.01 * jax.grad(log_density)(x) + 0.02**0.5 * jax.random.normal(key, x.shape)
        return x, x[0] ** 2

    return (lambda key: lax.scan(step, jnp.zeros(30), jax.random.split(key, STEPS))[1].mean(),)


def _blackjax_chain(algorithm: Any) -> Program:
    """The inference loop of BlackJAX's tutorials, on a Gaussian in 50 dimensions."""

    def step(state: Any, key: jax.Array) -> tuple:
        state, _ = algorithm.step(key, state)
        return state, state.position

    def chain(key: jax.Array) -> jax.Array:
        _, positions = lax.scan(step, algorithm.init(jnp.ones(50)), jax.random.split(key, STEPS))
        return (positions**2).mean()

    return (chain,)


def blackjax_random_walk() -> Program:
    return _blackjax_chain(blackjax.normal_random_walk(log_density, jnp.full(50, 0.3)))


def blackjax_mala() -> Program:
    return _blackjax_chain(blackjax.mala(log_density, 0.2))


def blackjax_hmc() -> Program:
    return _blackjax_chain(blackjax.hmc(log_density, 0.3, jnp.ones(50), 5))


def numpyro_series() -> Program:
    """A queue's waiting times, with two Exponential sites a step."""

    def transition(wait: jax.Array, _: None) -> tuple:
        service = numpyro.sample("service", dist.Exponential(2.0))
        wait = jnp.maximum(wait + service - numpyro.sample("gap", dist.Exponential(1.0)), 0)
        return wait, wait

    def model() -> jax.Array:
        return scan(transition, 0.0, None, length=STEPS)[1].mean()

    return (lambda key: numpyro.handlers.seed(model, key)(),)


def gillespie_chain() -> Program:
    """One run of gene expression, with reactions of 4 kinds."""

    def chain(key: jax.Array) -> jax.Array:
        return lax.scan(react, (0.0, jnp.zeros(2)), jax.random.split(key, STEPS))[0][0]

    return (chain,)


def _steps_of(draw: Callable[..., jax.Array], steps: int, *arguments: Any) -> Program:
    def run(key: jax.Array, *given: jax.Array) -> jax.Array:
        def step(total: jax.Array, key: jax.Array) -> tuple:
            return total + (draw(key, *given) ** 2.0).mean(), None

        return lax.scan(step, 0.0, jax.random.split(key, steps))[0]

    return run, *arguments


def weighted_minibatches() -> Program:
    """1000 batches of 32, from 10^6 examples with fixed weights."""
    weights = jnp.asarray(np.random.default_rng(0).dirichlet(np.ones(10**6)))
    return _steps_of(lambda key, p: jax.random.choice(key, len(p), (32,), p=p), 1000, weights)


def correlated_noise() -> Program:
    """1000 draws with one covariance of 200 x 200."""
    cov = jnp.asarray(0.9 ** abs(np.arange(200)[:, None] - np.arange(200)))
    return _steps_of(
        lambda key, cov: jax.random.multivariate_normal(key, jnp.zeros(200), cov), 1000, cov
    )
