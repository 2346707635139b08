"""stochastic_round."""

import jax.numpy as jnp
import numpy as np
from scipy import stats

from tests.samplers.contract import Case, Projection, Sampler


def _rounded(random, key, shape, dtype, x):
    return random.stochastic_round(key, jnp.broadcast_to(x, shape), dtype)


def _with_steps(dtype, step, values):
    """Cases that all lie where the dtype's values are this far apart."""
    return Sampler(
        "stochastic_round",
        variant=dtype,
        distribution=lambda x: [
            Projection(
                lambda draws: draws.astype(np.float64) / step - x // step,
                stats.bernoulli(x / step % 1),
            )
        ],
        cases=[Case(name, {"x": x}) for name, x in values.items()],
        dtypes=(dtype,),
        call=_rounded,
        has_kernel=dtype == "bfloat16",
        size=2**16,
    )


NEAR_ONE = {"ordinary": 1.3, "negative": -1.7, "rare": 1.000001, "exact": 1.5}
SAMPLERS = [
    _with_steps("bfloat16", 2.0**-7, NEAR_ONE),
    _with_steps("float16", 2.0**-24, {"subnormal": 1e-6, "below the least": -1e-8}),
    _with_steps("int8", 1.0, NEAR_ONE),
]
