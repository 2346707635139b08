"""The command line, with one module per command."""

import argparse
import sys

from keyrng._src.cli import check, run, stream
from keyrng._src.cli.report import report


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(
        prog="python -m keyrng",
        description="With no command, report the versions, backends and instruction set in use.",
    )
    parser.set_defaults(run=lambda options: report())
    commands = parser.add_subparsers(title="commands")
    for command in run, check, stream:
        command.add_command(commands)
    own, program = run.split_off_program(sys.argv[1:])
    options = parser.parse_args(own, argparse.Namespace(program=program))
    options.run(options)
