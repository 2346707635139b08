"""Small hand-written programs, in which a step takes well under a microsecond.

Each takes the module to draw from, `jax.random` or `keyrng`, and then a key.
"""

from collections.abc import Callable
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

STEPS = 2000
Step = Callable[[ModuleType, jax.Array, jax.Array], tuple[jax.Array, jax.Array]]
"""From the module, a key and a state to the next key and state."""


def two_scalars(width: int, has_rare_branch: bool = False) -> Step:
    """Splits into so many keys, and uses two besides the one that it carries."""

    def step(random: ModuleType, key: jax.Array, x: jax.Array) -> tuple:
        keys = random.split(key, width)
        chance = random.uniform(keys[1])
        if not has_rare_branch:
            return keys[0], 0.5 * x + chance * random.uniform(keys[2])
        restart = lambda: random.uniform(keys[2], (200,)).max()  # noqa: E731
        return keys[0], lax.cond(chance < 0.001, restart, lambda: 0.5 * x + chance)

    return step


def gillespie(random: ModuleType, key: jax.Array, state: jax.Array) -> tuple:
    """Gene expression. The state is the time and the amounts of two species."""
    changes = np.float32([[0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]])
    key, waiting, choosing = random.split(key, 3)
    rates = jnp.array([2.0, 0.2 * state[1], state[1], 0.1 * state[2]])
    reaction = random.categorical(choosing, jnp.log(rates))
    wait = random.exponential(waiting) / rates.sum()
    return key, state + jnp.asarray(changes)[reaction] + wait * np.float32([1, 0, 0])


def metropolis(random: ModuleType, key: jax.Array, x: jax.Array) -> tuple:
    """A random walk on a standard Gaussian."""
    key, proposing, accepting = random.split(key, 3)
    proposal = x + 0.5 * random.normal(proposing, x.shape)
    accepts = jnp.log(random.uniform(accepting)) < 0.5 * (x * x - proposal * proposal).sum()
    return key, jnp.where(accepts, proposal, x)


def slice_sampler(random: ModuleType, key: jax.Array, x: jax.Array) -> tuple:
    """Neal's shrinkage on a standard normal."""
    key, for_level, for_place = random.split(key, 3)
    level = -0.5 * x * x - random.exponential(for_level)
    left = x - 10 * random.uniform(for_place)

    def shrink(state: tuple) -> tuple:
        key, left, right, _ = state
        key, subkey = random.split(key)
        y = left + (right - left) * random.uniform(subkey)
        return key, jnp.where(y < x, y, left), jnp.where(y < x, right, y), y

    start = key, left, left + 10, jnp.float32(np.inf)
    key, *_, y = lax.while_loop(lambda state: -0.5 * state[3] ** 2 < level, shrink, start)
    return key, y


def moving_bounds(random: ModuleType, key: jax.Array, x: jax.Array) -> tuple:
    key, subkey = random.split(key)
    return key, x + 0.1 * random.truncated_normal(subkey, (-1 - x) / 0.1, (1 - x) / 0.1)


def markov_chain(random: ModuleType, key: jax.Array, state: jax.Array) -> tuple:
    table = jnp.asarray(np.random.default_rng(0).dirichlet(np.ones(10), 10), np.float32)
    key, subkey = random.split(key)
    return key, random.choice(subkey, 10, p=table[state])


def gradient_of(sampler: str, size: int) -> Step:
    """A step of gradient descent on the sampler's parameter."""

    def step(random: ModuleType, key: jax.Array, x: jax.Array) -> tuple:
        key, subkey = random.split(key)
        draw = getattr(random, sampler)
        slope = jax.grad(lambda x: (draw(subkey, x, (size,)) ** 2).mean())(x)
        return key, x - 1e-9 * slope

    return step


def in_scan(step: Step, start: object, steps: int = STEPS) -> Callable[..., jax.Array]:
    def run(random: ModuleType, key: jax.Array) -> jax.Array:
        return lax.fori_loop(0, steps, lambda _, at: step(random, *at), (key, start))[1]

    return run


def in_while(step: Step, start: object, steps: int = STEPS) -> Callable[..., jax.Array]:
    """The test reads the state, so that under `vmap` each lane could end at its own time."""

    def run(random: ModuleType, key: jax.Array) -> jax.Array:
        def goes_on(at: tuple) -> jax.Array:
            return (at[0] < steps) & (jnp.ravel(at[2])[0] < 1e30)

        return lax.while_loop(
            goes_on, lambda at: (at[0] + 1, *step(random, *at[1:])), (0, key, start)
        )[2]

    return run
