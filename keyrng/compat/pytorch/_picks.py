"""Integers, masks and orders."""

from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    FLOATS,
    INTEGERS,
    Parameter,
    ShapeLike,
    as_exact_dtype,
    as_real,
    as_shape,
    is_traced,
    result_shape,
    working_dtype,
)
from keyrng.compat._bisect import fill_by_bisection
from keyrng.compat._bridge import Layout, check_early, on_host
from keyrng.compat._gradients import dropout_on_host
from keyrng.compat._inputs import (
    FLOAT32,
    FLOAT64,
    INDEX_TYPES,
    Seed,
    as_double,
    as_flag,
    as_float_tensor,
    as_known_integer,
    as_seed,
    as_tensor,
    inherited_dtype,
    signed,
)
from keyrng.compat.pytorch._cpu import CpuGenerator
from keyrng.compat.pytorch._cuda import dropout_group
from keyrng.compat.pytorch._keys import Key, outputs_of, resumed, state_layout, with_next_key
from keyrng.compat.pytorch._shuffle import MOST_ELEMENTS, fill_permutation
from keyrng.compat.pytorch._tensors import spread
from keyrng.compat.pytorch._top_k import top_k

_LEAST_WIDE_RANGE = 2**28  # from here on, the remainder of one word would be too biased
_MOST_CLASSES = 2**24


def randint(
    key: Key,
    low: ArrayLike | Seed,
    high: ArrayLike | Seed,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
) -> tuple[jax.Array, Key]:
    """Draw `torch.randint(low, high, shape)`, with its modulo bias.

    Args:
        key: The generator's key.
        low: The least value, a scalar.
        high: One more than the greatest value.
        shape: The shape of the result.
        dtype: An integer dtype that holds the range; int32 by default. The values do not depend
            on it.

    Returns:
        The values, and the next key.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> dice, key = pytorch.randint(pytorch.key(42), 1, 7, 5)
        >>> print(dice)
        [1 6 5 5 1]
    """
    tensor = Layout(as_shape(shape), as_exact_dtype(dtype, INTEGERS, np.int32))
    int64 = -(2**63), 2**63 - 1
    bounds = as_seed(low, "low", *int64), as_seed(high, "high", *int64)
    check_early(_check_range, *bounds, tensor.dtype)
    return with_next_key(key, on_host(_fill_randint, outputs_of(key, tensor), key, *bounds))


def bernoulli(
    key: Key, p: Parameter, shape: ShapeLike | None = None, dtype: DTypeLike | None = None
) -> tuple[jax.Array, Key]:
    """Draw `torch.bernoulli(p)` or, given a shape, `torch.empty(shape).bernoulli_(p)`.

    A scalar with a shape is PyTorch's number `p`. Anything else is its tensor `p`, which has
    another stream, and on the CPU a third one if it is float64. Lists count as float32.

    Args:
        key: The generator's key.
        p: The probability of a 1: a scalar, or an array that broadcasts to `shape`.
        shape: The shape of the result; by default that of `p`.
        dtype: A float, integer or boolean dtype; by default that of a tensor `p`, or float32.

    Returns:
        The zeros and ones, and the next key.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> flips, key = pytorch.bernoulli(pytorch.key(42), 0.5, 6)
        >>> print(flips)
        [1. 1. 1. 1. 0. 1.]
    """
    if shape is not None and as_real(p, "p").ndim == 0:
        chance, fill, per_thread = as_double(p, "p"), _fill_bernoulli, 1
    else:
        chance, fill, per_thread = as_float_tensor(p, "p"), _fill_bernoulli_each, None
        dtype = inherited_dtype(chance, "p", FLOATS) if dtype is None else dtype
    dtype = as_exact_dtype(dtype, (*FLOATS, *INTEGERS, np.dtype(bool)), FLOAT32)
    outputs = outputs_of(key, Layout(result_shape(shape, p=chance), dtype), per_thread)
    check_early(_check_probability, chance)
    return with_next_key(key, on_host(fill, outputs, key, spread(chance, outputs[0].shape)))


