"""Diffrax's `VirtualBrownianTree`, on `keyrng.brownian`."""

import functools
import sys
from typing import Any

import jax
import jax.numpy as jnp

from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.acceleration.patching.patch import Patch
from keyrng._src.acceleration.patching.served_keys import require_served_key
from keyrng._src.arguments import FLOATS, unchecked_values, working_dtype
from keyrng._src.laws.brownian import most_levels
from keyrng._src.samplers.paths.brownian import brownian

_MODULE = "diffrax._brownian.tree"
_OUTSIDE = "Cannot evaluate VirtualBrownianTree outside of its range [t0, t1]."


def _evaluate(self: Any, t0: Any, t1: Any = None, left: bool = True, use_levy: bool = False) -> Any:
    library = sys.modules[_MODULE]
    kinds = library.BrownianIncrement, library.SpaceTimeLevyArea
    if self.levy_area not in kinds or self._spline != "sqrt":
        raise Fallback(Reason.OPTION)
    if any(struct.dtype not in FLOATS for struct in jax.tree.leaves(self.shape)):
        raise Fallback(Reason.DTYPE)
    for key in jax.tree.leaves(self.key):
        require_served_key(key)
    # The tree's own tolerance is a fraction of its span.
    path = self.key, self.t0, self.t1, self.tol
    structs, structure = jax.tree.flatten(self.shape)
    has_area = use_levy and self.levy_area is library.SpaceTimeLevyArea
    parts = _parts(
        path, self.t0 if t1 is None else t0, t0 if t1 is None else t1, tuple(structs), has_area
    )
    fields = {name: jax.tree.unflatten(structure, leaves) for name, leaves in parts.items()}
    return self.levy_area(**fields) if use_levy else fields["W"]


@functools.partial(jax.jit, static_argnums=(3, 4))
def _parts(path: tuple, t0: Any, t1: Any, structs: tuple, has_area: bool) -> dict[str, list]:
    """`dt`, `W` and perhaps `H`, for each leaf."""
    equinox, (keys, begin, end, fraction) = sys.modules[_MODULE].eqxi, path
    t0, t1 = equinox.nondifferentiable(t0, name="t0"), equinox.nondifferentiable(t1, name="t1")
    t0, t1, begin, end, fraction = (x.astype(float) for x in (t0, t1, begin, end, fraction))
    is_outside = (jnp.minimum(t0, t1) < begin) | ((jnp.maximum(t0, t1) - begin) / (end - begin) > 1)
    t0, t1 = equinox.error_if((t0, t1), is_outside, _OUTSIDE)
    parts: dict[str, list] = {name: [] for name in ("dt", "W", "H")[: 2 + has_area]}
    for key, struct in zip(jax.tree.leaves(keys), structs, strict=True):
        # Diffrax takes any tolerance, also one that the dtype cannot resolve.
        least = 2.0 ** -most_levels(working_dtype(struct.dtype))
        options = {"span": (begin, end), "tol": jnp.maximum(fraction, least) * (end - begin)}
        with unchecked_values():
            drawn = brownian(key, t0, t1, struct.shape, struct.dtype, **options, levy_area=has_area)
        leaves = (t1 - t0).astype(struct.dtype), *(drawn if has_area else [drawn])
        for name, leaf in zip(parts, leaves, strict=True):
            parts[name].append(leaf)
    return parts


PATCHES = [
    Patch(
        _MODULE,
        "VirtualBrownianTree.evaluate",
        _evaluate,
        "VirtualBrownianTree",
        key=None,
        jit=False,
        needs=("BrownianIncrement", "SpaceTimeLevyArea", "eqxi"),
        attributes=(
            *("t0", "t1", "tol", "shape", "levy_area", "key", "_spline"),
            *("_evaluate", "_evaluate_leaf", "_brownian_arch", "_denormalise_bm_inc"),
        ),
    )
]
