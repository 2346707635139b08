"""Under accelerate, a scan draws for many steps at once, and every draw keeps its value."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax, random

import keyrng
from keyrng._src.acceleration.lowering import draw_ahead
from keyrng._src.acceleration.lowering.draw_ahead import plan as planning
from tests.support import assert_close, assert_same, host

KEY = random.key(3)


@pytest.fixture(autouse=True)
def as_jax_needs():
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@pytest.fixture
def plans(monkeypatch):
    """The plan of each scan that is rewritten."""
    made, original = [], draw_ahead.scan_in_chunks

    def recorded(scan, plan, *operands):
        made.append(plan)
        return original(scan, plan, *operands)

    monkeypatch.setattr(draw_ahead, "scan_in_chunks", recorded)
    return made


def has_generator(operations):
    return any(planning._is_generator(operation.equation) for operation in operations)


def assert_as_without(program, *arguments, samplers=False):
    """Beside plain JAX or, with keyrng's samplers, beside the same loop left alone."""
    keyrng.accelerate(samplers=samplers)
    actual = jax.jit(program)(*arguments)
    keyrng.accelerate(samplers, samplers=samplers)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(draw_ahead, "plan_for", lambda scan: None)
        jax.clear_caches()
        expected = jax.jit(program)(*arguments)
    for ours, theirs in zip(*map(jax.tree.leaves, (actual, expected)), strict=True):
        is_float = jnp.issubdtype(ours.dtype, np.floating)
        assert_close(ours, theirs) if is_float else assert_same(ours, theirs)


# Each draws from a key, and may read the step's number and the state. The last two cannot move.
DRAWS = {
    "normal": lambda key, i, x: random.normal(key, (3,)),
    "bits": lambda key, i, x: random.bits(key, (2, 5)),
    "randint": lambda key, i, x: random.randint(key, (), 0, i + 2),
    "nested": jax.jit(lambda key, i, x: (x, random.uniform(random.fold_in(key, 7), (4,)))[1]),
    "key": lambda key, i, x: random.split(key, 3),
    "coin": lambda key, i, x: random.bernoulli(key, 1 / (2 + x % 3), (3,)),
    "by state": lambda key, i, x: random.bits(random.fold_in(key, x)),
    "branch": lambda key, i, x: lax.cond(x % 2, random.bits, lambda key: np.uint32(0), key),
}


@pytest.mark.parametrize("samplers", [False, pytest.param(True, marks=pytest.mark.thorough)])
@settings(max_examples=9)
@given(
    source=st.sampled_from(["carried", "scanned", "folded", "counted"]),
    is_raw=st.booleans(),
    names=st.lists(st.sampled_from(list(DRAWS)), min_size=1, max_size=2, unique=True),
    length=st.sampled_from([16, 37, 96, 101]),
    reverse=st.booleans(),
    unroll=st.sampled_from([1, 1, 3]),
)
def test_generated_loops_keep_their_values(
    monkeypatch, plans, samplers, source, is_raw, names, length, reverse, unroll
):
    monkeypatch.setattr(planning, "_MOST_STEPS", 32)

    def program(root):
        def step(state, scanned):
            key, subkey = random.split(state["rng"]["key"])
            subkey = {
                "carried": subkey,
                "scanned": scanned[0],
                "folded": random.fold_in(root, scanned[1]),
                "counted": random.fold_in(root, state["count"]),
            }[source]
            first, *keys = random.split(subkey, len(names) + 1)
            x = state["x"] * 3 + random.bits(first)
            draws = [DRAWS[n](k, scanned[1], x) for n, k in zip(names, keys, strict=True)]
            return {"rng": {"key": key}, "count": state["count"] + 2, "x": x}, (draws, key)

        start = {"rng": {"key": root}, "count": 0, "x": np.uint32(1)}
        scanned = random.split(root, length), jnp.arange(length)
        return lax.scan(step, start, scanned, reverse=reverse, unroll=unroll)

    plans.clear()
    assert_as_without(program, random.key_data(KEY) if is_raw else KEY, samplers=samplers)
    assert len(plans) == 1
    assert has_generator(plans[0].rest) == ("by state" in names)


def walk(key, scale, length=700):
    def step(_, state):
        key, subkey = random.split(state[0])
        return key, jnp.maximum(state[1], scale * random.normal(subkey, (3,)))

    return lax.fori_loop(0, length, step, (key, jnp.zeros(3)))[1]


