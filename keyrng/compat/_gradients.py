"""Gradients of emulated draws. The noise is held fixed, and the emulation gives the values."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments import is_traced, working_dtype
from keyrng.compat._bridge import Emulation, Layout, any_traced, on_host

TangentRule = Callable[[list[jax.Array], Any, Sequence[Any], Sequence[Any]], jax.Array]
"""From (outputs, source, parameters, their tangents) to the tangent of the first output."""


def differentiable_on_host(
    emulate: Emulation,
    outputs: Sequence[Layout],
    source: Any,
    parameters: Sequence[Any],
    rule: TangentRule,
) -> list[jax.Array]:
    """Like `on_host(emulate, outputs, source, *parameters)`, with a gradient for the parameters."""
    if not any_traced(parameters):
        return on_host(emulate, outputs, source, *parameters)
    # Known parameters bypass `custom_jvp`, which would narrow a float64 with x64 off.
    known = [None if is_traced(value) else value for value in parameters]

    def merged(traced: Sequence[Any]) -> list[Any]:
        return [new if old is None else old for old, new in zip(known, traced, strict=True)]

    @jax.custom_jvp
    def draw(source: Any, traced: Sequence[Any]) -> list[jax.Array]:
        return on_host(emulate, outputs, source, *merged(traced))

    @draw.defjvp
    def draw_jvp(primals: Any, tangents: Any) -> tuple[list[jax.Array], list[Any]]:
        (source, traced), (shape, dtype) = primals, outputs[0]
        results = draw(source, traced)

        def spread(value: Any) -> jax.Array:
            number = jnp.asarray(0 if value is None else value, working_dtype(dtype))
            return jnp.broadcast_to(number, shape)

        values, dots = [*map(spread, merged(traced))], [*map(spread, tangents[1])]
        tangent = rule(results, source, values, dots).astype(dtype)
        return results, [tangent, *(np.zeros(r.shape, jax.dtypes.float0) for r in results[1:])]

    return draw(source, [value if is_traced(value) else None for value in parameters])


def draw_on_host(
    emulate: Emulation,
    outputs: Sequence[Layout],
    source: Any,
    family: Callable[..., Any],
    parameters: tuple[Any, Any],
) -> list[jax.Array]:
    """Draw values that are `family(standard, *parameters)`, where (0, 1) give the standard ones."""

    def rule(_: Any, source: Any, parameters: Sequence[Any], dots: Sequence[Any]) -> jax.Array:
        standard, *_ = on_host(emulate, outputs, source, np.float32(0), np.float32(1))
        # Both families are linear in their parameters, so the same map carries the tangents.
        return family(standard.astype(dots[0].dtype), *dots)

    return differentiable_on_host(emulate, outputs, source, parameters, rule)


def dropout_on_host(
    emulate: Emulation, state: Sequence[Layout], source: Any, x: Any, ratio: Any
) -> list[jax.Array]:
    """Drop a share `ratio` of `x`. The outputs are the result, the mask and any next state."""
    outputs = [Layout(x.shape, x.dtype), Layout(x.shape, np.dtype(bool)), *state]
    return differentiable_on_host(emulate, outputs, source, (x, ratio), _dropout_tangent)


def _dropout_tangent(
    results: list[jax.Array], _: Any, parameters: Sequence[Any], dots: Sequence[Any]
) -> jax.Array:
    (y, mask, *_), (_, ratio), (x_dot, ratio_dot) = results, parameters, dots
    kept_share = jnp.where(ratio == 1, 1, 1 - ratio)
    return jnp.where(mask, x_dot, 0) / kept_share + y.astype(ratio.dtype) * (ratio_dot / kept_share)
