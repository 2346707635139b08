"""Decides whether a kernel serves a draw or a pick. The program alone settles that.

A kernel is the default on a CPU. Even for one value it compiles sooner, and it keeps a tiny program
under the thousand operations up to which XLA runs it on the calling thread. Loops are the
exception: XLA compiles a loop into one function unless it holds a custom call, and then steps
through it operation by operation.
"""

import enum
import functools
import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import jax
from jax.extend.core import JaxprEqn

from keyrng._src.backends.library import REMEDIES, load_library, problem_with
from keyrng._src.backends.rules import plain_settings
from keyrng._src.backends.task import Task, task_of
from keyrng._src.backends.work import RARE, plain_work, total_work
from keyrng._src.jax_support.features import stepped_aside
from keyrng._src.jax_support.internals.handlers import HANDLERS
from keyrng._src.jax_support.internals.jaxprs import all_equations
from keyrng._src.jax_support.internals.lowering import (
    Context,
    is_export,
    note_of,
    partition_count,
    program_platforms,
)
from keyrng._src.jax_support.workarounds.loops import (
    keeps_loop_in_pieces,
    most_values_in_whole_loop,
)
from keyrng._src.laws.platform import lowering_for

# In the units of work.py, of which a core does about five in a nanosecond.
_CALL = 800
"""Calling a kernel."""
_STEP_IN_PIECES = 1500
_EACH_PIECE = 40
"""What stepping through a loop adds to each step, and to each of its operations."""


class Enclosure(enum.Enum):
    """The innermost loop round a task."""

    NONE = enum.auto()
    LOOP = enum.auto()
    WHOLE_LOOP = enum.auto()
    """One that is best compiled into one function."""


class Place(NamedTuple):
    """Where a task runs. Under `compute_on`, its platform may differ from the program's."""

    platform: str
    program_platforms: tuple[str, ...]
    devices: int = 1
    """Among how many the partitioner may split it."""
    is_export: bool = False
    enclosure: Enclosure = Enclosure.NONE


def place_of(ctx: Context, platform: str) -> Place:
    """The place of the operation that is being lowered."""
    enclosure = note_of(ctx) or Enclosure.NONE
    return Place(platform, program_platforms(ctx), partition_count(ctx), is_export(ctx), enclosure)


def why_no_kernel(task: Task, place: Place) -> str | None:
    """Why jnp computes the task, or None if a kernel does. `"native"` raises without a library."""
    backend, platform = task.request.backend, place.platform
    if backend == "jnp":
        return 'the backend is "jnp"'
    if place.is_export:
        return "an exported program must run without keyrng"
    # XLA fuses jnp into its consumer, so a GPU takes a kernel unasked only once that is measured.
    # An accelerator's plugin compiles the host's part with an XLA that lacks keyrng's handlers.
    is_on_cpu = platform == "cpu" and "cpu" in place.program_platforms
    if not is_on_cpu and (backend == "auto" or platform == "cpu"):
        return "the program is not for a CPU"
    if task.size is None:
        return "no kernel takes this"
    if not _has_library(backend, platform):
        return problem_with(platform)
    if platform not in task.platforms or not task.size:
        return "no kernel takes this"
    task.require_kernel(platform)
    if place.devices > 1 and not task.suits_devices(place.devices):
        return "a kernel's work would not divide among the devices"
    if backend == "native":
        return None
    if place.enclosure is Enclosure.WHOLE_LOOP:
        return "a kernel would keep XLA from compiling this small loop into one function"
    has_neighbours = place.enclosure is Enclosure.LOOP or place.devices > 1
    if has_neighbours and _inline_work(task, _CALL, may_branch=False) <= _CALL:
        return "it takes less time than the call of a kernel"
    return None


def enclosure_by(step: Sequence[JaxprEqn]) -> Enclosure:
    """What a loop is to the tasks in it, from the equations of its step."""
    equations = list(all_equations(step))
    tasks = [task for task in map(task_of, equations) if task]
    if (
        sum(task.size or 0 for task in tasks) > most_values_in_whole_loop()
        or any(task.is_long for task in tasks)
        or any(map(keeps_loop_in_pieces, equations))
    ):
        return Enclosure.LOOP
    at_stake = _STEP_IN_PIECES + _EACH_PIECE * total_work(step, lambda each: plain_work(each) > 0)
    # Beside this much other work, the way in which XLA steps through the loop no longer shows.
    if total_work(step) > 16 * at_stake:
        return Enclosure.LOOP

    def gain_of_kernel(equation: JaxprEqn) -> float:
        task = task_of(equation)
        if task is None or task.request.backend != "auto":
            return 0
        return max(_inline_work(task, at_stake / RARE) - _CALL, 0)

    # An inner loop may take many steps, so it decides for itself.
    bodies = (each.params["body_jaxpr"] for each in equations if each.primitive.name == "while")
    is_whole = total_work(step, gain_of_kernel) <= at_stake and all(
        enclosure_by(body.eqns) is Enclosure.WHOLE_LOOP for body in bodies
    )
    return Enclosure.WHOLE_LOOP if is_whole else Enclosure.LOOP


def _inline_work(task: Task, of_interest: float, may_branch: bool = True) -> float:
    """The work of a task's jnp form. A task that must pass `of_interest` is not traced."""
    if task.is_long or task.size is None or task.size > of_interest:
        return math.inf
    work, has_branches = _traced_work(task)
    return math.inf if has_branches and not may_branch else work


@functools.lru_cache(maxsize=1024)
def _traced_work(task: Task) -> tuple[float, bool]:
    dtypes = task.request.dtype, *(each.dtype for each in task.operands)
    with plain_settings(*dtypes), lowering_for("cpu"), jax.disable_jit(False):
        traced = jax.make_jaxpr(task.define)(*task.operands).eqns
    equations = list(all_equations(traced))
    if any(map(keeps_loop_in_pieces, equations)):
        return math.inf, True
    has_branches = any(each.primitive.name in ("cond", "scan", "while") for each in equations)
    return total_work(traced), has_branches


def _has_library(backend: str, platform: str) -> bool:
    if platform not in REMEDIES:
        raise RuntimeError('backend "native" has kernels only for cpu and cuda; use backend "auto"')
    if load_library(platform) is not None:
        return True
    if backend == "native":
        raise RuntimeError(
            f'backend "native" has no library: {problem_with(platform)}, or use backend "auto"'
        )
    # A feature that steps aside has warned already.
    if HANDLERS.name not in stepped_aside:
        _warn_of_missing_library()
    return False


@functools.cache
def _warn_of_missing_library() -> None:
    warnings.warn(
        f"{problem_with('cpu')}. Until then keyrng runs on jnp, several times slower. "
        "KEYRNG_BACKEND=jnp silences this.",
        RuntimeWarning,
        stacklevel=1,
    )
