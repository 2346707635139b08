"""The random operators: their arguments, and the kernel that serves each."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._arguments import (
    FLOATS,
    INTEGERS,
    Parameter,
    ShapeLike,
    as_exact_dtype,
    as_shape,
    working_dtype,
)
from keyrng.compat._bridge import (
    Layout,
    check_early,
    draw_on_host,
    on_host,
    to_gaussian,
    to_interval,
)
from keyrng.compat._inputs import (
    FLOAT32,
    FLOAT_TYPES,
    INDEX_TYPES,
    Seed,
    as_count,
    as_known_integer,
    as_scalar,
    as_seed,
    as_tensor,
    inherited_dtype,
)
from keyrng.compat.ort import _cpu
from keyrng.compat.ort._keys import Key, state_layout

# The runtime casts a float16 input to float32, runs that kernel, and casts the result back.
_INPUT_TYPES = (np.dtype(np.float16), *FLOAT_TYPES)
_BERNOULLI_TYPES = (*FLOATS, *INTEGERS, np.dtype(bool))


def uniform(
    key: Key,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
) -> tuple[jax.Array, Key]:
    """Run `RandomUniform`, in float32 (the default) or float64.

    The bounds are rounded to float32 either way, and rounding can make a value equal `high`.
    """
    return _uniform(
        key, Layout(as_shape(shape), as_exact_dtype(dtype, FLOAT_TYPES, FLOAT32)), low, high
    )


def uniform_like(
    key: Key,
    x: Parameter,
    dtype: DTypeLike | None = None,
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
) -> tuple[jax.Array, Key]:
    """Run `RandomUniformLike`: `uniform` with the shape and, by default, the dtype of `x`."""
    return _uniform(key, _layout_like(x, dtype), low, high)


def normal(
    key: Key,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    mean: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
) -> tuple[jax.Array, Key]:
    """Run `RandomNormal`, in float32 (the default) or float64.

    `mean` and `scale` are rounded to float32 either way.
    """
    return _normal(
        key, Layout(as_shape(shape), as_exact_dtype(dtype, FLOAT_TYPES, FLOAT32)), mean, scale
    )


def normal_like(
    key: Key,
    x: Parameter,
    dtype: DTypeLike | None = None,
    mean: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
) -> tuple[jax.Array, Key]:
    """Run `RandomNormalLike`: `normal` with the shape and, by default, the dtype of `x`."""
    return _normal(key, _layout_like(x, dtype), mean, scale)


def bernoulli(key: Key, p: Parameter, dtype: DTypeLike | None = None) -> tuple[jax.Array, Key]:
    """Run `Bernoulli`, which gives 1 with probability **1 - p**, as it does in ONNX Runtime.

    The dtype of `p` selects the stream, and is that of the output unless `dtype` is given.
    """
    p = as_tensor(p, "p")
    output = Layout(
        p.shape, as_exact_dtype(dtype, _BERNOULLI_TYPES, inherited_dtype(p, "p", _INPUT_TYPES))
    )
    values, state = on_host(_cpu.fill_bernoulli, [output, state_layout(key)], key, p)
    return values, Key(state, key.stdlib)


def multinomial(
    key: Key, logits: Parameter, sample_size: int = 1, dtype: DTypeLike | None = None
) -> tuple[jax.Array, Key]:
    """Run `Multinomial`: `sample_size` class indices, int32 (the default) or int64, for each row.

    `logits` has shape (rows, classes) and is rounded to float32. A logit that is not finite, even
    +inf, is never picked; a row of nothing else gives the out-of-range index `classes`.
    """
    logits = as_tensor(logits, "logits")
    if logits.ndim != 2 or logits.size == 0:
        raise ValueError(
            f"logits must have shape (rows, classes), both at least 1, got {logits.shape}"
        )
    shape = (logits.shape[0], as_known_integer(sample_size, "sample_size", 1, 2**31 - 1))
    output = Layout(shape, as_exact_dtype(dtype, INDEX_TYPES, np.int32))
    values, state = on_host(_cpu.fill_multinomial, [output, state_layout(key)], key, logits)
    return values, Key(state, key.stdlib)


def dropout(
    seed: ArrayLike | Seed, x: Parameter, ratio: ArrayLike = 0.5, run: ArrayLike = 0
) -> tuple[jax.Array, jax.Array]:
    """Run `Dropout` in training mode, as on Linux, and return the output and the boolean mask.

    It is differentiable in `x` and `ratio`, with the mask held fixed.

    Args:
        seed: The node's integer `seed` attribute, or the global seed if it has none.
        x: The data, in float16, float32 or float64.
        ratio: The share to drop, from 0 up to but excluding 1.
        run: How many times the node has run in training mode with a ratio above 0. Nodes without
            a seed share one such count, which `onnxruntime.set_seed` resets.
    """
    x = as_tensor(x, "x")
    inherited_dtype(x, "x", _INPUT_TYPES)
    ratio = as_scalar(ratio, "ratio")
    check_early(_cpu.check_ratio, ratio)
    return _dropout(as_seed(seed, "seed"), as_count(run, "run"), x, ratio)


def _layout_like(x: Any, dtype: DTypeLike | None) -> Layout:
    x = as_tensor(x, "x")
    if dtype is None:
        return Layout(x.shape, inherited_dtype(x, "x", _INPUT_TYPES))
    return Layout(x.shape, as_exact_dtype(dtype, FLOAT_TYPES, FLOAT32))


def _uniform(key: Key, output: Layout, low: Any, high: Any) -> tuple[jax.Array, Key]:
    bounds = as_scalar(low, "low"), as_scalar(high, "high")
    check_early(_cpu.check_bounds, *bounds)
    return _draw(_cpu.fill_uniform, key, output, to_interval, bounds)


def _normal(key: Key, output: Layout, mean: Any, scale: Any) -> tuple[jax.Array, Key]:
    parameters = as_scalar(mean, "mean"), as_scalar(scale, "scale")
    check_early(_cpu.check_scale, parameters[1])
    return _draw(_cpu.fill_normal, key, output, to_gaussian, parameters)


def _draw(
    emulate: Any, key: Key, output: Layout, family: Any, parameters: tuple[Any, Any]
) -> tuple[jax.Array, Key]:
    values, state = draw_on_host(emulate, [output, state_layout(key)], key, family, parameters)
    return values, Key(state, key.stdlib)


@jax.custom_jvp
def _dropout(seed: Seed, run: Seed, x: Any, ratio: Any) -> tuple[jax.Array, jax.Array]:
    x = as_tensor(x, "x")  # an eager `grad` can pass a Python float
    outputs = [Layout(x.shape, x.dtype), Layout(x.shape, np.dtype(bool))]
    y, mask = on_host(_cpu.fill_dropout, outputs, seed, run, x, ratio)
    return y, mask


@_dropout.defjvp
def _dropout_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    y, mask = _dropout(*primals)
    dtype = working_dtype(y.dtype)
    ratio, x_dot, ratio_dot = (jnp.asarray(v, dtype) for v in (primals[3], *tangents[2:]))
    y_dot = jnp.where(mask, x_dot, 0) / (1 - ratio) + y.astype(dtype) * (ratio_dot / (1 - ratio))
    return (y, mask), (y_dot.astype(y.dtype), np.zeros(mask.shape, jax.dtypes.float0))
