"""What only a real GPU can show of the kernels."""

import jax
import numpy as np
import pytest

import keyrng
from keyrng._src.backends.verification import Comparison
from tests.backends.kernels import every_kernel
from tests.support import assert_same, use_backend

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def on_gpu(on_cpu):
    with use_backend("gpu-native"):
        yield


def with_jnp(function, *arguments):
    with keyrng.backend("jnp"):
        return function(*arguments)


@every_kernel("cuda")
def test_kernel_equals_jnp(law, dtype, generator):
    assert Comparison(law, dtype, generator, size=100_000).mismatch() is None


@pytest.mark.parametrize("shape", [(1, 2**26 + 1), (2**20, 64), (2**21, 5), (2**10, 50_257)])
def test_draws_that_fill_the_gpu(key, shape):
    draw, keys = jax.vmap(lambda key: keyrng.bits(key, shape[1:])), keyrng.split(key, shape[0])
    assert (draw(keys) == with_jnp(draw, keys)).all()


def test_output_beyond_32_bit_indices(key):
    size = 2**32 + 1001
    end = jax.jit(lambda key: keyrng.bits(key, (size,), np.uint8)[size - 2000 :])(key)
    assert_same(end, with_jnp(lambda: keyrng.bits(key, (2000,), np.uint8, offset=size - 2000)))


def test_command_buffer_is_replayed_with_new_keys(key):
    def chain(key):
        return [keyrng.uniform(child, (1000,)) for child in keyrng.split(key, 8)]

    options = {
        "xla_gpu_enable_command_buffer": "FUSION,CUSTOM_CALL",
        "xla_gpu_graph_min_graph_size": 1,
    }
    recorded = jax.jit(chain, compiler_options=options)
    for child in keyrng.split(key, 4):
        jax.tree.map(assert_same, recorded(child), with_jnp(chain, child))
