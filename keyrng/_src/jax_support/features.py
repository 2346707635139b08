"""Parts of keyrng that lean on JAX's private names, and step aside if one of those has moved."""

import pkgutil
import warnings
from collections.abc import Callable
from typing import Any

import jax

from keyrng._src.version import __version__

FEATURES: list["Feature"] = []
"""Those of the modules that have been imported."""

stepped_aside: dict[str, str] = {}
"""For each feature or patch that is off, a sentence that says why."""


def step_aside(name: str, cause: str, host: str = f"JAX {jax.__version__}") -> None:
    """Record that `name` is off, and warn once. `host` is a package and its version."""
    if name not in stepped_aside:
        stepped_aside[name] = (
            f"keyrng {__version__} goes without {name} on {host}: {cause}. "
            "Results stay right; upgrade keyrng to get it back"
        )
        warnings.warn(stepped_aside[name], RuntimeWarning, stacklevel=2)


class Feature:
    """What one part of keyrng needs of JAX. Once it `works`, each need is an attribute.

    A need is given as `alias="module:attribute.path"`. `check(feature)` tries out what a name alone
    does not tell, such as the fields of a tracer, and returns False or raises if that has changed.
    """

    def __init__(
        self, name: str, check: Callable[["Feature"], bool] | None = None, /, **needs: str
    ) -> None:
        self.name, self.needs, self._check = name, needs, check
        self._works: bool | None = None
        FEATURES.append(self)

    def __getattr__(self, alias: str) -> Any:
        raise AttributeError(f"{self.name} has not found {alias}; ask `works` first")

    def works(self) -> bool:
        """Whether JAX has all that is needed. Only the first call probes, and may warn."""
        if self._works is None:
            cause = self._probe()
            self._works = cause is None
            if cause is not None:
                step_aside(self.name, cause)
        return self._works

    def _probe(self) -> str | None:
        for alias, path in self.needs.items():
            try:
                setattr(self, alias, pkgutil.resolve_name(path))
            except (AttributeError, ImportError):
                return f"{path.replace(':', '.')} has moved"
        try:
            return None if self._check is None or self._check(self) else "its form has changed"
        except (AttributeError, LookupError, TypeError) as error:
            return f"its form has changed ({error})"
