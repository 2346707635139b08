"""Measures the tables of docs/benchmarks.md, and writes them, the README's table and its chart.

Each table stands between a comment that holds its command and a closing comment, and names the
machine that it was measured on.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import harness
import numpy as np
from matplotlib.figure import Figure

import keyrng

ROOT = Path(__file__).resolve().parent.parent
PAGE, README = ROOT / "docs/benchmarks.md", ROOT / "README.md"
CHART, BARS = ROOT / "docs/programs.png", 12
HEADLINES = ("work", "--", "uniform", "normal", "gamma(2.5)", "poisson(20)", "permutation")
_TARGET = re.compile(r" \((MISSED )?[\d.]+\)$|^MISSED ")


def table_from(command: str) -> list[list[str]]:
    """The first table that a benchmark prints, without its targets and its empty columns."""
    lines = []
    with subprocess.Popen(
        [sys.executable, *shlex.split(command)], cwd=ROOT, stdout=subprocess.PIPE, text=True
    ) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode:
        sys.exit(f"{command} failed")
    # A command with several tables prints the heads of those that --only has emptied too.
    head, _, *body = re.search(r"(?:^\|.*\n){3,}", "".join(lines), re.M)[0].splitlines()
    rows = [[_TARGET.sub("", cell.strip()) for cell in row.split("|")] for row in (head, *body)]
    head, *body = zip(
        *(column for column in zip(*rows, strict=True) if any(column[1:])), strict=True
    )
    return [list(head), ["--", *["--:"] * (len(head) - 1)], *map(list, body)]


def as_markdown(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def write_block(path: Path, name: str, content: str) -> None:
    before, opening, rest = path.read_text().partition(f"<!-- {name} -->\n")
    _, closing, after = rest.partition("<!-- end -->")
    path.write_text(f"{before}{opening}\n{content}\n\n{closing}{after}")


def read_block(path: Path, name: str) -> str:
    """The content of the first block whose name starts so."""
    block = rf"<!-- {re.escape(name)}.*? -->\n(.*?)<!-- end -->"
    return re.search(block, path.read_text(), re.S)[1].strip()


def draw_chart() -> None:
    """Programs at even steps from the worst of the page's table to its best."""
    *lines, _, machine = read_block(PAGE, "benchmarks/programs.py").splitlines()
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:]] for line in lines)
    column = head.index("samplers=True")
    ranked = sorted((float(row[column].removesuffix("x")), row[0]) for row in rows)
    places = np.linspace(0, len(ranked) - 1, BARS).round().astype(int)
    gains, names = zip(*(ranked[place] for place in places), strict=True)

    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, np.subtract(gains, 1), left=1, color="#2a6f97")
    axes.bar_label(bars, [f"{x:.1f}x" if x < 10 else f"{x:.0f}x" for x in gains], padding=3)
    axes.set(xscale="log", xlim=(1 if gains[0] >= 1 else gains[0] / 1.4, 1.4 * gains[-1]))
    ticks = [tick for tick in (1, 2, 5, 10, 20, 50, 100, 200) if tick <= axes.get_xlim()[1]]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.margins(y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("times as fast with keyrng.accelerate(samplers=True)")
    figure.suptitle(f"{BARS} of {len(ranked)} whole programs, from the best to the worst")
    figure.supxlabel(machine, fontsize=8, color="dimgray")
    figure.savefig(CHART, dpi=130)


def measure(only: str) -> None:
    setting = f"{harness.describe_machine()}, keyrng {keyrng.__version__}"
    machine = f"Measured on {os.cpu_count()} cores: {setting}."
    for command in re.findall(r"^<!-- (benchmarks/.*) -->$", PAGE.read_text(), re.M):
        if re.search(only, command):
            rows = table_from(command)
            write_block(PAGE, command, f"{as_markdown(rows)}\n\n{machine}")
            if command.startswith("benchmarks/samplers.py --peers"):
                headlines = [row for row in rows if row[0].startswith(HEADLINES)]
                write_block(README, "samplers", f"{as_markdown(headlines)}\n\n{machine}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="run the matching commands only"
    )
    parser.add_argument("--chart", action="store_true", help="only draw the chart, from the page")
    options = parser.parse_args()
    if not options.chart:
        measure(options.only)
    draw_chart()


if __name__ == "__main__":
    main()
