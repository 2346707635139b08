"""Puts keyrng behind the samplers that libraries have written for themselves.

There is one module of patches for each library. None imports its library: a patch is bound when the
program has imported the module that it is for.
"""

from keyrng._src.acceleration.patching.libraries import blackjax, diffrax, numpyro, tfp
from keyrng._src.acceleration.patching.libraries.patching import Patcher

PATCHER = Patcher([*blackjax.PATCHES, *diffrax.PATCHES, *numpyro.PATCHES, *tfp.PATCHES])
