"""Quick statistical checks of the streams that batteries read, and the command that writes them."""

import functools
import itertools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import keyrng
from keyrng._src.cli import main
from keyrng._src.cli.battery_streams import CHUNK_WORDS, PATTERNS, chunks
from tests.support import ROOT, assert_same, use_backend

LENGTH = 2 * CHUNK_WORDS
SEED = 2**32 - 70_000  # Consecutive seeds carry into the high word in the second chunk.
FULL_ROUNDS = {"threefry2x32": 20, "philox": 10}
FEW_ROUNDS = {"threefry2x32": 2, "philox": 1}
LIMIT = 1e-4


class Model:
    """The documented layouts, built on the block functions so that rounds can be taken away."""

    def __init__(self, impl, rounds):
        self.impl, self.rounds, self.is_philox = impl, rounds, impl == "philox"

    def blocks(self, keys, high, count):
        """Each key's blocks at the counters (high, 0) to (high, count - 1)."""
        keys, low = keys[..., None, :], jnp.arange(count, dtype=np.uint32)
        low = jnp.broadcast_to(low, (*keys.shape[:-2], count))
        high = jnp.full_like(low, np.uint32(high))
        if not self.is_philox:
            return keyrng.threefry2x32(keys, jnp.stack([high, low], -1), self.rounds)
        counters = jnp.stack(jnp.broadcast_arrays(low, high, keys[..., 2], keys[..., 3]), -1)
        return keyrng.philox4x32(keys[..., :2], counters, self.rounds)

    def bits(self, keys, count=4):
        if self.is_philox:
            return self.blocks(keys, 0, count // 4).reshape(*keys.shape[:-1], count)
        blocks = self.blocks(keys, 0, count)
        return blocks[..., 0] ^ blocks[..., 1]

    def split(self, key, count):
        return self.blocks(key, 2**30 if self.is_philox else 0, count)

    def stream(self, pattern):
        high, low = np.divmod(SEED + np.arange(LENGTH // 4), 2**32)
        words = [low, high, 0 * low, 0 * low] if self.is_philox else [high, low]
        seeded = np.stack(words, -1).astype(np.uint32)
        return np.asarray(jax.jit(self._words, static_argnums=0)(pattern, seeded)).reshape(-1)

    def _words(self, pattern, seeded):
        key, count = seeded[0], len(seeded)
        match pattern:
            case "plain":
                return self.bits(key, LENGTH)
            case "split":
                return self.bits(self.split(key, 256), LENGTH // 256).T
            case "chain":
                _, keys = jax.lax.scan(lambda key, _: tuple(self.split(key, 2)), key, length=count)
                return self.bits(keys)
            case "fold_in":
                return self.bits(self.blocks(key, 2**31 if self.is_philox else 0, count))
            case "seeds":
                return self.bits(seeded)


@functools.cache
def real_stream(impl, pattern):
    with use_backend("native"):
        return np.concatenate(list(itertools.islice(chunks(pattern, impl, SEED), 2)))


@functools.cache
def weakened_stream(impl, pattern):
    return Model(impl, FEW_ROUNDS[impl]).stream(pattern)


def two_sided(chi_square, degrees):
    """The p-value. Counts that are too even are as suspect as counts that are too uneven."""
    return 2 * min(stats.chi2.cdf(chi_square, degrees), stats.chi2.sf(chi_square, degrees))


def bin_counts(words):
    """The 256 values of each of a word's four bytes are equally common."""
    counts = np.array(
        [np.bincount(b, minlength=256) for b in words.view(np.uint8).reshape(-1, 4).T]
    )
    expected = len(words) / 256
    return two_sided(((counts - expected) ** 2).sum() / expected, 4 * 255)


def runs(words):
    """Each bit position has as many runs as fair coin tosses do."""
    changes = words[1:] ^ words[:-1]
    counts = np.array([np.count_nonzero(changes & np.uint32(1 << bit)) for bit in range(32)])
    return two_sided(((2.0 * counts - len(changes)) ** 2).sum() / len(changes), 32)


def serial_correlation(words):
    """Lag 4 compares neighbouring keys, and lag 256 the successive words of one split child."""
    lags = (*range(1, 9), 16, 256, 512, 1024)
    values = ((words + 0.5) / 2**32 - 0.5) * np.sqrt(12)
    squares = [(values[lag:] * values[:-lag]).sum() ** 2 / (len(values) - lag) for lag in lags]
    return two_sided(sum(squares), len(lags))


def avalanche(function, impl):
    """Flipping any bit of a key flips each bit of the function's words half of the time."""
    width, samples = keyrng.key_dtype(impl).itemsize // 4, 256
    keys = np.random.default_rng(0).integers(2**32, size=(samples, 1, width), dtype=np.uint32)
    flips = np.packbits(np.eye(32 * width + 1, 32 * width, -1, bool), -1).view(np.uint32)
    words = np.asarray(jax.jit(jax.vmap(jax.vmap(function)))(keys ^ flips))
    changed = np.unpackbits((words[:, 1:] ^ words[:, :1]).view(np.uint8), -1).sum(0)
    return two_sided(((2.0 * changed - samples) ** 2).sum() / samples, changed.size)


CHECKS = (bin_counts, runs, serial_correlation)


@pytest.mark.thorough
@pytest.mark.parametrize("pattern", PATTERNS)
def test_streams_follow_the_documented_layout(impl, pattern):
    assert_same(real_stream(impl, pattern), Model(impl, FULL_ROUNDS[impl]).stream(pattern))


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_streams_pass(impl, pattern, check):
    assert check(real_stream(impl, pattern)) > LIMIT


@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_pattern_exposes_a_weakened_generator(impl, pattern):
    assert min(check(weakened_stream(impl, pattern)) for check in CHECKS) < LIMIT**3


@pytest.mark.parametrize("check", CHECKS)
def test_each_check_catches_a_weakened_generator(impl, check):
    assert check(weakened_stream(impl, "plain")) < LIMIT**3


@pytest.mark.parametrize(
    "derive",
    [
        lambda key: keyrng.bits(key, 4),
        lambda key: keyrng.key_data(keyrng.split(key)).ravel(),
        lambda key: keyrng.key_data(keyrng.fold_in(key, 7)),
    ],
    ids=["bits", "split", "fold_in"],
)
def test_key_avalanche(impl, derive):
    with use_backend("native"):
        assert avalanche(lambda words: derive(keyrng.wrap_key_data(words, impl)), impl) > LIMIT


@pytest.mark.parametrize(("impl", "rounds"), [("threefry2x32", 6), ("philox", 4)])
def test_key_avalanche_catches_a_weakened_generator(impl, rounds):
    assert avalanche(Model(impl, rounds).bits, impl) < LIMIT**3


@pytest.fixture
def stream_command(monkeypatch):
    def run(*options):
        monkeypatch.setattr(sys, "argv", ["keyrng", "stream", *options])
        main()

    return run


@pytest.mark.parametrize("count", [0, 3, CHUNK_WORDS + 1])
def test_the_command_writes_as_many_words_as_asked(stream_command, capfdbinary, count):
    stream_command("--impl=philox", "--pattern=split", f"--seed={SEED}", f"--words={count}")
    expected = real_stream("philox", "split")[:count].astype("<u4").tobytes()
    assert capfdbinary.readouterr() == (expected, b"")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--words=-1", "--words: must be a whole number"),
        ("--words=1.5", "--words: must be a whole number"),
        ("--pattern=zigzag", "--pattern: invalid choice"),
        ("--impl=mt19937", "--impl: invalid choice"),
        ("--seed=pi", "--seed: invalid int"),
    ],
)
def test_bad_options_are_named(stream_command, capsys, option, message):
    with pytest.raises(SystemExit, match="2"):
        stream_command(option)
    assert message in capsys.readouterr().err


def test_a_terminal_is_refused(stream_command, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    with pytest.raises(SystemExit, match="2"):
        stream_command("--words=1")
    assert "pipe it to a program" in capsys.readouterr().err


def test_a_failed_write_is_reported(stream_command, monkeypatch):
    with open(os.devnull) as read_only, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", read_only)
        with pytest.raises(SystemExit, match="cannot write to standard output"):
            stream_command("--words=1")


@pytest.mark.thorough
def test_the_command_ends_quietly_on_a_closed_pipe():
    command = [sys.executable, "-m", "keyrng", "stream"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = {**os.environ, "JAX_PLATFORMS": "cpu"}
    with subprocess.Popen(command, cwd=ROOT, env=environment, **pipes) as process:
        words = np.frombuffer(process.stdout.read(400), "<u4")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert_same(words, jax.random.bits(jax.random.key(0), (100,), np.uint32))
