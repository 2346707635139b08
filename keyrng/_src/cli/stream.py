"""`python -m keyrng stream`: raw words on standard output, for a test battery."""

import argparse
import contextlib
import functools
import sys
from typing import Any

from keyrng._src.cli.battery_streams import CHILDREN, PATTERNS, WORDS_PER_KEY, chunks, write_words


def _word_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number, such as 1000000; got {text!r}")
    return int(text)


def add_command(commands: Any) -> None:
    """Add `stream` to the subparsers of the command line."""
    summary = "write raw little-endian 32-bit words to standard output, for a test battery"
    stream = commands.add_parser(
        "stream",
        help=summary,
        description=f"{summary.capitalize()}.",
        epilog="Example: python -m keyrng stream --pattern seeds | dieharder -g 200 -a",
    )
    stream.add_argument(
        "--pattern",
        choices=PATTERNS,
        default="plain",
        help=f"one key's words (plain, the default); those of {CHILDREN} children, interleaved "
        f"(split); or {WORDS_PER_KEY} words from each key of a chain of splits (chain), of "
        "consecutive fold_ins (fold_in) or of consecutive seeds (seeds)",
    )
    stream.add_argument(
        "--impl",
        choices=("threefry2x32", "philox"),
        default="threefry2x32",
        help="the generator (default: threefry2x32)",
    )
    stream.add_argument("--seed", type=int, default=0, help="the first key's seed (default: 0)")
    stream.add_argument(
        "--words", type=_word_count, metavar="N", help="stop after N words (default: never)"
    )
    stream.set_defaults(run=functools.partial(_write_stream, stream))


def _write_stream(stream: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if sys.stdout.isatty():
        stream.error("the output is binary; pipe it to a program or redirect it to a file")
    try:
        # A file object of its own leaves nothing in sys.stdout to flush into a closed pipe at exit.
        with (
            contextlib.suppress(BrokenPipeError),
            open(sys.stdout.fileno(), "wb", closefd=False) as output,
        ):
            write_words(chunks(options.pattern, options.impl, options.seed), output, options.words)
    except OSError as error:
        sys.exit(f"{stream.prog}: cannot write to standard output: {error.strerror}")
    except KeyboardInterrupt:
        sys.exit(130)
