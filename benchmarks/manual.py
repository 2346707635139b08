"""Measures the tables of docs/benchmarks.md, and writes them, the README's table and its chart.

Each table stands between a comment that holds its command and a closing comment.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import harness

ROOT = Path(__file__).resolve().parent.parent
PAGE, README = ROOT / "docs/benchmarks.md", ROOT / "README.md"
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="run the matching commands only"
    )
    only = parser.parse_args().only
    machine = f"Measured on {os.cpu_count()} cores: {harness.describe_machine()}."
    for path in PAGE, README:
        write_block(path, "machine", machine)
    for command in re.findall(r"^<!-- (benchmarks/.*) -->$", PAGE.read_text(), re.M):
        if re.search(only, command):
            rows = table_from(command)
            write_block(PAGE, command, as_markdown(rows))
            if command.startswith("benchmarks/samplers.py --peers"):
                headlines = [row for row in rows if row[0].startswith(HEADLINES)]
                write_block(README, "samplers", as_markdown(headlines))


if __name__ == "__main__":
    main()
