"""Keys, which hold the very bytes of a PyTorch generator's state."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from keyrng._src.arguments import is_traced, require_choice
from keyrng.compat import _curand
from keyrng.compat._bridge import Layout, on_host, words_layout
from keyrng.compat._gpus import as_resident_threads, require_gpu_if_large
from keyrng.compat._inputs import Seed, as_seed, require_single, require_type
from keyrng.compat.pytorch import _cpu
from keyrng.compat.pytorch._cuda import CudaGenerator

Generator = _cpu.CpuGenerator | CudaGenerator

_STATE_WORDS = {"cpu": _cpu.STATE_WORDS, "cuda": _curand.STATE_WORDS}
_CUDA_BYTES = 4 * _curand.STATE_WORDS
# Old releases put 800 unused bytes before the CUDA state.
_DEVICE_BY_BYTES = {4 * _cpu.STATE_WORDS: "cpu", _CUDA_BYTES: "cuda", 800 + _CUDA_BYTES: "cuda"}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Key:
    """The state of one `torch.Generator`, as an immutable pytree. Make one with `key`.

    Attributes:
        words: The bytes of the state, as uint32.
        device: "cpu" or "cuda".
        resident_threads: How many threads the GPU holds at once, if that is known.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> pytorch.key(0, device="cuda", gpu="A100").resident_threads
        221184
    """

    words: Any
    device: str = dataclasses.field(metadata={"static": True})
    resident_threads: int | None = dataclasses.field(metadata={"static": True})


def key(
    seed: ArrayLike | Seed,
    device: str = "cpu",
    *,
    gpu: str | None = None,
    resident_threads: int | None = None,
) -> Key:
    """Make the key of a device's generator after `torch.manual_seed(seed)`.

    PyTorch keeps one generator for the CPU and one for each GPU, so a program that draws on both
    needs two keys. The numbers are always computed on the host.

    Args:
        seed: An integer of up to 64 bits. The CPU uses only the low 32.
        device: "cpu" or "cuda".
        gpu: The card that ran the original, such as "H100", "A100" or "T4". CUDA tensors of more
            than 26,624 elements depend on it, and are refused without it.
        resident_threads: For any other card, its multiprocessors times the most threads of each.

    Returns:
        The key for the first draw.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> print(pytorch.rand(pytorch.key(0), 3)[0])
        [0.4962566  0.7682218  0.08847743]
        >>> print(pytorch.rand(pytorch.key(0, device="cuda", gpu="H100"), 3)[0])
        [0.39904648 0.51667917 0.02493039]
    """
    require_choice(device, "device", tuple(_STATE_WORDS))
    threads = as_resident_threads(gpu, resident_threads, device == "cuda")
    fill = _curand.fill_seeded_state if device == "cuda" else _cpu.fill_seeded_state
    (words,) = on_host(fill, [words_layout(_STATE_WORDS[device])], as_seed(seed, "seed"))
    return Key(words, device, threads)


def key_from_state(
    state: Any, *, gpu: str | None = None, resident_threads: int | None = None
) -> Key:
    """Make a key that carries on where a PyTorch generator stands.

    Args:
        state: What `torch.get_rng_state()`, `torch.cuda.get_rng_state()` or a generator's
            `get_state()` gave: a uint8 tensor or array, or bytes. Its length tells the device.
        gpu: As for `key`.
        resident_threads: As for `key`.

    Returns:
        The key for that generator's next draw.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> saved = pytorch.state(pytorch.key(0)).tobytes()
        >>> print(pytorch.rand(pytorch.key_from_state(saved), 3)[0])
        [0.4962566  0.7682218  0.08847743]
    """
    if is_traced(state):
        raise TypeError("state must be known at trace time; make the key first, and pass that")
    is_bytes = isinstance(state, bytes | bytearray | memoryview)
    data = np.frombuffer(state, np.uint8) if is_bytes else np.asarray(state)
    if data.dtype != np.uint8:
        raise TypeError(f"state must be bytes or have dtype uint8, got {data.dtype}")
    if data.ndim != 1 or data.size not in _DEVICE_BY_BYTES:
        raise ValueError(
            f"state must be the {4 * _cpu.STATE_WORDS} bytes of a CPU generator or the "
            f"{_CUDA_BYTES} of a CUDA one, got shape {data.shape}"
        )
    device = _DEVICE_BY_BYTES[data.size]
    words = data[-4 * _STATE_WORDS[device] :].copy().view(np.uint32)
    if device == "cpu":
        _cpu.check_state(words)
    elif words[2] % 4:
        raise ValueError("this is no state of PyTorch's CUDA generator: 4 must divide its offset")
    threads = as_resident_threads(gpu, resident_threads, device == "cuda")
    return Key(jnp.asarray(words), device, threads)


def state(key: Key) -> np.ndarray:
    """Give the state of a key in PyTorch's format, so that PyTorch can carry on from it.

    Args:
        key: A key that is not traced.

    Returns:
        A new uint8 array, for `torch.set_rng_state(torch.from_numpy(...))`.

    Examples:
        >>> from keyrng.compat import pytorch
        >>> pytorch.state(pytorch.key(0)).shape
        (5056,)
    """
    state_layout(key)
    if is_traced(key.words):
        raise TypeError("key must be known to read its state; return it from jit first")
    return np.array(key.words).view(np.uint8)


def state_layout(key: Key) -> Layout:
    """Check a key, and give the layout of its next state."""
    require_type(key, Key, "key", "pytorch.key")
    layout = words_layout(_STATE_WORDS[key.device])
    require_single(key.words, layout.shape, "key")
    return layout


def outputs_of(key: Key, tensor: Layout, per_thread: int | None = 1) -> list[Layout]:
    """The layouts of a tensor and the next state, if the key settles that tensor's values.

    A CUDA thread makes `per_thread` values before the GPU matters; with None, it never does.
    """
    outputs, size = [tensor, state_layout(key)], math.prod(tensor.shape)
    if key.device == "cuda":
        if size * tensor.dtype.itemsize >= 2**31:
            raise ValueError(
                f"shape {tensor.shape} takes 2 GiB or more, which PyTorch splits into several CUDA "
                "launches; that stream is not established"
            )
        if per_thread:
            require_gpu_if_large(size, per_thread, key.resident_threads)
    return outputs


def with_next_key(key: Key, results: list[jax.Array]) -> tuple[jax.Array, Key]:
    """The first of an emulation's results, and the key that the last one stands for."""
    return results[0], dataclasses.replace(key, words=results[-1])


@contextlib.contextmanager
def resumed(key: Key, next_state: np.ndarray) -> Iterator[Any]:
    """On the host, resume a key's generator, and afterwards record where it stopped."""
    generator: Generator
    if key.device == "cuda":
        generator = CudaGenerator(key.words, key.resident_threads)
    else:
        generator = _cpu.CpuGenerator(key.words)
    yield generator
    next_state[:] = generator.state()
