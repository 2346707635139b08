"""Lets a jnp form suit the platform that it is being lowered for."""

import contextlib
from contextlib import AbstractContextManager

import jax

# A user context is part of jit's cache key, so no trace is reused for the wrong platform.
_kind = jax.make_user_context(None)


def _kind_of(platform: str) -> str:
    return platform if platform in ("cpu", "tpu") else "other"


def _current_kind() -> str:
    """Outside a lowering, the default backend tells."""
    return _kind.value or _kind_of(jax.default_backend())


def is_for_cpu() -> bool:
    """Whether the code being traced is for a CPU."""
    return _current_kind() == "cpu"


def is_for_tpu() -> bool:
    """Whether the code being traced is for a TPU, which only imitates float64."""
    return _current_kind() == "tpu"


def lowering_for(platform: str) -> AbstractContextManager[None]:
    """Trace for this platform."""
    wanted = _kind_of(platform)
    # Any change of context would make JAX trace its own functions again.
    return contextlib.nullcontext() if wanted == _current_kind() else _kind(wanted)
