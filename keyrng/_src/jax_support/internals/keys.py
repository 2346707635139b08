"""JAX's key implementations."""

from keyrng._src.jax_support.features import Feature

_REGISTRY = Feature(
    "Philox keys by name in jax.random and Orbax",
    register="jax._src.random.prng:register_prng",
    implementation="jax._src.random.core:PRNGSpec._impl",
)


def register_key_implementation(spec: object) -> None:
    """Let JAX find a `define_prng_impl` result by name, as Orbax does when it restores keys."""
    if _REGISTRY.works():
        _REGISTRY.register(_REGISTRY.implementation.__get__(spec))
