"""What a draw becomes in a program for CUDA, which needs no GPU to find out."""

import re

import jax
import pytest

import keyrng
from keyrng.backends import choice, library


@pytest.fixture(autouse=True)
def fresh_lowerings():
    jax.clear_caches()


@pytest.fixture
def with_library(monkeypatch):
    """The CPU's library stands in, as it lists the same kernels."""
    monkeypatch.setattr(choice, "load_library", lambda platform: library.load_library("cpu"))


def dropout_masks(keys):
    return jax.vmap(lambda key: keyrng.bernoulli(key, 0.9, (10, 100)))(keys)


def custom_calls(key, backend, platform="cuda"):
    keys = jax.ShapeDtypeStruct((3,), key.dtype)
    with keyrng.backend(backend):
        text = jax.jit(dropout_masks).trace(keys).lower(lowering_platforms=(platform,)).as_text()
    return re.findall(r"custom_call @keyrng_draw.*", text)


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


def test_native_without_the_library_names_the_build_option(monkeypatch, key):
    monkeypatch.setattr(library, "_installed_paths", lambda platform: [])
    monkeypatch.setattr(library, "_search", library._search.__wrapped__)
    with pytest.raises(RuntimeError, match="KEYRNG_CUDA=ON"):
        custom_calls(key, "native")


def test_handler_is_registered_under_the_name_of_the_cuda_plugin(monkeypatch):
    """JAX keeps a handler for an unknown platform name, such as "cuda", waiting for ever."""
    platforms = []
    monkeypatch.setattr(
        jax.ffi, "register_ffi_target", lambda name, handler, platform: platforms.append(platform)
    )
    library._register_handlers(library.load_library("cpu").handle, "cuda")
    assert set(platforms) == {"CUDA"}
