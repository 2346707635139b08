"""Where pickles find a replacement of a `jax.random` sampler that was stored while it was off."""

from keyrng._src.acceleration.patching import PATCHER
from keyrng._src.acceleration.patching.libraries.jax_random import SAMPLERS
from keyrng._src.acceleration.patching.patch import Function


def __getattr__(name: str) -> Function:
    if name not in SAMPLERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    replacement = PATCHER.replacement(SAMPLERS[name])
    if not PATCHER.is_enabled:
        replacement.__module__ = __name__
    return replacement
