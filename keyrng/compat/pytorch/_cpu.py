"""PyTorch's CPU generator, an MT19937, and the kernels that differ from CUDA's."""

import math

import numpy as np

from keyrng._src.arguments import working_dtype
from keyrng.compat import _libm
from keyrng.compat._bridge import CHUNK
from keyrng.compat._curand import Spans
from keyrng.compat._engines import MersenneTwister
from keyrng.compat._fma import fma
from keyrng.compat._inputs import FLOAT32, FLOAT64, Seed
from keyrng.compat.pytorch import _cephes
from keyrng.compat.pytorch._tensors import EVERYWHERE, Places, rounded

# The bytes of `torch.get_rng_state()`.
_STATE = np.dtype(
    [
        ("seed", "<u8"),
        ("left", "<i4"),  # one more than the words that remain before the next twist
        ("is_seeded", "<i4"),
        ("next", "<u8"),
        ("words", "<u8", 624),
        ("unused", "V8"),
        ("spare", "<f8"),  # the second normal of the last pair
        ("unused_too", "V8"),
        ("has_spare", "<i4"),
        ("rest", "V12"),
    ]
)
STATE_WORDS = _STATE.itemsize // 4
_BLOCK = 16  # normals are made eight pairs at a time


def fill_seeded_state(state: np.ndarray, seed: Seed | int) -> None:
    """The state after `manual_seed`, which uses the low 32 bits and records all 64."""
    state[:] = 0
    fields = state.view(_STATE)[0]
    fields["seed"], fields["left"], fields["is_seeded"] = int(seed), 1, 1
    fields["words"] = MersenneTwister.seeded_state(int(seed) % 2**32)[:-1]


def check_state(state: np.ndarray) -> None:
    fields = np.ascontiguousarray(state).view(_STATE)[0]
    if not (fields["is_seeded"] and 1 <= fields["left"] <= 624 and fields["words"][1:].any()):
        raise ValueError(
            "this is no state of PyTorch's CPU generator; make the key with pytorch.key, or from "
            "torch.get_rng_state()"
        )


