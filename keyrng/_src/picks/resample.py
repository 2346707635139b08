"""The resampling step of a particle filter."""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments import (
    Numbers,
    Parameter,
    as_real,
    as_shape,
    known_value,
    require_choice,
    static_size,
)
from keyrng._src.keys.source import Source
from keyrng._src.laws.integers import BITS
from keyrng._src.picks.ancestors import ANCESTORS
from keyrng._src.picks.categorical import draw_by_weight
from keyrng._src.picks.primitive import on_rows
from keyrng._src.picks.scores import (
    as_float_logits,
    narrowed_logits,
    require_enough,
)
from keyrng._src.samplers.compiled import OutSharding, compiled, sharding_of_gather

Method = Literal["systematic", "stratified", "multinomial"]


def resample(
    key: jax.Array,
    log_weights: Parameter,
    num: int | None = None,
    method: Method = "systematic",
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """The ancestors of a new generation of particles: indices drawn in proportion to the weights.

    With every method, particle i is expected `num * softmax(log_weights)[i]` times, and a
    log-weight of -inf or NaN is never picked.

    The systematic and stratified methods compute in float64 whatever the x64 flag, or on a TPU in
    pairs of float32, so their bounds hold for 10**7 float32 weights too.

    Args:
        key: One key.
        log_weights: The logarithms of the weights, up to a constant, along the last axis. Each
            row along any leading axes is resampled independently.
        num: The number of ancestors. By default, as many as there are weights.
        method: `"systematic"` keeps each count within 1 of its expectation, and `"stratified"`
            within 2; both give sorted indices. `"multinomial"` makes independent draws.
        out_sharding: The result's sharding.

    Returns:
        Indices of the default integer dtype, with `num` in place of the last axis. A traced row
        with no weight at all is resampled as if its weights were equal, so that a batch of filters
        runs on. A known one raises `ValueError`.

    Examples:
        >>> log_weights = jnp.log(jnp.array([0.5, 0.0, 0.25, 0.25]))
        >>> keyrng.resample(keyrng.key(0), log_weights).tolist()
        [0, 0, 2, 3]
    """
    require_choice(method, "method", Method)
    given = as_real(log_weights, "log_weights")
    if given.ndim == 0:
        raise ValueError("log_weights must have an axis of particles, got a scalar")
    (num,) = as_shape((given.shape[-1] if num is None else num,), "num")
    if (static_size((num,)) or 0) >= 2**31:
        raise ValueError(f"num must be below 2**31, got {num}")
    require_enough(given.shape[-1], (*given.shape[:-1], num), True, "log_weights")
    scores = narrowed_logits(given, -1, ranks_all=False, is_scaled=False)
    out_sharding = sharding_of_gather(out_sharding, scores, lambda spec: (*spec[:-1], None))
    _require_some_weight(given)
    return _resample(key, scores, num=num, method=method, out_sharding=out_sharding)


def _require_some_weight(log_weights: Numbers) -> None:
    known = known_value(log_weights)
    with np.errstate(invalid="ignore"):
        # The first particles nearly always settle it.
        if known is None or not known.size or (known[..., :64] > -np.inf).any(-1).all():
            return
        if not (known > -np.inf).any(-1).all():
            raise ValueError("log_weights need a value above -inf in every row, but one has none")


def _drawable(log_weights: jax.Array) -> jax.Array:
    """The log-weights with -inf for NaN, and with equal ones in a row that has no weight."""
    has_weight = log_weights > -np.inf
    rest = jnp.where(has_weight.any(-1, keepdims=True), log_weights.dtype.type(-np.inf), 0)
    return jnp.where(has_weight, log_weights, rest)


@compiled
def _resample(source: Source, log_weights: jax.Array, *, num: int, method: Method) -> jax.Array:
    dtype = jax.dtypes.canonicalize_dtype(int)
    rows = log_weights.shape[:-1]
    if static_size((*rows, num)) == 0:
        return jnp.zeros((*rows, num), dtype)
    scores = as_float_logits(log_weights)
    if method == "multinomial":
        return draw_by_weight(source, (*rows, num), _drawable(scores)[..., None, :]).astype(dtype)
    words = source.draw(BITS, (*rows, 1 if method == "systematic" else num), np.uint32)
    return on_rows(ANCESTORS, scores, words, width=num).astype(dtype)
