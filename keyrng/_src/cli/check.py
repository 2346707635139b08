"""`python -m keyrng check`: do the kernels agree with jnp on this machine, and are they faster?"""

import argparse
import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp

from keyrng._src.backends.inventory import declared_kernels
from keyrng._src.backends.library import REMEDIES, problem_with
from keyrng._src.backends.verification import Comparison
from keyrng._src.cli.report import report
from keyrng._src.cli.timing import DRAWS, SLOW_IN_JAX, seconds_per_call
from keyrng._src.generators import GENERATORS
from keyrng._src.picks.verification import compare_pick_kernels

_PLATFORMS = ("cuda", "rocm", "tpu", "cpu")

Check = Callable[[], str | None]
"""It says what is wrong, if anything is."""


def add_command(commands: Any) -> None:
    """Add `check` to the subparsers of the command line."""
    check = commands.add_parser(
        "check",
        help="compare every kernel with jnp on this machine's devices, and time the main draws",
        description="On each kind of device, compare every kernel with jnp at awkward sizes and "
        "offsets, and time the main draws beside jax.random. The exit status is 1 on a mismatch.",
        epilog="Example: python -m keyrng check > report.md",
    )
    check.add_argument("--platform", choices=_PLATFORMS, help="check this kind of device only")
    check.add_argument(
        "--only", type=_pattern, default="", metavar="REGEX", help="the matching kernels and draws"
    )
    check.add_argument("--no-timing", action="store_true", help="only compare")
    check.set_defaults(run=functools.partial(_check, check))


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def _check(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    devices = {p: device for p, device in _devices() if options.platform in (None, p)}
    if not devices:
        parser.error(f"JAX finds no {options.platform} device")
    if not any(map(options.only.search, [*DRAWS, *_checks("cpu")])):
        parser.error(f"no kernel or draw matches {options.only.pattern!r}")
    print("```text")
    report()
    print("```")
    mismatches = 0
    for platform, device in devices.items():
        print(f"\n### {platform}: {device.device_kind}\n", flush=True)
        problem = problem_with(platform) if platform in REMEDIES else "keyrng has none for it"
        if problem:
            print(f"No kernels to compare: {problem}.")
        else:
            mismatches += _compare_kernels(platform, device, options.only)
        if not options.no_timing:
            _time_draws(device, options.only, has_kernels=not problem)
    if mismatches:
        sys.exit(f"{parser.prog}: FAILED. Set KEYRNG_BACKEND=jnp, and please report this output.")


def _devices() -> Iterator[tuple[str, Any]]:
    """The first device of each kind that JAX finds, accelerators first."""
    for platform in _PLATFORMS:
        with contextlib.suppress(RuntimeError):
            yield platform, jax.local_devices(backend=platform)[0]


def _checks(platform: str) -> dict[str, Check]:
    """A check of each kernel, by name. The generators take turns, since compiling jnp is slow."""
    generators = list(GENERATORS.values())
    # Enough elements for several of the CPU's tiles, or for many of a GPU's thread blocks.
    size = 9000 if platform == "cpu" else 200_000
    checks: dict[str, Check] = {}
    for turn, (law, dtype) in enumerate(declared_kernels(platform)):
        generator = generators[turn % len(generators)]
        name = f"{law.name} {dtype.name} {generator.name}"
        checks[name] = functools.partial(_mismatch, law, dtype, generator, size)
    if platform == "cpu":
        checks["categorical, choice and resample"] = _mismatch_in_picks
    return checks


def _mismatch_in_picks() -> str | None:
    wrong = (each for each in compare_pick_kernels() if not each.agrees)
    return "; ".join(f"{w.differing} of {w.total} differ in {w.name}" for w in wrong) or None


def _mismatch(*kernel: Any) -> str | None:
    return Comparison(*kernel).mismatch()


def _compare_kernels(platform: str, device: Any, only: re.Pattern[str]) -> int:
    """Print each mismatch as it is found, and return their number."""

    def run(check: Check) -> str | None:
        try:
            with jax.default_device(device):
                return check()
        except jax.errors.JaxRuntimeError as error:
            return f"it failed to run: {error}"

    checks = {name: check for name, check in _checks(platform).items() if only.search(name)}
    mismatches = 0
    # XLA compiles outside Python's lock, so threads help.
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        outcomes = pool.map(run, checks.values())
        for number, name in enumerate(checks, 1):
            with _progress(f"comparing {number} of {len(checks)}: {name}"):
                mismatch = next(outcomes)
            if mismatch:
                mismatches += 1
                print(f"- MISMATCH in {name}: {mismatch}", flush=True)
    print(f"{len(checks) - mismatches} of {len(checks)} kernels agree with jnp.", flush=True)
    return mismatches


def _time_draws(device: Any, only: re.Pattern[str], has_kernels: bool) -> None:
    print(
        "\n| draw | values | kernel | jnp | jax.random | jax.random / kernel | jax.random / jnp |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in filter(only.search, DRAWS):
        power = (20 if device.platform == "cpu" else 26) - (3 if name in SLOW_IN_JAX else 0)
        with _progress(f"timing {name}"), jax.default_device(device):
            x = jnp.ones(2**power)
            kernel = seconds_per_call(name, x, "native") if has_kernels else None
            plain, theirs = seconds_per_call(name, x, "jnp"), seconds_per_call(name, x, None)
        times = [f"{each * 1e3:.3f} ms" if each else "-" for each in (kernel, plain, theirs)]
        ratios = [f"{theirs / each:.1f}x" if each and theirs else "-" for each in (kernel, plain)]
        print(f"| {name} | 2^{power} | {' | '.join(times + ratios)} |", flush=True)


@contextlib.contextmanager
def _progress(text: str) -> Iterator[None]:
    """Show a line on standard error: on a terminal, only until the step is over."""
    is_terminal = sys.stderr.isatty()
    print(text, end="" if is_terminal else "\n", file=sys.stderr, flush=True)
    yield
    if is_terminal:
        print(f"\r{' ' * len(text)}\r", end="", file=sys.stderr, flush=True)
