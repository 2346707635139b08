"""Lets a law's jnp form suit the platform that it is being lowered for."""

import contextlib
from contextlib import AbstractContextManager

import jax

# A user context is part of jit's cache key, so no trace is reused for the wrong platform.
_is_for_cpu = jax.make_user_context(None)


def is_for_cpu() -> bool:
    """Whether the code being traced is for a CPU. Outside a lowering, the default backend tells."""
    setting = _is_for_cpu.value
    return jax.default_backend() == "cpu" if setting is None else setting


def lowering_for(platform: str) -> AbstractContextManager[None]:
    """Trace laws for this platform."""
    wanted = platform == "cpu"
    # Any change of context would make JAX trace its own functions again.
    return contextlib.nullcontext() if wanted == is_for_cpu() else _is_for_cpu(wanted)
