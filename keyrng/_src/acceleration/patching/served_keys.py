"""Which keys keyrng draws from in another's place."""

import jax
import numpy as np

from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.generators import GENERATORS, THREEFRY
from keyrng._src.jax_support.features import Feature
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.keys.keys import key_dtype

_KEY_DTYPES = frozenset(map(key_dtype, GENERATORS))
_RAW_KEYS = Feature(
    "its samplers for raw keys",
    legacy="jax:config.jax_legacy_prng_key",
    default="jax:config.jax_default_prng_impl",
)


def require_served_key(key: object) -> None:
    """Raise `Fallback` unless keyrng draws from this key, here.

    Whoever chose another generator than keyrng's keeps it.
    """
    # A kernel that compiles with JAX's samplers need not compile with keyrng's.
    if in_pallas():
        raise Fallback(Reason.PALLAS)
    dtype = getattr(key, "dtype", None)
    if dtype in _KEY_DTYPES:
        return
    if dtype != np.uint32 or not isinstance(key, jax.Array | np.ndarray):
        raise Fallback(Reason.OTHER_GENERATOR)
    if not _RAW_KEYS.works():
        raise Fallback(Reason.MOVED)
    # These flags say what raw words mean, but they are no part of jit's cache key.
    if jax.config.jax_legacy_prng_key != "allow":  # type: ignore[attr-defined]
        jax.random.key_data(key)  # It warns or raises.
    if jax.config.jax_default_prng_impl != THREEFRY.name:  # type: ignore[attr-defined]
        raise Fallback(Reason.OTHER_GENERATOR)
