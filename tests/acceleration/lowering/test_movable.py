"""Each primitive that may be drawn ahead gives the same bits for many steps as for one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random

import keyrng
from keyrng._src.acceleration.lowering.draw_ahead import movable
from keyrng._src.jax_support.internals.jaxprs import all_equations
from tests.support import host

pytestmark = [pytest.mark.last_bits, pytest.mark.usefixtures("as_jax_needs")]
STEPS = 512


def on_floats(x, y):
    unary = "abs ceil erf_inv exp expm1 floor is_finite log log1p logistic neg sign sqrt square"
    binary = "add div eq ge gt le lt max min mul ne nextafter sub"
    return [
        *(getattr(lax, name)(x) for name in unary.split()),
        *(getattr(lax, name)(x, y) for name in binary.split()),
        lax.round(x),
        lax.clamp(y, x, jnp.ones_like(x)),
        lax.select(lax.bitcast_convert_type(y, f"int{8 * y.itemsize}") % 2 == 0, x, y),
        x.astype(np.int32),
        lax.bitcast_convert_type(x, np.uint8),
    ]


def on_integers(x, y):
    unary = "abs bitwise_not clz neg population_count sign"
    binary = "add bitwise_and bitwise_or bitwise_xor div max min mul mulhi rem sub"
    shifts = lax.shift_left, lax.shift_right_arithmetic, lax.shift_right_logical
    return [
        *(getattr(lax, name)(x) for name in unary.split()),
        *(getattr(lax, name)(x, y) for name in binary.split()),
        *(shift(x, y % 40) for shift in shifts),
        [x.max(), x.min(), x.sum(), (x > y).any(), (x > y).all(), x.astype(np.float32)],
        random.key_data(random.key(x[0])),
    ]


def rearranged(x, y):
    key = random.clone(random.wrap_key_data(x[:2].astype(np.uint32)))
    return [
        [jnp.stack([x, y]).T.reshape(-1), jnp.concatenate([x, y]), jnp.pad(x, 1), x[::-1], x[y]],
        [lax.dynamic_slice(x, y[:1], (2,)), jnp.split(x, [1]), jnp.unstack(x), jnp.copy(x)],
        [lax.optimization_barrier(x), lax.stop_gradient(x), lax.broadcast(x, (2,))],
        keyrng.key_data(keyrng.split(key)),
    ]


def operands(dtype):
    rng = np.random.default_rng(0)
    if dtype == np.int32:
        return rng.integers(-(2**31), 2**31, (2, STEPS, 3), dtype) >> rng.integers(0, 32, 3, dtype)
    values = rng.normal(size=(2, STEPS, 3)) * 10.0 ** rng.integers(-3, 3, (2, STEPS, 3))
    special = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 1e-40, 3e38], values.shape)
    return np.where(rng.random(values.shape) < 0.1, special, values).astype(dtype)


CASES = [(on_floats, np.float32), (on_integers, np.int32), (rearranged, np.int32)]


@pytest.mark.parametrize(("function", "dtype"), [*CASES, (on_floats, np.float64)])
def test_bits_are_the_same_with_and_without_vmap(function, dtype):
    with jax.enable_x64(dtype == np.float64):
        both = tuple(operands(dtype))
        together = jax.jit(jax.vmap(function))(*both)
        apart = jax.jit(lambda both: lax.map(lambda each: function(*each), both))(both)
    for ours, theirs in zip(*map(jax.tree.leaves, (together, apart)), strict=True):
        np.testing.assert_array_equal(host(ours), host(theirs))


def test_every_listed_primitive_is_tried():
    tried = {
        equation.primitive.name
        for function, dtype in CASES
        for equation in all_equations(jax.make_jaxpr(function)(*operands(dtype)[:, 0]).eqns)
    }
    listed = movable.REARRANGING | movable.ON_INTEGERS | movable.SELECTING | movable.ROUNDING
    # `pvary` changes only a type. The generated loops try it under `shard_map`.
    assert listed - tried == {"pvary"}
