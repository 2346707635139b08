"""On a GPU machine, in under 10 minutes: build keyrng, check it, time it and test it.

It needs JAX with CUDA, nvcc, CMake with Ninja or make, and for the tests pytest, Hypothesis and
SciPy. It downloads and installs nothing: the libraries go to build/ in this checkout.

The targets for float32 on an H100, none of them measured yet:

- Philox `uniform` and `normal`, 2^28 values: 90 % and 75 % of a fill's bandwidth, ahead of cuRAND
  and PyTorch.
- ThreeFry, 2^28 values: no slower than `jax.random`.
- `gamma`, `poisson` and `permutation`, 2^22 values: 10 times the speed of `jax.random`.
"""

import argparse
import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
PYTHON = sys.executable


def set_environment(build: Path, is_rehearsal: bool) -> None:
    """Set what every step inherits."""
    modules = [build, ROOT, ROOT / "benchmarks", os.environ.get("PYTHONPATH")]
    tools = [os.environ.get("PATH"), Path(PYTHON).parent, "/usr/local/cuda/bin"]
    for name, folders in ("PYTHONPATH", modules), ("PATH", tools):
        os.environ[name] = os.pathsep.join(map(str, filter(None, folders)))
    os.environ["PYTHONUNBUFFERED"] = "1"
    # JAX shares the GPU with its peers, and test processes share it with each other.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    # An image's own pytest plugins may warn, as pytest-benchmark does under xdist, which is fatal.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    if shutil.which("ninja"):
        os.environ["CMAKE_GENERATOR"] = "Ninja"
    if is_rehearsal:
        os.environ["JAX_PLATFORMS"] = "cpu"
    else:
        # The CPU is the reference of some tests, and an image may hide it.
        os.environ.pop("JAX_PLATFORMS", None)


def require_tool(*names: str) -> None:
    if not any(map(shutil.which, names)):
        sys.exit(f"This needs {' or '.join(names)} on the PATH to build the kernels.")


def cuda_options() -> list[str]:
    """CMake's options for this machine's GPU alone, which builds fastest. Exits if it has none."""
    probe = [PYTHON, "-c", "import jax; print(jax.devices('cuda')[0].compute_capability)"]
    result = subprocess.run(probe, capture_output=True, text=True)
    if result.returncode:
        reason = result.stderr.strip().rpartition("\n")[-1]
        sys.exit(
            "This needs an NVIDIA GPU and JAX with CUDA, such as jax[cuda13]; "
            f"--rehearse runs on the CPU.\n{reason}"
        )
    require_tool(os.environ.get("CUDACXX", "nvcc"))
    architecture = result.stdout.split()[-1].replace(".", "")
    return ["-DKEYRNG_CUDA=ON", f"-DCMAKE_CUDA_ARCHITECTURES={architecture}"]


def build_commands(build: Path, options: list[str]) -> list[list]:
    """CMake alone builds against the installed JAX, and needs no Python build backend."""
    options = [*options, f"-DPython_EXECUTABLE={PYTHON}", f"-DCMAKE_INSTALL_PREFIX={build}"]
    return [
        ["cmake", "--fresh", "-S", ROOT, "-B", build, "-DCMAKE_BUILD_TYPE=Release", *options],
        ["cmake", "--build", build, "--target", "install", "--parallel", CORES],
    ]


def steps(is_rehearsal: bool, only: str) -> dict[str, tuple[list, float]]:
    """The commands, most telling first, each with the share of the time left that it may take."""
    # With -P, a library in the checkout does not hide the one that was just built.
    check = [PYTHON, "-P", "-m", "keyrng", "check", "--no-timing"]
    timing = [PYTHON, ROOT / "benchmarks" / "gpu_timing.py"]
    tests = [PYTHON, "-P", "-m", "pytest", "-p", "absent_packages", "-q", "-rsfE", "--tb=short"]
    if importlib.util.find_spec("xdist"):
        tests += ["-p", "xdist.plugin", "-n", min(12, CORES)]
    if is_rehearsal:
        check += ["--only", "^(uniform|gamma) float32"]
        timing += ["--log-size", 12, "--only", only or "Philox uniform$|permutation"]
        tests += ["-m", "not gpu and not thorough", "-k", "test_goldens.py"]
    else:
        check += ["--platform", "cuda"]
        timing += ["--only", only]
        tests += ["-m", "gpu"]
    return {"check": (check, 0.3), "timing": (timing, 0.55), "tests": (tests, 1)}


def run(command: list, seconds: float) -> str:
    """The command's outcome, in words. When time is up it is interrupted, so pytest reports."""
    process = subprocess.Popen(list(map(str, command)), cwd=ROOT)
    try:
        return "FAILED" if process.wait(seconds) else "passed"
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
        return "UNFINISHED: out of time; see --minutes"
    finally:
        # A kernel that hangs ignores interrupts, and would hold the GPU from the next step.
        process.kill()
        process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--minutes", type=float, default=9, help="stop after this long")
    parser.add_argument("--only", default="", metavar="REGEX", help="time the matching rows only")
    parser.add_argument(
        "--rehearse", action="store_true", help="go through a little of every step on the CPU"
    )
    options = parser.parse_args()
    began = time.monotonic()

    def announce(step: str) -> float:
        """Print the step's heading, and return the seconds that are left."""
        print(f"\n=== {step} (at {time.monotonic() - began:.0f} s)", flush=True)
        return began + 60 * options.minutes - time.monotonic()

    build = ROOT / "build" / ("rehearsal" if options.rehearse else "gpu")
    set_environment(build, options.rehearse)
    require_tool("cmake")
    require_tool("ninja", "make")
    # A rehearsal needs only one of the CPU's instruction sets, and builds sooner so.
    cmake_options = ["-DKEYRNG_X86_ISAS=avx2"] if options.rehearse else cuda_options()
    for command in build_commands(build, cmake_options):
        if (outcome := run(command, announce("build"))) != "passed":
            sys.exit(f"build: {outcome}")
    outcomes = {}
    for step, (command, share) in steps(options.rehearse, options.only).items():
        outcomes[step] = run(command, share * announce(step))
        print(f"{step}: {outcomes[step]}", flush=True)
    announce("; ".join(f"{step}: {outcome}" for step, outcome in outcomes.items()))
    sys.exit(set(outcomes.values()) != {"passed"})


if __name__ == "__main__":
    main()