def dropout(key: Key, x: Parameter, p: ArrayLike = 0.5) -> tuple[jax.Array, Key]:
    """Apply `torch.nn.functional.dropout(x, p)` in training mode, to a contiguous tensor.

    It is differentiable in `x` and `p`, with the mask held fixed. On CUDA the mask depends on the
    dtype of `x`, so give it the dtype that it has in PyTorch, under autocast too.

    Args:
        key: The generator's key.
        x: The data, in float32, float64, float16 or bfloat16, with PyTorch's order of axes.
        p: The share to drop, from 0 to 1. At either end nothing is drawn.

    Returns:
        The data with that share set to zero and the rest scaled up, and the next key.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> y, key = pytorch.dropout(pytorch.key(42), jnp.ones(6), 0.5)
        >>> print(y)
        [2. 2. 2. 2. 0. 2.]
    """
    x, share = as_tensor(x, "x"), as_double(p, "p")
    tensor = Layout(x.shape, inherited_dtype(x, "x", FLOATS))
    check_early(_check_probability, share)
    draws = is_traced(share) or 0 < share < 1
    per_thread = min(dropout_group(x.size, tensor.dtype), 4) if draws else None
    _, state = outputs_of(key, tensor, per_thread)
    return with_next_key(key, dropout_on_host(_fill_dropout, [state], key, x, share))


def multinomial(
    key: Key,
    weights: Parameter,
    num_samples: int = 1,
    replacement: bool = False,
    dtype: DTypeLike | None = None,
) -> tuple[jax.Array, Key]:
    """Draw `torch.multinomial(weights, num_samples, replacement)`, on the CPU.

    Args:
        key: A CPU key.
        weights: One or more rows of weights, none negative. Their dtype affects the picks, and
            lists count as float32.
        num_samples: How many indices to draw from each row.
        replacement: Whether an index may be drawn again.
        dtype: int32 (the default) or int64.

    Returns:
        Indices of shape `(*weights.shape[:-1], num_samples)`, and the next key.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> picks, key = pytorch.multinomial(pytorch.key(42), [0.1, 0.2, 0.3, 0.4], 2)
        >>> print(picks)
        [3 1]
    """
    _require_cpu(key, "the stream of multinomial on CUDA is not established")
    weights, replacement = as_float_tensor(weights, "weights"), as_flag(replacement, "replacement")
    if weights.ndim not in (1, 2) or not 1 <= weights.shape[-1] <= _MOST_CLASSES:
        raise ValueError(
            "weights must have shape (classes,) or (rows, classes), with 1 to 2**24 classes; got "
            f"{weights.shape}"
        )
    count = as_known_integer(num_samples, "num_samples", 1, 2**63 - 1)
    if count > weights.shape[-1] and not replacement:
        raise ValueError(
            f"num_samples is {count}, but there are only {weights.shape[-1]} classes; pass "
            "replacement=True"
        )
    check_early(_check_weights, weights)
    fill = _fill_by_inversion if replacement and count > 1 else _fill_by_race
    outputs = _index_outputs(key, as_shape((*weights.shape[:-1], count)), dtype)
    return with_next_key(key, on_host(fill, outputs, key, weights))


def randperm(key: Key, n: int, dtype: DTypeLike | None = None) -> tuple[jax.Array, Key]:
    """Draw `torch.randperm(n)`, on the CPU.

    Args:
        key: A CPU key.
        n: The length, up to about 2.1e8.
        dtype: int32 (the default) or int64.

    Returns:
        The numbers from 0 to `n` - 1 in random order, and the next key.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> order, key = pytorch.randperm(pytorch.key(42), 6)
        >>> print(order)
        [0 3 2 4 1 5]
    """
    _require_cpu(key, "the stream of randperm on CUDA is not established")
    outputs = _index_outputs(key, (as_known_integer(n, "n", 0, MOST_ELEMENTS),), dtype)
    return with_next_key(key, on_host(_fill_randperm, outputs, key))


def loader_order(
    key: Key, n: int, dtype: DTypeLike | None = None, *, own_generator: bool = False
) -> tuple[jax.Array, Key]:
    """Draw the order of one epoch of `DataLoader(dataset, shuffle=True)`.

    Call it where the PyTorch program starts the epoch. The batches are consecutive slices of the
    order. With `persistent_workers=True`, only the first epoch is covered.

    Args:
        key: A CPU key, since the loader shuffles there even if the model is on a GPU.
        n: The length of the data set.
        dtype: int32 (the default) or int64.
        own_generator: Whether `key` stands for a generator that the loader got as `generator=`,
            and not for the global one. The next key is then that after a whole epoch.

    Returns:
        The indices of the samples in the order in which they are loaded, and the next key.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> order, key = pytorch.loader_order(pytorch.key(42), 6)
        >>> order.reshape(-1, 2).tolist()  # batch_size=2
        [[4, 5], [1, 0], [3, 2]]
    """
    _require_cpu(key, "a DataLoader shuffles on the CPU")
    outputs = _index_outputs(key, (as_known_integer(n, "n", 1, MOST_ELEMENTS),), dtype)
    fill = _fill_own_epoch if as_flag(own_generator, "own_generator") else _fill_epoch
    return with_next_key(key, on_host(fill, outputs, key))


