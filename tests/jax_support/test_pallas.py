"""Inside a Pallas kernel, a tile gets the values of the same draw made outside."""

import importlib.util
import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

import keyrng
from keyrng._src.laws.platform import lowering_for
from tests.support import ROOT, assert_same

ROWS, COLUMNS = TILE = (64, 128)
WHOLE = (2 * ROWS, COLUMNS)
SEED = np.int32([-5])


def main_draws(key, shape, offset):
    return [
        keyrng.bits(key, shape, offset=offset),
        keyrng.uniform(key, shape, minval=-2, maxval=2.0, offset=offset),
        keyrng.normal(key, shape, offset=offset),
        keyrng.bernoulli(key, 0.3, shape, offset=offset).astype(np.int32),
        keyrng.randint(key, shape, -3, 10**9, offset=offset),
    ]


def other_draws(key, shape, offset):
    return [
        keyrng.uniform(key, shape, offset=offset),
        keyrng.uniform(key, shape, jnp.bfloat16, 10, 11, offset=offset),
        keyrng.normal(key, shape, mode="high", offset=offset),
        keyrng.bernoulli(key, 0.3, shape, "high", offset=offset).astype(np.int32),
    ]


def derived_key(seed, impl):
    return keyrng.fold_in(keyrng.fold_in(keyrng.key(seed, impl), "layer"), seed)


def whole_draws(draws, impl):
    return jax.jit(lambda seed: draws(derived_key(seed, impl), WHOLE, 0))


def tiled_draws(draws, impl, seed_space=None, **options):
    def kernel(seed_ref, *out_refs):
        values = draws(derived_key(seed_ref[0], impl), TILE, pl.program_id(0) * ROWS * COLUMNS)
        for ref, tile in zip(out_refs, values, strict=True):
            ref[...] = tile

    outputs = whole_draws(draws, impl).eval_shape(SEED[0])
    return pl.pallas_call(
        kernel,
        [jax.ShapeDtypeStruct(WHOLE, output.dtype) for output in outputs],
        grid=(2,),
        in_specs=[pl.BlockSpec(memory_space=seed_space)],
        out_specs=[pl.BlockSpec(TILE, lambda i: (i, 0))] * len(outputs),
        **options,
    )


all_draws = pytest.mark.parametrize(
    "draws", [main_draws, pytest.param(other_draws, marks=pytest.mark.thorough)]
)


@pytest.mark.thorough
@pytest.mark.one_generator
@all_draws
def test_tiles_equal_the_draw_made_outside(draws, impl):
    tiled = tiled_draws(draws, impl, interpret=True)(SEED)
    jax.tree.map(assert_same, list(tiled), whole_draws(draws, impl)(SEED[0]))


def lower(function, platform):
    """As on a machine whose default backend is that platform."""
    with lowering_for(platform):
        return jax.jit(function).trace(SEED).lower(lowering_platforms=(platform,)).as_text()


@all_draws
def test_lowers_for_tpu(draws, impl):
    assert "tpu_custom_call" in lower(tiled_draws(draws, impl, pltpu.SMEM), "tpu")


@pytest.mark.thorough
@pytest.mark.skipif(
    importlib.util.find_spec("jax.experimental.pallas.triton") is None,
    reason="this JAX has no Triton backend",
)
@all_draws
def test_lowers_for_triton(draws, impl):
    from jax.experimental.pallas import triton

    call = tiled_draws(draws, impl, compiler_params=triton.CompilerParams())
    assert "triton" in lower(call, "cuda")


@pytest.mark.thorough
@pytest.mark.one_generator
def test_lowers_for_mosaic_gpu(impl):
    def kernel(seed_ref, out_ref):
        first_row = jax.lax.axis_index("tiles") * ROWS
        words = [seed_ref[0]] * (keyrng.key_dtype(impl).itemsize // 4)
        key = keyrng.fold_in(keyrng.wrap_key_data(words, impl), "layer")
        total = sum(tile.astype(np.float32) for tile in main_draws(key, TILE, first_row * COLUMNS))
        total += keyrng.uniform(keyrng.key(seed_ref[0], impl), TILE)
        out_ref[pl.ds(first_row, ROWS), :] = plgpu.layout_cast(total, plgpu.Layout.WGMMA)

    call = plgpu.kernel(
        kernel,
        out_type=jax.ShapeDtypeStruct(WHOLE, np.float32),
        grid=(2,),
        grid_names=("tiles",),
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Warpgroup),
    )
    with jax.numpy_dtype_promotion("standard"):
        assert "mosaic_gpu" in lower(call, "cuda")


def interpreted(body, like, *inputs):
    """The result of `body(*input refs)`, computed in one interpreted kernel."""

    def kernel(*refs):
        refs[-1][...] = body(*refs[:-1])

    output = jax.ShapeDtypeStruct(like.shape, like.dtype)
    return pl.pallas_call(kernel, output, interpret=True)(*inputs)


@pytest.mark.one_generator
def test_keys_reach_a_kernel_in_every_way(key, impl):
    words = keyrng.key_data(key)
    expected = keyrng.bits(key, (8,), offset=2**40)

    def body(words_ref):
        inside = keyrng.wrap_key_data(words_ref[...], impl)
        keys = [
            key,
            inside,
            keyrng.key(2026, impl),
            keyrng.wrap_key_data(keyrng.key_data(inside), impl),
            keyrng.wrap_key_data([words_ref[i] for i in range(len(words))], impl),
            jax.lax.fori_loop(0, 2, lambda _, carried: carried, inside),
        ]
        return jnp.stack([keyrng.bits(each, (8,), offset=2**40) for each in keys])

    expected = jnp.stack([expected] * 6)
    assert_same(interpreted(body, expected, words), expected)


def test_a_tile_narrower_than_its_array_takes_an_offset_per_row():
    key, chances = keyrng.key(3), np.linspace(0, 1, 32, dtype=np.float32)
    expected = keyrng.bernoulli(key, chances, (16, 32))[8:, 16:].astype(np.int32)

    def body(words_ref, chances_ref):
        key, p = keyrng.wrap_key_data(words_ref[...]), chances_ref[16:]
        offsets = (8 + jnp.arange(8)) * 32 + 16
        return jax.vmap(lambda start: keyrng.bernoulli(key, p, offset=start))(offsets).astype("i4")

    assert_same(interpreted(body, expected, keyrng.key_data(key), chances), expected)


def test_the_dropout_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "pallas_dropout.py"), run_name="__main__")
    assert "same gradient: True" in capsys.readouterr().out
