"""A library that cannot be used leaves keyrng working, and a good one is ready at import."""

import os
import shlex
import shutil
import subprocess
import sys

import jax
import pytest

import keyrng
from keyrng._src.backends.library import library_path, load_library
from keyrng._src.backends.stamp import is_current
from tests.support import ROOT, run_python

# An FFI handler that claims a version of the interface which no jaxlib has.
FROM_THE_FUTURE = """
#include "xla/ffi/api/c_api.h"
extern "C" const char* keyrng_stamp() { return STAMP; }
extern "C" const char* keyrng_handlers() { return "keyrng_draw"; }
extern "C" XLA_FFI_Error* keyrng_draw(XLA_FFI_CallFrame* frame) {
  auto* metadata = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)->metadata;
  metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, 0, 999};
  return nullptr;
}
extern "C" XLA_FFI_Error* keyrng_draw_instantiate(XLA_FFI_CallFrame* frame) {
  return keyrng_draw(frame);
}
"""
# Finds libraries in one folder alone, then draws twice and prints the report.
WITH_FOLDER = """
import importlib.machinery, importlib.util, sys
spec = importlib.machinery.ModuleSpec("keyrng_native", None, is_package=True)
spec.submodule_search_locations.append(sys.argv.pop())
sys.modules["keyrng_native"] = importlib.util.module_from_spec(spec)
import keyrng, keyrng._src.cli
for n in (1000, 2000):
    print(keyrng.bits(keyrng.key(0), n)[-1])
keyrng._src.cli.main()
"""


def write_junk(path):
    path.write_bytes(b"not a library")


def write_stale(path):
    stamp = load_library("cpu").stamp.encode()
    other = stamp.translate(bytes.maketrans(b"0123456789", b"1234567890"))
    path.write_bytes(library_path("cpu").read_bytes().replace(stamp, other))


def write_refused(path):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    if shutil.which(compiler[0]) is None:
        pytest.skip("needs a C++ compiler")
    flags = [f'-DSTAMP="{load_library("cpu").stamp}"', f"-I{jax.ffi.include_dir()}", "-o", path]
    command = [*compiler, "-std=c++17", "-shared", "-fPIC", *flags, "-xc++", "-"]
    subprocess.run(command, input=FROM_THE_FUTURE, text=True, check=True)


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform != "linux", reason="forges Linux libraries")
@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (write_junk, "cannot be loaded"),
        (write_stale, "was built from other sources"),
        (write_refused, "is refused by jaxlib"),
    ],
)
def test_a_bad_library_gives_one_warning_and_jnp(tmp_path, write, cause):
    write(tmp_path / "libkeyrng_cpu.so")
    result = run_python("-W", "always", "-c", WITH_FOLDER, tmp_path, KEYRNG_BACKEND="auto")
    expected = jax.random.bits(jax.random.key(0), (2000,))[999::1000]
    assert result.stdout.split()[:2] == [str(word) for word in expected]
    assert cause in result.stdout
    assert result.stderr.count(cause) == 1


def test_the_stamp_follows_every_source(tmp_path):
    stamp, sources = load_library("cpu").stamp, shutil.copytree(ROOT / "csrc", tmp_path / "csrc")
    assert is_current(stamp, sources)
    with (sources / "generators" / "philox.h").open("a") as header:
        header.write("\n")
    assert not is_current(stamp, sources)


@pytest.mark.thorough
def test_a_serialised_executable_loads_after_the_import(tmp_path):
    path = tmp_path / "executable"
    start = "import pickle, sys, jax, numpy, keyrng\n"
    start += "from jax.experimental import serialize_executable as executables\n"
    start += "key = numpy.array([0, 5], 'uint32')\n"
    save = """
compiled = jax.jit(lambda key: keyrng.bits(key, 1000)).lower(key).compile()
assert "keyrng_draw" in compiled.as_text()
open(sys.argv[1], "wb").write(pickle.dumps(executables.serialize(compiled)))
"""
    load = """
print(executables.deserialize_and_load(*pickle.load(open(sys.argv[1], "rb")))(key)[-1])
"""
    run_python("-c", start + save, path, KEYRNG_BACKEND="auto")
    printed = run_python("-c", start + load, path).stdout
    assert int(printed) == jax.random.bits(jax.random.key(5), (1000,))[-1]


@pytest.mark.skipif(
    not os.path.exists("/sys/kernel/mm/transparent_hugepage"),
    reason="this machine has no huge pages",
)
@pytest.mark.thorough
@pytest.mark.parametrize(("setting", "is_advised"), [("1", True), ("0", False)])
def test_huge_pages_can_be_declined(setting, is_advised):
    script = """
import re, keyrng
words = keyrng.bits(keyrng.key(0), 2**23).block_until_ready()
middle = words.unsafe_buffer_pointer() + words.nbytes // 2
mapping = r"(?ms)^([0-9a-f]+)-([0-9a-f]+) .*?^VmFlags:(.*?)$"
for start, end, flags in re.findall(mapping, open("/proc/self/smaps").read()):
    if int(start, 16) <= middle < int(end, 16):
        print("hg" in flags.split())
"""
    result = run_python("-c", script, KEYRNG_HUGE_PAGES=setting, KEYRNG_BACKEND="auto")
    assert result.stdout.split() == [str(is_advised)]


def test_the_version_is_that_of_the_library():
    assert load_library("cpu").stamp.split()[0] == keyrng.__version__
