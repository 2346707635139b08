"""Puts keyrng's samplers behind `jax.random` and behind those of libraries."""

from keyrng._src.acceleration.patching import bindings
from keyrng._src.acceleration.patching.libraries import PATCHER


def switch(enabled: bool) -> None:
    """Bind the replacements, or the very objects that were there before."""
    bindings.switch(enabled)
    PATCHER.switch(enabled)
