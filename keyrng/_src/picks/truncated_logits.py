"""The logits that `categorical` really picks from, for those who need their probabilities."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import Parameter, as_axis, as_real
from keyrng._src.picks.scores import as_float_logits, check_logits, narrowed_logits, require_enough
from keyrng._src.picks.tree_steps import positions_in
from keyrng._src.picks.truncation import Truncation, as_truncation, scale_and_floor
from keyrng._src.picks.weighing import finite_scaled_gaps, widened


def truncated_logits(
    logits: Parameter,
    axis: int = -1,
    *,
    temperature: Parameter = 1.0,
    top_k: Parameter | None = None,
    top_p: Parameter | None = None,
    min_p: Parameter | None = None,
) -> jax.Array:
    """The scaled and masked logits from which `categorical` picks with the same settings.

    Their `log_softmax` is the log-probability under the distribution that was really sampled, as a
    policy gradient needs it. They are differentiable in `logits` and `temperature`, with the set of
    kept entries held fixed.

    Args:
        logits: Log-probabilities, up to a constant in each row.
        axis: The axis of categories.
        temperature: As in `categorical`. At 0, only the `argmax` is kept.
        top_k: As in `categorical`.
        top_p: As in `categorical`.
        min_p: As in `categorical`.

    Returns:
        `(logits - max) / temperature`, with -inf for the entries that are left out. It is float32
        unless the logits are float64. An invalid traced row is NaN.

    Examples:
        >>> logits = keyrng.truncated_logits(jnp.array([1.0, 3.0, 2.0]), temperature=0.5, top_k=2)
        >>> logits.tolist()
        [-inf, 0.0, -2.0]
    """
    given = as_real(logits, "logits")
    if given.ndim == 0:
        raise ValueError("logits must have an axis of categories, got a scalar")
    axis = as_axis(axis, given.ndim)
    rows = given.shape[:axis] + given.shape[axis + 1 :]
    require_enough(given.shape[axis], (1,), True, "logits")
    truncation = as_truncation(Truncation(temperature, top_k, top_p, min_p), rows, axis)
    check_logits(given, "logits", axis)
    scores = narrowed_logits(given, axis, ranks_all=False, is_scaled=False)
    return _truncated_logits(scores, truncation, axis)


@jax.jit(static_argnums=2)
def _truncated_logits(logits: jax.Array, truncation: Truncation | None, axis: int) -> jax.Array:
    scores = as_float_logits(jnp.moveaxis(logits, axis, -1))
    x = widened(scores)
    top = lax.stop_gradient(x).max(-1, keepdims=True)
    scale, floor = scale_and_floor(scores, truncation) or (jnp.ones_like(top), -np.inf)
    is_greedy = scale == np.inf
    is_first = positions_in(x) == lax.argmax(x, x.ndim - 1, np.int32)[..., None]
    is_kept = jnp.where(
        is_greedy, is_first, (x >= floor) & (x > -np.inf) & ((top < np.inf) | (x == top))
    )
    # Infinities stay out of the arithmetic, where they would make derivatives NaN.
    is_smooth = is_kept & ~is_greedy & (top < np.inf)
    finite_x, finite_top = (jnp.where(is_smooth, y, 0) for y in (x, top))
    gaps = finite_scaled_gaps(finite_top, finite_x, jnp.where(is_greedy, 1, scale))
    is_valid = (top > -np.inf) & (scale > 0) & ~jnp.isnan(x).any(-1, keepdims=True)
    return jnp.moveaxis(jnp.where(is_valid, jnp.where(is_kept, gaps, -np.inf), np.nan), -1, axis)
