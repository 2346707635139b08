"""The core samplers under JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keyrng
from tests.support import assert_close, assert_same, host, run_python

pytestmark = pytest.mark.one_generator


def draw_all(key, shape=(5,), level=np.float32(0.25), offset=0):  # noqa: B008
    """Every core sampler, with `level` as the parameter of those that have one."""
    top = (jnp.asarray(level) * 100).astype(np.int32) + 1
    return {
        "bits": keyrng.bits(key, shape, "uint32", offset=offset),
        "uniform": keyrng.uniform(key, shape, "float32", level, 2, offset=offset),
        "normal": keyrng.normal(key, shape, "float32", offset=offset),
        "bernoulli": keyrng.bernoulli(key, level, shape, offset=offset),
        "randint": keyrng.randint(key, shape, 0, top, "int32", offset=offset),
    }


def assert_all_match(actual, expected):
    for name, values in expected.items():
        (assert_close if name in ("uniform", "normal") else assert_same)(actual[name], values)


def stacked(results):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *results)


@pytest.mark.thorough
def test_jit_and_x64_change_nothing(key, backend):
    expected = draw_all(key)
    assert_all_match(jax.jit(draw_all)(key), expected)
    with jax.enable_x64(True):
        assert_all_match(jax.jit(draw_all)(key), expected)


def test_disable_jit_changes_nothing(key):
    expected = draw_all(key)
    with jax.disable_jit():
        assert_all_match(draw_all(key), expected)


def test_default_dtypes_follow_x64(key):
    def dtypes():
        draws = keyrng.bits(key), keyrng.uniform(key), keyrng.randint(key, (), 0, 2)
        return [values.dtype.name for values in (*draws, keyrng.normal(key, (), float))]

    assert dtypes() == ["uint32", "float32", "int32", "float32"]
    with jax.enable_x64(True):
        assert dtypes() == ["uint64", "float64", "int64", "float64"]


@pytest.mark.thorough
def test_nested_vmap_equals_loops(key, backend):
    keys, levels, offsets = keyrng.split(key, 3), np.float32([0.1, 0.6]), np.int32([0, 7])

    def one(key, level, offset):
        return draw_all(key, level=level, offset=offset)

    single = jax.jit(one)
    expected = stacked(
        [stacked([single(k, *pair) for pair in zip(levels, offsets, strict=True)]) for k in keys]
    )
    keys_outside = jax.vmap(jax.vmap(one, (None, 0, 0)), (0, None, None))
    keys_inside = jax.vmap(jax.vmap(one, (0, None, None)), (None, 0, 0), out_axes=1)
    both = jax.vmap(jax.vmap(one, (0, 0, None)), (1, 1, 0), out_axes=1)
    assert_all_match(jax.jit(keys_outside)(keys, levels, offsets), expected)
    assert_all_match(jax.jit(keys_inside)(keys, levels, offsets), expected)
    tiled = jnp.stack([keys, keys], 1), np.stack([levels] * 3)
    assert_all_match(jax.jit(both)(*tiled, offsets), expected)


def test_vmap_is_one_kernel_call(key):
    with keyrng.backend("native"):
        lowered = jax.jit(jax.vmap(jax.vmap(keyrng.normal))).lower(keyrng.split(key, (50, 60)))
    assert lowered.as_text().count("@keyrng_draw") == 1
    assert "while" not in lowered.as_text()


def test_empty_batches_and_shapes(key, backend):
    assert jax.vmap(lambda key: keyrng.normal(key, (3,)))(keyrng.split(key, 0)).shape == (0, 3)
    assert {values.shape for values in draw_all(key, (2, 0)).values()} == {(2, 0)}


def test_scan_and_cond(key, backend):
    def step(key, is_drawn):
        key, subkey = keyrng.split(key)
        zeros = lambda key: jax.tree.map(jnp.zeros_like, draw_all(key))  # noqa: E731
        return key, jax.lax.cond(is_drawn, draw_all, zeros, subkey)

    _, actual = jax.lax.scan(step, key, np.array([False, True]))
    expected = draw_all(keyrng.split(keyrng.split(key)[0])[1])
    assert_all_match(jax.tree.map(lambda values: values[1], actual), expected)


@given(offset=st.integers(0, 90))
def test_an_offset_continues_a_draw(key, offset):
    whole = draw_all(key, (4, 25))
    expected = jax.tree.map(lambda values: host(values).ravel()[offset : offset + 5], whole)
    assert_all_match(draw_all(key, offset=offset), expected)


def test_parameters_broadcast(key, backend):
    levels = np.float32([[0.1], [0.9]])
    actual = draw_all(key, (2, 5), levels)
    assert_all_match(actual, stacked([draw_all(key, (5,), levels[i, 0], 5 * i) for i in (0, 1)]))


@pytest.mark.parametrize("wrap", [lambda function: function, jax.checkpoint])
def test_gradients(key, backend, wrap):
    def loss(low, high, scale):
        noise = keyrng.normal(key, (99,)) * scale
        kept = keyrng.bernoulli(key, jax.nn.sigmoid(scale), (99,))
        return (
            keyrng.uniform(key, (99,), minval=low, maxval=high) + noise * jnp.float32(kept)
        ).sum()

    unit = host(keyrng.uniform(key, (99,)))
    kept_noise = host(keyrng.normal(key, (99,)))[host(keyrng.bernoulli(key, 0.5, (99,)))]
    gradient = jax.jit(jax.grad(wrap(loss), (0, 1, 2)))(-1.0, 3.0, 0.0)
    np.testing.assert_allclose(gradient, [(1 - unit).sum(), unit.sum(), kept_noise.sum()], 1e-5)


@pytest.mark.thorough
def test_export_with_symbolic_shapes(key):
    def noise_like(words, x):
        key = keyrng.wrap_key_data(words, impl)
        return draw_all(keyrng.split(key, x.shape[0] + 1)[1], x.shape)

    impl, words = keyrng.key_impl(key), keyrng.key_data(key)
    symbolic = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, columns"), np.float32)
    exported = jax.export.export(jax.jit(noise_like))(words, symbolic)
    for shape in [(1, 1), (3, 70)]:
        x = np.zeros(shape, np.float32)
        assert_all_match(exported.call(words, x), noise_like(words, x))


@pytest.mark.thorough
def test_an_export_runs_without_keyrng(tmp_path):
    draw = jax.jit(lambda key: keyrng.bits(key, (1000,)))
    with keyrng.backend("native"):
        exported = jax.export.export(draw, platforms=["cpu", "cuda", "tpu"])(keyrng.key(1))
    (tmp_path / "draw").write_bytes(exported.serialize())
    script = (
        "import sys, jax; draw = jax.export.deserialize(open(sys.argv[1], 'rb').read());"
        "print(draw.call(jax.random.key(1))[-1], 'keyrng' in sys.modules)"
    )
    printed = run_python("-c", script, tmp_path / "draw").stdout
    assert printed.split() == [str(jax.random.bits(jax.random.key(1), (1000,))[-1]), "False"]
