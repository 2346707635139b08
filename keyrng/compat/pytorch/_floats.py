"""Uniform, normal and exponential tensors."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    FLOATS,
    Parameter,
    ShapeLike,
    as_exact_dtype,
    as_real,
    as_shape,
    result_shape,
)
from keyrng.compat._bridge import Layout, check_early, on_host, to_gaussian, to_interval
from keyrng.compat._gradients import differentiable_on_host, draw_on_host
from keyrng.compat._inputs import FLOAT32, as_double, as_float_tensor, inherited_dtype
from keyrng.compat.pytorch._keys import Key, outputs_of, resumed, with_next_key
from keyrng.compat.pytorch._tensors import rounded, spread
from keyrng.compat.pytorch._truncated import check_truncation, fill_trunc_normal


def rand(key: Key, shape: ShapeLike = (), dtype: DTypeLike | None = None) -> tuple[jax.Array, Key]:
    """Draw `torch.rand(shape)`: uniform values in [0, 1).

    Args:
        key: The generator's key.
        shape: The shape of the result.
        dtype: float32 (the default), float64, float16 or bfloat16.

    Returns:
        The values, and the next key.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> y, key = pytorch.rand(pytorch.key(42), 3)
        >>> print(y)
        [0.88226926 0.91500396 0.38286376]
    """
    return uniform(key, shape, dtype)


def uniform(
    key: Key,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
) -> tuple[jax.Array, Key]:
    """Draw `torch.empty(shape).uniform_(low, high)`, which initialises most layers.

    Args:
        key: The generator's key.
        shape: The shape of the result.
        dtype: float32 (the default), float64, float16 or bfloat16.
        low: The least value, a scalar.
        high: The bound above, a scalar. A value that rounds to it becomes `low`.

    Returns:
        The values, and the next key.

    Examples:
        The weight of `torch.nn.Linear(4, 1)`:

        >>> from keyrng.compat import pytorch
        >>> weight, key = pytorch.uniform(pytorch.key(42), (1, 4), low=-0.5, high=0.5)
        >>> print(weight)
        [[ 0.38226926  0.41500396 -0.11713624  0.45930564]]
    """
    outputs = _float_outputs(key, shape, dtype)
    bounds = as_double(low, "low"), as_double(high, "high")
    check_early(_check_bounds, *bounds, outputs[0].dtype)
    return with_next_key(key, draw_on_host(_fill_uniform, outputs, key, to_interval, bounds))


def randn(key: Key, shape: ShapeLike = (), dtype: DTypeLike | None = None) -> tuple[jax.Array, Key]:
    """Draw `torch.randn(shape)`: standard normal values.

    On the CPU, tensors of 16 or more elements come from another method than smaller ones, so a
    large tensor does not begin with a small one. On CUDA the values agree to about 1e-6.

    Args:
        key: The generator's key.
        shape: The shape of the result.
        dtype: float32 (the default), float64, float16 or bfloat16.

    Returns:
        The values, and the next key.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> y, key = pytorch.randn(pytorch.key(42), 3)
        >>> print(y)
        [0.33669037 0.1288094  0.23446237]
    """
    return normal(key, shape, dtype)


def normal(
    key: Key,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    mean: Parameter = 0.0,
    std: Parameter = 1.0,
) -> tuple[jax.Array, Key]:
    """Draw `torch.empty(shape).normal_(mean, std)`, or `torch.normal(mean, std)` for arrays.

    Args:
        key: The generator's key.
        shape: The shape of the result; by default, the common shape of `mean` and `std`.
        dtype: float32, float64, float16 or bfloat16; by default that of the first array among
            `mean` and `std`, or else float32.
        mean: A scalar, or an array that broadcasts to `shape`.
        std: The standard deviation, at least 0; likewise.

    Returns:
        The values, and the next key.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> y, key = pytorch.normal(pytorch.key(42), mean=[0.0, 10.0], std=0.5)
        >>> print(y)
        [ 0.16834518 10.0644045 ]
    """
    parameters = {
        name: as_float_tensor(value, name) if as_real(value, name).ndim else as_double(value, name)
        for name, value in (("mean", mean), ("std", std))
    }
    arrays = [name for name, value in parameters.items() if value.ndim]
    if arrays and dtype is None:
        dtype = inherited_dtype(parameters[arrays[0]], arrays[0], FLOATS)
    outputs = _float_outputs(key, result_shape(shape, **parameters), dtype)
    check_early(_check_std, parameters["std"])
    first, second = (spread(value, outputs[0].shape) for value in parameters.values())
    return with_next_key(
        key, draw_on_host(_fill_normal, outputs, key, to_gaussian, (first, second))
    )


def trunc_normal(
    key: Key,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    mean: ArrayLike = 0.0,
    std: ArrayLike = 1.0,
    a: ArrayLike = -2.0,
    b: ArrayLike = 2.0,
) -> tuple[jax.Array, Key]:
    """Draw `torch.nn.init.trunc_normal_(torch.empty(shape), mean, std, a, b)`.

    This is the rejection method of PyTorch 2.13, whose time grows as the mass within the bounds
    shrinks. The result has no gradient.

    Args:
        key: The generator's key.
        shape: The shape of the result.
        dtype: float32 (the default), float64, float16 or bfloat16.
        mean: The mean before truncation, a scalar.
        std: The standard deviation before truncation, a scalar above 0.
        a: The least value. It is not scaled by `std`.
        b: The greatest value.

    Returns:
        The values, and the next key.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> y, key = pytorch.trunc_normal(pytorch.key(42), 3, std=0.02)
        >>> print(y)
        [0.00673381 0.00257619 0.00468925]
    """
    outputs = _float_outputs(key, shape, dtype)
    parameters = list(map(as_double, (mean, std, a, b), ("mean", "std", "a", "b")))
    check_early(check_truncation, *parameters)
    return with_next_key(key, on_host(fill_trunc_normal, outputs, key, *parameters))


def exponential(
    key: Key, shape: ShapeLike = (), dtype: DTypeLike | None = None, lambd: ArrayLike = 1.0
) -> tuple[jax.Array, Key]:
    """Draw `torch.empty(shape).exponential_(lambd)`. A GPU's own logarithm moves the last bits.

    Args:
        key: The generator's key.
        shape: The shape of the result.
        dtype: float32 (the default), float64, float16 or bfloat16.
        lambd: The rate, a scalar above 0.

    Returns:
        The values, and the next key.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> y, key = pytorch.exponential(pytorch.key(42), 3, lambd=2.0)
        >>> print(y)
        [0.02995701 0.03248806 0.06595839]
    """
    outputs, rate = _float_outputs(key, shape, dtype), as_double(lambd, "lambd")
    check_early(_check_rate, rate)
    results = differentiable_on_host(_fill_exponential, outputs, key, [rate], _exponential_tangent)
    return with_next_key(key, results)


def _float_outputs(key: Key, shape: ShapeLike, dtype: DTypeLike | None) -> list[Layout]:
    return outputs_of(key, Layout(as_shape(shape), as_exact_dtype(dtype, FLOATS, FLOAT32)))


def _check_bounds(low: Any, high: Any, dtype: np.dtype) -> None:
    low, high, most = float(low), float(high), float(jnp.finfo(dtype).max)
    if not low <= high:
        raise ValueError(f"low must not exceed high, got {low} and {high}")
    if not (-most <= low and high <= most and high - low <= most):
        raise ValueError(f"low, high and their difference must fit {dtype}, got {low} and {high}")


def _check_std(std: Any) -> None:
    if std.size and not (least := float(np.min(np.asarray(std)))) >= 0:
        raise ValueError(f"std must be at least 0, got {least}")


def _check_rate(rate: Any) -> None:
    if not rate > 0:
        raise ValueError(f"lambd must be above 0, got {rate}")


def _fill_uniform(out: np.ndarray, state: np.ndarray, key: Key, low: Any, high: Any) -> None:
    _check_bounds(low, high, out.dtype)
    with resumed(key, state) as generator:
        generator.uniform(out, float(low), float(high))


def _fill_normal(out: np.ndarray, state: np.ndarray, key: Key, mean: Any, std: Any) -> None:
    _check_std(std)
    with resumed(key, state) as generator:
        if not (mean.ndim or std.ndim):
            return generator.normal(out, float(mean), float(std))
        generator.normal(out, 0.0, 1.0 if std.ndim else float(std))
    # `torch.normal` applies tensors afterwards, and rounds after each.
    if std.ndim:
        out *= rounded(std, out.dtype).reshape(-1)
    out += rounded(mean, out.dtype).reshape(-1)


def _fill_exponential(out: np.ndarray, state: np.ndarray, key: Key, rate: Any) -> None:
    _check_rate(rate)
    with resumed(key, state) as generator:
        generator.exponential(out, float(rate))


def _exponential_tangent(
    results: list[jax.Array], _: Key, rates: Sequence[Any], dots: Sequence[Any]
) -> jax.Array:
    return -results[0].astype(rates[0].dtype) / rates[0] * dots[0]
