"""The options that several samplers take as strings."""

import functools
import typing
from typing import Any, Literal

Precision = Literal[None, "low", "high", "highest"]
Exactness = Literal["exact", "approximate"]
Factorisation = Literal["cholesky", "eigh", "svd"]

_choices_of = functools.cache(typing.get_args)


def require_choice(value: object, name: str, options: Any) -> None:
    """Raise unless the value is one of the options, which are a tuple or a `Literal`."""
    choices = options if type(options) is tuple else _choices_of(options)
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
