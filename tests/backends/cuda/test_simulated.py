"""The CUDA handler and kernels, compiled for the host, behind the real lowering and FFI."""

import ctypes
import os
import shlex
import subprocess
from pathlib import Path

import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import keyrng
from keyrng._src.backends import choice, native_lowering
from keyrng._src.backends.inventory import listed_kernels
from keyrng._src.backends.library import Library, _register_handlers
from tests.backends.kernels import assert_holds_what_is_declared, comparison, every_kernel
from tests.backends.test_parameters import check_broadcast, sharding
from tests.support import ROOT, assert_same

pytestmark = pytest.mark.thorough

TARGET = "keyrng_simulated_cuda"
SIMULATOR = Path(__file__).parent / "simulator"


class Controls(ctypes.Structure):
    SETTINGS = ("misalignment", "most_threads", "forced_steps", "device", "skips_initialize")
    _fields_ = [(name, ctypes.c_int64) for name in (*SETTINGS, "launches", "steps", "loads")]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "simulator.so"
    # Without forced inlining it compiles in half the time. Like a GPU, it faults on misalignment.
    flags = (
        "-std=c++17 -shared -fPIC -w -ffp-contract=off -DKEYRNG_INLINE=inline "
        "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error"
    )
    folders = (SIMULATOR, ROOT / "csrc", jax.ffi.include_dir())
    kernels = [f"-include{source}" for source in sorted(ROOT.glob("csrc/cuda/*.cu"))]
    includes = [f"-I{folder}" for folder in folders]
    arguments = [*flags.split(), *includes, *kernels, SIMULATOR / "simulator.cc"]
    subprocess.run([*shlex.split(os.environ.get("CXX", "c++")), *arguments, "-o", path], check=True)
    handle = ctypes.CDLL(str(path))
    for function in (handle.simulate_end, handle.suits_command_buffers):
        function.restype = ctypes.c_bool
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(handle.simulated_draw))
    jax.ffi.register_ffi_target_as_batch_partitionable(TARGET)
    jax.clear_caches()
    return Library(path, handle)


@pytest.fixture
def gpu(library, monkeypatch):
    """Sends native draws to the simulator, and gives its controls."""
    monkeypatch.setattr(native_lowering, "TARGET", TARGET)
    monkeypatch.setattr(choice, "load_library", lambda platform: library)
    controls = Controls.in_dll(library.handle, "controls")
    ctypes.memset(ctypes.byref(controls), 0, ctypes.sizeof(controls))
    controls.most_threads = 1024
    with keyrng.backend("jnp"):
        yield controls


def natively(function, *arguments, **options):
    with keyrng.backend("native"):
        return jax.block_until_ready(jax.jit(function, **options)(*arguments))


def call_directly(shape, law="bits", dtype=np.uint32, key_words=2):
    call = jax.ffi.ffi_call(TARGET, jax.ShapeDtypeStruct((1, *shape), dtype))
    operands = np.zeros(key_words, np.uint32), np.zeros(2, np.uint32)
    result = call(
        *operands, law=law, generator="threefry2x32", shape=np.array(shape, np.int64), is_cut=False
    )
    return result.block_until_ready()


@every_kernel("cuda")
def test_kernel_equals_jnp(gpu, law, dtype, generator):
    draws, gpu.forced_steps = comparison(law, dtype, generator), 2
    for gpu.misalignment in (0, 16 - dtype.itemsize):
        gpu.launches = 0
        assert draws.mismatch() is None
        assert gpu.launches == len(draws.layouts)


@pytest.mark.parametrize("shape", [(1, 300_001), (20_000, 12), (70, 3_000)])
def test_threads_take_many_steps(gpu, key, shape):
    def draw(key):
        return jax.vmap(lambda key: keyrng.bits(key, shape[1:]))(key)

    keys = keyrng.split(key, shape[0])
    assert_same(natively(draw, keys), jax.vmap(lambda key: jax.random.bits(key, shape[1:]))(keys))
    assert gpu.steps >= 12


