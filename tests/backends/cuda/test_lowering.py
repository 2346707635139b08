"""What a draw becomes in a program for CUDA, which needs no GPU to find out."""

import inspect
import re

import jax
import pytest
from jax.experimental import compute_on

import keyrng
from keyrng._src.backends import choice, library


@pytest.fixture(autouse=True)
def fresh_lowerings():
    jax.clear_caches()


@pytest.fixture
def with_library(monkeypatch):
    """The CPU's library stands in, as it lists the same kernels."""
    monkeypatch.setattr(choice, "load_library", lambda platform: library.load_library("cpu"))


def dropout_masks(keys):
    return jax.vmap(lambda key: keyrng.bernoulli(key, 0.9, (10, 100)))(keys)


def custom_calls(key, backend, platform="cuda", function=dropout_masks):
    keys = jax.ShapeDtypeStruct((3,), key.dtype)
    with keyrng.backend(backend):
        text = jax.jit(function).trace(keys).lower(lowering_platforms=(platform,)).as_text()
    return re.findall(r"custom_call @keyrng_.*", text)


def test_native_emits_what_the_handler_binds(with_library, key, impl):
    (call,) = custom_calls(key, "native")
    name, words = ("keyrng_philox", 4) if impl == "philox" else (impl, 2)
    shape = "dense<1000> : tensor<1xi64>"
    attributes = f'generator = "{name}", is_cut = false, law = "bernoulli", shape = {shape}'
    assert f"mhlo.backend_config = {{{attributes}}}" in call
    operands = f"tensor<3x{words}xui32>, tensor<2xui32>, tensor<ui32>"
    assert call.endswith(f"({operands}) -> tensor<3x10x100xi1>")
    # The simulator runs the CUDA handler on the CPU's calls, so the two must be alike.
    assert [call] == custom_calls(key, "native", "cpu")


@pytest.mark.parametrize("backend", ["auto", "jnp"])
def test_only_native_takes_the_kernels(with_library, key, backend):
    assert not custom_calls(key, backend)


SLOW_SAMPLERS = {
    "gamma": lambda key: keyrng.gamma(key, 2.5, (1000,)),
    "gamma_relative_log": lambda key: keyrng.beta(key, 0.5, 2.0, (1000,)),
    "poisson": lambda key: keyrng.poisson(key, 30.0, (1000,)),
    "binomial": lambda key: keyrng.binomial(key, 50, 0.3, (1000,)),
    "truncated_normal": lambda key: keyrng.truncated_normal(key, -2.0, 2.0, (1000,)),
    "permuted": lambda key: keyrng.permutation(key, 10**5),
}


@pytest.mark.parametrize("law", SLOW_SAMPLERS)
def test_slow_samplers_take_their_kernels(with_library, law):
    calls = custom_calls(keyrng.key(0), "native", function=jax.vmap(SLOW_SAMPLERS[law]))
    assert any(f'law = "{law}"' in call for call in calls)


def on_host(function):
    """The later JAX versions also ask where the results should be."""
    if "out_memory_spaces" not in inspect.signature(compute_on.compute_on).parameters:
        return compute_on.compute_on("device_host")(jax.jit(function))
    space = jax.memory.Space.Device
    return compute_on.compute_on(function, compute_type="device_host", out_memory_spaces=space)


@pytest.mark.parametrize("backend", ["auto", "native"])
def test_a_gpu_programs_work_on_the_host_takes_jnp(with_library, backend):
    def both(keys):
        return dropout_masks(keys), on_host(dropout_masks)(keys)

    on_gpu = custom_calls(keyrng.key(0), backend, function=both)
    assert len(on_gpu) == (backend == "native")
    assert not custom_calls(keyrng.key(0), backend, function=on_host(dropout_masks))
    assert custom_calls(keyrng.key(0), backend, "cpu", on_host(dropout_masks))


def test_a_gpu_programs_picks_on_the_host_take_jnp(with_library):
    tokens = on_host(jax.vmap(lambda key: keyrng.categorical(key, keyrng.normal(key, (1000,)))))
    assert not custom_calls(keyrng.key(0), "auto", function=tokens)
    on_cpu = custom_calls(keyrng.key(0), "auto", "cpu", tokens)
    assert any("@keyrng_pick" in call for call in on_cpu)


def test_native_without_the_library_names_the_build_option(monkeypatch, key):
    monkeypatch.setattr(library, "_installed_paths", lambda platform: [])
    monkeypatch.setattr(library, "_search", library._search.__wrapped__)
    with pytest.raises(RuntimeError, match="KEYRNG_CUDA=ON"):
        custom_calls(key, "native")
