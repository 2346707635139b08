"""Programs as users write them for jax.random. None of them knows of keyrng.

Each function here sets up its data and returns the program, which maps a key to a few summaries.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
from flax import linen
from jax import lax
from numpyro.distributions.constraints import positive
from numpyro.infer import SVI, Predictive, Trace_ELBO
from numpyro.infer.hmc import hmc
from numpyro.infer.util import initialize_model

Program = tuple
"""A function, and the arguments that it takes after the key."""


def _fit(model: Callable[[], None], guide: Callable[[], None], steps: int) -> Program:
    def fit(key: jax.Array) -> Any:
        svi = SVI(model, guide, numpyro.optim.Adam(0.05), Trace_ELBO())
        result = svi.run(key, steps, progress_bar=False)
        return result.losses[-20:].mean(), jax.tree.map(jnp.mean, result.params)

    return (fit,)


def svi_with_gamma_guide() -> Program:
    """200 steps towards 1000 Poisson rates."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(2.0, 3.0, 1000))

    def model() -> None:
        with numpyro.plate("groups", 1000):
            rates = numpyro.sample("rates", dist.Gamma(2.0, 1 / 3))
            numpyro.sample("counts", dist.Poisson(rates), obs=counts)

    def guide() -> None:
        shape = numpyro.param("shape", jnp.ones(1000), constraint=positive)
        rate = numpyro.param("rate", jnp.ones(1000), constraint=positive)
        with numpyro.plate("groups", 1000):
            numpyro.sample("rates", dist.Gamma(shape, rate))

    return _fit(model, guide, 200)


def svi_with_dirichlet_guide() -> Program:
    """200 steps towards 100 vectors of 10 shares."""
    rng = np.random.default_rng(0)
    counts = rng.multinomial(50, rng.dirichlet(np.ones(10), 100))

    def model() -> None:
        with numpyro.plate("groups", 100):
            shares = numpyro.sample("shares", dist.Dirichlet(jnp.ones(10)))
            numpyro.sample("counts", dist.Multinomial(50, shares), obs=counts)

    def guide() -> None:
        alpha = numpyro.param("alpha", jnp.ones((100, 10)), constraint=positive)
        with numpyro.plate("groups", 100):
            numpyro.sample("shares", dist.Dirichlet(alpha))

    return _fit(model, guide, 200)


def gamma_poisson_predictive() -> Program:
    """1000 data sets of 200 counts."""

    def model() -> None:
        shape = numpyro.sample("shape", dist.Gamma(8.0, 2.0))
        with numpyro.plate("groups", 200):
            numpyro.sample("counts", dist.Poisson(numpyro.sample("rates", dist.Gamma(shape, 0.5))))

    def predict(key: jax.Array) -> Any:
        counts = Predictive(model, num_samples=1000)(key)["counts"]
        return counts.mean(), counts.std(), (counts == 0).mean()

    return (predict,)


def sir_chains() -> Program:
    """1000 epidemics among 10^4 people, over 100 days."""

    def day(state: tuple, key: jax.Array) -> tuple:
        susceptible, infected = state
        first, second = jax.random.split(key)
        contacts = jax.random.poisson(first, 0.3 * susceptible * infected / 10**4)
        caught = jnp.minimum(contacts.astype(float), susceptible)
        recovered = jax.random.binomial(second, infected, 0.1)
        return (susceptible - caught, infected + caught - recovered), infected

    def epidemic(key: jax.Array) -> jax.Array:
        (spared, _), infected = lax.scan(day, (9990.0, 10.0), jax.random.split(key, 100))
        return jnp.array([spared, infected.max(), infected.argmax()])

    return (lambda key: jax.vmap(epidemic)(jax.random.split(key, 1000)).mean(0),)


def lda_by_gibbs() -> Program:
    """10 sweeps of blocked Gibbs sampling: 200 texts of 100 words, 20 topics, 1000 terms."""
    rng = np.random.default_rng(0)
    terms, topics = rng.dirichlet(np.full(1000, 0.1), 20), rng.dirichlet(np.full(20, 0.5), 200)
    words = np.array([rng.choice(1000, 100, p=row) for row in topics @ terms])
    texts = np.arange(200)[:, None]

    def sweep(labels: jax.Array, key: jax.Array) -> tuple:
        first, second, third = jax.random.split(key, 3)
        topics = jax.random.dirichlet(first, jnp.full((200, 20), 0.5).at[texts, labels].add(1))
        terms = jax.random.dirichlet(second, jnp.full((20, 1000), 0.1).at[labels, words].add(1))
        logits = jnp.log(topics)[:, None] + jnp.log(terms).T[words]
        return jax.random.categorical(third, logits), (topics, terms)

    def sample(key: jax.Array) -> Any:
        _, (topics, terms) = lax.scan(sweep, jnp.asarray(words % 20), jax.random.split(key, 10))
        return jnp.log((topics[-1] @ terms[-1])[texts, words]).mean(), topics[-1].max(1).mean()

    return (sample,)


