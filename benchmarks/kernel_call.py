"""A kernel's call for a few values, beside a call of an FFI handler that does nothing.

Each is the body of a loop, with the same operands. It needs a C++ compiler.
"""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import harness
import jax
import numpy as np
from harness import Case
from jax import lax

from keyrng._src.backends.library import TARGET as DRAW
from keyrng._src.picks.kernel_call import TARGET as PICK

STEPS = 2000
EMPTY = "empty handler"
SOURCE = """
#include "xla/ffi/api/ffi.h"
using namespace xla::ffi;
XLA_FFI_DEFINE_HANDLER_SYMBOL(empty, [](RemainingArgs, RemainingRets) { return Error::Success(); },
                              Ffi::Bind().RemainingArgs().RemainingRets());
"""


def register_empty_handler() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "empty.so")
        flags = ["-std=c++17", "-O2", "-w", "-shared", "-fPIC", f"-I{jax.ffi.include_dir()}"]
        command = [os.environ.get("CXX", "c++"), *flags, "-o", str(path), "-xc++", "-"]
        subprocess.run(command, input=SOURCE, text=True, check=True)
        jax.ffi.register_ffi_target(EMPTY, jax.ffi.pycapsule(ctypes.CDLL(str(path)).empty))


def case(
    name: str, target: str, first: np.ndarray, result: np.ndarray, **attributes: object
) -> Case:
    """The second operand is two words that change in each step."""

    def loop(target: str) -> harness.Work:
        call = jax.ffi.ffi_call(target, result, has_side_effect=True)

        def step(words: jax.Array, _: None) -> tuple[jax.Array, None]:
            call(first, words, **attributes)
            return words + 1, None

        words = np.zeros(2, np.uint32)
        return harness.jitted(lambda words: lax.scan(step, words, length=STEPS)[0], words)

    return Case(name, loop(target), {EMPTY: loop(EMPTY)}, {EMPTY: 0.67}, STEPS)


def cases() -> Iterator[Case]:
    for generator, words in ("threefry2x32", 2), ("keyrng_philox", 4):
        for law, result in (
            ("block", np.zeros((2, words), np.uint32)),
            ("uniform", np.zeros(2, np.float32)),
            ("uniform", np.zeros(32, np.float32)),
            ("normal", np.zeros(2, np.float32)),
            ("normal", np.zeros(32, np.float32)),
        ):
            name, key = f"{len(result)} x {law}, {generator}", np.ones(words, np.uint32)
            shape = np.array([len(result)], np.int64)
            yield case(
                name, DRAW, key, result, law=law, generator=generator, shape=shape, is_cut=False
            )
    options = {"operation": "pick", "width": np.int64(1), "are_weights": True, "is_lenient": False}
    yield case(
        "a pick from 16 weights", PICK, np.ones(16, np.float32), np.zeros(1, np.int32), **options
    )


if __name__ == "__main__":
    options = harness.command_line(__doc__).parse_args()
    print(harness.describe_machine())
    register_empty_handler()
    harness.print_table(harness.measure_matching(cases(), options.only), [EMPTY])