@pytest.mark.parametrize(
    "program",
    [
        lambda key: walk(key, 2.0),
        lambda key: jax.vmap(walk)(random.split(key), jnp.array([1.0, 2.0])),
        lambda key: jax.grad(lambda scale: walk(key, scale).sum())(2.0),
    ],
    ids=["fori_loop", "vmap", "grad"],
)
def test_transformed_loops_are_rewritten(plans, program):
    assert_as_without(program, KEY)
    assert plans and not has_generator(plans[0].rest)


@pytest.mark.thorough
def test_float64_in_a_scope_of_its_own(plans):
    def program(key):
        with jax.enable_x64(True):
            draws = lax.map(
                lambda key: random.bits(key, (3,), np.uint64) >> 9, random.split(key, 20)
            )
            return lax.bitcast_convert_type(draws, np.uint32)

    with jax.enable_x64(True):
        assert_as_without(program, KEY)
    assert plans


def test_effects_in_the_rest_of_the_body_stay_in_order(plans):
    seen = []

    def step(key, _):
        key, subkey = random.split(key)
        jax.debug.callback(
            lambda x: seen.append(int(x)), drawn := random.bits(subkey), ordered=True
        )
        return key, drawn

    keyrng.accelerate()
    draws = host(jax.jit(lambda key: lax.scan(step, key, length=40)[1])(KEY))
    jax.effects_barrier()
    assert plans and seen == draws.tolist()


def test_memory_is_bounded_and_outputs_are_not_copied(plans):
    def program(key, length):
        def step(key, _):
            key, subkey = random.split(key)
            return key, random.normal(subkey, (200,)).sum()

        return lax.scan(step, key, length=length)[1]

    keyrng.accelerate(samplers=True)
    compiled = jax.jit(program, static_argnums=1).lower(KEY, 10**7).compile()
    assert plans and compiled.memory_analysis().temp_size_in_bytes < 2 * planning.MOST_BYTES
    assert not re.search(r"f32\[10000000\]\S* copy\(", compiled.as_text())


def test_loops_that_would_not_gain_are_left_alone(plans):
    def over_keys(count, draw, **options):
        return lambda key: lax.scan(
            lambda x, k: (x + draw(k, x).sum(), None), 0.0, random.split(key, count), **options
        )

    keyrng.accelerate(samplers=True)
    for program in (
        over_keys(8, lambda key, x: random.normal(key)),
        over_keys(99, lambda key, x: random.normal(key, (10**5,))),
        over_keys(99, lambda key, x: random.gamma(key, 1 + x)),
        over_keys(20, lambda key, x: random.uniform(key), unroll=True),
    ):
        jax.jit(program).lower(KEY)
    small = jax.jit(over_keys(99, lambda key, x: random.normal(key)))
    jax.export.export(small)(KEY)
    mesh = jax.sharding.Mesh(jax.devices("cpu"), "x")
    small.lower(jax.device_put(KEY, jax.NamedSharding(mesh, jax.P())))
    assert not plans
    small.lower(KEY)
    assert plans


def test_a_scan_of_unknown_form_is_left_alone():
    (equation,) = jax.make_jaxpr(lambda key: lax.map(random.bits, key))(random.split(KEY, 20)).eqns
    assert draw_ahead.read_scan(equation.params).length == 20
    assert draw_ahead.read_scan(equation.params | {"later": 1}) is None


@pytest.mark.parametrize(
    ("size", "has_kernel"), [(8, False), (24, jax.__version_info__ < (0, 12)), (1000, True)]
)
def test_a_small_draw_in_a_loop_calls_no_kernel(size, has_kernel):
    def draw(key):
        return keyrng.exponential(key, (size,))

    assert "@keyrng_draw" in jax.jit(draw).lower(KEY).as_text()
    in_loop = jax.jit(lambda keys: lax.map(draw, keys)).lower(random.split(KEY, 5))
    assert ("@keyrng_draw" in in_loop.as_text()) == has_kernel


@pytest.mark.parametrize(("terms", "moves"), [(2, True), (3, False)])
def test_a_draw_moves_with_a_sum_only_if_its_order_cannot_matter(plans, terms, moves):
    def counts(key):
        first, second = random.split(key)
        return random.binomial(second, 1000, random.dirichlet(first, np.ones(terms))[0], (50,))

    assert_as_without(lambda key: lax.map(counts, random.split(key, 200)), KEY, samplers=True)
    assert has_generator(plans[0].rest) != moves