class CpuGenerator:
    """The generator of one host call. Its methods fill flat arrays."""

    def __init__(self, state: np.ndarray) -> None:
        check_state(state)
        self._state = state.copy()
        self._fields = self._state.view(_STATE)[0]
        words = np.append(self._fields["words"], np.uint64(625 - self._fields["left"]))
        self._engine = MersenneTwister(words.astype(np.uint32))
        self._has_drawn = False

    @classmethod
    def seeded(cls, seed: int) -> "CpuGenerator":
        fill_seeded_state(state := np.empty(STATE_WORDS, np.uint32), seed)
        return cls(state)

    def state(self) -> np.ndarray:
        if self._has_drawn:
            words = self._engine.state()
            self._fields["words"], self._fields["next"] = words[:-1], words[-1]
            self._fields["left"] = 625 - words[-1]
        return self._state

    def words(self, count: int) -> np.ndarray:
        """The next words, at least one, as int64."""
        self._has_drawn = True
        return self._engine.draw(count)

    def wide_words(self, count: int) -> np.ndarray:
        words = self.words(2 * count)
        return (words[0::2] << 32 | words[1::2]).view(np.uint64)

    def units(self, count: int, dtype: np.dtype, places: Places = EVERYWHERE) -> np.ndarray:
        """Values in [0, 1) from the low bits of a word, or of a wide word for float64."""
        if dtype == FLOAT64:
            return (self.wide_words(count)[places].view(np.int64) & (2**53 - 1)) * 2.0**-53
        digits = self.words(count)[places].astype(np.int32) & (2**24 - 1)
        return digits.astype(FLOAT32) * 2.0**-24

    def integers(self, size: int, is_wide: bool) -> Spans:
        for span, count in _spans(size):
            yield span, self.wide_words(count) if is_wide else self.words(count).astype(np.uint32)

    def uniform(
        self, out: np.ndarray, low: float, high: float, places: Places = EVERYWHERE
    ) -> None:
        working = working_dtype(out.dtype)
        width = working.type(high) - working.type(low)
        first, last = rounded(low, out.dtype), rounded(high, out.dtype)
        for part, units in self._units_at(out.size, working, places):
            values = rounded(fma(units, width, low), out.dtype)
            values[values == last] = first
            out[part] = values

    def _units_at(self, size: int, dtype: np.dtype, places: Places) -> Spans:
        if isinstance(places, slice):
            yield from ((span, self.units(count, dtype)) for span, count in _spans(size))
            return
        # Gathered first, so that a few scattered places do not each cost a pass of arithmetic.
        groups = np.split(places % CHUNK, places.searchsorted(np.arange(CHUNK, size, CHUNK)))
        spans = zip(_spans(size), groups, strict=True)
        units = np.concatenate([self.units(count, dtype, group) for (_, count), group in spans])
        yield from ((places[span], units[span]) for span, _ in _spans(places.size))

    def normal(self, out: np.ndarray, mean: float, std: float, places: Places = EVERYWHERE) -> None:
        if out.size < _BLOCK:
            standard = np.array([self._next_normal() for _ in out], FLOAT64)
            out[:] = rounded(fma(standard, std, mean), out.dtype)
            return
        working, (count, rest) = working_dtype(out.dtype), divmod(out.size, _BLOCK)
        blocks = out[: out.size - rest].reshape(count, _BLOCK)
        is_needed = np.zeros(count + 1, bool)
        is_needed[places if isinstance(places, slice) else places // _BLOCK] = True
        for span, rows in _spans(count, CHUNK // _BLOCK):
            units = self.units(rows * _BLOCK, working).reshape(rows, _BLOCK)
            if is_needed[span].any():
                needed = EVERYWHERE if is_needed[span].all() else is_needed[span]
                blocks[span][needed] = fma(_box_muller(units[needed]), std, mean)
        if rest:
            # The wider dtypes first fill the whole tensor with uniforms, its last elements too.
            if out.dtype == working:
                self.units(rest, working)
            out[-_BLOCK:] = fma(_box_muller(self.units(_BLOCK, working)), std, mean)[0]

    def _next_normal(self) -> float:
        fields = self._fields
        if fields["has_spare"]:
            spare, fields["spare"], fields["has_spare"] = fields["spare"], 0, 0
            return spare
        angular, radial = self.units(2, FLOAT64)
        radius, angle = math.sqrt(-2 * math.log1p(-radial)), 2 * math.pi * angular
        fields["spare"], fields["has_spare"] = radius * math.sin(angle), 1
        return radius * math.cos(angle)

    def exponential(self, out: np.ndarray, rate: float) -> None:
        for span, count in _spans(out.size):
            out[span] = rounded(-1 / rate * _libm.log1p(-self.units(count, FLOAT64)), out.dtype)

    def bernoulli(self, out: np.ndarray, p: float) -> None:
        for span, count in _spans(out.size):
            out[span] = self.units(count, FLOAT64) < p

    def bernoulli_each(self, out: np.ndarray, p: np.ndarray) -> None:
        working = working_dtype(p.dtype)
        for span, count in _spans(out.size):
            out[span] = self.units(count, working) < p[span].astype(working, copy=False)

    def dropout(self, out: np.ndarray, mask: np.ndarray, x: np.ndarray, kept_share: float) -> None:
        self.bernoulli(mask, kept_share)
        working = working_dtype(out.dtype)
        factor = rounded(1 / working.type(kept_share), out.dtype).astype(working)
        for span, _ in _spans(out.size):
            # A float16 factor can be infinite, yet a dropped element's is 0.
            out[span] = x[span].astype(working, copy=False) * np.where(mask[span], factor, 0)


def _spans(size: int, step: int = CHUNK) -> list[tuple[slice, int]]:
    """Consecutive stretches of `size` elements, each with its length."""
    ends = ((start, min(start + step, size)) for start in range(0, size, step))
    return [(slice(start, stop), stop - start) for start, stop in ends]


def _box_muller(units: np.ndarray) -> np.ndarray:
    """Standard normals in rows of 16. Elements j and j + 8 of a row are a pair, in and out."""
    radial, angular = np.ascontiguousarray(units.reshape(-1, 2, _BLOCK // 2).swapaxes(0, 1))
    if units.dtype == FLOAT32:
        log, (sine, cosine) = _cephes.log(1 - radial), _cephes.sincos_of_turns(angular)
    else:
        angle = 2 * np.pi * angular
        log, sine, cosine = _libm.log(1 - radial.reshape(-1)), np.sin(angle), np.cos(angle)
    radius = np.sqrt(-2 * log).reshape(sine.shape)
    return np.concatenate([radius * cosine, radius * sine], axis=1)
