"""The state of a node's engine, and how ONNX Runtime seeds it."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from keyrng._arguments import (
    Parameter,
    require_choice,
)
from keyrng.compat._bridge import (
    Layout,
    check_early,
    on_host,
    words_layout,
)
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
    """The state of one node's engine, as an immutable pytree. Make one with `key`."""

    state: Any
    stdlib: str = dataclasses.field(metadata={"static": True})


def key(
    seed: ArrayLike | None = None,
    *,
    global_seed: ArrayLike | Seed | None = None,
    node_index: Parameter | None = None,
    stdlib: str = LINUX,
) -> Key:
    """Make the key of a node in a freshly loaded model.

    Args:
        seed: The node's `seed` attribute. As in the model, it is rounded to float32.
        global_seed: For a node without that attribute, the value given to `onnxruntime.set_seed`.
        node_index: For such a node, its index in the runtime's graph; `model_keys` finds it.
        stdlib: The C++ library of the runtime's build: "libstdc++" (Linux), "libc++" (macOS),
            "msvc" (Windows, from Visual Studio 17.12) or "msvc-17.11" (earlier ones).
    """
    require_choice(stdlib, "stdlib", tuple(LIBRARIES))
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
    layout = words_layout(LIBRARIES[key.stdlib].engine_type.STATE_WORDS)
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
