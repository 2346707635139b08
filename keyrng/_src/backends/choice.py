"""Decides, once the platform and the program are known, whether a kernel serves a draw."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any

from keyrng._src.arguments import Shape, static_size
from keyrng._src.backends.inventory import listed_kernels
from keyrng._src.backends.library import REMEDIES, load_library, problem_with
from keyrng._src.backends.native_lowering import MAX_AXES, cuts_for
from keyrng._src.backends.request import Request
from keyrng._src.jax_support.internals.loops import fuses_moderate_loops


def uses_kernel(
    request: Request,
    batch: Shape,
    platform: str,
    devices: int,
    program_platforms: Sequence[str] = ("cpu",),
) -> bool:
    """Whether to lower to a custom call. Raises if `"native"` is forced without a library.

    The draw runs on `platform`, which under `compute_on` may differ from the program's.
    """
    size = static_size(batch + request.shape)
    if request.backend == "jnp" or size is None:
        return False
    # XLA fuses jnp into its consumer, so a GPU takes a kernel unasked only once that is measured.
    if request.backend == "auto" and platform != "cpu":
        return False
    if platform == "cpu" and not has_cpu_handlers(program_platforms):
        return False

    if platform not in REMEDIES:
        raise RuntimeError('backend "native" has kernels only for cpu and cuda; use backend "auto"')
    library = load_library(platform)
    if library is None:
        if request.backend == "auto":
            _warn_of_missing_library()
            return False
        raise RuntimeError(
            f'backend "native" has no library: {problem_with(platform)}, or use backend "auto"'
        )

    law, dtype = request.law, request.dtype.name
    if platform not in law.kernels.platforms or dtype not in law.kernels.dtypes:
        return False
    if (law.name, dtype) not in listed_kernels(library.handle):
        raise RuntimeError(
            f"{law} declares a {platform} kernel for {dtype}, which {library.path} lacks; "
            'backend "jnp" needs no kernel'
        )
    if request.backend == "auto" and (
        size <= inline_limit(law, request.is_in_loop) or not _divides(request, batch, devices)
    ):
        return False
    return size > 0 and (devices == 1 or len(request.shape) <= MAX_AXES)


def inline_limit(work: Any, is_in_loop: bool) -> int:
    """Up to how many elements a law or an operation on rows is faster without its kernel.

    One custom call keeps XLA from compiling a loop into one function, which costs about a
    microsecond in every step.
    """
    if not is_in_loop:
        return work.tiny
    # An older XLA does that for the very smallest loops alone.
    return max(work.tiny, work.tiny_in_loop // (1 if fuses_moderate_loops() else 20))


def has_cpu_handlers(program_platforms: Sequence[str]) -> bool:
    """Whether the host's part of a program can call keyrng's CPU kernels.

    An accelerator's plugin compiles that part with its own copy of XLA, which lacks their handlers.
    """
    return "cpu" in program_platforms


def _divides(request: Request, batch: Shape, devices: int) -> bool:
    """Whether XLA can share the kernel's work at all. If not, every device would do all of it."""
    return devices == 1 or math.prod(batch + cuts_for(request.shape, devices)) > 1


@functools.cache
def _warn_of_missing_library() -> None:
    warnings.warn(
        f"{problem_with('cpu')}. Until then keyrng runs on jnp, several times slower. "
        "KEYRNG_BACKEND=jnp silences this.",
        RuntimeWarning,
        stacklevel=1,
    )
