"""Programs that only call a library's public API, as its tutorials do. None knows of keyrng."""

import importlib
from typing import Any

import blackjax
import diffrax
import jax
import jax.numpy as jnp
import lineax
import numpyro
import numpyro.distributions as dist
from jax import lax
from numpyro.infer import Predictive
from whole_programs import Program


def _moments(tree: Any) -> Any:
    return jax.tree.map(lambda x: (x.mean(), x.std()), tree)


def numpyro_predictive() -> Program:
    """1000 data sets, with 100 binomial, categorical, multinomial and truncated sites each."""

    def model() -> None:
        rate = numpyro.sample("rate", dist.Beta(2.0, 5.0))
        shares = numpyro.sample("shares", dist.Dirichlet(jnp.ones(5)))
        with numpyro.plate("groups", 100):
            numpyro.sample("successes", dist.Binomial(100, rate))
            numpyro.sample("kind", dist.Categorical(shares))
            numpyro.sample("basket", dist.Multinomial(50, shares))
            numpyro.sample("size", dist.TruncatedNormal(rate, 1.0, low=0.0))

    def predict(key: jax.Array) -> Any:
        draws = Predictive(model, num_samples=1000)(key)
        return _moments([draws[name] for name in ("successes", "kind", "size")]), draws[
            "basket"
        ].std()

    return (predict,)


def tfp_joint_counts() -> Program:
    """1000 draws of visits and purchases in 100 shops."""
    tfd = importlib.import_module("tensorflow_probability.substrates.jax").distributions
    model = tfd.JointDistributionNamed(
        {
            "rate": tfd.Gamma(jnp.full(100, 4.0), 0.2),
            "visits": lambda rate: tfd.Poisson(rate),
            "purchases": lambda visits: tfd.Binomial(visits, probs=0.3),
        }
    )
    return (lambda key: _moments(model.sample(1000, seed=key)),)


def tempered_smc() -> Program:
    """5000 particles in 10 dimensions, over 20 temperatures with 5 MALA steps each."""

    def run(key: jax.Array) -> Any:
        smc = blackjax.tempered_smc(
            lambda x: -0.5 * (x * x).sum(),
            lambda x: -((x - 1) ** 2).sum(),
            blackjax.mala.build_kernel(),
            blackjax.mala.init,
            blackjax.smc.extend_params({"step_size": 0.1}),
            blackjax.smc.resampling.systematic,
            num_mcmc_steps=5,
        )
        first, key = jax.random.split(key)
        steps = jax.random.split(key, 20), jnp.linspace(0.05, 1, 20)
        start = smc.init(jax.random.normal(first, (5000, 10)))
        state, _ = lax.scan(
            lambda state, at: (smc.step(at[0], state, at[1])[0], None), start, steps
        )
        return _moments(state.particles)

    return (run,)


def dynamax_hmm() -> Program:
    """100 sequences of 500 steps from a Gaussian HMM of 5 states."""
    hmm = importlib.import_module("dynamax.hidden_markov_model").GaussianHMM(5, 2)
    parameters, _ = hmm.initialize(jax.random.key(0))
    sample = jax.vmap(lambda key: hmm.sample(parameters, key, 500))
    return (lambda key: _moments(sample(jax.random.split(key, 100))),)


def _evolution(name: str) -> Program:
    """50 generations of 256 on the sphere function in 32 dimensions."""
    algorithms = importlib.import_module("evosax.algorithms")
    strategy = getattr(algorithms, name)(population_size=256, solution=jnp.zeros(32))
    parameters = strategy.default_params

    def generation(state: Any, key: jax.Array) -> tuple:
        asking, telling = jax.random.split(key)
        population, state = strategy.ask(asking, state, parameters)
        fitness = (population**2).sum(-1)
        return strategy.tell(telling, population, fitness, state, parameters)[0], fitness.mean()

    def run(key: jax.Array) -> jax.Array:
        first, second, key = jax.random.split(key, 3)
        population = 1 + jax.random.normal(first, (256, 32))
        start = [jnp.ones(32)] if name == "CMA_ES" else [population, (population**2).sum(-1)]
        state = strategy.init(second, *start, parameters)
        return jnp.log(lax.scan(generation, state, jax.random.split(key, 50))[1][-1])

    return (run,)


def cma_es() -> Program:
    return _evolution("CMA_ES")


def differential_evolution() -> Program:
    return _evolution("DifferentialEvolution")


def gymnax_rollout() -> Program:
    """256 CartPole environments under a random policy, over 200 steps."""
    environment, parameters = importlib.import_module("gymnax").make("CartPole-v1")

    def step(state: Any, key: jax.Array) -> tuple:
        acting, stepping = jax.random.split(key)
        action = environment.action_space(parameters).sample(acting)
        _, state, _, is_done, *_ = environment.step(stepping, state, action, parameters)
        return state, is_done

    def episodes(key: jax.Array) -> jax.Array:
        first, key = jax.random.split(key)
        return lax.scan(step, environment.reset(first, parameters)[1], jax.random.split(key, 200))[
            1
        ].sum()

    return (lambda key: jax.vmap(episodes)(jax.random.split(key, 256)).mean(),)


def sde(
    paths: int, shape: tuple, solver: str = "Euler", steps: int = 256, levels: int = 10
) -> Program:
    """Ornstein-Uhlenbeck paths by `diffeqsolve`, at a tolerance of 2**-levels."""
    area = diffrax.SpaceTimeLevyArea if solver == "ShARK" else diffrax.BrownianIncrement
    noise = lineax.DiagonalLinearOperator(jnp.full(shape, 0.5)) if shape else 0.5

    def solve(key: jax.Array) -> jax.Array:
        tree = diffrax.VirtualBrownianTree(0, 1, 2**-levels, shape, key, area)
        drift = diffrax.ODETerm(lambda t, y, _: -y)
        terms = diffrax.MultiTerm(drift, diffrax.ControlTerm(lambda t, y, _: noise, tree))
        return diffrax.diffeqsolve(
            terms, getattr(diffrax, solver)(), 0, 1, 1 / steps, jnp.ones(shape)
        ).ys

    if paths == 1:
        return (lambda key: _moments(solve(key)),)
    return (lambda key: _moments(jax.vmap(solve)(jax.random.split(key, paths))),)
