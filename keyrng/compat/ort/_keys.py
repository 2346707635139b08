"""The state of a node's engine, and how ONNX Runtime seeds it."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from keyrng._src.arguments import Parameter, require_choice
from keyrng.compat import _curand
from keyrng.compat._bridge import (
    Layout,
    check_early,
    on_host,
    words_layout,
)
from keyrng.compat._gpus import as_resident_threads
from keyrng.compat._inputs import (
    Seed,
    as_count,
    as_scalar,
    as_seed,
    read_count,
    require_single,
    require_type,
)
from keyrng.compat.ort._stdlib import LIBRARIES, LINUX


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Key:
    """The state of one node's engine, as an immutable pytree. Make one with `key`.

    Attributes:
        state: The engine's words.
        stdlib: The C++ library whose engine it is, on the CPU.
        provider: "cpu" or "cuda".
        resident_threads: How many threads the GPU holds at once, if that is known.

    Examples:
        >>> from keyrng.compat import ort
        >>> ort.key(42.0).stdlib
        'libstdc++'
    """

    state: Any
    stdlib: str = dataclasses.field(metadata={"static": True})
    # Older pickles lack these two, and get the defaults.
    provider: str = dataclasses.field(default="cpu", metadata={"static": True})
    resident_threads: int | None = dataclasses.field(default=None, metadata={"static": True})


def key(
    seed: ArrayLike | None = None,
    *,
    global_seed: ArrayLike | Seed | None = None,
    node_index: Parameter | None = None,
    stdlib: str = LINUX,
    provider: str = "cpu",
    gpu: str | None = None,
    resident_threads: int | None = None,
) -> Key:
    """Make the key of a node in a freshly loaded model.

    On CUDA, all nodes without a `seed` attribute share one key, made from `global_seed` alone.

    Args:
        seed: The node's `seed` attribute. As in the model, it is rounded to float32.
        global_seed: For a node without that attribute, the value given to `onnxruntime.set_seed`.
            On CUDA, give the integer seed of a `Dropout` node here too.
        node_index: For such a node on the CPU, its index in the graph; `model_keys` finds it.
        stdlib: The C++ library of the runtime's build: "libstdc++" (Linux), "libc++" (macOS),
            "msvc" (Windows, from Visual Studio 17.12) or "msvc-17.11" (earlier ones).
        provider: The execution provider that runs the node: "cpu" or "cuda".
        gpu: The card that ran the original, such as "H100", "A100" or "T4". CUDA tensors of more
            than 106,496 elements depend on it, and are refused without it.
        resident_threads: For any other card, its multiprocessors times the most threads of each.

    Returns:
        The key for the node's first run.

    Examples:
        >>> from keyrng.compat import ort
        >>> print(ort.uniform(ort.key(seed=42.0), 3)[0])
        [3.2870704e-04 5.2458709e-01 7.3542351e-01]
    """
    require_choice(stdlib, "stdlib", tuple(LIBRARIES))
    require_choice(provider, "provider", ("cpu", "cuda"))
    threads = as_resident_threads(gpu, resident_threads, provider == "cuda")
    if provider == "cuda":
        return Key(_cuda_state(seed, global_seed, node_index), stdlib, provider, threads)
    outputs = [words_layout(LIBRARIES[stdlib].engine_type.STATE_WORDS)]
    blank = Key(None, stdlib)  # carries the name of the library, which is no array
    if seed is not None and global_seed is None and node_index is None:
        attribute = as_scalar(seed, "seed")
        check_early(_check_seed, blank, attribute)
        (state,) = on_host(_seed_from_attribute, outputs, blank, attribute)
    elif seed is None and global_seed is not None and node_index is not None:
        terms = as_seed(global_seed, "global_seed"), as_count(node_index, "node_index")
        (state,) = on_host(_seed_from_index, outputs, blank, *terms)
    else:
        raise TypeError(
            "give either seed, or both global_seed and node_index for a node with no seed attribute"
        )
    return Key(state, stdlib)


def state_layout(key: Key) -> Layout:
    require_type(key, Key, "key", "ort.key")
    engine = _curand if key.provider == "cuda" else LIBRARIES[key.stdlib].engine_type
    layout = words_layout(engine.STATE_WORDS)
    require_single(key.state, layout.shape, "key")
    return layout


def _check_seed(key: Key, seed: Any) -> None:
    if key.stdlib != LINUX and not -1 < np.float32(seed) < 2**32:
        raise ValueError(
            f"seed must be from 0 to below 2**32 as a float32 with stdlib={key.stdlib!r}, got "
            f"{seed}: C++ leaves other conversions undefined, and only Linux's is established"
        )


def _seed_from_attribute(state: np.ndarray, key: Key, seed: Any) -> None:
    _check_seed(key, seed)
    attribute = float(np.float32(seed))
    # x86-64 converts through an int64, whose low word is 0 after an overflow or a NaN.
    engine_seed = math.trunc(attribute) % 2**32 if abs(attribute) < 2**63 else 0
    state[:] = LIBRARIES[key.stdlib].engine_type.seeded_state(engine_seed)


def _seed_from_index(state: np.ndarray, key: Key, global_seed: Seed, node_index: Seed) -> None:
    engine_seed = (int(global_seed) + read_count(node_index.words, "node_index")) % 2**32
    state[:] = LIBRARIES[key.stdlib].engine_type.seeded_state(engine_seed)


def _cuda_state(seed: Any, global_seed: Any, node_index: Any) -> jax.Array:
    if node_index is not None or (seed is None) == (global_seed is None):
        raise TypeError(
            'with provider="cuda" give either seed or global_seed, and no node_index: the nodes '
            "without a seed attribute share one key, in the order in which they run"
        )
    outputs = [words_layout(_curand.STATE_WORDS)]
    if seed is None:
        return on_host(_curand.fill_seeded_state, outputs, as_seed(global_seed, "global_seed"))[0]
    attribute = as_scalar(seed, "seed")
    check_early(_check_cuda_seed, attribute)
    return on_host(_cuda_seed_from_attribute, outputs, attribute)[0]


def _check_cuda_seed(seed: Any) -> None:
    if not -1 < np.float32(seed) < 2.0**64:
        raise ValueError(
            f'seed must be from 0 to below 2**64 as a float32 with provider="cuda", got {seed}: '
            "C++ leaves other conversions undefined. Give Dropout's integer seed as global_seed"
        )


def _cuda_seed_from_attribute(state: np.ndarray, seed: Any) -> None:
    _check_cuda_seed(seed)
    _curand.fill_seeded_state(state, math.trunc(float(np.float32(seed))))
