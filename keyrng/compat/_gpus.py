"""How many threads a GPU holds at once, which decides the values of a large CUDA tensor."""

from typing import Any

from keyrng.compat._inputs import as_known_integer

BLOCK_THREADS = 256

# Multiprocessors times the threads of each.
RESIDENT_THREADS = {
    "H100": 132 * 2048,
    "H100 SXM": 132 * 2048,
    "H100 PCIe": 114 * 2048,
    "A100": 108 * 2048,
    "RTX A6000": 84 * 1536,
    "RTX 4080 Super": 80 * 1536,
    "RTX A4000": 48 * 1536,
    "L4": 58 * 1536,
    "T4": 40 * 1024,
    "P100": 56 * 2048,
    "K80": 13 * 2048,
}
_FEWEST_RESIDENT = min(RESIDENT_THREADS.values())
_FORMULA = "resident_threads=<multiprocessors> * <most threads per multiprocessor>"


def as_resident_threads(gpu: Any, resident_threads: Any, is_cuda: bool) -> int | None:
    """Check the two ways to describe a GPU. None means that neither was given."""
    if gpu is None and resident_threads is None:
        return None
    if not is_cuda:
        raise TypeError("gpu and resident_threads describe a CUDA key, but this one is for the CPU")
    if gpu is None:
        count = as_known_integer(resident_threads, "resident_threads", BLOCK_THREADS, 2**31)
        if count % BLOCK_THREADS:
            raise ValueError(f"resident_threads must be a multiple of {BLOCK_THREADS}, got {count}")
        return count
    if resident_threads is not None:
        raise TypeError("give either gpu or resident_threads, not both")
    for name, count in RESIDENT_THREADS.items():
        if name.lower() == str(gpu).lower():
            return count
    names = ", ".join(map(repr, RESIDENT_THREADS))
    raise ValueError(f"gpu must be one of {names}; got {gpu!r}. For another, pass {_FORMULA}")


def launched_threads(wanted: int, resident_threads: int | None) -> int:
    """The threads of a kernel that asks for so many: whole blocks, and no more than fit at once."""
    return min(wanted + -wanted % BLOCK_THREADS, resident_threads or _FEWEST_RESIDENT)


def require_gpu_if_large(size: int, per_thread: int, resident_threads: int | None) -> None:
    """Refuse a size at which GPUs differ, unless the key names one."""
    most = per_thread * _FEWEST_RESIDENT
    if resident_threads is None and size > most:
        raise ValueError(
            f"this draw has {size} values, and above {most} they depend on how many threads the "
            f'GPU holds at once; make the key with gpu="A100" or another name, or with {_FORMULA}'
        )
