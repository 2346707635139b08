"""Rebuild the native library in this checkout, compiling only what has changed.

It needs CMake and a C++ compiler. The library goes to keyrng_native/, where the checkout's keyrng
finds it before any installed one.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isa", choices=("avx2", "avx512"), help="leave out the other, for speed")
    parser.add_argument("--cuda", action="store_true", help="also build the CUDA kernels")
    options = parser.parse_args()
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_INSTALL_PREFIX": ROOT,
        "CMAKE_INSTALL_MESSAGE": "NEVER",
        "KEYRNG_CUDA": "ON" if options.cuda else "OFF",
        "KEYRNG_X86_ISAS": options.isa or "avx2;avx512",
    }
    build = ROOT / "build"
    if not (build / "CMakeCache.txt").exists():
        settings["Python_EXECUTABLE"] = sys.executable
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    for arguments in (
        ["-S", ROOT, "-B", build, "--log-level=WARNING", *definitions],
        ["--build", build, "--target", "install", "--parallel", str(os.cpu_count())],
    ):
        if status := subprocess.call(["cmake", *arguments]):
            sys.exit(status)


if __name__ == "__main__":
    main()
