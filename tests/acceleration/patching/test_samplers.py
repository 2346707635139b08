"""accelerate(samplers=True): JAX's interface, and keyrng's values."""

import functools
import inspect
import pickle
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas
from jax.sharding import AxisType

import keyrng
from keyrng._src.acceleration.patching.libraries.jax_random import SAMPLERS
from tests.acceleration.calls import CALLS, SHAPE
from tests.acceleration.patching.support import ORIGINALS
from tests.support import assert_same, jax_samplers, run_python

QUICK = {"categorical", "gamma", "permutation"}
NAMES = [pytest.param(n, marks=() if n in QUICK else pytest.mark.thorough) for n in SAMPLERS]


@pytest.fixture(autouse=True)
def switched_on():
    keyrng.accelerate(samplers=True)
    # JAX's own samplers break the strict rules.
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@pytest.fixture
def key():
    return jax.random.key(7)


def ordinary_call(name):
    if name == "permutation":
        return CALLS[name]
    return CALLS[name] | ({} if name == "multinomial" else {"shape": SHAPE})


def is_served(function, *arguments):
    return "keyrng_draw" in str(jax.make_jaxpr(function)(*arguments))


def outcome(sampler, key, arguments):
    """The type of the result, weak or not, or else the kind of error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return jax.make_jaxpr(lambda key: sampler(key, **arguments))(key).out_avals
    except Exception as error:
        return type(error)


def test_every_sampler_is_replaced_and_nothing_else():
    public = {name: getattr(jax.random, name) for name in dir(jax.random)}
    keyrng.accelerate(False)
    assert dir(jax.random) == list(public)
    replaced = {name for name, value in public.items() if getattr(jax.random, name) is not value}
    assert replaced == set(jax_samplers()) - {"bits"}


@pytest.mark.parametrize("is_strict", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_every_ordinary_call_is_served(key, is_strict):
    calls = {n: functools.partial(getattr(jax.random, n), **ordinary_call(n)) for n in SAMPLERS}
    with (
        jax.numpy_dtype_promotion("strict" if is_strict else "standard"),
        jax.numpy_rank_promotion("raise" if is_strict else "allow"),
    ):
        for name, call in calls.items():
            if not is_strict or isinstance(outcome(ORIGINALS[name], key, call.keywords), list):
                assert is_served(call, key), name


@pytest.mark.parametrize("name", NAMES)
def test_values_are_keyrngs(name, key):
    arguments = jax.tree.map(
        lambda value: np.float32(value) if type(value) is float else value, ordinary_call(name)
    )
    assert_same(
        getattr(jax.random, name)(key, **arguments), getattr(keyrng, name)(key, **arguments)
    )


def test_explicit_unit_bounds_are_served(key):
    draw = functools.partial(jax.random.uniform, shape=(9,), dtype=jnp.bfloat16)
    assert_same(draw(key, minval=0.0, maxval=1.0), keyrng.uniform(key, 9, jnp.bfloat16))


def test_weak_types_are_jaxs(key):
    weak = jnp.full(5, 2.0)
    for name in "permutation", "choice":
        actual, expected = getattr(jax.random, name)(key, weak), ORIGINALS[name](key, weak)
        assert jax.typeof(actual) == jax.typeof(expected)


def test_keys_can_be_shuffled_and_chosen(key):
    keys = jax.random.split(key, 3)
    for name in "permutation", "choice":
        expected = outcome(ORIGINALS[name], key, {"x" if name == "permutation" else "a": keys})
        actual = outcome(lambda key, name=name: getattr(jax.random, name)(key, keys), key, {})
        assert actual == expected and isinstance(actual, list)


@pytest.mark.parametrize(
    "call",
    [
        lambda sampler, key: sampler(key, (2,), int),
        lambda sampler, key: sampler(key, (2,), shape=(2,)),
        lambda sampler, key: sampler(key, (2,), float, 1, 2, 3),
        lambda sampler, key: sampler(key, offset=3),
        lambda sampler, key: sampler(jax.random.split(key)),
        lambda sampler, key: sampler(0),
        lambda sampler, key: sampler(),
    ],
)
def test_errors_are_jaxs(call, key):
    with pytest.raises(Exception) as expected:
        call(ORIGINALS["normal"], key)
    with pytest.raises(expected.type) as actual:
        call(jax.random.normal, key)
    assert str(actual.value) == str(expected.value)


def test_every_form_of_the_arguments_gives_the_same_values(key):
    expected = keyrng.exponential(key, 4)
    for shape in (
        (4,),
        [4],
        np.array([4]),
        (jnp.array(4),),
        (np.int8(4),),
        range(4, 5),
        {4: 0}.keys(),
    ):
        assert_same(jax.random.exponential(key, shape), expected)
    assert_same(jax.random.exponential(shape=(4,), key=jax.random.key_data(key)), expected)
    with jax.disable_jit():
        assert_same(jax.random.exponential(key, (4,)), expected)
    with jax.ensure_compile_time_eval():
        assert_same(jax.random.exponential(key, (4,)), expected)
    philox = keyrng.key(7, "philox")
    assert_same(jax.random.exponential(philox, (4,)), keyrng.exponential(philox, 4))


INF, NAN = np.inf, np.nan
# keyrng's own samplers refuse these, or mark their draws as invalid.
DEGENERATE = {
    "no chance": ("categorical", {"logits": [[-INF, -INF], [NAN, NAN], [-INF, 0]]}),
    "NaN": ("categorical", {"logits": [[-INF, NAN, 5], [INF, 1, NAN]]}),
    "NaN in a long row": ("categorical", {"logits": [-INF] * 1500 + [1, -NAN, NAN]}),
    "NaN weight": ("choice", {"a": range(11), "p": [0] * 9 + [NAN, 1]}),
    "infinite weight": ("choice", {"a": [5, 6, 7], "p": [0, INF, 1]}),
    "negative weight": ("choice", {"a": range(11), "p": [0] * 9 + [-1, 3]}),
    "no weight": ("choice", {"a": [5, 6], "p": [0, 0]}),
    "reversed": ("uniform", {"minval": 2, "maxval": 1}),
    "reversed tails": ("truncated_normal", {"lower": 2, "upper": 1}),
    "empty rows": ("multinomial", {"n": 5, "p": [[0, 0], [1, -0.5]]}),
}
MIRRORED = {
    "pareto": {"b": -2},
    "rayleigh": {"scale": -2},
    "weibull_min": {"scale": [-2, 2, -2], "concentration": [2, -3, -3]},
    "multivariate_normal": {"mean": [9, 9], "cov": [[1, 0], [0.5, 1]]},
}


@pytest.mark.parametrize(("name", "given"), DEGENERATE.values(), ids=DEGENERATE)
@pytest.mark.thorough
def test_degenerate_parameters_get_jaxs_answer(name, given, key, backend):
    arguments = {each: np.float32(value) for each, value in given.items()}
    sampler = functools.partial(getattr(jax.random, name), **arguments)
    assert is_served(sampler, key)
    np.testing.assert_allclose(sampler(key), ORIGINALS[name](key, **arguments), rtol=1e-6)


@pytest.mark.parametrize("name", MIRRORED)
@pytest.mark.thorough
def test_parameters_beyond_keyrngs_domain_keep_jaxs_distribution(name, key):
    arguments = {each: np.float32(value) for each, value in MIRRORED[name].items()}
    sampler = functools.partial(getattr(jax.random, name), **arguments, shape=(100, 3))
    assert is_served(sampler, key)
    # These invert the same uniforms as JAX's, so even the values are close.
    expected = ORIGINALS[name](key, **arguments, shape=(100, 3))
    np.testing.assert_allclose(sampler(key), expected, rtol=1e-3)


@pytest.mark.thorough
def test_counts_from_more_trials_than_keyrng_takes(key):
    n, p = np.float32([1e13, 1e13, 2e12, 2e12, 50]), np.float32([2e-13, 1e-4, 0.5, 0.75, 0.3])
    counts = np.float64(jax.random.binomial(key, n, p, (20_000, 5)))
    n, p = np.float64(n), np.float64(p)
    standard = (counts - n * p) / np.sqrt(n * p * (1 - p))
    # float32 rounds the largest means by up to a tenth of a standard deviation.
    assert (abs(standard.mean(0)) < [0.03, 0.03, 0.13, 0.13, 0.03]).all()
    np.testing.assert_allclose(standard.std(0), 1, atol=0.03)
    assert abs(np.mean(counts[:, 0] == 0) - np.exp(-2)) < 0.01
    assert jax.random.binomial(key, np.inf, 0.3) == np.inf

    p = np.float32([0.25, 5e-10, 0.75])
    rows = np.float64(jax.random.multinomial(key, np.full(20_000, 8e9), np.tile(p, (20_000, 1))))
    np.testing.assert_allclose(rows.mean(0), 8e9 * p, rtol=0.015)
    np.testing.assert_allclose(rows.var(0), 8e9 * p * (1 - p), rtol=0.05)


def test_masked_entries_come_last_without_replacement(key):
    p = np.float32([0, 0.3, 0, 0.7, 0])
    picks = jax.random.choice(key, 5, (4,), False, p).tolist()
    assert set(picks[:2]) == {1, 3} and set(picks[2:]) < {0, 2, 4} and len(set(picks)) == 4
    assert jax.random.categorical(key, jnp.log(p), -1, (4,), False).tolist() == picks


def test_a_nan_comes_first_without_replacement(key):
    logits = np.float32([-INF, NAN, 5])
    assert jax.random.categorical(key, logits, -1, (2,), False).tolist() == [1, 2]


def test_a_growing_range_compiles_once(key):
    assert_same(jax.random.choice(key, 100, (32,)), keyrng.choice(key, 100, (32,)))
    with jax.no_tracing(True):
        jax.random.choice(key, 101, (32,))


def test_other_generators_stay_jaxs(key):
    other = jax.random.key(7, impl="rbg")
    assert_same(jax.random.randint(other, (9,), 0, 99), ORIGINALS["randint"](other, (9,), 0, 99))
    raw = jax.random.key_data(key)
    assert is_served(lambda raw: jax.random.normal(raw), raw)
    with jax.default_prng_impl("rbg"):
        assert not is_served(jax.random.normal, jax.random.PRNGKey(0))
    with jax.legacy_prng_key("error"), pytest.raises(ValueError, match="Legacy uint32 key"):
        jax.random.normal(raw)


def test_reuse_of_a_key_is_still_noticed(key):
    with jax.debug_key_reuse(True):
        jax.make_jaxpr(jax.random.normal)(key)
        with pytest.raises(jax.errors.KeyReuseError):
            jax.jit(lambda key: jax.random.normal(key) + jax.random.normal(key))(key)


@pytest.mark.thorough
@pytest.mark.parametrize("name", [name for name in SAMPLERS if SAMPLERS[name].arrays])
def test_there_are_derivatives_wherever_jax_has_them(name, key):
    arguments = {"uniform": {"minval": -1, "maxval": 2}, "lognormal": {"sigma": 2}}.get(name, {})
    arguments |= CALLS[name] | {"ball": {"p": 3}}.get(name, {})
    arguments |= {"choice": {"a": np.arange(5)}, "permutation": {"x": np.arange(5)}}.get(name, {})
    point = {
        each: np.float32(arguments[each]) for each in SAMPLERS[name].arrays if each in arguments
    }

    def derivatives(sampler, transform):
        def total(point):
            return sampler(key, **arguments | point).astype(float).sum()

        return outcome(lambda key: transform(total)(point), key, {})

    for transform in jax.grad, jax.jacfwd, jax.hessian:
        expected = derivatives(ORIGINALS[name], transform)
        if isinstance(expected, list):
            actual = derivatives(getattr(jax.random, name), transform)
            assert [each.shape for each in actual] == [each.shape for each in expected]


def test_the_mean_of_a_gamma_grows_as_its_shape(key):
    slope = jax.grad(lambda a: jax.random.gamma(key, a, (10**4,)).mean())(2.5)
    assert abs(slope - 1) < 0.02


def test_pallas_kernels_keep_jaxs_samplers(key):
    def kernel(words, output):
        output[...] = jax.random.randint(jax.random.wrap_key_data(words[...]), (8, 128), 0, 99)

    expected = ORIGINALS["randint"](key, (8, 128), 0, 99)
    call = pallas.pallas_call(kernel, jax.ShapeDtypeStruct((8, 128), np.int32), interpret=True)
    assert_same(call(jax.random.key_data(key)), expected)
    assert is_served(jax.random.normal, key)


def test_exports_keep_the_values_and_need_no_kernel(key):
    def noisy(key, x):
        return x + jax.random.randint(key, x.shape, 0, 99)

    any_length = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.int32)
    exported = jax.export.export(jax.jit(noisy))(key, any_length)
    assert "@keyrng_draw" not in exported.mlir_module()
    assert_same(exported.call(key, np.zeros(200, np.int32)), keyrng.randint(key, 200, 0, 99))


def test_sharding_changes_no_value(key):
    mesh = jax.make_mesh((4,), ("x",), (AxisType.Explicit,), devices=jax.devices("cpu")[:4])
    expected = keyrng.randint(key, 400, 0, 99)
    with jax.set_mesh(mesh):
        sharded = jax.random.randint(key, (400,), 0, 99, out_sharding=jax.P("x"))
        assert jax.typeof(sharded).sharding.spec == jax.P("x")
        assert_same(sharded, expected)
        draw = jax.shard_map(
            lambda keys: jax.random.gamma(keys[0], 2.0, (9,)), out_specs=jax.P("x")
        )
        assert is_served(draw, jax.device_put(jax.random.split(key, 4), jax.P("x")))


def test_functions_jitted_or_imported_earlier_follow_every_switch(key):
    imported = jax.random.randint
    jitted = jax.jit(lambda key: jax.random.randint(key, (99,), 0, 99))
    expected = {
        True: keyrng.randint(key, 99, 0, 99),
        False: ORIGINALS["randint"](key, (99,), 0, 99),
    }
    for enabled, samplers in (1, 1), (1, 0), (1, 1), (0, 1), (1, 0):
        keyrng.accelerate(enabled, samplers=samplers)
        is_replaced = bool(enabled and samplers)
        assert (jax.random.randint is ORIGINALS["randint"]) != is_replaced
        assert ("@keyrng_draw" in jitted.lower(key).as_text()) == enabled
        assert_same(jitted(key), expected[is_replaced])
        assert is_served(lambda key: imported(key, (99,), 0, 99), key) == is_replaced


def test_the_hooks_of_ipython_switch_it():
    keyrng.unload_ipython_extension(None)
    assert jax.random.gamma is ORIGINALS["gamma"]
    keyrng.load_ipython_extension(None)
    assert jax.random.gamma is not ORIGINALS["gamma"]


def test_a_replacement_looks_and_pickles_like_the_original():
    gamma = jax.random.gamma
    assert inspect.signature(gamma) == inspect.signature(ORIGINALS["gamma"])
    assert inspect.getfullargspec(gamma) == inspect.getfullargspec(ORIGINALS["gamma"])
    assert (gamma.__name__, gamma.__doc__) == ("gamma", ORIGINALS["gamma"].__doc__)
    stored = pickle.dumps(gamma)
    assert b"keyrng" not in stored and pickle.loads(stored) is gamma
    assert pickle.loads(pickle.dumps(ORIGINALS["gamma"])) is ORIGINALS["gamma"]
    keyrng.accelerate(False)
    assert pickle.loads(stored) is ORIGINALS["gamma"]
    assert pickle.loads(pickle.dumps(gamma)) is gamma


@pytest.mark.thorough
def test_a_replacement_that_was_pickled_while_off_opens_in_a_new_process():
    script = """
