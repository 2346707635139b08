"""permutation, permuted_index, choice, categorical and resample."""

import jax
import numpy as np
from scipy import special, stats

from tests.samplers.contract import Case, Projection, Sampler

INDICES = ("int32", "int64")
RAMP = np.linspace(-6, 2, 37, dtype=np.float32)
HOLED = np.where(np.arange(37) % 3, RAMP, -np.inf).astype(np.float32)


def _weighted(weights):
    return stats.rv_discrete(values=(np.arange(len(weights)), weights / weights.sum()))


def _per_key(sample):
    """One draw from each of as many keys as `shape` holds."""

    def call(random, key, shape, dtype, **parameters):
        return jax.vmap(lambda key: sample(random, key, **parameters))(random.split(key, shape))

    return call


def _any_ancestor(method):
    """Of five ancestors, one at a random place, which follows the weights."""

    def sample(random, key, log_weights):
        ancestors = random.resample(key, log_weights, 5, method)
        return ancestors[random.randint(random.fold_in(key, 1), (), 0, 5, "int32")]

    return _per_key(sample)


def _places(n):
    gap = Projection(lambda orders: (orders[:, 0] - orders[:, 1]) % n, stats.randint(1, n))
    return [Projection(lambda orders: orders[:, -1], stats.randint(0, n)), gap]


SAMPLERS = [
    *(
        Sampler(
            "permutation",
            variant=str(n),
            distribution=lambda n=n: _places(n),
            call=_per_key(lambda random, key, n=n: random.permutation(key, n)),
            dtypes=INDICES[:1],
            size=2**14,
        )
        for n in (7, 70)
    ),
    Sampler(
        "permuted_index",
        distribution=lambda index, n: stats.randint(0, n),
        cases=[
            Case("ordinary", {"index": 5, "n": 1000}),
            Case("short", {"index": 2, "n": 3}),
            Case("billion", {"index": 10**9 - 1, "n": 10**9}),
            Case("wide", {"index": 2**40, "n": 10**15}, ["int64"]),
        ],
        call=_per_key(lambda random, key, **given: random.permuted_index(key, **given)),
        dtypes=INDICES,
        invalid=[{"index": -1}, {"index": 1000}, {"n": 0}],
        on_invalid=lambda index, n: -1,
        elementwise=False,
        size=2**16,
    ),
    Sampler(
        "choice",
        distribution=lambda: stats.randint(0, 1000),
        call=lambda random, key, shape, dtype: random.choice(key, 1000, shape),
        dtypes=INDICES,
    ),
    Sampler(
        "choice",
        variant="weighted",
        distribution=lambda p: _weighted(p),
        cases=[Case("ordinary", {"p": np.exp(HOLED)}), Case("tiny", {"p": np.exp(RAMP - 70)})],
        call=lambda random, key, shape, dtype, p: random.choice(key, len(RAMP), shape, p=p),
        dtypes=INDICES[:1],
        invalid=[{"p": RAMP}],
        on_invalid=lambda p: -1,
        elementwise=False,
    ),
    Sampler(
        "categorical",
        distribution=lambda logits: _weighted(special.softmax(logits)),
        cases=[
            Case("ordinary", {"logits": RAMP}),
            Case("masked", {"logits": HOLED}),
            Case("far", {"logits": RAMP + 1e5}),
        ],
        dtypes=INDICES,
        invalid=[{"logits": RAMP * np.nan}, {"logits": RAMP - np.inf}],
        on_invalid=lambda logits: -1,
        elementwise=False,
    ),
    Sampler(
        "choice",
        variant="distinct",
        distribution=lambda p: [Projection(lambda picks: picks[:, 0], _weighted(p))],
        cases=[Case("ordinary", {"p": np.exp(HOLED)})],
        call=_per_key(lambda random, key, p: random.choice(key, len(RAMP), (3,), False, p)),
        dtypes=INDICES[:1],
        holds=lambda picks, p: (p[picks] > 0).all(-1) & (np.diff(np.sort(picks)) > 0).all(-1),
        elementwise=False,
        size=2**14,
    ),
    *(
        Sampler(
            "resample",
            variant=method,
            distribution=lambda log_weights: _weighted(special.softmax(log_weights)),
            cases=[Case("masked", {"log_weights": HOLED})],
            call=_any_ancestor(method),
            dtypes=INDICES[:1],
            elementwise=False,
            size=2**14,
        )
        for method in ("systematic", "stratified")
    ),
]
