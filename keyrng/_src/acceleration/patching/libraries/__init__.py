"""The patches, by library. None of these modules imports its library, but for JAX."""

from keyrng._src.acceleration.patching.libraries import (
    blackjax,
    diffrax,
    jax_random,
    numpyro,
    numpyro_truncated,
    tfp,
)

PATCHES = [
    *jax_random.PATCHES,
    *blackjax.PATCHES,
    *diffrax.PATCHES,
    *numpyro.PATCHES,
    *numpyro_truncated.PATCHES,
    *tfp.PATCHES,
]
