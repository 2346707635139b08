"""The contract suite refuses samplers that are slightly wrong. NumPy supplies the right draws."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import stats

import keyrng
from tests.samplers import bounds, goldens
from tests.samplers import test_contract as suite
from tests.samplers.contract import Case, Projection, Sampler, Trial, families
from tests.samplers.fit import assert_fits

SIZE = Sampler.size


def with_first(draws, value):
    return np.concatenate([[value], draws[1:]])


def normal(rng):
    return rng.standard_normal(SIZE)


NORMAL = (stats.norm(), np.float32, normal)
POISSON = (stats.poisson(100), np.int32, lambda rng: rng.poisson(100, SIZE))
GAPPED = stats.rv_discrete(values=([0, 1, 2], [0.5, 0, 0.5]))
FAULTS = {
    "shifted by 0.02": (*NORMAL, lambda x: x + 0.02),
    "1.5 % too wide": (*NORMAL, lambda x: x * 1.015),
    "tails cut at 3.5": (*NORMAL, lambda x: x.clip(-3.5, 3.5)),
    "one outlier": (*NORMAL, lambda x: with_first(x, np.inf)),
    "one NaN": (*NORMAL, lambda x: with_first(x, np.nan)),
    "coarse grid": (*NORMAL, lambda x: np.round(x * 64) / 64),
    "half precision, 3 % too wide": (stats.norm(), jnp.bfloat16, normal, lambda x: x * 1.03),
    "one negative": (
        stats.expon(),
        np.float32,
        lambda rng: rng.exponential(size=SIZE),
        lambda x: with_first(x, -1e-9),
    ),
    "normal approximation": (*POISSON, lambda x: np.round(100 + 10 * normal(generator()))),
    "off by one in a fifth": (*POISSON, lambda x: x + (np.arange(SIZE) % 5 == 0)),
    "one impossible value": (
        GAPPED,
        np.int32,
        lambda rng: 2 * rng.integers(2, size=SIZE),
        lambda x: with_first(x, 1),
    ),
}


def generator():
    return np.random.default_rng(7)


@pytest.mark.parametrize(("distribution", "dtype", "draw", "spoil"), FAULTS.values(), ids=FAULTS)
def test_the_fit_accepts_right_draws_and_refuses_spoiled_ones(distribution, dtype, draw, spoil):
    right = draw(generator())
    assert_fits(right.astype(dtype), Projection(None, distribution))
    with pytest.raises(AssertionError):
        assert_fits(spoil(right).astype(dtype), Projection(None, distribution))


def test_a_projection_sees_a_small_correlation():
    pairs = generator().standard_normal((SIZE, 2), np.float32)
    total = Projection(lambda x: x.sum(-1), stats.norm(scale=2**0.5))
    assert_fits(pairs, total)
    with pytest.raises(AssertionError):
        assert_fits(pairs @ np.linalg.cholesky(np.float32([[1, 0.03], [0.03, 1]])).T, total)


def scaled_normal(transform):
    return Sampler(
        "normal",
        distribution=lambda scale: stats.norm(scale=scale),
        cases=[Case("wide", {"scale": 2.0}), Case("narrow", {"scale": 0.5})],
        call=lambda random, key, shape, dtype, scale: transform(
            keyrng.normal(key, shape), jnp.broadcast_to(scale, shape)
        ),
        differentiable=["scale"],
        size=64,
    )


def test_agreement_refuses_one_draw_beyond_the_published_bound(tmp_path):
    sampler = scaled_normal(jnp.multiply)
    trial, draws = Trial(sampler, sampler.cases[0], "float32", "philox"), np.ones(1000, np.float32)
    near, far = (with_first(draws, np.float32(1 + ulps * 2.0**-23)) for ulps in (16, 17))
    suite.assert_agree(trial, near, draws)
    with pytest.raises(AssertionError):
        suite.assert_agree(trial, far, draws)
    lenient = tmp_path / "bounds.md"
    lenient.write_text(f"{bounds.HEAD}| `normal` | none | 100 |\n")
    trial = trial._replace(sampler=dataclasses.replace(sampler, manual=lenient))
    suite.assert_agree(trial, far, draws)


@pytest.mark.parametrize("spoil", [np.zeros_like, lambda x: x * 1.01], ids=["zeros", "1 % off"])
def test_gamma_goldens_near_zero_refuse_wrong_values(spoil):
    """At this shape the pinned values are so small that an absolute tolerance would take zeros."""
    sampler = next(sampler for sampler in families()["gamma"] if sampler.name == "gamma")
    case = next(case for case in sampler.cases if case.name == "underflowing")
    trial = Trial(sampler, case, "float32", "philox")
    _, pinned = goldens.beside_goldens("gamma", trial, np.zeros(sampler.size, np.float32))
    pinned = pinned[pinned < 1e-7]
    suite.assert_agree(trial, np.nextafter(pinned, np.float32(1)), pinned)
    with pytest.raises(AssertionError, match="draws differ"):
        suite.assert_agree(trial, spoil(pinned), pinned)


def test_interfering_neighbours_are_refused():
    batch = suite.Batch(scaled_normal(lambda z, scale: z * (scale + 1e-4 * scale.max())))
    with pytest.raises(AssertionError, match="draws differ"):
        suite.test_parameters_broadcast_and_leave_their_neighbours_alone(batch, None)


def test_a_biased_gradient_is_refused():
    def damped(z, scale):
        return z * (0.9 * scale + 0.1 * lax.stop_gradient(scale))

    sampler = dataclasses.replace(
        scaled_normal(damped),
        distribution=lambda scale: [Projection(abs, stats.halfnorm(scale=scale))],
    )
    with pytest.raises(AssertionError, match="scale"):
        suite.test_gradients_are_unbiased_and_never_nan(suite.Batch(sampler))