import pickle, jax, keyrng
gamma = pickle.loads(b"ckeyrng._src.acceleration.replacements\\ngamma\\n.")
key = jax.random.key(0)
assert gamma(key, 2.0) == jax.random.gamma(key, 2.0)
keyrng.accelerate(samplers=True)
assert gamma is jax.random.gamma and gamma(key, 2.0) == keyrng.gamma(key, 2.0)
"""
    run_python("-c", script)


def test_python_and_numpy_numbers_are_served_without_jit(key):
    for lower in -1, -1.0, np.float64(-1):
        with jax.disable_jit():
            actual = jax.random.truncated_normal(key, lower, 2, (3,))
        assert_same(actual, keyrng.truncated_normal(key, -1, 2, (3,)))


def test_initializers_are_served_and_restored(key):
    initializers = jax.nn.initializers
    kinds = [initializers.normal(), initializers.lecun_normal(), initializers.he_uniform()]
    kinds += [initializers.orthogonal(), initializers.variance_scaling(1, "fan_in", "normal")]
    assert all(is_served(functools.partial(kind, shape=(8, 8)), key) for kind in kinds)
    # JAX's bfloat16 normals end below 3.
    weights = initializers.normal(1.0)(key, (10**5,), jnp.bfloat16)
    assert weights.min() < -3.5 and weights.max() > 3.5
    keyrng.accelerate(False)
    assert not any(is_served(functools.partial(kind, shape=(8, 8)), key) for kind in kinds)


LIBRARIES = """
import contextlib, sys, jax, jax.numpy as jnp, keyrng
keyrng.accelerate(sys.argv[1] == "after", samplers=True)
import blackjax, distrax, equinox, numpyro, optax
from flax import linen
x = jnp.ones(9)
noise = lambda key: optax.add_noise(1.0, 0.5, key)
draws = {
    "blackjax": lambda key: blackjax.util.generate_gaussian_noise(key, x),
    "distrax": lambda key: distrax.Gamma(2.0, 1.0).sample(seed=key),
    "equinox": lambda key: equinox.nn.Dropout()(x, key=key),
    "flax": lambda key: linen.Dropout(0.5, deterministic=False).apply({}, x, rngs=key),
    "numpyro": lambda key: numpyro.distributions.Dirichlet(x).sample(key),
    "optax": lambda key: noise(key).update(x, noise(key).init(x))[0],
}
with contextlib.suppress(ImportError):  # Flax 0.12.12's nnx cannot load on JAX 0.12.2.
    from flax import nnx
    draws["nnx"] = lambda key: nnx.Rngs(key).gamma(2.0)
for enabled in True, False:
    keyrng.accelerate(enabled, samplers=True)
    for name, draw in draws.items():
        assert ("keyrng_draw" in str(jax.make_jaxpr(draw)(jax.random.key(0)))) == enabled, name
    assert blackjax.util.normal is jax.random.normal
"""


@pytest.mark.thorough
@pytest.mark.parametrize("when", ["before", pytest.param("after", marks=pytest.mark.thorough)])
def test_libraries_are_served_whenever_they_were_imported(when):
    run_python("-c", LIBRARIES, when)
