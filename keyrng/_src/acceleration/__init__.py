"""Makes programs that were written for `jax.random` run on keyrng, on request."""

import threading

import jax
import numpy as np

from keyrng._src.acceleration import lowering, patching

_lock = threading.Lock()
_state = (False, False)
"""Whether keyrng serves JAX's bits, and whether it serves JAX's samplers."""


def accelerate(enabled: bool = True, *, samplers: bool = False) -> None:
    """Make `jax.random` itself run on keyrng, in your code and inside libraries.

    Plain `accelerate()` computes JAX's ThreeFry bits with keyrng's CPU kernels, and draws ahead in
    scans. Every draw keeps its value. `samplers=True` also puts keyrng's samplers behind
    `jax.random`, and behind those that NumPyro, TensorFlow Probability, BlackJAX and Diffrax have
    of their own. That is much faster for `gamma`, `poisson` and the like. Draws then follow the
    same distributions with other values. Keys, bits, arguments, shapes and dtypes stay as they are.
    `keyrng.report` shows what was reached.

    The setting holds for the whole process, until the next call. Functions that were jitted earlier
    follow it. A sampler that you imported by name beforehand stays JAX's, so call this first.

    Args:
        enabled: False restores JAX as it was.
        samplers: Whether to replace the samplers too, and so change their values.

    Examples:
        >>> key = jax.random.key(0)
        >>> keyrng.accelerate(samplers=True)
        >>> bool(jax.random.gamma(key, 2.5) == keyrng.gamma(key, 2.5))
        True
        >>> keyrng.accelerate(False)
    """
    global _state
    for name, value in ("enabled", enabled), ("samplers", samplers):
        if not isinstance(value, int | np.bool_):
            raise TypeError(f"{name} must be True or False, got {value!r}")
    wanted = bool(enabled), bool(enabled and samplers)
    with _lock:
        if wanted != _state:
            lowering.switch(wanted[0])
            patching.switch(wanted[1])
            _state = wanted
            jax.clear_caches()


def load_ipython_extension(shell: object) -> None:
    """IPython calls this for `%load_ext keyrng`, which is `accelerate(samplers=True)`."""
    accelerate(samplers=True)


def unload_ipython_extension(shell: object) -> None:
    """IPython calls this for `%unload_ext keyrng`, which is `accelerate(False)`."""
    accelerate(False)
