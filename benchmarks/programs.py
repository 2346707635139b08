"""Whole, unchanged jax.random programs in both modes of keyrng.accelerate(), and without it."""

import gc
import itertools
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from timeit import timeit
from typing import Any

import censored_regression
import chains
import harness
import jax
import library_programs as libraries
import numpy as np
import whole_programs
from free_hash import FREE_HASH
from harness import Case, Result
from jax.flatten_util import ravel_pytree
from whole_programs import Program

import keyrng

OFF, PLAIN, SAMPLERS = "jax.random", "accelerate()", "samplers=True"
FLOOR = "floor"
"""JAX's own samplers on a hash that costs next to nothing."""
OVER_PLAIN = "samplers / plain"
COMPILING = {SAMPLERS: "compiling", PLAIN: "compiling, plain"}
RUNS = 8
# Welch's t from 8 runs on each side passes this by chance about once in 10^4.
MOST_ERRORS = 5.5


def by_version(newest: float, oldest: float) -> dict[str, float]:
    """A target that is higher before JAX 0.12, whose own loops are slower."""
    return {SAMPLERS: newest if jax.__version_info__ >= (0, 12) else oldest}


PROGRAMS: dict[str, tuple[Callable[[], Program], dict[str, float]]] = {
    "NumPyro SVI, gamma guide": (whole_programs.svi_with_gamma_guide, {SAMPLERS: 30}),
    "NumPyro SVI, Dirichlet guide": (whole_programs.svi_with_dirichlet_guide, {SAMPLERS: 15}),
    "NumPyro Predictive, gamma-Poisson": (whole_programs.gamma_poisson_predictive, {SAMPLERS: 5}),
    "1000 SIR chains": (whole_programs.sir_chains, {SAMPLERS: 25}),
    "LDA by Gibbs sampling": (whole_programs.lda_by_gibbs, {SAMPLERS: 10}),
    "Censored regression by Gibbs sampling": (censored_regression.by_gibbs, {SAMPLERS: 5}),
    "1000 Gillespie chains": (whole_programs.gillespie_chains, {OVER_PLAIN: 1}),
    "Particle filter": (whole_programs.particle_filter, {OVER_PLAIN: 1}),
    "4096 RL environments": (whole_programs.small_environments, {OVER_PLAIN: 1}),
    "Flax step with dropout": (whole_programs.flax_step_with_dropout, {OVER_PLAIN: 1}),
    "NumPyro NUTS chain": (whole_programs.nuts_chain, {}),
    "Monte Carlo option pricer": (whole_programs.option_pricer, {}),
    "One chain: Metropolis": (chains.metropolis, by_version(2, 20)),
    "One chain: Langevin": (chains.langevin, by_version(3.5, 7)),
    "One chain: BlackJAX random walk": (chains.blackjax_random_walk, {SAMPLERS: 2}),
    "One chain: BlackJAX MALA": (chains.blackjax_mala, {SAMPLERS: 1.2}),
    "One chain: BlackJAX HMC": (chains.blackjax_hmc, {SAMPLERS: 1}),
    "One chain: NumPyro series": (chains.numpyro_series, {SAMPLERS: 2}),
    "One chain: Gillespie": (chains.gillespie_chain, by_version(2, 6)),
    "One chain: weighted minibatches": (chains.weighted_minibatches, {SAMPLERS: 1}),
    "One chain: multivariate normals": (chains.correlated_noise, {SAMPLERS: 1}),
    "Library: NumPyro predictive of counts": (libraries.numpyro_predictive, {SAMPLERS: 5}),
    "Library: TFP joint model of counts": (libraries.tfp_joint_counts, {SAMPLERS: 5}),
    "Library: BlackJAX tempered SMC": (libraries.tempered_smc, {SAMPLERS: 1}),
    "Library: Dynamax HMM": (libraries.dynamax_hmm, {SAMPLERS: 1}),
    "Library: evosax CMA-ES": (libraries.cma_es, {SAMPLERS: 1}),
    "Library: evosax differential evolution": (libraries.differential_evolution, {SAMPLERS: 1}),
    "Library: gymnax rollout": (libraries.gymnax_rollout, {SAMPLERS: 1}),
    "Diffrax: 1000 scalar paths": (partial(libraries.sde, 1000, ()), {SAMPLERS: 20}),
    "Diffrax: 2000 scalar paths, off the grid": (
        partial(libraries.sde, 2000, (), steps=200, levels=12),
        {SAMPLERS: 15},
    ),
    "Diffrax: 256 paths of 16 dimensions": (partial(libraries.sde, 256, (16,)), {SAMPLERS: 8}),
    "Diffrax: one path of 4 dimensions": (partial(libraries.sde, 1, (4,)), {SAMPLERS: 2.5}),
    "Diffrax: 1000 scalar paths, ShARK": (
        partial(libraries.sde, 1000, (), "ShARK"),
        {SAMPLERS: 10},
    ),
}


