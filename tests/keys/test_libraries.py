"""Both key types in real libraries, and the ways round where JAX or a library refuses a key."""

import io
import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from flax import linen, serialization

import keyrng
from tests.support import IMPLS, ROOT, assert_close, assert_same, run_python

STORED_PICKLE = ROOT / "tests" / "data" / "philox_keys.pickle"


def assert_same_keys(actual, expected):
    assert actual.dtype == expected.dtype
    assert_same(actual, expected)


@pytest.fixture
def nnx():
    try:
        from flax import nnx
    except ImportError as error:
        if "'_registry' from 'jax._src.tree_util'" not in str(error):
            raise
        pytest.skip("Flax up to 0.12.12 imports a private name that JAX 0.12.2 has removed")
    return nnx


def assert_is_dropout(outputs):
    """Two masks of rate 0.25 over ones: each right, and independent of the other."""
    first, second = np.asarray(outputs).reshape(2, -1)
    np.testing.assert_allclose(np.unique(outputs), [0, 4 / 3], rtol=1e-6)
    shares = [np.mean(first == 0), np.mean(second == 0), np.mean(first + second == 0)]
    np.testing.assert_allclose(
        shares, [1 / 4, 1 / 4, 1 / 16], atol=4 * np.sqrt(3 / 16 / first.size)
    )


def test_flax_nnx_initialises_and_drops_out(nnx, key):
    def run(key):
        rngs = nnx.Rngs(key)
        layers = [nnx.Linear(64, 64, rngs=rngs) for _ in range(2)]
        dropout = nnx.Dropout(0.25, rngs=rngs)
        step = nnx.jit(lambda dropout: dropout(jnp.ones(10_000)))
        return np.array([layer.kernel[...] for layer in layers]), [step(dropout), step(dropout)]

    kernels, outputs = run(key)
    np.testing.assert_allclose(kernels.std(axis=(1, 2)), 1 / 8, rtol=0.05)
    assert abs(np.corrcoef(kernels.reshape(2, -1))[0, 1]) < 4 / 64
    assert_is_dropout(outputs)
    np.testing.assert_equal(jax.device_get(run(key)), (kernels, jax.device_get(outputs)))


def test_flax_rngs_feed_keyrng_samplers(nnx, key):
    rngs = nnx.Rngs(noise=key)
    rngs.noise()
    assert_same(keyrng.bits(rngs.noise(), 4), keyrng.bits(keyrng.fold_in(key, 1), 4))


def test_flax_linen_drops_out(key):
    dropout = linen.Dropout(0.25, deterministic=False)
    step = jax.jit(lambda key: dropout.apply({}, jnp.ones(10_000), rngs={"dropout": key}))
    assert_is_dropout([step(key) for key in keyrng.split(key)])


def test_equinox_initialises_and_drops_out(key):
    weights = np.asarray(eqx.nn.Linear(64, 64, key=key).weight)
    assert abs(weights).max() <= 1 / 8
    np.testing.assert_allclose(weights.std(), 1 / 8 / np.sqrt(3), rtol=0.05)
    dropout = eqx.filter_jit(eqx.nn.Dropout(0.25))
    assert_is_dropout([dropout(jnp.ones(10_000), key=key) for key in keyrng.split(key)])


@pytest.mark.thorough
def test_split_like_on_flax_state(nnx, key):
    def parameters(names):
        layers = nnx.Dict({name: nnx.Linear(64, 64, rngs=nnx.Rngs(0)) for name in names})
        return nnx.state(layers, nnx.Param)

    assert_new_layers_change_no_key(key, parameters)


def test_split_like_on_equinox_modules(key):
    layer = eqx.nn.Linear(64, 64, key=key)
    assert_new_layers_change_no_key(key, lambda names: dict.fromkeys(names, layer))


def assert_new_layers_change_no_key(key, model):
    small, large = (keyrng.split_like(key, model(names)) for names in ("b", "abc"))
    assert jax.tree.structure(large) == jax.tree.structure(model("abc"))
    before, after = (list(map(keyrng.to_string, jax.tree.leaves(keys))) for keys in (small, large))
    assert before == after[2:4]
    assert len(set(after)) == 6


