"""Runs a selection of dieharder's tests on every stream of `python -m keyrng stream`.

It prints every p-value in a Markdown table. Each run starts at the first word of its stream, so
the results repeat exactly.
"""

import argparse
import collections
import contextlib
import csv
import itertools
import shutil
import subprocess
import sys
from pathlib import Path

from keyrng._src.cli.battery_streams import PATTERNS, chunks, write_words

# All are rated "Good" by `dieharder -l`, and take a few seconds at their default sizes.
SELECTION = (0, 1, 3, 4, 8, 9, 10, 12, 13, 15, 16, 101, 202, 205, 206, 207, 209)
GENERATORS = {"threefry2x32": "T", "philox": "P"}
STREAMS = list(itertools.product(GENERATORS, PATTERNS))
WEAK_SHARE = 0.01  # dieharder calls a p-value weak within 0.005 of either end.

Result = collections.namedtuple("Result", "impl pattern seed test name p verdict")


def run_test(impl: str, pattern: str, seed: str, test: str) -> list[Result]:
    """The results of one test on one stream. Some tests give two."""
    # Without the column for its speed, dieharder spends no words on timing the stream.
    columns = ["-D", "test_name", "-D", "pvalues", "-D", "assessment", "-c", ","]
    command = ["dieharder", "-g", "200", "-d", test, *columns]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as battery:
        with contextlib.suppress(BrokenPipeError):
            write_words(chunks(pattern, impl, int(seed)), battery.stdin, None)
        report = battery.communicate()[0].decode()
    if battery.returncode or not report.strip():
        sys.exit(f"{' '.join(command)} ended with status {battery.returncode}: {report}")
    lines = report.replace(" ", "").split()
    return [Result(impl, pattern, seed, test, *line.split(",")) for line in lines]


def collect(runs: list[tuple[str, ...]], log: Path) -> list[Result]:
    """The results of the runs. Those already in the log are kept, and never run again."""
    with log.open("a+", newline="") as file:
        file.seek(0)
        results = [Result(*row) for row in csv.reader(file)]
        for run in runs:
            if not any(result[:4] == run for result in results):
                print("running", *run, file=sys.stderr)
                found = run_test(*run)
                csv.writer(file, lineterminator="\n").writerows(found)
                file.flush()
                results += found
    return [result for run in runs for result in results if result[:4] == run]


def _cell(result: Result) -> str:
    p = float(result.p)
    return f"{p:.3f}" if result.verdict == "PASSED" else f"**{p:.4f}**"


def print_table(results: list[Result]) -> None:
    """A row per statistic and a column per stream, with weak and failed results in bold."""
    streams = (f"{GENERATORS[impl]} {pattern}" for impl, pattern in STREAMS)
    print("| `-d` | Test |", " | ".join(streams), "|")
    print("|--:|---|" + "--:|" * len(STREAMS))
    for test, group in itertools.groupby(results, lambda result: result.test):
        found = list(group)
        statistics = len(found) // len(STREAMS)
        for row in (found[first::statistics] for first in range(statistics)):
            print(f"| {test} | {row[0].name} |", " | ".join(map(_cell, row)), "|")
    verdicts = collections.Counter(result.verdict for result in results)
    print(
        f"\n{len(results)} results: {verdicts['FAILED']} failed and {verdicts['WEAK']} weak, "
        f"where chance predicts {WEAK_SHARE * len(results):.1f} weak."
    )


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a CSV file of results, to make or to continue")
    parser.add_argument("--tests", type=int, nargs="+", default=SELECTION, metavar="NUMBER")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not shutil.which("dieharder"):
        sys.exit("dieharder is not installed; on Debian, run: apt-get install dieharder")
    tests = dict.fromkeys(options.tests)
    runs = [(*stream, str(options.seed), str(test)) for test in tests for stream in STREAMS]
    print_table(collect(runs, options.log))


if __name__ == "__main__":
    main()
