"""Times the main draws with the kernels, with jnp and with `jax.random`."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

import keyrng
from keyrng._src.backends.setting import Backend

KEEP = 0.9
_SECONDS = 0.15


def _dropout(lib: Any, key: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.where(lib.bernoulli(key, KEEP, x.shape), x / KEEP, 0)


DRAWS: dict[str, Callable[..., jax.Array]] = {
    "uniform": lambda lib, key, x: lib.uniform(key, x.shape),
    "normal": lambda lib, key, x: lib.normal(key, x.shape),
    "dropout": _dropout,
    "bits": lambda lib, key, x: lib.bits(key, x.shape),
    "bernoulli": lambda lib, key, x: lib.bernoulli(key, KEEP, x.shape),
    "randint": lambda lib, key, x: lib.randint(key, x.shape, 0, 1000),
    "gamma": lambda lib, key, x: lib.gamma(key, 2.5, x.shape),
    "poisson": lambda lib, key, x: lib.poisson(key, 20.0, x.shape),
    "permutation": lambda lib, key, x: lib.permutation(key, x.size),
    "categorical": lambda lib, key, x: lib.categorical(key, x.reshape(16, -1)),
}
"""Each takes keyrng or `jax.random`, a key, and an array that gives the size."""
SLOW_IN_JAX = ("gamma", "poisson", "permutation")


def seconds_per_call(name: str, x: jax.Array, backend: Backend | None) -> float | None:
    """The median time of a draw on a backend, or with None in `jax.random`, on the device of `x`.

    It is None if `"native"` has no kernel for the draw.
    """
    lib, key = jax.random if backend is None else keyrng, jax.random.key(0, impl="threefry2x32")
    with keyrng.backend(backend or "jnp"):
        lowered = jax.jit(lambda key, x: DRAWS[name](lib, key, x)).lower(key, x)
    if backend == "native" and "custom_call @keyrng_" not in lowered.as_text():
        return None
    draw = lowered.compile()
    draw(key, x).block_until_ready()
    times: list[float] = []
    while sum(times) < _SECONDS or len(times) < 3:
        began = time.perf_counter()
        draw(key, x).block_until_ready()
        times.append(time.perf_counter() - began)
    return statistics.median(times)
