"""Diffrax's solvers on keyrng's Brownian paths."""

from operator import attrgetter

import diffrax
import equinox
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from diffrax import BrownianIncrement, SpaceTimeLevyArea, VirtualBrownianTree

import keyrng
from keyrng._src.acceleration.patching import Reason
from tests.acceleration.patching.libraries.support import KEY, outcome, served, with_and_without
from tests.acceleration.patching.support import marks_of
from tests.support import assert_same

pytestmark = pytest.mark.thorough
SHAPES = {
    "vector": jax.ShapeDtypeStruct((3,), np.float32),
    "half": [jax.ShapeDtypeStruct((), np.float16)],
}
PATHS = jax.random.split(KEY, 500)


@pytest.mark.parametrize("area", [BrownianIncrement, SpaceTimeLevyArea])
@pytest.mark.parametrize("shape", [(), (2, 3), SHAPES], ids=["scalar", "matrix", "pytree"])
def test_types_are_diffraxs(area, shape):
    def evaluate():
        tree = VirtualBrownianTree(1, 4, 0.01, shape, KEY, area)
        return tree.evaluate(2.5), tree.evaluate(3, 2), tree.evaluate(1.5, 2.0, use_levy=True)

    ours, theirs = with_and_without(lambda: outcome(evaluate))
    assert isinstance(ours, tuple) and ours == theirs


def test_the_path_is_keyrngs_at_any_tolerance():
    def evaluate():
        tree = VirtualBrownianTree(1, 4, 1e-12, (5,), KEY, SpaceTimeLevyArea)
        return (
            tree.evaluate(3.1, 1.7, use_levy=True),
            tree.evaluate(1.7),
            jax.random.key_data(tree.key),
        )

    backwards, from_start, words = served(evaluate)
    key = keyrng.wrap_key_data(words)
    expected = keyrng.brownian(key, [3.1, 1], 1.7, 5, span=(1, 4), levy_area=True)
    np.testing.assert_allclose(
        [backwards.W, from_start, backwards.H], [*expected[0], expected[1][0]], atol=1e-5
    )
    np.testing.assert_allclose(backwards.dt, -1.4, rtol=1e-6)


@pytest.mark.parametrize(
    ("span", "tol", "times"),
    [
        ((0.0, 1e5), 1e-4, (0.001, 0.002, 0.003)),
        ((jnp.float32(0), jnp.float32(1e5)), 1e-4, (0.001, 0.002, 0.003)),
        ((1.7e9, 1.7e9 + 3600), 1.0, (1.7e9 + 10, 1.7e9 + 20, 1.7e9 + 30)),
        ((1.7e9, 1.7e9 + 60), 1.0, (1.7e9 + 40, 1.7e9 + 50, 1.7e9 + 60)),
        ((1_700_000_000, 1_700_000_060), 1, 1_700_000_000 + jnp.array([10, 20, 30])),
    ],
)
def test_steps_are_independent_and_have_the_variance_of_their_length(span, tol, times):
    def steps(span):
        tree = VirtualBrownianTree(*span, tol, (4000,), KEY)
        return [tree.evaluate(times[i], times[i + 1], use_levy=True) for i in range(2)]

    first, second = served(lambda: equinox.filter_jit(steps)(span))
    dt = float(times[1] - times[0])
    np.testing.assert_allclose([first.dt, second.dt], dt, rtol=1e-6)
    np.testing.assert_allclose(
        np.cov([first.W, second.W]) / dt, np.eye(2), atol=5 * (2 / 4000) ** 0.5
    )


def test_the_span_may_end_in_a_narrower_dtype(x64):
    keyrng.accelerate(samplers=True)
    tree = VirtualBrownianTree(0, 0.3, 0.01, (3,), KEY)
    assert_same(tree.evaluate(jnp.float32(0), jnp.float32(0.3)), tree.evaluate(0, 0.3))


def test_python_bounds_without_jit():
    keyrng.accelerate(samplers=True)
    tree = VirtualBrownianTree(0.0, 1, 0.01, (3,), KEY)
    expected = tree.evaluate(0.2, 0.7)
    with jax.disable_jit():
        assert_same(tree.evaluate(0.2, 0.7), expected)


def test_a_time_outside_the_span_raises_diffraxs_error():
    keyrng.accelerate(samplers=True)
    with pytest.raises(equinox.EquinoxRuntimeError, match="outside of its range"):
        VirtualBrownianTree(0, 1, 0.01, (), KEY).evaluate(0.5, 1.5)


