"""What patches write into a program for the report to read. The marks are names of scopes."""

import contextlib
from collections.abc import Iterator

import jax

_PREFIX = "keyrng:"


@contextlib.contextmanager
def marked(sampler: str, reason: str = "") -> Iterator[None]:
    """Put all that is traced inside down to one call of a replaced sampler.

    `reason` is the name of a `Reason`, if the original serves the call. Of nested marks, the
    outermost names the sampler, and the outermost reason counts.
    """
    with jax.named_scope(f"{_PREFIX}{sampler}:{reason}"):
        yield


def read_mark(scope: str) -> tuple[str, str] | None:
    """The sampler and the reason, if this is a mark."""
    sampler, _, reason = scope.removeprefix(_PREFIX).partition(":")
    return (sampler, reason) if scope.startswith(_PREFIX) else None
