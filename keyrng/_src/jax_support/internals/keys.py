"""JAX's key implementations."""

from typing import Any

from jax._src.random import prng


def register_key_implementation(spec: Any) -> None:
    """Let JAX find a `define_prng_impl` result by name, as Orbax does when it restores keys."""
    prng.register_prng(spec._impl)


def implementation_name(key_dtype: Any) -> str:
    """Like `jax.random.key_impl`, from the dtype alone."""
    return key_dtype._impl.name
