"""The random operators: their arguments, and the kernel that serves each."""

import dataclasses
import math
from typing import Any, overload

import jax
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    FLOATS,
    INTEGERS,
    Parameter,
    ShapeLike,
    as_exact_dtype,
    as_shape,
    is_traced,
)
from keyrng.compat._bridge import (
    Layout,
    check_early,
    on_host,
    to_gaussian,
    to_interval,
)
from keyrng.compat._gradients import draw_on_host, dropout_on_host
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
from keyrng.compat.ort import _cpu, _cuda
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
    """Run `RandomUniform`.

    The bounds are rounded to float32 for every dtype, and rounding can make a value equal `high`.

    Args:
        key: The key of the node.
        shape: The shape of the result.
        dtype: float32 (the default) or float64; on CUDA also float16 or bfloat16.
        low: The lower bound, a scalar.
        high: The upper bound, a scalar.

    Returns:
        The values, and the key for the node's next run.

    Examples:
        >>> from keyrng.compat import ort
        >>> y, key = ort.uniform(ort.key(42.0), 3, low=-1.0, high=1.0)
        >>> print(y)
        [-0.99934256  0.04917419  0.470847  ]
    """
    return _uniform(key, _layout(key, shape, dtype), low, high)


def uniform_like(
    key: Key,
    x: Parameter,
    dtype: DTypeLike | None = None,
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
) -> tuple[jax.Array, Key]:
    """Run `RandomUniformLike`: `uniform` with the shape of `x`.

    Args:
        key: The key of the node.
        x: The input, of which only the shape and dtype matter.
        dtype: By default that of `x`. On the CPU it can be float16 only if `x` is.
        low: The lower bound, a scalar.
        high: The upper bound, a scalar.

    Returns:
        The values, and the key for the node's next run.

    Examples:
        >>> from keyrng.compat import ort
        >>> y, key = ort.uniform_like(ort.key(42.0), jnp.zeros(3, "float32"))
        >>> print(y)
        [3.2870704e-04 5.2458709e-01 7.3542351e-01]
    """
    return _uniform(key, _layout_like(key, x, dtype), low, high)


def normal(
    key: Key,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    mean: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
) -> tuple[jax.Array, Key]:
    """Run `RandomNormal`.

    `mean` and `scale` are rounded to float32 for every dtype. CUDA's values agree to about 1e-6.

    Args:
        key: The key of the node.
        shape: The shape of the result.
        dtype: float32 (the default) or float64; on CUDA also float16 or bfloat16.
        mean: The mean, a scalar.
        scale: The standard deviation, a scalar.

    Returns:
        The values, and the key for the node's next run.

    Examples:
        >>> from keyrng.compat import ort
        >>> y, key = ort.normal(ort.key(42.0), 3)
        >>> print(y)
        [-0.90124804  0.8964087  -1.2027136 ]
    """
    return _normal(key, _layout(key, shape, dtype), mean, scale)


def normal_like(
    key: Key,
    x: Parameter,
    dtype: DTypeLike | None = None,
    mean: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
) -> tuple[jax.Array, Key]:
    """Run `RandomNormalLike`: `normal` with the shape of `x`.

    Args:
        key: The key of the node.
        x: The input, of which only the shape and dtype matter.
        dtype: By default that of `x`. On the CPU it can be float16 only if `x` is.
        mean: The mean, a scalar.
        scale: The standard deviation, a scalar.

    Returns:
        The values, and the key for the node's next run.

    Examples:
        >>> from keyrng.compat import ort
        >>> y, key = ort.normal_like(ort.key(42.0), jnp.zeros(3, "float32"))
        >>> print(y)
        [-0.90124804  0.8964087  -1.2027136 ]
    """
    return _normal(key, _layout_like(key, x, dtype), mean, scale)


def bernoulli(key: Key, p: Parameter, dtype: DTypeLike | None = None) -> tuple[jax.Array, Key]:
    """Run `Bernoulli` on the CPU, which gives 1 with probability **1 - p**, as ONNX Runtime does.

    Args:
        key: The key of the node.
        p: The input. Its dtype selects the stream; Python numbers count as float32.
        dtype: A float, integer or boolean dtype; by default that of `p`.

    Returns:
        Zeros and ones in the shape of `p`, and the key for the node's next run.

    Examples:
        >>> from keyrng.compat import ort
        >>> flips, key = ort.bernoulli(ort.key(42.0), [0.0, 0.5, 1.0])
        >>> print(flips)
        [1. 1. 0.]
    """
    _require_cpu(key, "Bernoulli")
    p = as_tensor(p, "p")
    output = Layout(
        p.shape, as_exact_dtype(dtype, _BERNOULLI_TYPES, inherited_dtype(p, "p", _INPUT_TYPES))
    )
    values, state = on_host(_cpu.fill_bernoulli, [output, state_layout(key)], key, p)
    return values, Key(state, key.stdlib)


def multinomial(
    key: Key, logits: Parameter, sample_size: int = 1, dtype: DTypeLike | None = None
) -> tuple[jax.Array, Key]:
    """Run `Multinomial` on the CPU.

    A logit that is not finite, even +inf, is never picked; a row of nothing else gives the
    out-of-range index `classes`.

    Args:
        key: The key of the node.
        logits: An array of shape (rows, classes). It is rounded to float32.
        sample_size: How many classes to draw for each row, with replacement.
        dtype: int32 (the default) or int64.

    Returns:
        Indices of shape (rows, sample_size), and the key for the node's next run.

    Examples:
        >>> from keyrng.compat import ort
        >>> picks, key = ort.multinomial(ort.key(42.0), [[0.0, 1.0, 2.0]], 4)
        >>> print(picks)
        [[2 1 1 2]]
    """
    _require_cpu(key, "Multinomial")
    logits = as_tensor(logits, "logits")
    if logits.ndim != 2 or logits.size == 0:
        raise ValueError(
            f"logits must have shape (rows, classes), both at least 1, got {logits.shape}"
        )
    shape = (logits.shape[0], as_known_integer(sample_size, "sample_size", 1, 2**31 - 1))
    output = Layout(shape, as_exact_dtype(dtype, INDEX_TYPES, np.int32))
    values, state = on_host(_cpu.fill_multinomial, [output, state_layout(key)], key, logits)
    return values, Key(state, key.stdlib)


