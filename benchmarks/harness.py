"""Times keyrng beside its peers in one run, and prints or plots the ratios."""

import argparse
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax

from keyrng._src.backends.library import load_library, problem_with
from keyrng._src.backends.stamp import is_current

Work = Callable[[], Any]


@dataclass
class Case:
    """One job, done by keyrng and by its peers. `targets` are the least ratios to those peers."""

    name: str
    ours: Work
    peers: dict[str, Work]
    targets: dict[str, float] = field(default_factory=dict)
    units: int = 1
    """The number of values, steps or calls that the time is divided by."""
    clock: Callable[[], float] = time.perf_counter


@dataclass
class Result:
    """Seconds per unit for keyrng, and how many times longer each peer took."""

    name: str
    seconds: float
    ratios: dict[str, float]
    targets: dict[str, float]


def jitted(function: Callable[..., Any], *arguments: Any) -> Work:
    """Work that calls the function under `jit` and waits for its result."""
    compiled = jax.jit(function)
    return lambda: jax.block_until_ready(compiled(*arguments))


def _median_seconds(work: Work, budget: float, clock: Callable[[], float]) -> float:
    times: list[float] = []
    # Slower work gets longer, since the first calls after another contender's meet cold memory.
    while sum(times) < (budget if len(times) >= 7 else 8 * budget):
        began = clock()
        work()
        times.append(clock() - began)
    return statistics.median(times)


def measure(case: Case, rounds: int = 5, budget: float = 0.04) -> Result:
    """The median over rounds, in which each contender runs for `budget` seconds or more."""
    contenders = [case.ours, *case.peers.values()]
    for work in contenders:
        work()
    timed = [
        [_median_seconds(work, budget, case.clock) for work in contenders] for _ in range(rounds)
    ]
    ours, *theirs = map(statistics.median, zip(*timed, strict=True))
    ratios = {peer: seconds / ours for peer, seconds in zip(case.peers, theirs, strict=True)}
    return Result(case.name, ours / case.units, ratios, case.targets)


def describe_machine() -> str:
    """The processor and versions. Exits rather than let jnp pass for the native path."""
    library = load_library("cpu")
    if library is None:
        raise SystemExit(problem_with("cpu"))
    checkout = Path(__file__).resolve().parent.parent
    if not is_current(library.stamp, checkout / "csrc"):
        raise SystemExit(f"{library.path} was not built from this checkout; reinstall keyrng")
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    processor = model[1] if model else platform.machine()
    return f"{processor}, {library.isa}, JAX {jax.__version__}, Python {platform.python_version()}"


def _duration(seconds: float) -> str:
    scale, unit = next((s, u) for s, u in ((1e9, "ns"), (1e6, "us"), (1e3, "ms"), (1, "s"))
                       if seconds * s < 1000 or s == 1)  # fmt: skip
    return f"{seconds * scale:.3g} {unit}"


def _ratio(result: Result, peer: str) -> str:
    if peer not in result.ratios:
        return ""
    ratio, target = result.ratios[peer], result.targets.get(peer)
    text = f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"
    return text if target is None else f"{text} ({'' if ratio >= target else 'MISSED '}{target:g})"


def print_table(results: Iterable[Result], peers: list[str], timed: str = "keyrng") -> list[Result]:
    """Print each result as it arrives, as Markdown. A ratio above 1 means keyrng is faster."""
    print(f"| {'work':<44} | {timed:>9} |" + "".join(f" {peer:<18} |" for peer in peers))
    print(f"|{'-' * 46}|{'-' * 10}:|" + f"{'-' * 20}|" * len(peers))
    printed = []
    for result in results:
        cells = "".join(f" {_ratio(result, peer):<18} |" for peer in peers)
        print(f"| {result.name:<44} | {_duration(result.seconds):>9} |{cells}", flush=True)
        printed.append(result)
    return printed


def plot(results: list[Result], peer: str, path: Path) -> None:
    """A bar chart of the ratios to one peer."""
    from matplotlib.figure import Figure

    shown = [result for result in reversed(results) if peer in result.ratios]
    figure = Figure(figsize=(8, 1.2 + 0.28 * len(shown)), layout="constrained")
    axes = figure.subplots()
    ratios = [result.ratios[peer] for result in shown]
    bars = axes.barh([result.name for result in shown], ratios, color="#2a6f97")
    axes.bar_label(bars, [f"{r:.1f}x" if r < 10 else f"{r:.0f}x" for r in ratios], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel=f"times as fast as {peer}", xlim=(0.5, 2 * max(ratios)))
    axes.margins(y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(describe_machine(), fontsize=9)
    figure.savefig(path, dpi=130)


def command_line(description: str | None) -> argparse.ArgumentParser:
    """The options that every benchmark takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", default="", metavar="REGEX", help="run the matching rows only")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw a chart")
    return parser


def measure_matching(cases: Iterable[Case], pattern: str) -> Iterable[Result]:
    """The results of the cases whose names match."""
    return (measure(case) for case in cases if re.search(pattern, case.name))
