"""Elementary functions at the best accuracy that a device has.

By default a TPU's `log` is off by up to 4030 ulp and its `exp` by about 100, which bends the tails
of counts. A CPU and a GPU have one version of each, and ignore the request.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax

from keyrng._src.jax_support.internals.pallas import in_pallas


def _most_accurate(function: Callable[..., jax.Array]) -> Callable[[Any], jax.Array]:
    # Pallas refuses the request.
    return lambda x: function(x, accuracy=None if in_pallas() else lax.AccuracyMode.HIGHEST)


log = _most_accurate(lax.log)
log1p = _most_accurate(lax.log1p)
exp = _most_accurate(lax.exp)
expm1 = _most_accurate(lax.expm1)
sin = _most_accurate(lax.sin)
cos = _most_accurate(lax.cos)
