"""Under accelerate, a scan draws for many steps at once, and every draw keeps its value."""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from jax import lax, random
from jax.ad_checkpoint import checkpoint_name

import keyrng
from keyrng._src.acceleration.lowering import draw_ahead
from keyrng._src.acceleration.lowering.draw_ahead import plan as planning
from keyrng._src.backends.task import TASK_READERS
from tests.support import assert_close, assert_same, host

KEY = random.key(3)
COUNTER = itertools.count()


pytestmark = pytest.mark.usefixtures("as_jax_needs")


def has_generator(operations):
    return any(operation.equation.primitive in TASK_READERS for operation in operations)


def assert_as_without(program, *arguments, samplers=False):
    """Beside plain JAX or, with keyrng's samplers, beside the same loop left alone."""
    keyrng.accelerate(samplers=samplers)
    actual = jax.jit(program)(*arguments)
    keyrng.accelerate(samplers, samplers=samplers)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(draw_ahead, "plan_for", lambda scan: "left for comparison")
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


@pytest.mark.thorough
@settings(max_examples=5, phases=[Phase.generate])
@given(
    source=st.sampled_from(["carried", "scanned", "folded", "counted"]),
    is_raw=st.booleans(),
    names=st.lists(st.sampled_from(list(DRAWS)), min_size=1, max_size=2, unique=True),
    length=st.sampled_from([16, 37, 96, 101]),
    reverse=st.booleans(),
    unroll=st.sampled_from([1, 1, 3]),
)
def test_keys_and_counters_are_chained_and_the_rest_stays(
    monkeypatch, plans, source, is_raw, names, length, reverse, unroll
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
    assert_as_without(program, random.key_data(KEY) if is_raw else KEY)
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


@pytest.mark.thorough
@pytest.mark.parametrize(("terms", "moves"), [(2, True), (3, False)])
def test_a_draw_moves_with_a_sum_only_if_its_order_cannot_matter(plans, terms, moves):
    def counts(key):
        first, second = random.split(key)
        return random.binomial(second, 1000, random.dirichlet(first, np.ones(terms))[0], (50,))

    assert_as_without(lambda key: lax.map(counts, random.split(key, 200)), KEY, samplers=True)
    assert has_generator(plans[0].rest) != moves


@pytest.mark.thorough
@pytest.mark.parametrize("impl", ["rbg", "unsafe_rbg"])
def test_a_generator_that_is_not_exact_under_vmap_stays_in_the_loop(plans, impl):
    def loss(weight, key):
        @jax.checkpoint
        def step(state, _):
            key, subkey = random.split(state[0])
            return (key, state[1] + weight * random.uniform(subkey)), None

        return lax.scan(step, (key, 0.0), length=24)[0][1]

    key = random.key(0, impl=impl)
    assert_as_without(lambda key: lax.map(random.uniform, random.split(key, 20)), key)
    keyrng.accelerate()
    value, slope = jax.jit(jax.value_and_grad(loss))(2.0, key)
    assert_close(2 * slope, value)
    assert not plans


@pytest.mark.thorough
@pytest.mark.parametrize("backend", ["auto", "jnp"])
@pytest.mark.parametrize(
    "step",
    [
        lambda key, grid: jax.jit(lambda u: abs(jnp.diff(jnp.sin(grid * u))).max())(
            random.uniform(key)
        ),
        lambda key, grid: jax.jit(lambda i: jnp.cumsum(grid.astype(int) ^ i)[-1])(
            random.randint(key, (), 0, 9)
        ),
        lambda key, grid: jax.jit(lambda i: jnp.roll(grid.astype(int) ^ i, 1).max())(
            random.randint(key, (), 0, 9)
        ),
        lambda key, grid: keyrng.categorical(key, grid, temperature=random.uniform(key) + 1),
        keyrng.categorical,
    ],
    ids=["floats", "running sum", "integers", "scaled picks", "picks"],
)
def test_a_small_result_by_way_of_a_large_array_takes_no_more_memory(backend, step):
    def scratch():
        program = jax.jit(lambda keys, grid: lax.map(lambda key: step(key, grid), keys))
        lowered = program.lower(random.split(KEY, 512), jnp.ones(10**5))
        return lowered.compile().memory_analysis().temp_size_in_bytes

    with keyrng.backend(backend):
        without = scratch()
        keyrng.accelerate()
        assert scratch() <= without + planning.MOST_BYTES


@pytest.mark.thorough
def test_unrolled_steps_do_not_hold_their_large_arrays_together(plans):
    def program(key):
        def step(key, _):
            key, subkey = random.split(key)
            return key, abs(jnp.diff(jnp.sin(jnp.arange(1e5) * random.uniform(subkey)))).max()

        return lax.scan(step, key, length=66, unroll=4)

    def scratch():
        return jax.jit(program).lower(KEY).compile().memory_analysis().temp_size_in_bytes

    without = scratch()
    keyrng.accelerate()
    assert scratch() <= without + planning.MOST_BYTES and plans


@pytest.mark.thorough
@pytest.mark.parametrize("devices", [1, 4])
@pytest.mark.parametrize("by", ["shard_map", "pmap"])
def test_chains_on_their_own_devices_draw_ahead(plans, by, devices):
    def chain(key):
        def loss(weight):
            def step(x, key):
                return x * weight * random.bernoulli(key, 0.99), random.bits(key)

            return lax.scan(step, weight, random.split(key, 100))

        return jax.grad(loss, has_aux=True)(1 + random.uniform(key) / 100)

    own, keys = jax.devices("cpu")[:devices], random.split(KEY, devices)
    specs = {"in_specs": jax.P("x"), "out_specs": jax.P("x")}
    if by == "pmap":
        program = jax.pmap(chain)
    else:
        program = jax.jit(jax.shard_map(jax.vmap(chain), mesh=jax.sharding.Mesh(own, "x"), **specs))
    expected = program(keys)
    keyrng.accelerate()
    jax.tree.map(assert_same, program(keys), expected)
    assert plans


@pytest.mark.thorough
def test_values_in_host_memory_are_left_to_jax(plans):
    def loss(weight, keys):
        policy = jax.checkpoint_policies.save_and_offload_only_these_names(
            names_which_can_be_saved=[],
            names_which_can_be_offloaded=["x"],
            offload_src="device",
            offload_dst="pinned_host",
        )

        def step(x, key):
            return jnp.sin(checkpoint_name(x * weight, "x")) + random.normal(key), None

        return lax.scan(jax.checkpoint(step, policy=policy), weight, keys)[0]

    def over(keys, rows):
        def step(x, each):
            row = jax.device_put(each[1], jax.memory.Space.Device)
            return x + row * random.normal(each[0]), each[1]

        return lax.scan(step, 0.0, (keys, rows))

    keys, device = random.split(KEY, 40), jax.devices("cpu")[0]
    on_host = jax.NamedSharding(
        jax.sharding.Mesh([device], "x"), jax.P(), memory_kind="pinned_host"
    )
    assert_as_without(jax.grad(loss), 0.5, keys)
    assert_as_without(over, keys, jax.device_put(jnp.arange(40.0), on_host))
    assert not plans


@pytest.mark.parametrize("samplers", [False, True])
def test_a_reduction_keeps_its_nans(samplers):
    def largest_log(key):
        return jnp.log(random.normal(key, (100,)) + 2.3).max()

    keys = random.split(KEY, 64)
    keyrng.accelerate(samplers=samplers)
    expected = [np.isnan(jax.jit(largest_log)(key)) for key in keys]
    assert 16 < sum(expected) < 64
    assert np.isnan(lax.map(largest_log, keys)).tolist() == expected


ROUNDING = {
    "wald": lambda key: random.wald(key, 1.3, (3,)),
    "maxwell": lambda key: random.maxwell(key, (20,)),
    "wald far out": lambda key: random.wald(key, 3000.0, (3,)),
    "bounds": lambda key: random.uniform(key, (3,), minval=0.1, maxval=1.1),
    "bounds by element": lambda key: random.uniform(
        key, (3,), minval=np.float32([0.1, 0.2, 0.3]), maxval=np.float32([1.1, 1.2, 1.3])
    ),
    "scaled": lambda key: 0.3 * random.normal(key, (5,)) / 7 + 0.1,
    "half": lambda key: random.normal(key, (5,), jnp.bfloat16).astype(np.float32) * 1.1,
    "log of exp": lambda key: jnp.log(jnp.exp(50 * random.normal(key))),
    "key from a float": lambda key: random.bits(
        random.fold_in(key, (random.uniform(key) / 3 * 1e7).astype(np.uint32))
    ),
}


@pytest.mark.thorough
@pytest.mark.last_bits
@pytest.mark.parametrize("name", ROUNDING)
def test_floats_that_could_round_otherwise_keep_their_bits(plans, name):
    keys = random.split(KEY, 300)
    expected = lax.map(ROUNDING[name], keys)
    keyrng.accelerate()
    assert_same(lax.map(ROUNDING[name], keys), expected)
    assert plans


@pytest.mark.parametrize(
    "state",
    [
        lambda: lax.rng_uniform(0.0, 1.0, ()),
        lambda: jax.pure_callback(lambda: np.float32(next(COUNTER)), np.float32(0)),
    ],
    ids=["rng_uniform", "callback"],
)
def test_state_without_an_input_is_read_in_each_step(plans, state):
    def draws():
        return host(lax.map(lambda key: jnp.maximum(random.uniform(key) - 1, state()), keys))

    keys = random.split(KEY, 40)
    without = len(set(draws()))
    keyrng.accelerate()
    assert len(set(draws())) == without and plans
