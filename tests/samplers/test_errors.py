"""Bad input gets an error that names the argument, and untidy input works like the clean form."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import keyrng
from keyrng import bernoulli, bits, fold_in, normal, randint, split, uniform
from tests.support import assert_same

BAD_CALLS = [
    (lambda k: keyrng.key(1.0), TypeError, "seed must be an integer"),
    (lambda k: keyrng.key("1"), TypeError, "seed must be an integer"),
    (lambda k: keyrng.key(None), TypeError, "seed must be an integer"),
    (lambda k: keyrng.key([1, 2]), TypeError, "seed must be a scalar.*vmap"),
    (lambda k: jax.jit(keyrng.key)(1.5), TypeError, "seed must be an integer"),
    (lambda k: keyrng.key(0, "mersenne"), ValueError, 'impl must be .*"philox"'),
    (lambda k: keyrng.key(0, "philox", dtype=k.dtype), ValueError, "impl or dtype"),
    (lambda k: normal(42), TypeError, r"key must be a random key.*keyrng.key\(seed\)"),
    (lambda k: normal((3,), k), TypeError, "shape|key"),
    (lambda k: normal(jnp.zeros(2)), TypeError, "key must be a random key"),
    (lambda k: split(np.zeros(3, np.uint32)), TypeError, "key must be a random key"),
    (lambda k: normal(split(k)), ValueError, "single key.*vmap"),
    (lambda k: split(split(k)), ValueError, "single key.*vmap"),
    (lambda k: fold_in(split(k), 1), ValueError, "single key.*vmap"),
    (lambda k: fold_in(k, 0.2), TypeError, "data must be an integer, a string or bytes"),
    (lambda k: jax.jit(fold_in)(k, 0.2), TypeError, "data must be an integer"),
    (lambda k: fold_in(k, -1), ValueError, "data must lie in"),
    (lambda k: fold_in(k, 2**64), ValueError, "data must lie in"),
    (lambda k: split(k, -1), ValueError, "num must not be negative"),
    (lambda k: split(k, 2.0), TypeError, "num must be made of integers"),
    (lambda k: jax.jit(split)(k, 2), TypeError, "num must be known at trace time"),
    (lambda k: uniform(k, (3, -1)), ValueError, "shape must not be negative"),
    (lambda k: uniform(k, (2**40, 2**40)), ValueError, "shape .* is larger than any array"),
    (lambda k: uniform(k, (1e3,)), TypeError, "shape must be made of integers"),
    (lambda k: uniform(k, (), int), TypeError, "dtype must be one of float16"),
    (lambda k: uniform(k, (), "floaty"), TypeError, "dtype must be one of"),
    (lambda k: bits(k, (), "int32"), TypeError, "dtype must be one of uint8"),
    (lambda k: randint(k, (), 0, 5, float), TypeError, "dtype must be one of int8"),
    (lambda k: uniform(k, minval=2, maxval=1), ValueError, "minval must not exceed maxval"),
    (lambda k: uniform(k, maxval=np.inf), ValueError, "maxval must be finite"),
    (lambda k: uniform(k, (), "float16", 0, 1e6), ValueError, "maxval must be finite in float16"),
    (lambda k: uniform(k, (3,), maxval=[1, 2]), ValueError, "cannot broadcast maxval"),
    (lambda k: uniform(k, minval="0"), TypeError, "minval must be a real number"),
    (lambda k: bernoulli(k, 1.5), ValueError, r"p must lie in \[0, 1\]; got p=1.5"),
    (lambda k: bernoulli(k, [0.5, -0.1]), ValueError, "p must lie in .*-0.1"),
    (lambda k: bernoulli(k, np.nan), ValueError, "p must lie in"),
    (lambda k: jax.jit(lambda k: bernoulli(k, 2))(k), ValueError, "p must lie in"),
    (lambda k: bernoulli(k, mode="best"), ValueError, "mode must be one of"),
    (lambda k: randint(k, (), 5, 4), ValueError, "minval must not exceed maxval"),
    (lambda k: randint(k, (), 0, np.nan), ValueError, "maxval must be a number"),
    (lambda k: uniform(k, 2, None, jnp.r_[0, 3], jnp.r_[1, 2]), ValueError, "minval=3, maxval=2"),
    (lambda k: uniform(k, 2, "float16", 0, jnp.r_[1, 1e6]), ValueError, "maxval must be finite"),
    (lambda k: bits(k, num_streams=3), ValueError, "num_streams must be"),
    (lambda k: bits(k, order="backwards"), ValueError, "order must be"),
    (lambda k: bits(k, offset=jnp.int32(-1)), ValueError, "offset must lie in"),
    (lambda k: fold_in(k, jnp.float32(1)), TypeError, "data must be an integer"),
    (lambda k: keyrng.key_dtype("philox", impl="philox"), ValueError, "not both"),
    (lambda k: bits(k, (2,), offset=2**63 - 1), ValueError, "offset must lie in"),
    (lambda k: bits(k, offset=-1), ValueError, "offset must lie in"),
    (lambda k: bits(k, offset=1.0), TypeError, "offset must be an integer"),
    (lambda k: bits(k, out_sharding="x"), TypeError, "out_sharding must be"),
    (lambda k: bits(k, (4,), out_sharding=jax.P("x")), ValueError, "out_sharding needs a mesh"),
    (lambda k: keyrng.wrap_key_data([1, 2], "philox"), ValueError, "axis of 4 words"),
    (lambda k: keyrng.wrap_key_data([1, 2**32]), ValueError, r"must lie in \[0, 2\*\*32\)"),
    (lambda k: keyrng.threefry2x32([1.0, 2.0], [0, 0]), TypeError, "key_words must have dtype"),
    (lambda k: keyrng.philox4x32([1, 2], [0, 0]), ValueError, "counter_words must end in"),
    (lambda k: keyrng.philox4x32([1, 2], [0] * 4, 99), ValueError, "rounds must lie in"),
    (lambda k: keyrng.backend("fast"), ValueError, "backend must be one of"),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD_CALLS)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(keyrng.key(0))


def test_untidy_input():
    k = keyrng.key(np.int64(3))
    for shape in (6, [6], np.array([6]), (np.int32(6),), jnp.array([6])):
        for dtype in (None, "float32", np.float32, jnp.float32, float):
            assert_same(normal(k, shape, dtype), normal(k, (6,)))
    assert_same(split(k, np.int64(3)), split(k, 3))
    assert_same(bits(k, 2, offset=np.uint64(2**40)), bits(k, 2, offset=2**40))
    assert_same(bernoulli(k, [0.2, 1]), bernoulli(k, jnp.array([0.2, 1.0])))
    assert_same(uniform(k, 2, None, np.float64(1), [2, 3]), uniform(k, 2, None, 1.0, jnp.r_[2, 3]))
    for low, high in [(np.int64(-4), np.uint8(9)), (-4.0, 9.0), ([-4], jnp.array(9))]:
        assert_same(randint(k, 9, low, high), randint(k, 9, -4, 9))


def test_traced_bad_values_give_what_is_documented(key, backend):
    @jax.jit
    def draw(p, low, high, offset):
        integers = randint(key, (3,), low.astype(np.int32), high.astype(np.int32), "uint8")
        floats = uniform(key, (3,), minval=low, maxval=high)
        return bernoulli(key, p), floats, integers, bits(key, offset=offset)

    bounds = np.float32([5, 999, 7]), np.float32([2, np.inf, 7])
    flips, floats, integers, word = draw(np.float32([-1, np.nan, 2]), *bounds, -1)
    assert flips.tolist() == [False, False, True]
    assert_same(floats, np.float32([np.nan, np.nan, 7]))
    assert integers.tolist() == [5, 255, 7]
    assert word == bits(key, offset=2**63 - 1)


@pytest.mark.parametrize(
    "name, parameters, message",
    [
        ("vonmises_fisher", (1.0, 1.0), "mu must have a last axis"),
        ("vonmises_fisher", ([1.0], 1.0), "mu must have a last axis"),
        ("vonmises_fisher", (np.ones((3, 2)), [1.0, 2.0]), "cannot broadcast"),
        ("multivariate_hypergeometric", (5, 1), "colors must have a last axis"),
        ("multivariate_hypergeometric", ([], 0), "colors must have a last axis"),
        ("logdirichlet", (1.0,), "alpha must have a last axis"),
        ("wishart", (3, [1.0, 2.0]), "scale must have shape"),
    ],
)
def test_wrong_shapes_are_named(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        getattr(keyrng, name)(keyrng.key(13), *parameters)
