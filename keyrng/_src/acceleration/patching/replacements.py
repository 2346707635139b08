"""The replacement of each of `jax.random`'s samplers."""

from typing import Any

import jax

from keyrng._src.acceleration.patching import serving
from keyrng._src.acceleration.patching.adapters import ADAPTERS, is_even_pick_from_range
from keyrng._src.acceleration.patching.serving import Sampler, replacement_for


def switch(enabled: bool) -> None:
    """Have the replacements draw with keyrng, or call JAX's functions."""
    serving.switch(enabled)
    for replacement in REPLACEMENTS.values():
        # A pickle names the module. If that is JAX's, it opens without keyrng.
        replacement.__module__ = "jax.random" if enabled else __name__


def __getattr__(name: str) -> Sampler:
    if name not in REPLACEMENTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return REPLACEMENTS[name]


def _even_pick(named: dict[str, Any]) -> jax.Array | None:
    """`randint` gives the same values, and does not compile anew for each range."""
    if not is_even_pick_from_range(named):
        return None
    return REPLACEMENTS["randint"](named["key"], named.get("shape", ()), 0, named["a"])


ORIGINALS: dict[str, Sampler] = {name: getattr(jax.random, name) for name in ADAPTERS}
REPLACEMENTS = {name: replacement_for(ORIGINALS[name], ADAPTERS[name]) for name in ADAPTERS}
REPLACEMENTS["choice"] = replacement_for(ORIGINALS["choice"], ADAPTERS["choice"], _even_pick)
