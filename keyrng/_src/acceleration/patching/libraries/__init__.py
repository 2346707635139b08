"""The patches, in one module for each library. None of these imports its library, but for JAX."""

from keyrng._src.acceleration.patching.libraries import blackjax, diffrax, jax_random, numpyro, tfp

PATCHES = [
    *jax_random.PATCHES,
    *blackjax.PATCHES,
    *diffrax.PATCHES,
    *numpyro.PATCHES,
    *tfp.PATCHES,
]