@hypothesis.given(
    offset=st.builds(int.__add__, st.sampled_from([2**32, 2**34, 2**62]), st.integers(-300, 9)),
    misalignment=st.integers(0, 15),
)
def test_any_offset_at_any_address(gpu, x64, key, offset, misalignment):
    gpu.misalignment, gpu.launches = misalignment, 0
    arguments = key, 0.4, (291,)
    with keyrng.backend("native"):
        actual = keyrng.bernoulli(*arguments, offset=offset)
    assert_same(actual, keyrng.bernoulli(*arguments, offset=offset))
    assert gpu.launches == 1


@pytest.mark.parametrize("spec", [P("x"), P(None, None, ("x", "y")), P(None, "x", "y")], ids=str)
def test_shards(gpu, key, spec):
    def draw(key):
        return keyrng.uniform(key, (4, 6, 172), offset=2**34 - 1000)

    assert_same(natively(draw, key, out_shardings=sharding(*spec)), draw(key))
    assert gpu.launches == 4


@pytest.mark.parametrize("varies", [(0, 1, 0), (1, 0, 1), (1, 0, 0)], ids=str)
def test_broadcast_parameters_of_shards(gpu, varies):
    axes = list(zip((3, 12, 40), varies, strict=True))
    check_broadcast(axes, out_shardings=sharding(None, "x", "y"))
    assert gpu.launches == 4


def test_split_and_block_functions(gpu, key):
    words = np.random.default_rng(0).integers(2**32, size=(301, 6), dtype=np.uint32)

    def blocks(key, words):
        return (
            keyrng.split(key, 301),
            keyrng.threefry2x32(words[:, :2], words[:, 2:4]),
            keyrng.philox4x32(words[0, :2], words[:, 2:]),
        )

    jax.tree.map(assert_same, natively(blocks, key, words), jax.jit(blocks)(key, words))
    assert gpu.launches == 3


@pytest.mark.parametrize(("rows", "length"), [(1, 2**37 + 5), (2**33, 16), (2**23, 1001)])
def test_outputs_beyond_32_bit_indices(gpu, library, rows, length):
    key, end = keyrng.key(7), np.zeros(16, np.uint8)
    words, sizes = np.asarray(keyrng.key_data(key)), map(ctypes.c_int64, (rows, length))
    if not library.handle.simulate_end(words.ctypes, *sizes, end.ctypes, end.size):
        pytest.skip("this machine will not reserve that much address space")
    assert_same(end, keyrng.bits(key, end.shape, np.uint8, offset=length - end.size))


def test_library_holds_what_the_laws_declare(library):
    assert_holds_what_is_declared(listed_kernels(library.handle), "cuda")


def test_both_stages_are_registered_under_the_name_of_the_cuda_plugin(library, monkeypatch):
    """JAX keeps a handler for an unknown platform name, such as "cuda", waiting for ever."""
    calls = []

    def register(name, stages, platform):
        calls.append((name, set(stages), platform))

    monkeypatch.setattr(jax.ffi, "register_ffi_target", register)
    _register_handlers(library.handle, "cuda")
    assert calls == [("keyrng_draw", {"initialize", "execute"}, "CUDA")]


def test_handler_suits_command_buffers(library):
    assert library.handle.suits_command_buffers()


def test_kernels_load_once_on_each_device_before_a_launch(gpu):
    gpu.device, gpu.skips_initialize = 1, True
    with pytest.raises(jax.errors.JaxRuntimeError, match="loaded during a capture"):
        call_directly((8,))
    gpu.skips_initialize = False
    call_directly((8,))
    assert gpu.loads > 0
    gpu.loads = 0
    call_directly((8,))
    assert (gpu.launches, gpu.loads) == (2, 0)


def test_empty_output_launches_nothing(gpu):
    assert call_directly((0,)).size == 0
    assert gpu.launches == 0


def test_launch_error_is_raised(gpu):
    gpu.most_threads = 32
    with pytest.raises(jax.errors.JaxRuntimeError, match="did not launch: invalid configuration"):
        call_directly((8,))


@pytest.mark.parametrize(
    ("fault", "message"),
    [({"law": "gamma"}, "no kernel draws gamma as uint32"), ({"key_words": 3}, "axis of 2 words")],
)
def test_bad_call_is_refused(gpu, fault, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        call_directly((8,), **fault)
    assert gpu.launches == 0
