"""The user's choice of backend."""

import os
from contextlib import AbstractContextManager
from typing import Literal

import jax

from keyrng._src.arguments import require_choice

Backend = Literal["auto", "native", "jnp"]

_default = os.environ.get("KEYRNG_BACKEND", "").strip().lower() or "auto"
require_choice(_default, "KEYRNG_BACKEND", Backend)
# A user context is part of jit's cache key, so a function is traced anew under another setting.
_setting = jax.make_user_context(_default)


def backend(name: Backend) -> AbstractContextManager[None]:
    """Choose how draws that are traced inside a `with` block will run, in this thread.

    - `"auto"` takes whichever is faster. It is the default, unless `KEYRNG_BACKEND` names another.
    - `"native"` takes a kernel wherever one exists, and raises if the platform has no library.
    - `"jnp"` takes plain JAX operations, which run on any platform.

    Args:
        name: One of these three.

    Returns:
        A context manager, which restores the earlier setting on exit.

    Examples:
        >>> key = keyrng.key(0)
        >>> with keyrng.backend("jnp"):
        ...     plain = keyrng.bits(key, (1000,))
        >>> bool((plain == keyrng.bits(key, (1000,))).all())
        True
    """
    require_choice(name, "backend", Backend)
    return _setting(name)


def current_backend() -> str:
    """The setting in force."""
    return _setting.value
