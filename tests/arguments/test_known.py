"""Which values the shared checks read, and how they are switched off."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import keyrng
from keyrng._src.arguments import as_exact_dtype, as_real, extremes, narrowed, unchecked_values
from tests.support import assert_same


def test_unchecked_values_act_as_traced_ones_and_are_not_remembered():
    key = keyrng.key(0)
    with unchecked_values():
        assert np.isnan(keyrng.uniform(key, minval=2.0, maxval=1.0))
        assert keyrng.bernoulli(key, 1.5)
        assert keyrng.randint(key, (), 5, 4) == 5
    with pytest.raises(ValueError, match="minval"):
        keyrng.uniform(key, minval=2.0, maxval=1.0)
    with pytest.raises(ValueError, match="p must"):
        keyrng.bernoulli(key, 1.5)


def spread(values):
    mesh = jax.sharding.Mesh(jax.devices("cpu"), "x")
    return jax.device_put(values, jax.NamedSharding(mesh, jax.P("x")))


@pytest.mark.parametrize("bad", [np.nan, -1.0])
@pytest.mark.parametrize("size", [4, 32, 36])
@pytest.mark.parametrize("make", [jnp.asarray, lambda x: jnp.asarray(x, jnp.bfloat16), spread])
def test_a_bad_element_is_found_wherever_it_lies(make, size, bad):
    key = keyrng.key(0)
    for place in 0, size // 2, size - 1:
        values = np.full(size, 0.5, np.float32)
        values[place] = bad
        with pytest.raises(ValueError, match="p must"):
            keyrng.binomial(key, 10, make(values))
        with pytest.raises(ValueError, match="a must"):
            keyrng.gamma(key, make(values))


@pytest.mark.gpu
def test_an_array_on_an_accelerator_is_not_read_back():
    key, bound = jax.device_put((keyrng.key(0), np.float32(np.inf)), jax.devices("gpu")[0])
    with jax.transfer_guard_device_to_host("disallow_explicit"):
        draw = keyrng.uniform(key, minval=bound, maxval=bound)
    assert np.isnan(draw)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.float64])
def test_extremes_do_not_hide_nan(dtype):
    assert extremes(np.array([3, -1, 2], dtype)) == (-1, 3)
    assert np.isnan(extremes(np.array([3, np.nan, 2], dtype))).all()
    assert extremes(np.zeros(0, dtype)) is None


def test_unusual_arrays_become_common_ones():
    assert_same(as_real(np.array([1.5], ">f4"), "x"), np.float64([1.5]))
    assert_same(as_real(np.array([3], ">i4"), "x"), np.int32([3]))
    assert_same(as_real(np.longdouble(2), "x"), np.float64(2))
    with pytest.raises(TypeError, match="x must be a real number"):
        as_real(np.timedelta64(1, "s"), "x")


def test_float8_overflows_to_its_largest_value_if_it_has_no_infinity():
    large = jnp.array([1e9, -np.inf])
    assert narrowed(large, np.dtype(jnp.float8_e4m3fn)).tolist() == [448, -448]
    assert narrowed(large, np.dtype(jnp.float8_e5m2)).tolist() == [np.inf, -np.inf]


def test_an_exact_dtype_is_never_narrowed():
    with pytest.raises(ValueError, match="needs 64-bit mode"):
        as_exact_dtype("float64", (np.dtype(np.float64),), float)
