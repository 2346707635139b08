"""How JAX reaches its own samplers, and the types of their results."""

import jax

from keyrng._src.jax_support.features import Feature

INNER_SAMPLERS = Feature(
    "its samplers in jax.nn.initializers",
    lambda feature: callable(feature.module.normal),
    module="jax._src.nn.initializers:random",
)
"""Where the initializers look samplers up. JAX's samplers call each other neither through this nor
through `jax.random`, so they stay intact when those are changed."""

INITIALIZERS, SCALED_NORMAL = "jax._src.nn.initializers", "_scaled_normal"
"""JAX 0.12's initializers make their normals from `uniform` in this function."""


def initializers_call_normal() -> bool:
    """Whether they do so themselves, as before JAX 0.12."""
    code = getattr(jax.nn.initializers.normal(), "__code__", None)
    return "normal" in getattr(code, "co_names", ())


WEAK_TYPES = Feature(
    "its weakly typed draws",
    lambda feature: jax.eval_shape(lambda: feature.convert(0, weak_type=True)).weak_type,
    convert="jax._src.lax.lax:_convert_element_type",
)


def weakly_typed(array: jax.Array) -> jax.Array:
    """The same values, typed like a Python number. This needs `WEAK_TYPES`."""
    return WEAK_TYPES.convert(array, array.dtype, weak_type=True)
