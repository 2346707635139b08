"""NumPyro's truncated distributions."""

import sys
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.acceleration.patching.parameters import aligned
from keyrng._src.acceleration.patching.patch import Arguments, Patch, Result
from keyrng._src.acceleration.patching.shifted_tails import scaled_truncated_normal
from keyrng._src.arguments import Shape
from keyrng._src.samplers.discrete.binomial import binomial as binomial

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

_MODULE = "numpyro.distributions.truncated"


def _require_normal_base(arguments: Arguments) -> None:
    base, normal = vars(arguments["self"]).get("base_dist"), sys.modules[_MODULE].Normal
    if type(base) is not normal:
        raise Fallback(Reason.OVERRIDE if isinstance(base, normal) else Reason.OPTION)


def _truncated_normal(
    result: Result, self: "Distribution", key: jax.Array, sample_shape: Shape
) -> jax.Array:
    bounds = getattr(self, "low", -np.inf), getattr(self, "high", np.inf)
    parameters = self.base_dist.loc, self.base_dist.scale, *bounds
    loc, scale, low, high = aligned(*(jnp.asarray(x).astype(result.dtype) for x in parameters))
    # NumPyro draws between reversed bounds too.
    low, high = jnp.where(high < low, high, low), jnp.where(high < low, low, high)
    return scaled_truncated_normal(key, result.shape, loc, abs(scale), low, high)


_TAILS = "_tail_prob_at_low", "_tail_prob_at_high"
_SIDES = {
    "Left": ("low", *_TAILS),
    "Right": ("high", "_cdf_at_high"),
    "TwoSided": ("low", "high", *_TAILS),
}

PATCHES = [
    Patch(
        _MODULE,
        f"{side}TruncatedDistribution.sample",
        _truncated_normal,
        "TruncatedDistribution",
        before_jit=_require_normal_base,
        needs=("Normal",),
        attributes=("base_dist", "batch_shape", "icdf", *own),
    )
    for side, own in _SIDES.items()
]