@overload
def dropout(
    seed: Key, x: Parameter, ratio: ArrayLike = ...
) -> tuple[jax.Array, jax.Array, Key]: ...
@overload
def dropout(
    seed: ArrayLike | Seed, x: Parameter, ratio: ArrayLike = ..., run: ArrayLike = ...
) -> tuple[jax.Array, jax.Array]: ...
def dropout(
    seed: ArrayLike | Seed | Key, x: Parameter, ratio: ArrayLike = 0.5, run: ArrayLike = 0
) -> tuple[Any, ...]:
    """Run `Dropout` in training mode, as on Linux.

    It is differentiable in `x` and `ratio`, with the mask held fixed.

    Args:
        seed: On the CPU, the node's integer `seed` attribute, or the global seed if it has none.
            On CUDA, a key.
        x: The data, in float16, float32 or float64; on CUDA also bfloat16.
        ratio: The share to drop, from 0 up to but excluding 1.
        run: On the CPU, how many times the node has run in training mode with a ratio above 0.
            Nodes without a seed share one such count, which `onnxruntime.set_seed` resets.

    Returns:
        The output and the boolean mask; on CUDA, the next key as a third.

    Examples:
        >>> from keyrng.compat import ort
        >>> key = ort.key(global_seed=42, provider="cuda")
        >>> y, mask, key = ort.dropout(key, jnp.ones(4, "float32"), 0.5)
        >>> y, mask = ort.dropout(42, jnp.ones(4, "float32"), 0.5, run=0)  # on the CPU
        >>> print(y)
        [0. 2. 2. 0.]
    """
    x, ratio = as_tensor(x, "x"), as_scalar(ratio, "ratio")
    check_early(_cpu.check_ratio, ratio)
    if not isinstance(seed, Key):
        inherited_dtype(x, "x", _INPUT_TYPES)
        source = as_seed(seed, "seed"), as_count(run, "run")
        return tuple(dropout_on_host(_cpu.fill_dropout, [], source, x, ratio))
    if not _is_cuda(seed):
        raise TypeError("seed must be one integer on the CPU, where Dropout keeps no engine")
    if is_traced(run) or run != 0:
        raise TypeError(
            "run is for the CPU provider; on CUDA, pass on the key that dropout returns"
        )
    inherited_dtype(x, "x", FLOATS)
    _cuda.check_size(seed, x.size)
    y, mask, state = dropout_on_host(_cuda.fill_dropout, [state_layout(seed)], seed, x, ratio)
    return y, mask, dataclasses.replace(seed, state=state)


def _is_cuda(key: Key) -> bool:
    state_layout(key)
    return key.provider == "cuda"


def _require_cpu(key: Key, operator: str) -> None:
    if _is_cuda(key):
        raise ValueError(
            f"the CUDA provider has no {operator} kernel, and that stream is not established; "
            "for a node that runs on the CPU, make the key without provider"
        )


def _layout(key: Key, shape: ShapeLike, dtype: DTypeLike | None) -> Layout:
    allowed = FLOATS if _is_cuda(key) else FLOAT_TYPES
    return Layout(as_shape(shape), as_exact_dtype(dtype, allowed, FLOAT32))


def _layout_like(key: Key, x: Any, dtype: DTypeLike | None) -> Layout:
    x = as_tensor(x, "x")
    inherited = FLOATS if _is_cuda(key) else _INPUT_TYPES
    if dtype is None:
        return Layout(x.shape, inherited_dtype(x, "x", inherited))
    # The CPU has no float16 kernel, and casts around a node only if its input is float16.
    if x.dtype == np.float16:
        return Layout(x.shape, as_exact_dtype(dtype, inherited, FLOAT32))
    return _layout(key, x.shape, dtype)


def _uniform(key: Key, output: Layout, low: Any, high: Any) -> tuple[jax.Array, Key]:
    bounds = as_scalar(low, "low"), as_scalar(high, "high")
    if key.provider == "cuda":
        return _draw(_cuda.fill_uniform, key, output, to_interval, bounds)
    check_early(_cpu.check_bounds, *bounds)
    return _draw(_cpu.fill_uniform, key, output, to_interval, bounds)


def _normal(key: Key, output: Layout, mean: Any, scale: Any) -> tuple[jax.Array, Key]:
    parameters = as_scalar(mean, "mean"), as_scalar(scale, "scale")
    if key.provider == "cuda":
        return _draw(_cuda.fill_normal, key, output, to_gaussian, parameters)
    check_early(_cpu.check_scale, parameters[1])
    return _draw(_cpu.fill_normal, key, output, to_gaussian, parameters)


def _draw(
    emulate: Any, key: Key, output: Layout, family: Any, parameters: tuple[Any, Any]
) -> tuple[jax.Array, Key]:
    if key.provider == "cuda":
        _cuda.check_size(key, math.prod(output.shape))
    values, state = draw_on_host(emulate, [output, state_layout(key)], key, family, parameters)
    return values, dataclasses.replace(key, state=state)
