"""`python -m keyrng run`: an unchanged program, accelerated.

The program gets a fresh interpreter, so that its arguments, path, tracebacks and exit status are
those of plain `python`, and JAX is not yet imported when it starts.
"""

import argparse
import contextlib
import functools
import getopt
import itertools
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

_STARTUP = Path(__file__).resolve().parent / "startup"


_PYTHON_OPTIONS = "bBc:dEhiIm:OPqRsStuvVW:xX:?"
_OWN_OPTIONS = ("--same-values", "--report", "-h", "--help")


def add_command(commands: Any) -> None:
    """Add `run` to the subparsers of the command line."""
    run = commands.add_parser(
        "run",
        help="run an unchanged Python program with keyrng's samplers behind jax.random",
        usage="%(prog)s [-h] [--same-values] [--report] [python option ...] "
        "(script.py | -m module | -c code | -) [argument ...]",
        description="Run a Python program as if it called keyrng.accelerate(samplers=True) right "
        "after importing JAX. What follows keyrng's own options goes to python as it stands.",
        epilog="Example: python -m keyrng run train.py --steps 1000",
    )
    run.add_argument(
        "--same-values",
        action="store_true",
        help="keep JAX's draws, as plain keyrng.accelerate() does",
    )
    run.add_argument(
        "--report",
        action="store_true",
        help="at the end, list on standard error each place that drew, and who served it",
    )
    run.set_defaults(run=functools.partial(_run_program, run))


def split_off_program(arguments: list[str]) -> tuple[list[str], list[str]]:
    """keyrng's part of a command line, and the part that `run` hands to Python unparsed."""
    if arguments[:1] != ["run"]:
        return arguments, []
    count = 1 + len(list(itertools.takewhile(_OWN_OPTIONS.__contains__, arguments[1:])))
    return arguments[:count], arguments[count:]


def _ignores_startup(program: list[str]) -> bool:
    """Whether Python's options, which end at the program, hold -E, -I or -S."""
    for end in range(1, len(program) + 1):
        # An option may still lack its value. If it is unknown, Python itself will say so.
        with contextlib.suppress(getopt.GetoptError):
            options, rest = getopt.getopt(program[:end], _PYTHON_OPTIONS)
            names = {name for name, _ in options}
            if names & {"-E", "-I", "-S"}:
                return True
            if rest or names & {"-c", "-m"}:
                break
    return False


def _interpreter_options() -> list[str]:
    """What stood between `python` and `-m keyrng`, such as `-u`."""
    *options, module = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    # Single letters may be joined, as in `-um keyrng` or `-mkeyrng`.
    if module.startswith("-"):
        joined = module.removesuffix("mkeyrng")
    else:
        joined = options.pop().removesuffix("m") if options else "-"
    return options if joined == "-" else [*options, joined]


def _run_program(run: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if not options.program:
        run.error("name a script, a module after -m, or code after -c")
    if sys.flags.ignore_environment or sys.flags.no_site or _ignores_startup(options.program):
        run.error("this cannot work under python -E, -I or -S; call keyrng.accelerate instead")
    command = [sys.executable, *_interpreter_options(), *options.program]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")])),
        "KEYRNG_RUN": f"{'same-values' if options.same_values else 'samplers'}:{sys.prefix}",
        "KEYRNG_REPORT": "1" * options.report,
    }
    if os.name == "nt":
        # Windows cannot replace a process: its exec returns to the shell at once.
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)
