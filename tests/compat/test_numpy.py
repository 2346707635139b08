"""`keyrng.compat.numpy` against NumPy's own generators, for every drawing method."""

import copy

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keyrng.compat import numpy, pytorch
from tests.compat.support import assert_same_bits

pytestmark = pytest.mark.filterwarnings("ignore:This function is deprecated")  # random_integers

TABLE = np.arange(12).reshape(3, 4)
# For each method, the parameters that can be traced. All but the last group also get a size.
SIZED = {
    "random random_sample tomaxint standard_cauchy standard_exponential standard_normal": [],
    "chisquare exponential pareto poisson power rayleigh standard_gamma standard_t": [2.3],
    "weibull zipf": [[2.3, 3.1]],
    "geometric logseries": [0.3],
    "beta f gamma gumbel laplace logistic lognormal noncentral_chisquare normal": [0.1, 2.3],
    "uniform vonmises wald": [0.1, [2.3, 3.1]],
    "integers randint random_integers": [-3, 2**40],
    "binomial negative_binomial": [70, 0.3],
    "noncentral_f triangular": [2.1, 3.2, 4.3],
    "hypergeometric": [7, 8, 9],
    "choice": [[1.5, 2.5, 3.5]],
    "dirichlet": [[1e-3, 0.5, 2.0]],
    "multinomial": [9, [0.1, 0.3, 0.6]],
    "multivariate_normal": [[0.1, 0.2], [[2.0, 0.3], [0.3, 1.0]]],
    "multivariate_hypergeometric": [[3, 4, 5], 6],
}
CALLS = {
    name: (given, {"size": (3, 2)}) for names, given in SIZED.items() for name in names.split()
}
CALLS |= {name: ([TABLE], {}) for name in ("permutation", "permuted", "shuffle")}
STATIC = {"rand": (3, 2), "randn": (3,), "bytes": (5,)}
CALLS |= {name: ([], {}) for name in STATIC}
NOT_DRAWING = {"bit_generator", "spawn", "seed", "get_state", "set_state"}


def by_numpy(rng, method, *args, **kwargs):
    args = copy.deepcopy(args)
    result = getattr(rng, method)(*args, **kwargs)
    if method == "bytes":
        return np.frombuffer(result, np.uint8)
    return np.asarray(args[0] if method == "shuffle" else result)