@pytest.mark.thorough
def test_numpyro_nuts_finds_a_known_posterior(key):
    def model():
        mean = numpyro.sample("mean", numpyro.distributions.Normal(0.0, 1.0))
        numpyro.sample("y", numpyro.distributions.Normal(mean, 1.0), obs=np.float32([1, 2, 3]))

    @jax.jit
    def sample(key):
        kernel = numpyro.infer.NUTS(model)
        chain = numpyro.infer.MCMC(kernel, num_warmup=200, num_samples=4000, progress_bar=False)
        chain.run(key)
        return chain.get_samples()["mean"], chain.last_state.rng_key

    with jax.numpy_dtype_promotion("standard"):  # NumPyro divides floats by integers.
        draws, last_key = sample(key)
    draws = np.asarray(draws)
    assert last_key.dtype == key.dtype
    # The posterior is N(6/4, 1/4), and NUTS gives about one effective draw in three.
    np.testing.assert_allclose([draws.mean(), draws.std()], [1.5, 0.5], atol=0.06)


RESTORE = """
import pathlib, pickle, sys

folder = pathlib.Path(sys.argv[1])
pickled = pickle.loads((folder / "keys.pickle").read_bytes())  # This imports keyrng by itself.

import jax, keyrng, orbax.checkpoint as ocp

for keys in pickled, ocp.StandardCheckpointer().restore(folder / "orbax"):
    print([(keyrng.to_string(k), jax.random.bits(k[1]).item()) for k in jax.tree.leaves(keys)])
"""


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:jax.sharding.SingleDeviceSharding is:DeprecationWarning")
def test_orbax_and_pickle_restore_keys_in_a_new_process(tmp_path):
    import orbax.checkpoint as ocp  # Here, so that the filter covers the import.

    keys = {impl: keyrng.split(keyrng.key(2026, impl)) for impl in IMPLS}
    (tmp_path / "keys.pickle").write_bytes(pickle.dumps(keys))
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "orbax", keys)
    expected = [(keyrng.to_string(k), keyrng.bits(k[1]).item()) for k in jax.tree.leaves(keys)]
    assert run_python("-c", RESTORE, tmp_path).stdout.splitlines() == [str(expected)] * 2


def test_a_pickle_from_the_first_release_opens():
    """It names keyrng._philox_keys and its four functions. Never write this file again."""
    stored = pickle.loads(STORED_PICKLE.read_bytes())
    assert_same_keys(stored, keyrng.key(20111115, "philox"))
    assert jax.random.bits(stored, (10_000,), np.uint32)[-1] == 1955073260  # From C++26.


def exported(function, argument):
    return jax.export.deserialize(jax.export.export(jax.jit(function))(argument).serialize())


def draw(key):
    return keyrng.normal(keyrng.split(keyrng.fold_in(key, "noise"))[1], 5000)


def test_an_export_takes_key_data_and_needs_no_kernel(key, impl):
    words = keyrng.key_data(key)
    program = exported(lambda words: draw(keyrng.wrap_key_data(words, impl)), words)
    assert "custom_call" not in program.mlir_module()
    assert_close(program.call(words), draw(key))


def test_only_threefry_keys_can_be_arguments_of_a_serialised_export():
    assert_close(exported(draw, keyrng.key(1)).call(keyrng.key(1)), draw(keyrng.key(1)))
    with pytest.raises(KeyError, match="keyrng_philox"):
        exported(draw, keyrng.key(1, "philox"))


def test_jax_poisson_needs_a_threefry_key_drawn_from_the_philox_key():
    key = keyrng.key(1, "philox")
    with pytest.raises(NotImplementedError, match="threefry"):
        jax.random.poisson(key, 3.0)
    threefry = keyrng.wrap_key_data(keyrng.bits(key, 2, np.uint32))
    assert abs(np.mean(np.asarray(jax.random.poisson(threefry, 3.0, (4800,)))) - 3) < 0.1


def through_numpy(value):
    np.save(file := io.BytesIO(), value)
    return np.load(io.BytesIO(file.getvalue()))


def through_flax(value):
    return serialization.from_bytes({"key": value}, serialization.to_bytes({"key": value}))["key"]


def through_equinox(value):
    eqx.tree_serialise_leaves(file := io.BytesIO(), {"key": value})
    return eqx.tree_deserialise_leaves(io.BytesIO(file.getvalue()), {"key": value * 0})["key"]


@pytest.mark.parametrize("through", [through_numpy, through_flax, through_equinox])
def test_keys_are_saved_as_words(key, impl, through):
    keys = keyrng.split(key)
    with pytest.raises((TypeError, RuntimeError), match=r"PRNGKey|leaf with path"):
        through(keys)
    assert_same_keys(keyrng.wrap_key_data(through(keyrng.key_data(keys)), impl), keys)


@pytest.mark.parametrize("through", [through_numpy, through_flax])
def test_keys_are_saved_as_text(key, through):
    assert_same_keys(keyrng.from_string(str(through(keyrng.to_string(key)))), key)