def _require_cpu(key: Key, reason: str) -> None:
    state_layout(key)
    if key.device != "cpu":
        raise ValueError(f"key must be for the CPU, as from pytorch.key(seed): {reason}")


def _index_outputs(key: Key, shape: tuple[int, ...], dtype: DTypeLike | None) -> list[Layout]:
    return outputs_of(key, Layout(shape, as_exact_dtype(dtype, INDEX_TYPES, np.int32)))


def _check_range(low: Seed, high: Seed, dtype: np.dtype) -> None:
    first, end, limits = signed(int(low)), signed(int(high)), np.iinfo(dtype)
    if first >= end:
        raise ValueError(f"low must be below high, got {first} and {end}")
    if first < limits.min or end - 1 > limits.max:
        raise ValueError(f"values in [{first}, {end}) do not fit {dtype}; pass a wider dtype")


def _check_probability(p: Any) -> None:
    for end in (float(np.min(np.asarray(p))), float(np.max(np.asarray(p)))) if p.size else ():
        if not 0 <= end <= 1:
            raise ValueError(f"p must be from 0 to 1, got {end}")


def _check_weights(weights: Any) -> None:
    weights = np.asarray(weights)
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise ValueError("weights must be finite and at least 0; for logits, take their softmax")
    if not weights.any(axis=-1).all():
        raise ValueError("weights must have an entry above 0 in every row")


def _fill_randint(out: np.ndarray, state: np.ndarray, key: Key, low: Seed, high: Seed) -> None:
    _check_range(low, high, out.dtype)
    width = (int(high) - int(low)) % 2**64
    with resumed(key, state) as generator:
        for span, words in generator.integers(out.size, width >= _LEAST_WIDE_RANGE):
            out[span] = (words % width + np.uint64(int(low))).view(np.int64)


def _fill_bernoulli(out: np.ndarray, state: np.ndarray, key: Key, p: Any) -> None:
    _check_probability(p)
    with resumed(key, state) as generator:
        generator.bernoulli(out, float(p))


def _fill_bernoulli_each(out: np.ndarray, state: np.ndarray, key: Key, p: np.ndarray) -> None:
    _check_probability(p)
    with resumed(key, state) as generator:
        generator.bernoulli_each(out, p.reshape(-1))


def _fill_dropout(
    out: np.ndarray, mask: np.ndarray, state: np.ndarray, key: Key, x: np.ndarray, p: Any
) -> None:
    _check_probability(p)
    x, p = x.reshape(-1), float(p)
    with resumed(key, state) as generator:
        if p == 0 or not out.size:
            out[:], mask[:] = x, True
        elif p == 1:
            out[:], mask[:] = x * x.dtype.type(0), False
        else:
            generator.dropout(out, mask, x, 1 - p)


def _fill_by_race(out: np.ndarray, state: np.ndarray, key: Key, weights: np.ndarray) -> None:
    """The exponential race: the winners have the largest weight over an exponential value."""
    _check_weights(weights)
    rows, times = np.atleast_2d(weights), np.empty(weights.size, weights.dtype)
    with resumed(key, state) as generator:
        generator.exponential(times, 1.0)
    if out.size:
        out[:] = top_k(rows / times.reshape(rows.shape), out.size // len(rows)).reshape(-1)


def _fill_by_inversion(out: np.ndarray, state: np.ndarray, key: Key, weights: np.ndarray) -> None:
    _check_weights(weights)
    sums = np.cumsum(np.atleast_2d(weights).astype(working_dtype(weights.dtype)), axis=1)
    if not np.isfinite(sums[:, -1]).all():
        raise ValueError(f"the sum of a row of weights overflows {sums.dtype}; scale them down")
    sums /= sums[:, -1:].copy()
    with resumed(key, state) as generator:
        fill_by_bisection(out, sums, lambda totals: generator.units(totals.size, FLOAT64), np.less)


def _fill_randperm(out: np.ndarray, state: np.ndarray, key: Key) -> None:
    with resumed(key, state) as generator:
        fill_permutation(out, generator)


def _fill_epoch(out: np.ndarray, state: np.ndarray, key: Key) -> None:
    with resumed(key, state) as generator:
        _workers_seed, sampler_seed = generator.wide_words(2).tolist()
    fill_permutation(out, CpuGenerator.seeded(sampler_seed % 2**63))


def _fill_own_epoch(out: np.ndarray, state: np.ndarray, key: Key) -> None:
    with resumed(key, state) as generator:
        generator.wide_words(1)  # the workers' seed
        fill_permutation(out, generator)
        # At its end the sampler shuffles once more, and takes nothing from that order.
        for _ in generator.integers(out.size - 1, is_wide=False):
            pass
