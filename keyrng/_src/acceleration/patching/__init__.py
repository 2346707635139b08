"""Puts keyrng's samplers in the place of `jax.random`'s, and of those that libraries have written.

`libraries/` lists the patches. The `Patcher` binds them, each to a function from `replacement.py`.
"""

from keyrng._src.acceleration.patching.fallback import Reason
from keyrng._src.acceleration.patching.libraries import PATCHES, jax_random
from keyrng._src.acceleration.patching.patcher import Patcher

__all__ = ["PATCHER", "SAMPLER_NAMES", "Reason", "is_enabled", "notes", "switch"]

PATCHER = Patcher(PATCHES)

SAMPLER_NAMES = frozenset(jax_random.SAMPLERS)
"""The samplers of `jax.random` that are replaced."""


def switch(enabled: bool) -> None:
    """Bind the replacements, or the very objects that were there before."""
    PATCHER.switch(enabled)
    for patch, replacement in PATCHER.replacements.items():
        if patch.module == jax_random.MODULE:
            # A pickle names the module. If that is JAX's, it opens without keyrng.
            replacement.__module__ = (
                patch.module if enabled else "keyrng._src.acceleration.replacements"
            )


def is_enabled() -> bool:
    """Whether keyrng's samplers stand in for others."""
    return PATCHER.is_enabled


def notes() -> list[str]:
    """A sentence for each patch whose module is imported but which is not bound."""
    return PATCHER.notes()
