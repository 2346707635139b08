"""Makes programs that were written for `jax.random` run on keyrng, on request.

It has three rooms, which the first `accelerate` or `report` imports: `lowering/` keeps every value
and changes how a program runs, `patching/` replaces samplers, and `reporting/` says who served.
"""

import threading
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import jax
import numpy as np

if TYPE_CHECKING:
    from keyrng._src.acceleration.reporting.table import Report

_lock = threading.Lock()
_state = (False, False)
"""Whether keyrng serves JAX's bits, and whether it serves JAX's samplers."""


def accelerate(enabled: bool = True, *, samplers: bool = False) -> None:
    """Make `jax.random` itself run on keyrng, in your code and inside libraries.

    Plain `accelerate()` computes JAX's ThreeFry bits with keyrng's CPU kernels, and draws ahead in
    scans. Every key and random bit stays JAX's, though XLA may round a float beside a kernel
    otherwise in its last bits. `samplers=True` also puts keyrng's samplers behind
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
            from keyrng._src.acceleration import lowering, patching

            lowering.switch(wanted[0])
            patching.switch(wanted[1])
            _state = wanted
            jax.clear_caches()


def report() -> AbstractContextManager["Report"]:
    """List each place that draws inside a `with` block, and who serves it.

    A draw is served by a kernel, by jnp, by drawing ahead, or by JAX's or a library's own function.
    The report gives the reason for all but a kernel, and says why a loop does not draw ahead. A
    `split` or `fold_in` is listed if it calls a kernel. Shapes include the axes of `vmap`.

    The report reads the programs that JAX compiles, and does not change them. Opening it clears
    JAX's caches, so that functions which were compiled earlier are listed too. While it is open,
    each draw outside `jit` takes about a millisecond.

    Returns:
        A context manager for the report, which prints as a table. Its `rows` have the fields
        `file`, `line`, `sampler`, `called_from`, `shapes`, `served_by` and `reason`. Its `notes`
        name the parts of keyrng that do not fit the installed JAX or a library.

    Examples:
        >>> with keyrng.report() as drawn:
        ...     noise = keyrng.normal(keyrng.key(0), (4,))
        >>> [(row.sampler, row.shapes, row.served_by) for row in drawn.rows]
        [('normal', ((4,),), 'kernel')]
    """
    from keyrng._src.acceleration.reporting import gathering

    return gathering()


def load_ipython_extension(shell: object) -> None:
    """IPython calls this for `%load_ext keyrng`, which is `accelerate(samplers=True)`."""
    accelerate(samplers=True)


def unload_ipython_extension(shell: object) -> None:
    """IPython calls this for `%unload_ext keyrng`, which is `accelerate(False)`."""
    accelerate(False)