def test_the_gradient_by_the_span_is_that_of_the_values(x64):
    def total(tree):
        path = tree.evaluate(0.33, 0.2, use_levy=True)
        return (path.W + path.H + path.dt).sum()

    def moved(name, step):
        return total(equinox.tree_at(attrgetter(name), tree, getattr(tree, name) + step))

    keyrng.accelerate(samplers=True)
    tree = VirtualBrownianTree(jnp.array(0.1), jnp.array(1.3), 0.01, (3,), KEY, SpaceTimeLevyArea)
    gradient = equinox.filter_grad(total)(tree)
    differences = [(moved(name, 1e-10) - moved(name, -1e-10)) / 2e-10 for name in ("t0", "t1")]
    np.testing.assert_allclose([gradient.t0, gradient.t1], differences, rtol=1e-3)


@pytest.mark.parametrize("method", ["_evaluate", "_evaluate_leaf"])
def test_an_override_is_served_by_diffrax(method):
    def silenced(self, *arguments):
        return jax.tree.map(jnp.zeros_like, getattr(VirtualBrownianTree, method)(self, *arguments))

    keyrng.accelerate(samplers=True)
    tree = type("Silenced", (VirtualBrownianTree,), {method: silenced})(0, 1, 0.1, (3,), KEY)
    assert not tree.evaluate(0.2, 0.7).any()


def test_what_keyrng_lacks_stays_diffraxs_and_is_reported():
    keyrng.accelerate(samplers=True)
    tree = VirtualBrownianTree(0, 1, 0.1, (), KEY, diffrax.SpaceTimeTimeLevyArea)
    assert marks_of(tree.evaluate, 0.5) == {("VirtualBrownianTree", Reason.OPTION)}


def solved(solver, tree, drift, diffusion, step, **options):
    terms = diffrax.MultiTerm(diffrax.ODETerm(drift), diffrax.ControlTerm(diffusion, tree))
    return diffrax.diffeqsolve(terms, solver, 0, 1, step, jnp.float32(1), **options).ys[0]


def growth(solver, key, step, volatility=0.8, **options):
    """Geometric Brownian motion, and its exact value. Euler solves it in Ito's sense."""
    tree = VirtualBrownianTree(0, 1, 2**-12, (), key)
    y = solved(
        solver, tree, lambda t, y, _: 0.3 * y, lambda t, y, _: volatility * y, step, **options
    )
    correction = volatility**2 / 2 * isinstance(solver, diffrax.Euler)
    return y, jnp.exp(0.3 - correction + volatility * tree.evaluate(0, 1))


def relaxation(solver, key, step):
    """An Ornstein-Uhlenbeck process, and its exact value: the integral of exp(t - 1) dW."""
    tree = VirtualBrownianTree(0, 1, 2**-12, (), key, SpaceTimeLevyArea)
    y = solved(solver, tree, lambda t, y, _: -y, lambda t, y, _: 1.0, step)
    t = jnp.linspace(0, 1, 257)
    pieces = jax.vmap(lambda a, b: tree.evaluate(a, b, use_levy=True))(t[:-1], t[1:])
    return y, np.exp(-1) + (jnp.exp((t[:-1] + t[1:]) / 2 - 1) * (pieces.W - pieces.H / 256)).sum()


@pytest.mark.parametrize(
    ("solver", "problem", "steps", "order"),
    [
        (diffrax.Euler(), growth, (32, 512), 0.5),
        (diffrax.Heun(), growth, (32, 512), 1),
        # On a linear problem with additive noise, ShARK's order of 1.5 rises to 2.
        (diffrax.ShARK(), relaxation, (2, 16), 2),
    ],
    ids=["Euler", "Heun", "ShARK"],
)
def test_strong_orders(solver, problem, steps, order):
    def error(step):
        y, exact = jax.vmap(lambda key: problem(solver, key, step))(PATHS)
        return abs(y - exact).mean()

    coarse, fine = served(lambda: jax.lax.map(error, 1 / jnp.array(steps)))
    assert abs(np.log(coarse / fine) / np.log(steps[1] / steps[0]) - order) < 0.15


def test_adaptive_steps():
    controller = diffrax.PIDController(
        0, 1e-3, pcoeff=0.1, icoeff=0.3, dtmin=2**-11, force_dtmin=True
    )
    solve = jax.vmap(lambda key: growth(diffrax.Heun(), key, 0.1, stepsize_controller=controller))
    y, exact = served(lambda: solve(PATHS[:50]))
    assert abs(y / exact - 1).mean() < 0.01


def test_gradients_through_a_solve():
    def both(key):
        return jax.jacrev(
            lambda volatility: growth(diffrax.Heun(), key, 2**-8, volatility, max_steps=256)
        )(0.8)

    slopes, exact = served(lambda: jax.vmap(both)(PATHS[:50]))
    assert abs(slopes - exact).mean() < 0.02 * abs(exact).mean()
