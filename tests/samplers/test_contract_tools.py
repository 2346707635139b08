"""The contract under JAX's debugging tools and `shard_map`: the same draws, and no false alarm."""

import jax
import numpy as np
from jax.experimental import checkify
from jax.sharding import AxisType, PartitionSpec

import keyrng
from tests.samplers.test_contract import SHORT, assert_agree, batch, for_samplers  # noqa: F401

# ruff: noqa: F811


@for_samplers()
def test_disable_jit_and_debug_nans_take_python_numbers(batch):
    key, trial = batch.keys[0], batch.first
    numbers = {name: x if x.ndim else x.item() for name, x in trial.parameters.items()}
    with jax.disable_jit(), jax.debug_nans(True):
        draws = batch.draw(key, numbers)
    assert_agree(trial, draws, batch.alone(key, trial.parameters))


@for_samplers()
def test_checkify_finds_no_nan_and_no_division_by_zero(batch):
    checked = jax.jit(checkify.checkify(batch.draw, checkify.float_checks))
    for trial in batch.trials:
        error, draws = checked(batch.keys[0], trial.parameters)
        assert error.get() is None, str(trial)
        assert_agree(trial, draws, batch.alone(batch.keys[0], trial.parameters))
    for change, _ in batch.sampler.limits:
        parameters = batch.changed(change)
        assert checked(batch.keys[0], parameters)[0].get() is None, str(change)


@for_samplers(lambda sampler: not sampler.call or sampler.name == "multinomial")
def test_arguments_on_the_device_need_no_transfer(batch):
    key, parameters = batch.keys[0], jax.device_put(batch.first.parameters)
    with jax.transfer_guard("disallow"):
        draws = batch.draw(key, parameters)
    assert_agree(batch.first, draws, batch.alone(key, batch.first.parameters))


@for_samplers()
def test_shard_map_takes_any_one_argument_sharded(batch):
    mesh = jax.make_mesh((2,), ("x",), (AxisType.Auto,), devices=jax.devices("cpu")[:2])
    whole = {"key": keyrng.key_data(batch.keys[0]), **batch.first.parameters}
    whole = jax.tree.map(np.asarray, whole)

    def draw(shards):
        def with_own(name):
            arguments = whole | {name: shards[name][0]}
            key = keyrng.wrap_key_data(arguments.pop("key"), impl=batch.impl)
            return batch.draw(key, arguments)

        return [with_own(name) for name in whole]

    rows = PartitionSpec("x")
    mapped = jax.jit(jax.shard_map(draw, mesh=mesh, in_specs=rows, out_specs=rows))
    expected = batch.alone(batch.keys[0], batch.first.parameters)
    for draws in mapped(jax.tree.map(lambda x: np.stack([x, x]), whole)):
        assert_agree(batch.first, np.asarray(draws)[SHORT:], expected)
