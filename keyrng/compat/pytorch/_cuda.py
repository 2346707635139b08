"""PyTorch's CUDA generator, a Philox, and the kernels that differ from the CPU's."""

import numpy as np

from keyrng._src.arguments import working_dtype
from keyrng.compat import _curand, _libm
from keyrng.compat._curand import Conversion, Spans, Subsequences
from keyrng.compat._fma import fma
from keyrng.compat._gpus import launched_threads
from keyrng.compat._inputs import FLOAT64
from keyrng.compat.pytorch._tensors import EVERYWHERE, Places, rounded


def dropout_group(size: int, dtype: np.dtype) -> int:
    """How many neighbouring elements a thread of dropout loads: up to 16 bytes, dividing `size`."""
    return int(np.gcd(size, 16 // dtype.itemsize))


class CudaGenerator:
    """The generator of one host call. Its methods fill flat arrays."""

    def __init__(self, state: np.ndarray, resident_threads: int | None) -> None:
        self._subsequences = Subsequences(state)
        self._resident_threads = resident_threads

    def state(self) -> np.ndarray:
        return self._subsequences.state()

    def integers(self, size: int, is_wide: bool) -> Spans:
        return self._launch(size, _wide_words if is_wide else np.asarray, is_wide)

    def uniform(
        self, out: np.ndarray, low: float, high: float, places: Places = EVERYWHERE
    ) -> None:
        first, last = rounded(low, out.dtype), rounded(high, out.dtype)
        for span, units in self._units(out, places):
            values = rounded(fma(units, last - first, first), out.dtype)
            values[values == last] = first
            out[span] = values

    def normal(self, out: np.ndarray, mean: float, std: float, places: Places = EVERYWHERE) -> None:
        is_wide = out.dtype == FLOAT64
        convert = _curand.double_normals if is_wide else _curand.float_normals
        for span, standard in self._launch(out.size, convert, is_wide, places):
            out[span] = fma(standard, std, mean)

    def exponential(self, out: np.ndarray, rate: float) -> None:
        real = working_dtype(out.dtype).type
        gap = np.finfo(real).epsneg
        for span, units in self._units(out):
            out[span] = -1 / real(rate) * np.where(units < 1 - gap, _libm.log(units), -gap)

    def bernoulli(self, out: np.ndarray, p: float) -> None:
        for span, units in self._units(out):
            out[span] = units < units.dtype.type(p)

    def bernoulli_each(self, out: np.ndarray, p: np.ndarray) -> None:
        if out.size:
            # This kernel has a thread for every four elements, however many that makes.
            for span, units in self._subsequences.grouped(out.size, _curand.float_units, out.size):
                out[span] = units <= p[span].astype(working_dtype(out.dtype))
            self._subsequences.skip(3)

    def dropout(self, out: np.ndarray, mask: np.ndarray, x: np.ndarray, kept_share: float) -> None:
        real = working_dtype(out.dtype).type
        threads, group = self._threads(out.size), dropout_group(out.size, out.dtype)
        if group == 1:
            spans = self._subsequences.strided(out.size, _curand.float_units, threads, 4)
        else:
            spans = self._subsequences.grouped(out.size, _curand.float_units, threads, group)
        for span, units in spans:
            mask[span] = units < real(kept_share)
            out[span] = x[span].astype(real) * mask[span] * (1 / real(kept_share))
        self._finish(out.size, 4)

    def _units(self, out: np.ndarray, places: Places = EVERYWHERE) -> Spans:
        is_wide = out.dtype == FLOAT64
        convert = _curand.double_units if is_wide else _curand.float_units
        return self._launch(out.size, convert, is_wide, places)

    def _launch(
        self, size: int, convert: Conversion, is_wide: bool, places: Places = EVERYWHERE
    ) -> Spans:
        if not size:
            return
        threads, per_block = self._threads(size), 2 if is_wide else 4
        if isinstance(places, slice):
            yield from self._subsequences.strided(size, convert, threads, per_block)
        else:
            yield from self._subsequences.strided_at(places, convert, threads, per_block)
        self._finish(size, per_block)

    def _threads(self, size: int) -> int:
        return launched_threads(size, self._resident_threads)

    def _finish(self, size: int, per_block: int) -> None:
        self._subsequences.skip(-(-size // (per_block * self._threads(size))))


def _wide_words(words: np.ndarray) -> np.ndarray:
    return words[0::2].astype(np.uint64) << 32 | words[1::2]
