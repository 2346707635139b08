"""Parameters reach the kernels with strides, so a broadcast takes no memory."""

import functools

import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import keyrng
from keyrng._src.backends.primitive import draw
from keyrng._src.backends.request import Request
from keyrng._src.generators import PHILOX
from keyrng._src.laws.integers import RANDINT
from tests.support import assert_same

SHAPE = (2048, 2048)
SAMPLERS = {
    "bernoulli": lambda key, p: keyrng.bernoulli(key, p, SHAPE),
    "binomial": lambda key, p: keyrng.binomial(key, 100, p, SHAPE),
}


def sharding(*spec):
    return NamedSharding(Mesh(np.reshape(jax.devices("cpu"), (2, 2)), ("x", "y")), P(*spec))


@pytest.mark.parametrize("how", ["plain", "vmap over keys", "vmap over both", "sharded"])
@pytest.mark.parametrize("shape", [(2048, 1), (1, 2048)], ids=str)
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_broadcast_parameter_takes_no_scratch(name, shape, how):
    sampler, key, p = SAMPLERS[name], keyrng.key(0), np.full(shape, 0.3, np.float32)
    if how == "vmap over keys":
        sampler, key = jax.vmap(sampler, (0, None)), keyrng.split(key, 3)
    elif how == "vmap over both":
        sampler, key, p = jax.vmap(sampler), keyrng.split(key, 3), np.stack([p] * 3)
    options = {"out_shardings": sharding("x", "y")} if how == "sharded" else {}
    with keyrng.backend("native"):
        compiled = jax.jit(sampler, **options).lower(key, p).compile()
    memory = compiled.memory_analysis()
    # With no consumer to fuse into, joining the cuts copies the result, whatever the parameters.
    result_copy = memory.output_size_in_bytes if how == "sharded" else 0
    assert memory.temp_size_in_bytes - result_copy < 10**6


def check_broadcast(axes, **options):
    """Each axis has a size, and says whether the parameter varies along it. The first is of keys.

    With a span of 0, `randint` gives back its lowest value.
    """
    sizes, shape = [size for size, _ in axes], [size if varies else 1 for size, varies in axes]
    lowest = np.arange(np.prod(shape), dtype=np.uint32).reshape(shape)
    request = Request(RANDINT, PHILOX, tuple(sizes[1:]), np.dtype(np.uint32), "native")
    keys, starts = np.zeros((sizes[0], 4), np.uint32), np.zeros((1, 2), np.uint32)
    values = jax.jit(functools.partial(draw, request), **options)(
        keys, starts, lowest, np.uint32(0)
    )
    assert_same(values, np.broadcast_to(lowest, sizes))


def axes_of(sizes, **limits):
    axes = st.lists(st.tuples(st.sampled_from(sizes), st.booleans()), **limits)
    return axes.filter(lambda axes: np.prod([size for size, _ in axes]) < 10**6)


@hypothesis.given(axes_of([1, 2, 3, 17, 300, 1500], min_size=1, max_size=5))
@hypothesis.example([(2, axis % 2 == 0) for axis in range(6)])
@hypothesis.example([(2, axis % 2 == 0) for axis in range(7)])
def test_each_element_reads_its_own_entry(axes):
    check_broadcast(axes)


@hypothesis.settings(max_examples=10)
@hypothesis.given(axes_of([2, 4, 6, 40], min_size=3, max_size=5), st.permutations(["x", "y", None]))
@hypothesis.example([(8, axis % 2 == 0) for axis in range(6)], [None, "x", "y"])
def test_each_element_of_a_shard_reads_its_own_entry(axes, spec):
    check_broadcast(axes, out_shardings=sharding(*spec))