@pytest.mark.parametrize("run", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_every_drawing_method(x64, make, run):
    rng = make(7)
    methods = [name for name in dir(rng) if name[0] != "_" and name not in NOT_DRAWING]

    def draw_all(key, parameters):
        drawn = {}
        for name in methods:
            args = *STATIC.get(name, ()), *parameters[name]
            drawn[name], key = numpy.draw(key, name, *args, **CALLS[name][1])
        return drawn, key

    got = run(draw_all)(numpy.key(rng), {name: CALLS[name][0] for name in methods})
    want = {
        name: by_numpy(rng, name, *STATIC.get(name, ()), *CALLS[name][0], **CALLS[name][1])
        for name in methods
    }
    assert_same_bits(got, (want, numpy.key(rng)))


@given(
    st.sampled_from(["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"]),
    st.sampled_from([np.random.Generator, np.random.RandomState]),
    st.lists(st.tuples(st.sampled_from(["bytes", "standard_normal"]), st.integers(1, 9))),
)
def test_keys_carry_what_generators_hold_back(x64, bits, kind, calls):
    rng = kind(getattr(np.random, bits)(3))
    key = numpy.key(rng)
    for method, size in calls:
        y, key = numpy.draw(key, method, size)
        assert_same_bits(y, by_numpy(rng, method, size))
    assert numpy.generator(key).bytes(20) == rng.bytes(20)


def test_the_global_state():
    saved = np.random.get_state()
    np.random.seed(5)
    key = numpy.key(np.random)
    np.random.set_state(saved)
    assert_same_bits(key, numpy.key(np.random.RandomState(5)))


@pytest.mark.parametrize("run", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("method", "args", "kwargs", "as_dtype"),
    [
        ("normal", (0.1, 2.0, 99), {}, "float32"),  # float32 parameters would change half of these
        ("normal", (), {"scale": 0.1}, "float16"),
        ("random", ([2, 3],), {"dtype": np.float32}, None),
        ("integers", (0, 2**64, 9, np.uint64), {}, "float32"),
        ("integers", (5,), {"size": 4, "dtype": "int8", "endpoint": True}, None),
        ("permutation", (9,), {}, "int32"),
        ("choice", (5, 3, False), {"p": [0.1, 0.2, 0.3, 0.2, 0.2]}, "int32"),
        ("permuted", (TABLE,), {"axis": 1}, "uint8"),
    ],
)
def test_with_x64_off_the_cast_follows_the_draw(run, method, args, kwargs, as_dtype):
    rng = np.random.default_rng(7)
    draw = run(lambda key: numpy.draw(key, method, *args, as_dtype=as_dtype, **kwargs)[0])
    got, want = draw(numpy.key(rng)), by_numpy(rng, method, *args, **kwargs)
    assert_same_bits(got, want.astype(as_dtype or want.dtype))


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_choice_with_a_traced_count_and_weights(x64, make):
    p = np.arange(5) / 10

    @jax.jit
    def draw(key, count, p):
        first, key = numpy.draw(key, "choice", count, 3, False)
        return first, numpy.draw(key, "choice", count, size=3, replace=False, p=p)[0]

    rng = make(1)
    got = draw(numpy.key(rng), 5, p)
    assert_same_bits(got, (rng.choice(5, 3, False), rng.choice(5, 3, False, p)))


def test_subnormals_survive_jit(x64):
    rng = np.random.default_rng(0)
    got, _ = jax.jit(lambda key: numpy.draw(key, "exponential", 1e-310, 9))(numpy.key(rng))
    assert_same_bits(got, rng.exponential(1e-310, 9))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda k: numpy.key(7), TypeError, r"default_rng\(seed\)"),
        (lambda k: numpy.draw(pytorch.key(0), "random"), TypeError, r"numpy\.key"),
        (lambda k: numpy.draw(k, "randn"), ValueError, "one of Generator's: beta"),
        (lambda k: numpy.draw(k, "spawn", 2), ValueError, "method must be one of"),
        (lambda k: numpy.draw(k, "random"), ValueError, 'as_dtype="float32"'),
        (lambda k: jax.jit(lambda: numpy.draw(k, "poisson"))(), ValueError, 'as_dtype="int32"'),
        (lambda k: numpy.draw(k, "random", as_dtype="f8"), ValueError, "needs 64-bit mode"),
        (lambda k: numpy.draw(k, "integers", 2**50, as_dtype="i4"), ValueError, "cannot hold"),
        (lambda k: numpy.draw(k, "normal", 0, -1, as_dtype="f4"), ValueError, "scale < 0"),
        (lambda k: numpy.draw(k, "random", out=np.empty(2)), TypeError, "out is not supported"),
        (lambda k: numpy.draw(k, "choice", ["a", "b"]), TypeError, "a must be a real number"),
        (lambda k: jax.jit(lambda n: numpy.draw(k, "random", n))(3), TypeError, "trace time"),
        (lambda k: jax.jit(lambda n: numpy.draw(k, "permutation", n))(3), TypeError, "trace time"),
        (lambda k: jax.jit(numpy.generator)(k), TypeError, "return it from jit"),
        (lambda k: numpy.generator(jax.tree.map(np.zeros_like, k)), ValueError, "no seed leads"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(numpy.key(np.random.default_rng(0)))


@pytest.mark.parametrize(
    ("method", "static", "traced", "options"),
    [
        ("integers", (), (0, 1), {"dtype": bool, "endpoint": True}),
        ("integers", (), (False, True), {"dtype": bool, "endpoint": True}),
        ("integers", (), (2,), {"dtype": bool}),
        ("integers", (2**63,), (np.uint64(2**63 + 9),), {"dtype": np.uint64}),
        ("uniform", (10**20,), (2e20,), {}),
        ("logseries", (), (0,), {}),
    ],
)
def test_no_valid_traced_argument_fails_a_check(x64, method, static, traced, options):
    key = numpy.key(rng := np.random.default_rng(4))
    draw = jax.jit(lambda *x: numpy.draw(key, method, *static, *x, size=6, **options)[0])
    np.testing.assert_array_equal(
        draw(*traced), getattr(rng, method)(*static, *traced, size=6, **options)
    )
