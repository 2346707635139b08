"""Run every CPU kernel outside XLA, on an x86 machine, and compare with GCC's AVX2 kernels.

`arm` runs the Arm kernels in an emulator; it needs Debian's g++-aarch64-linux-gnu and qemu-user.
`clang` builds the AVX2 kernels with Clang, the compiler of macOS and Windows.
`valgrind` runs the AVX2 kernels under Valgrind, which fails if one acts on uninitialised memory.
"""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np

from keyrng._src.backends.inventory import declared_kernels

TOOLS = Path(__file__).resolve().parent
CSRC = TOOLS.parent / "csrc"
KERNEL_FILES = sorted(CSRC.glob("cpu/kernels/*.cc"))
ENTRIES = 5003
"""`kEntries` in kernel_digests.cc."""

AVX2 = "g++ -g1 -mavx2 -mfma -DKEYRNG_TARGET=avx2 -DKEYRNG_VECTOR_BYTES=32"
ARM = "aarch64-linux-gnu-g++ -static -DKEYRNG_TARGET=baseline -DKEYRNG_VECTOR_BYTES=16"
CHECKS = {
    "arm": (ARM, "qemu-aarch64"),
    "clang": (AVX2.replace("g++", "clang++ -Wall -Werror"), ""),
    "valgrind": (AVX2, "valgrind --quiet --error-exitcode=1"),
}
"""For each, how to compile the program and what to run it with."""


def write_inputs(folder: Path) -> None:
    """Each kernel's sample parameters, and the list of files that CMake would have made."""
    unit = np.random.default_rng(0).random(ENTRIES)
    for law, dtype in declared_kernels("cpu"):
        for number, values in enumerate(law.kernels.parameters(unit, dtype)):
            np.broadcast_to(values, unit.shape).tofile(folder / f"{law}-{dtype}-{number}")
    entries = " ".join(f"ENTRY({path.stem})" for path in KERNEL_FILES)
    (folder / "kernel_files.h").write_text(f"#define KEYRNG_KERNEL_FILES(ENTRY) {entries}\n")


def build(compiler: str, folder: Path) -> Path:
    program = folder / compiler.split()[0]
    sources = [TOOLS / "kernel_digests.cc", CSRC / "cpu/tile.cc", CSRC / "cpu/kernel_lists.cc"]
    sources += [CSRC / "cpu/host/huge_pages.cc", *CSRC.glob("cpu/picks/*.cc")]
    # The bits do not depend on inlining or optimisation, which take most of the compiler's time.
    flags = ["-O1", "-DKEYRNG_INLINE=inline"]
    flags += ["-std=c++17", "-ffp-contract=off", "-fno-math-errno", "-Wno-psabi"]
    includes = [f"-I{CSRC}", f"-I{folder}", "-isystem", jax.ffi.include_dir()]
    command = [*compiler.split(), *flags, *includes, *sources, *KERNEL_FILES, "-o", program]
    subprocess.run(command, check=True)
    return program


def digests(*command: str | Path) -> dict[str, list[str]]:
    lines = subprocess.check_output(command, text=True).splitlines()
    return {name: rest for name, *rest in map(str.split, lines)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=CHECKS)
    checks = parser.parse_args().checks
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        write_inputs(folder := Path(name))
        compilers = {AVX2, *(CHECKS[check][0] for check in checks)}
        programs = {compiler: pool.submit(build, compiler, folder) for compiler in compilers}
        expected = digests(programs[AVX2].result(), folder)
        declared = {f"{law}-{dtype}" for law, dtype in declared_kernels("cpu")}
        if set(expected) != declared | {"rows-float32", "rows-float64"}:
            sys.exit("the program's kernels are not those that the laws declare")
        for check in checks:
            compiler, runner = CHECKS[check]
            actual = digests(*runner.split(), programs[compiler].result(), folder)
            if different := [name for name in expected if actual.get(name) != expected[name]]:
                sys.exit(f"{check}: these kernels give other bits: {', '.join(different)}")
            print(f"{check}: all {len(expected)} kernels give the same bits.")


if __name__ == "__main__":
    main()