def react(state: tuple, key: jax.Array) -> tuple:
    """One step of Gillespie's algorithm for gene expression, with reactions of 4 kinds."""
    changes = jnp.array([[1.0, 0], [-1, 0], [0, 1], [0, -1]])
    time, amounts = state
    first, second = jax.random.split(key)
    rates = jnp.array([2.0, 0.2 * amounts[0], amounts[0], 0.1 * amounts[1]])
    time += jax.random.exponential(first) / rates.sum()
    return (time, amounts + changes[jax.random.categorical(second, jnp.log(rates))]), None


def gillespie_chains() -> Program:
    """1000 runs of 500 reactions."""

    def chain(key: jax.Array) -> jax.Array:
        return jnp.hstack(lax.scan(react, (0.0, jnp.zeros(2)), jax.random.split(key, 500))[0])

    return (lambda key: jax.vmap(chain)(jax.random.split(key, 1000)).mean(0),)


def particle_filter() -> Program:
    """10^4 particles follow a stochastic volatility over 100 returns."""
    returns = np.random.default_rng(0).normal(size=100)

    def step(levels: jax.Array, inputs: tuple) -> tuple:
        (first, second), observed = jax.random.split(inputs[0]), inputs[1]
        levels = 0.95 * levels + 0.3 * jax.random.normal(first, levels.shape)
        weights = jax.scipy.stats.norm.pdf(observed, 0, jnp.exp(levels / 2))
        kept = jax.random.choice(second, levels, levels.shape, p=weights / weights.sum())
        return kept, jnp.log(weights.mean())

    def run(key: jax.Array) -> Any:
        levels, evidence = lax.scan(step, jnp.zeros(10**4), (jax.random.split(key, 100), returns))
        return evidence.sum(), levels.mean(), levels.std()

    return (run,)


def small_environments() -> Program:
    """4096 slippery grid worlds under a softmax policy, over 128 steps with resets."""
    moves = jnp.array([[0, 1], [1, 0], [0, -1], [-1, 0]])
    policy = jnp.asarray(np.random.default_rng(0).normal([1, 1, 0, 0], 0.5, (8, 8, 4)))

    def step(place: jax.Array, key: jax.Array) -> tuple:
        acting, slipping, sliding, resetting = jax.random.split(key, 4)
        action = jax.random.categorical(acting, policy[place[0], place[1]])
        slips = jax.random.bernoulli(slipping, 0.1)
        action = jnp.where(slips, jax.random.randint(sliding, (), 0, 4), action)
        place = (place + moves[action]).clip(0, 7)
        is_done = (place == 7).all()
        return jnp.where(is_done, jax.random.randint(resetting, (2,), 0, 4), place), is_done

    def episodes(key: jax.Array) -> jax.Array:
        return lax.scan(step, jnp.zeros(2, int), jax.random.split(key, 128))[1].sum()

    return (lambda key: jax.vmap(episodes)(jax.random.split(key, 4096)).mean(),)


def flax_step_with_dropout() -> Program:
    """A step of SGD on three layers of width 512, at a batch of 256."""
    blocks = [(linen.Dense(512), linen.gelu, linen.Dropout(0.1, (), False)) for _ in range(3)]
    model = linen.Sequential([layer for block in blocks for layer in block])
    x, optimizer = jnp.asarray(np.random.default_rng(0).normal(size=(256, 512))), optax.sgd(0.1)

    def loss(weights: Any, key: jax.Array, x: jax.Array) -> jax.Array:
        return ((model.apply(weights, x, rngs=key) - x) ** 2).mean()

    def step(key: jax.Array, weights: Any, x: jax.Array) -> Any:
        value, slopes = jax.value_and_grad(loss)(weights, key, x)
        updates, _ = optimizer.update(slopes, optimizer.init(weights))
        return value, optax.tree.norm(updates)

    return step, model.init(jax.random.key(0), x), x


def nuts_chain() -> Program:
    """200 adapting NUTS steps of a regression on 10 features and 200 points."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 10))
    observed = features.sum(1) + rng.normal(size=200)

    def model() -> None:
        slopes = numpyro.sample("slopes", dist.Normal().expand([10]))
        numpyro.sample("y", dist.Normal(features @ slopes), obs=observed)

    def chain(key: jax.Array, state: Any) -> jax.Array:
        state = lax.fori_loop(0, 200, lambda _, s: advance(s), state._replace(rng_key=key))
        return state.z["slopes"].mean()

    initial, potential, *_ = initialize_model(jax.random.key(0), model)
    start, advance = hmc(potential, algo="NUTS")
    return chain, start(initial, num_warmup=200, rng_key=jax.random.key(1))


def option_pricer() -> Program:
    """An Asian call over 2^16 paths of 64 steps."""

    def step(carry: tuple, key: jax.Array) -> tuple:
        price = carry[0] * jnp.exp(0.03 / 64 + 0.2 / 8 * jax.random.normal(key, (2**16,)))
        return (price, carry[1] + price / 64), None

    def value(key: jax.Array) -> jax.Array:
        start = jnp.full(2**16, 100.0), jnp.zeros(2**16)
        (_, average), _ = lax.scan(step, start, jax.random.split(key, 64))
        return np.exp(-0.05) * jnp.maximum(average - 100, 0).mean()

    return (value,)
