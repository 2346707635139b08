"""Every use of JAX's unstable API, so that a new JAX release can break only this package.

That is `jax._src`, `jax.core`, `jax.interpreters`, and private attributes of JAX's objects.
"""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

import jax

from keyrng._src.version import __version__

_TESTED = "0.10.2 to 0.12.2"


def _mismatch(error: Exception) -> str:
    return (
        f"keyrng {__version__} does not fit JAX {jax.__version__}, whose internals have moved "
        f"({error}); upgrade keyrng, or install a JAX from {_TESTED}"
    )


def _guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except AttributeError as error:
            raise RuntimeError(_mismatch(error)) from error

    return call


def _guard_module(name: str) -> None:
    """Have the module's import, and its functions, blame the versions for a name that is gone."""
    try:
        module = importlib.import_module(name)
    except (AttributeError, ImportError) as error:
        raise ImportError(_mismatch(error)) from error
    for attribute, function in inspect.getmembers(module, inspect.isfunction):
        # Every eager draw calls these, so they are spared the wrapper's cost.
        if function.__module__ == name and attribute not in ("is_traced", "is_eager_on"):
            setattr(module, attribute, _guarded(function))


for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    _guard_module(_module.name)
