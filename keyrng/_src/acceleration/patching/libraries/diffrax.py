"""Diffrax's `VirtualBrownianTree`, on `keyrng.brownian`."""

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.acceleration.marks import marked
from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.acceleration.patching.patch import Patch
from keyrng._src.acceleration.patching.served_keys import require_served_key
from keyrng._src.arguments import FLOATS, Numbers, as_floats, as_real, known_value
from keyrng._src.samplers.paths.brownian import increments, time_dtype_for
from keyrng._src.samplers.paths.dyadic_times import levels_for
from keyrng._src.samplers.paths.elapsed_times import Times, unrounded_times

if TYPE_CHECKING:
    from diffrax import VirtualBrownianTree
    from diffrax._custom_types import RealScalarLike as Time

_MODULE, _LABEL = "diffrax._brownian.tree", "VirtualBrownianTree"
_OUTSIDE = "Cannot evaluate VirtualBrownianTree outside of its range [t0, t1]."


def _evaluate(
    self: "VirtualBrownianTree",
    t0: "Time",
    t1: "Time | None" = None,
    left: bool = True,
    use_levy: bool = False,
) -> object:
    library = sys.modules[_MODULE]
    kinds = library.BrownianIncrement, library.SpaceTimeLevyArea
    if self.levy_area not in kinds or self._spline != "sqrt":
        raise Fallback(Reason.OPTION)
    if any(struct.dtype not in FLOATS for struct in jax.tree.leaves(self.shape)):
        raise Fallback(Reason.DTYPE)
    for key in jax.tree.leaves(self.key):
        require_served_key(key)
    if not all(map(_is_real_scalar, (t0, t0 if t1 is None else t1, self.t0, self.t1, self.tol))):
        raise Fallback(Reason.SHAPE)
    t0 = library.eqxi.nondifferentiable(t0, name="t0")
    t0, t1 = (self.t0, t0) if t1 is None else (t0, library.eqxi.nondifferentiable(t1, name="t1"))
    # Python numbers are subtracted here, before `jit` rounds them, as they are in Diffrax.
    with jax.numpy_dtype_promotion("standard"):
        early, late = (library.linear_rescale(self.t0, t, self.t1) for t in (t0, t1))
        is_outside, dt = (early < 0) | (early > 1) | (late < 0) | (late > 1), _elapsed(t0, t1)
    structs, structure = jax.tree.flatten(self.shape)
    dtype = time_dtype_for(np.dtype(np.float32))
    times = unrounded_times([as_real(t, "a time") for t in (t0, t1, self.t0, self.t1)], dtype)
    # The tree's own tolerance is a share of its span. One that underflows asks for the finest.
    tol = as_floats(self.tol, "tol", dtype).clip(np.finfo(dtype).tiny)
    known = known_value(tol)
    levels = None if known is None else int(levels_for(np.ones_like(known), known).max())
    has_area = bool(use_levy) and self.levy_area is library.SpaceTimeLevyArea
    path = jax.tree.leaves(self.key), tol, tuple(structs), levels, has_area
    parts = _compiled_parts()(times, dt, is_outside, *path)
    fields = {name: jax.tree.unflatten(structure, leaves) for name, leaves in parts.items()}
    return self.levy_area(**fields) if use_levy else fields["W"]


def _is_real_scalar(value: object) -> bool:
    if isinstance(value, np.generic | np.ndarray | jax.Array):
        return value.ndim == 0 and value.dtype.kind in "biufV"
    return isinstance(value, int | float)


def _elapsed(t0: "Time", t1: "Time") -> jax.Array:
    """Unsigned times may run backwards, too."""
    if jnp.result_type(t0, t1).kind == "u":
        return jnp.where(t1 < t0, -1.0, 1.0) * (jnp.maximum(t0, t1) - jnp.minimum(t0, t1))
    return jnp.asarray((t1 - t0) * 1.0)


@functools.cache
def _compiled_parts() -> Callable[..., dict[str, list[jax.Array]]]:
    """Equinox's `jit` turns a failed check into the library's own error."""
    return sys.modules[_MODULE].eqx.filter_jit(_parts)


@marked(_LABEL)
def _parts(
    times: Times,
    dt: jax.Array,
    is_outside: jax.Array,
    keys: list[jax.Array],
    tol: Numbers,
    structs: tuple[jax.ShapeDtypeStruct, ...],
    levels: int | None,
    has_area: bool,
) -> dict[str, list[jax.Array]]:
    """`dt`, `W` and perhaps `H`, for each leaf."""
    ends = sys.modules[_MODULE].eqxi.error_if(times.values[:2], is_outside, _OUTSIDE)
    times = times._replace(values=(*ends, *times.values[2:]))
    parts: dict[str, list[jax.Array]] = {name: [] for name in ("dt", "W", "H")[: 2 + has_area]}
    for key, struct in zip(keys, structs, strict=True):
        drawn = increments(
            key, times, tol, struct.shape, struct.dtype, levels, has_area, is_share=True
        )
        leaves = dt.astype(struct.dtype), *(drawn if has_area else [drawn])
        for name, leaf in zip(parts, leaves, strict=True):
            parts[name].append(leaf)
    return parts


PATCHES = [
    Patch(
        _MODULE,
        "VirtualBrownianTree.evaluate",
        _evaluate,
        _LABEL,
        key=None,
        jit=False,
        needs=("BrownianIncrement", "SpaceTimeLevyArea", "eqx", "eqxi", "linear_rescale"),
        attributes=(
            *("t0", "t1", "tol", "shape", "levy_area", "key", "_spline"),
            *("_evaluate", "_evaluate_leaf", "_brownian_arch", "_denormalise_bm_inc"),
        ),
    )
]
