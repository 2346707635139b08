"""`python -m keyrng`: the versions, backends and instruction set in use, and why."""

import platform
import warnings

import jax
import jaxlib
import numpy as np

import keyrng
from keyrng._src.backends.library import ISA_CAP, ISAS, library_path, load_library, problem_with
from keyrng._src.backends.setting import current_backend
from keyrng._src.jax_support.features import FEATURES, stepped_aside


def describe_cpu() -> str:
    """What serves draws on the CPU."""
    library = load_library("cpu")
    if library is None:
        return f"jnp, as {problem_with('cpu')}"
    reason = "the best this processor has" if ISAS[0] == ISA_CAP else f"KEYRNG_ISA={ISA_CAP}"
    return f"native, {library.isa} ({reason}), from {library.path}"


def describe_cuda() -> str:
    """What serves draws on a GPU."""
    path = library_path("cuda")
    if path is None:
        return f"jnp, as {problem_with('cuda')}"
    return f'jnp under "auto"; "native" takes the kernels from {path}'


def describe_features() -> list[str]:
    """Which of the parts that lean on JAX's private names have stepped aside."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        # These import and probe the rooms of acceleration.
        keyrng.accelerate(samplers=True)
        keyrng.accelerate(False)
        with keyrng.report():
            for feature in FEATURES:
                feature.works()
    return list(stepped_aside.values()) or ["all fit this JAX"]


def report() -> None:
    """Print the state of this installation."""
    print(f"keyrng   {keyrng.__version__}")
    print(f"jax      {jax.__version__} (jaxlib {jaxlib.__version__}, numpy {np.__version__})")
    print(f"python   {platform.python_version()} on {platform.system()} {platform.machine()}")
    print(f"devices  {jax.device_count()} x {jax.default_backend()}")
    print(f"backend  {current_backend()} (KEYRNG_BACKEND may be auto, native or jnp)")
    print(f"cpu      {describe_cpu()}")
    print(f"cuda     {describe_cuda()}")
    for line in describe_features():
        print(f"features {line}")