class Contender:
    """A program in one mode."""

    def __init__(self, program: Program, mode: str) -> None:
        (self.function, *self.arguments), self.mode = program, mode
        self.keys = list(jax.random.split(jax.random.key(0), RUNS))
        self.turns = itertools.cycle(range(RUNS))
        self.answers: dict[int, Any] = {}

    def compile(self) -> None:
        """Trace, lower and compile from cold caches."""
        keyrng.accelerate(self.mode in (PLAIN, SAMPLERS), samplers=self.mode == SAMPLERS)
        FREE_HASH.switch(self.mode == FLOOR)
        jax.clear_caches()
        self.executable = jax.jit(self.function).lower(self.keys[0], *self.arguments).compile()

    def run(self) -> None:
        """Run with the next key, and keep the answer."""
        turn = next(self.turns)
        answer = self.executable(self.keys[turn], *self.arguments)
        self.answers[turn] = jax.block_until_ready(answer)

    def summaries(self) -> np.ndarray:
        """A row of numbers for each key."""
        return np.array([ravel_pytree(self.answers[turn])[0] for turn in range(RUNS)], float)


def standard_errors_apart(first: np.ndarray, second: np.ndarray) -> float:
    """The largest of Welch's t over the summaries."""
    error = np.sqrt((first.var(0, ddof=1) + second.var(0, ddof=1)) / RUNS)
    return np.max(abs(first.mean(0) - second.mean(0)) / error)


def gains(
    name: str, running: dict[str, float], compiling: dict[str, float], targets: dict[str, float]
) -> Result:
    """The time with the samplers, and the gain of each mode."""
    off, plain, ours = running[OFF], running[PLAIN], running[SAMPLERS]
    ratios = {SAMPLERS: off / ours, PLAIN: off / plain, FLOOR: off / running[FLOOR]}
    ratios[OVER_PLAIN] = plain / ours
    ratios |= {column: compiling[OFF] / compiling[mode] for mode, column in COMPILING.items()}
    return Result(name, ours, ratios, targets | dict.fromkeys(COMPILING.values(), 1))


def compiling_times(modes: dict[str, Contender]) -> dict[str, float]:
    """The better of two turns, since the first also pays for imports."""
    turns = [
        {mode: timeit(each.compile, gc.enable, number=1) for mode, each in modes.items()}
        for _ in range(2)
    ]
    return {mode: min(turn[mode] for turn in turns) for mode in modes}


def running_times(modes: dict[str, Contender]) -> dict[str, float]:
    peers = {mode: modes[mode].run for mode in (OFF, PLAIN, FLOOR)}
    # With the warm-up, each contender gets through all its keys.
    result = harness.measure(Case("", modes[SAMPLERS].run, peers), rounds=RUNS - 1, budget=0.01)
    return {mode: result.seconds * result.ratios.get(mode, 1) for mode in modes}


def results(only: str, distances: dict[str, float]) -> Iterator[Result]:
    for name, (make, targets) in PROGRAMS.items():
        if not re.search(only, name):
            continue
        keyrng.accelerate(False)
        program = make()
        modes = {mode: Contender(program, mode) for mode in (OFF, PLAIN, SAMPLERS)}
        compiling = compiling_times(modes)
        floor = Contender(program, FLOOR)
        floor.compile()
        FREE_HASH.switch(False)
        yield gains(name, running_times(modes | {FLOOR: floor}), compiling, targets)
        reference = modes.pop(OFF).summaries()
        for mode, contender in modes.items():
            distances[f"{name}, {mode}"] = standard_errors_apart(contender.summaries(), reference)


def main() -> None:
    options = harness.command_line(__doc__).parse_args()
    print(harness.describe_machine())
    print(f"Time with {SAMPLERS}; how many times as fast each mode is (and the target).\n")
    distances: dict[str, float] = {}
    columns = [SAMPLERS, PLAIN, FLOOR, OVER_PLAIN, *COMPILING.values()]
    measured = harness.print_table(results(options.only, distances), columns)
    if options.plot:
        running = [Result(r.name, r.seconds, {OFF: r.ratios[SAMPLERS]}, {}) for r in measured]
        harness.plot(running, OFF, options.plot)
    if wrong := {name: errors for name, errors in distances.items() if not errors < MOST_ERRORS}:
        sys.exit(f"These answers lie too many standard errors from those without keyrng: {wrong}")
    largest = max(distances.values(), default=0)
    print(f"\nEvery answer is within {largest:.1f} standard errors of the one without keyrng.")


if __name__ == "__main__":
    main()
