"""The programs that a TPU gets, run on the CPU, also with the errors of a TPU's functions."""

import contextlib
import functools
import re

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jaxlib.mlir.passmanager import PassManager
from scipy import stats

import keyrng
from keyrng._src.jax_support.internals.lowering import Override, lower_fun
from tests.picks.test_kernels import make_logits
from tests.samplers.contract import Projection, Trial
from tests.samplers.fit import assert_fits
from tests.samplers.test_contract import TRANSFORMED
from tests.support import assert_same, host, use_backend

KEY = keyrng.key(6)
SAMPLERS = [s for s in TRANSFORMED if s.module is keyrng]
ROUGH = re.compile(
    r"stablehlo\.(log|exponential|logistic|power|sine|cosine|tan)(?!\w*\b.*HIGHEST).*"
)


def tpu_text(function, *arguments):
    module = jax.jit(function).trace(*arguments).lower(lowering_platforms=("tpu",)).compiler_ir()
    # Beside each accurate function, JAX leaves an unused plain one.
    PassManager.parse("builtin.module(cse)", module.context).run(module.operation)
    return str(module)


def as_on_tpu(function, *arguments):
    anywhere = [jax.export.DisabledSafetyCheck.platform()]
    export = jax.export.export(jax.jit(function), platforms=["tpu"], disabled_checks=anywhere)
    return host(export(*arguments).call(*arguments))


@pytest.mark.thorough
@pytest.mark.parametrize("sampler", SAMPLERS, ids=str)
def test_no_sampler_takes_a_rough_function_or_float64(sampler):
    trial = Trial(sampler, sampler.cases[0], sampler.dtypes[0], "threefry2x32")

    def draw(parameters):
        return sampler.draw(KEY, parameters, (100,), trial.dtype)

    def with_derivatives(parameters):
        varied = {name: parameters[name] for name in sampler.differentiable}
        return jax.jvp(lambda varied: draw(parameters | varied), (varied,), (varied,))

    text = tpu_text(with_derivatives if sampler.differentiable else draw, trial.parameters)
    assert not ROUGH.findall(text) and "f64>" not in text


@contextlib.contextmanager
def errors_of_a_tpu(heeds_requests):
    """4030 ulp in `log` and 100 in `exp`, unless the accurate version is asked for."""

    def lower(ulps, original, ctx, x, *, accuracy):
        results = original(ctx, x, accuracy=None)
        if accuracy and heeds_requests:
            return results
        return lower_fun(lambda y: y * (1 + ulps * 2.0**-23), False)(ctx, *results)

    errors = {"log": -4030, "log1p": -4030, "exp": 100}
    rules = [Override(name, name, functools.partial(lower, ulps)) for name, ulps in errors.items()]
    for rule in rules:
        rule.switch(True)
    jax.clear_caches()
    try:
        with keyrng.backend("jnp"):
            yield
    finally:
        for rule in rules:
            rule.switch(False)
        jax.clear_caches()


@pytest.mark.thorough
def test_laws_hold_under_the_errors_of_a_tpu():
    def rare_successes():
        return host(keyrng.binomial(KEY, 1000, 0.009, (2**18,)))

    binomial = Projection(None, stats.binom(1000, 0.009))
    with errors_of_a_tpu(heeds_requests=False), pytest.raises(AssertionError):
        assert_fits(rare_successes(), binomial)
    with errors_of_a_tpu(heeds_requests=True):
        assert_fits(rare_successes(), binomial)
        assert_fits(host(keyrng.poisson(KEY, 9.0, (2**18,))), Projection(None, stats.poisson(9)))
        assert_fits(host(keyrng.gamma(KEY, 0.3, (2**18,))), Projection(None, stats.gamma(0.3)))


@pytest.mark.thorough
@pytest.mark.parametrize("replace", [True, False])
def test_float64_weights_are_never_read_as_integers(x64, replace):
    weights = np.exp(make_logits((12, 40), "float64").clip(max=9))
    weights[7:9, 1] = -1e-9, -30
    pick = jax.vmap(lambda key, p: keyrng.choice(key, 40, (5,), replace, p))
    arguments = keyrng.split(KEY, 12), weights
    assert not re.search(r"bitcast_convert.*\(tensor<[\dx]*f64>\)", tpu_text(pick, *arguments))
    assert_same(as_on_tpu(pick, *arguments), jax.jit(pick)(*arguments))


@pytest.mark.parametrize(
    ("shape", "num", "method"),
    [
        ((9, 70), 300, "stratified"),
        pytest.param((10**6,), None, "systematic", marks=pytest.mark.thorough),
    ],
)
def test_resampling_gives_the_cpus_ancestors_without_float64(shape, num, method):
    def draw(x):
        return keyrng.resample(KEY, x, num, method)

    log_weights = make_logits(shape, "float32")
    assert "f64" not in tpu_text(draw, log_weights)
    assert_same(as_on_tpu(draw, log_weights), jax.jit(draw)(log_weights))


@pytest.mark.thorough
@settings(max_examples=8)
@given(length=st.integers(9, 3000) | st.just(2**18 + 77))
def test_tokens_are_the_cpus_at_any_length(length):
    # The CPU does not fuse the 256 trials of a floor into their sum, so the batch must be small.
    rows = max(10**5 // (length + 500), 2)
    options = {"temperature": [1, 0.7, 0], "top_k": [0, 5, 40, -1], "top_p": [1, 0.9, 0.3, 1, 1]}
    settings = {name: np.resize(values, rows) for name, values in options.items()}
    settings = settings if length < 10**4 else {}
    logits = make_logits((rows, length), "bfloat16", length)

    def draw(x, settings):
        return keyrng.categorical(KEY, x, shape=(2, rows), **settings)

    assert "stablehlo.while" not in tpu_text(draw, logits, settings)
    with use_backend("native"):
        assert_same(as_on_tpu(draw, logits, settings), jax.jit(draw)(logits, settings))
