"""accelerate() changes how jax.random runs, and none of its results."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding

import keyrng
from keyrng._src.keys.jax_primitives import PARAMETERS
from tests.acceleration.calls import CALLS, GAMMA_RELATIVES, SHAPE
from tests.support import assert_same, host, jax_samplers, run_python


def uses_kernel(function, *arguments):
    return "@keyrng_draw" in jax.jit(function).lower(*arguments).as_text()


def normal(key):
    return jax.random.normal(key, (1000,))


def on_and_off(compute):
    plain = compute()
    keyrng.accelerate()
    jax.tree.map(assert_same, compute(), plain)


def test_every_sampler_is_listed():
    assert set(jax_samplers()) <= CALLS.keys()


@pytest.mark.thorough
@pytest.mark.parametrize(
    "names",
    [CALLS.keys() - GAMMA_RELATIVES, pytest.param(GAMMA_RELATIVES, marks=pytest.mark.thorough)],
)
def test_every_sampler_gives_the_same_values(names):
    def draw(name):
        sampler = getattr(jax.random, name)
        shape = {"shape": SHAPE} if name != "permutation" else {}
        return jax.jit(lambda key: sampler(key, **CALLS[name], **shape))(jax.random.key(3))

    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        on_and_off(lambda: {name: draw(name) for name in names})


def test_every_width_size_and_batch_gives_the_same_values(x64):
    @jax.jit
    def derive(key):
        keys, data = jax.random.split(key, (5, 7)), jnp.arange(35, dtype=np.uint32).reshape(5, 7)
        return (
            [jax.random.bits(key, (n,), f"uint{w}") for w in (8, 16, 32, 64) for n in (0, 3, 9999)],
            jax.vmap(jax.vmap(lambda key: jax.random.uniform(key, (3,))), 1)(keys),
            jax.vmap(jax.vmap(jax.random.split))(keys),
            jax.vmap(jax.vmap(jax.random.fold_in))(keys, data),
            jax.vmap(jax.vmap(jax.random.fold_in, (0, None)), (None, 0))(keys[0], data[:, 0]),
            jax.random.fold_in(key, 2**32 - 1),
            normal(jax.random.key_data(key)),
        )

    on_and_off(lambda: derive(jax.random.key(4)))


def test_functions_jitted_earlier_follow_the_switch():
    jitted, key = jax.jit(normal), jax.random.key(0)
    for enabled in (False, True, True, False, False, True):
        keyrng.accelerate(enabled)
        jitted(key)
        assert ("@keyrng_draw" in jitted.lower(key).as_text()) == enabled


def test_importing_changes_nothing_and_switching_off_restores_it():
    script = """
import jax
def program():
    return jax.jit(lambda key: jax.random.normal(key, (999,))).lower(jax.random.key(0)).as_text()
before = program()
import keyrng
jax.clear_caches()
print(program() == before)
for enabled in True, False:
    keyrng.accelerate(enabled)
    print(program() == before)
"""
    assert run_python("-c", script).stdout.split() == ["True", "False", "True"]


@pytest.mark.thorough
def test_what_it_cannot_serve_is_left_to_jax():
    def compute():
        with jax.threefry_partitionable(False):
            assert not uses_kernel(normal, key)
            old_layout = jax.jit(normal)(key), jax.jit(jax.random.split)(key)
        assert not uses_kernel(normal, other)
        return old_layout, jax.jit(normal)(other)

    key, other = jax.random.key(0), jax.random.key(0, impl="rbg")
    on_and_off(compute)
    assert uses_kernel(normal, key)
    for_tpu = jax.jit(normal).trace(key).lower(lowering_platforms=("tpu",))
    assert "keyrng" not in for_tpu.as_text()
    exported = jax.export.export(jax.jit(normal))(key)
    assert "@keyrng_draw" not in exported.mlir_module()
    assert_same(exported.call(key), normal(key))


def test_an_unknown_parameter_is_left_to_jax(monkeypatch):
    # As if `shape` had come with a JAX that keyrng has not seen.
    monkeypatch.setitem(PARAMETERS, "random_bits", {"bit_width"})
    on_and_off(lambda: normal(jax.random.key(0)))
    assert not uses_kernel(normal, jax.random.key(0))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_sharded_programs_stay_sharded(kind):
    mesh = jax.make_mesh((4,), ("x",), (kind,), devices=jax.devices("cpu")[:4])
    key, spec = jax.random.key(0), jax.P(None, "x")
    expected = host(jax.random.uniform(key, (30, 400)))
    typed = spec if kind == AxisType.Explicit else None
    draw = jax.jit(
        lambda key: jax.random.uniform(key, (30, 400), out_sharding=typed),
        out_shardings=NamedSharding(mesh, spec),
    )
    keyrng.accelerate()
    with jax.set_mesh(mesh):
        program = draw.lower(key).compile().as_text()
        assert_same(draw(key), expected)
    assert 'custom_call_target="keyrng_draw"' in program
    assert not re.search(r"all-gather|all-reduce|all-to-all|collective-|\[30,400\]", program)


def test_bad_input():
    with pytest.raises(TypeError, match="enabled must be True or False"):
        keyrng.accelerate("off")
    with pytest.raises(TypeError, match="samplers must be True or False"):
        keyrng.accelerate(samplers=["gamma"])
