"""`python -m keyrng run`: an unchanged program, accelerated.

The program gets a fresh interpreter, so that its arguments, path, tracebacks and exit status are
those of plain `python`, and JAX is not yet imported when it starts.
"""

import argparse
import functools
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

_STARTUP = Path(__file__).resolve().parent / "startup"


def add_command(commands: Any) -> None:
    """Add `run` to the subparsers of the command line."""
    run = commands.add_parser(
        "run",
        help="run an unchanged Python program with keyrng's samplers behind jax.random",
        usage="%(prog)s [-h] [--same-values] (script.py | -m module) [argument ...]",
        description="Run a Python program as if it called keyrng.accelerate(samplers=True) right "
        "after importing JAX.",
        epilog="Example: python -m keyrng run train.py --steps 1000",
    )
    run.add_argument(
        "--same-values",
        action="store_true",
        help="keep every draw bit-identical, as plain keyrng.accelerate() does",
    )
    run.add_argument("-m", dest="is_module", action="store_true", help="the program is a module")
    run.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
    run.set_defaults(run=functools.partial(_run_program, run))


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
        run.error("name a script, or a module after -m")
    if sys.flags.ignore_environment or sys.flags.no_site:
        run.error("this cannot work under python -E, -I or -S; call keyrng.accelerate instead")
    command = [sys.executable, *_interpreter_options(), *["-m"] * options.is_module]
    command += options.program
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")])),
        "KEYRNG_RUN": f"{'same-values' if options.same_values else 'samplers'}:{sys.prefix}",
    }
    if os.name == "nt":
        # Windows cannot replace a process: its exec returns to the shell at once.
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)
