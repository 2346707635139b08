"""Sharded draws: the same values, made by each device for its own shard, with no collectives."""

import math
import re

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import keyrng
from tests.support import assert_same, run_python

pytestmark = pytest.mark.one_generator

COLLECTIVES = "all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter"
SHAPE = (24, 200)
SPECS = [P("x"), P(None, "y"), P("x", "y"), P("y", "x"), P(("x", "y")), P(None, ("y", "x"))]
AXIS_TYPES = {"auto": AxisType.Auto, "explicit": AxisType.Explicit}


def make_mesh(*kinds):
    types = tuple(AXIS_TYPES[kind] for kind in kinds)
    return jax.make_mesh((2, 2), ("x", "y"), types, devices=jax.devices("cpu")[:4])


def largest_array(text):
    sizes = re.findall(r"\b(?:pred|[suf]\d+)\[([\d,]+)\]", text)
    return max(math.prod(map(int, size.split(","))) for size in sizes)


def assert_sharded(function, arguments, expected, sharding, native=True):
    """Reads the program that each device runs, then runs it."""
    compiled = function.lower(*arguments).compile()
    text = compiled.as_text()
    assert not re.search(COLLECTIVES, text)
    assert ('custom_call_target="keyrng_draw"' in text) == native
    result = compiled(*arguments)
    words = (
        result.dtype.itemsize // 4
        if jax.dtypes.issubdtype(result.dtype, jax.dtypes.prng_key)
        else 1
    )
    assert largest_array(text) <= math.prod(sharding.shard_shape(result.shape)) * words
    assert result.sharding.is_equivalent_to(sharding, result.ndim)
    assert_same(result, expected)


@pytest.mark.parametrize("spec", SPECS, ids=str)
@pytest.mark.parametrize("kind", AXIS_TYPES)
def test_out_sharding(key, kind, spec):
    mesh, expected = make_mesh(kind, kind), keyrng.normal(key, SHAPE)
    with jax.set_mesh(mesh):
        draw = jax.jit(lambda key: keyrng.normal(key, SHAPE, out_sharding=spec))
        assert_sharded(draw, [key], expected, NamedSharding(mesh, spec))


@pytest.mark.parametrize(
    "kinds", [("auto", "auto"), ("explicit", "explicit"), ("auto", "explicit")]
)
def test_a_named_sharding_needs_no_mesh_in_force(key, kinds):
    sharding = NamedSharding(make_mesh(*kinds), P("x", "y"))
    values = keyrng.uniform(key, SHAPE, out_sharding=sharding)
    assert values.sharding.is_equivalent_to(sharding, 2)
    assert_same(values, keyrng.uniform(key, SHAPE))


@pytest.mark.parametrize("setting", ["auto", "jnp"])
@pytest.mark.parametrize("spec", SPECS[:3], ids=str)
def test_out_shardings_of_jit(key, spec, setting):
    def draw(key):
        return keyrng.randint(key, SHAPE, 0, 1000, offset=2**32 - 999)

    sharding, expected = NamedSharding(make_mesh("auto", "auto"), spec), draw(key)
    with keyrng.backend(setting):
        sharded = jax.jit(draw, out_shardings=sharding)
        assert_sharded(sharded, [key], expected, sharding, native=setting == "auto")


def test_a_constraint_on_a_middle_axis(key):
    shape, sharding = (
        (3, 8, 5, 6),
        NamedSharding(make_mesh("auto", "auto"), P(None, "x", None, "y")),
    )
    draw = jax.jit(lambda key: jax.lax.with_sharding_constraint(keyrng.bits(key, shape), sharding))
    assert_sharded(draw, [key], jax.random.bits(key, shape), sharding)


@pytest.mark.parametrize("kind", AXIS_TYPES)
def test_sharded_parameters(key, kind):
    mesh, p = make_mesh(kind, kind), np.random.default_rng(0).random(SHAPE, np.float32)
    sharding, expected = NamedSharding(mesh, P("x", "y")), keyrng.bernoulli(key, p)
    with jax.set_mesh(mesh):
        arguments = key, jax.device_put(p, sharding)
        assert_sharded(jax.jit(keyrng.bernoulli), arguments, expected, sharding)


@pytest.mark.parametrize("kind", AXIS_TYPES)
@pytest.mark.parametrize(
    "use", [lambda key: keyrng.uniform(key, (50,)), keyrng.split], ids=["uniform", "split"]
)
def test_sharded_keys_under_vmap(key, kind, use):
    mesh, keys = make_mesh(kind, kind), keyrng.split(key, 96)
    sharding, expected = NamedSharding(mesh, P(("x", "y"))), jax.vmap(use)(keys)
    with jax.set_mesh(mesh):
        assert_sharded(jax.jit(jax.vmap(use)), [jax.device_put(keys, sharding)], expected, sharding)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "use",
    [
        lambda key, x: keyrng.permutation(key, x),
        lambda key, x: keyrng.choice(key, x, (4,), p=x),
        lambda key, x: keyrng.categorical(key, x),
    ],
    ids=["permutation", "choice", "categorical"],
)
def test_samplers_that_gather_take_explicit_axes(use):
    keys, x = keyrng.split(keyrng.key(0), 4), np.arange(40, dtype=np.float32) / 9
    over_keys = jax.vmap(use, (0, None))
    expected = np.asarray(over_keys(keys, x))
    with jax.set_mesh(make_mesh("explicit", "explicit")):
        assert_same(over_keys(jax.device_put(keys, P("x")), x), expected)
        assert_same(use(keys[0], jax.device_put(x, P("y"))), expected[0])


@pytest.mark.parametrize("kind", AXIS_TYPES)
@pytest.mark.parametrize("axes", [("x", "y"), ("x",)], ids=["whole", "partial"])
def test_shard_map_with_offsets(key, kind, axes):
    # JAX itself gathers whatever leaves a partial shard_map sharded along an explicit axis.
    mesh, expected = make_mesh(kind, "auto"), keyrng.normal(key, SHAPE)
    rows, inner = SHAPE[0] // 2 ** len(axes), None if len(axes) == 2 else P(None, "y")

    @jax.shard_map(mesh=mesh, in_specs=P(), out_specs=P(axes), axis_names=set(axes))
    def draw(key):
        offset = jax.lax.axis_index(axes) * rows * SHAPE[1]
        return keyrng.normal(key, (rows, SHAPE[1]), offset=offset, out_sharding=inner)

    with jax.set_mesh(mesh):
        sharding = NamedSharding(mesh, P(axes) if inner is None else P("x", "y"))
        assert_sharded(jax.jit(draw), [key], expected, sharding)


def test_a_shape_that_does_not_divide(key):
    shape, sharding = (101, 99), NamedSharding(make_mesh("auto", "auto"), P(("x", "y")))

    def padded(key):
        values = jax.lax.with_sharding_constraint(keyrng.bits(key, shape), sharding)
        return jax.lax.pad(values, np.uint32(0), [(0, 3, 0), (0, 0, 0)])

    compiled = jax.jit(padded, out_shardings=sharding).lower(key).compile()
    assert largest_array(compiled.as_text()) < math.prod(shape)
    assert_same(np.asarray(compiled(key))[:101], jax.random.bits(key, shape))


@pytest.mark.thorough
def test_two_processes():
    """The example checks its shards against draws of its own, and reads its compiled program."""
    lines = run_python("examples/two_processes.py").stdout.splitlines()
    reports = sorted(line for line in lines if line.startswith("process"))
    assert reports == [
        f"process {number}: 2 shards of (2048, 2048) equal the unsharded values; "
        "native kernel: True; collectives: False"
        for number in range(2)
    ]
