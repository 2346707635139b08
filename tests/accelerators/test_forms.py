"""What GPUs and TPUs get of the jnp forms: no gathers, and values within the stated drift."""

import jax
import numpy as np
import pytest

import keyrng
from keyrng._src.laws.normal import normal_float
from keyrng._src.laws.platform import lowering_for
from tests.samplers.contract import Trial, families, precision_for
from tests.samplers.test_contract import assert_agree
from tests.support import assert_close, host

# These factorise matrices, and gather their diagonals.
OF_MATRICES = ("multivariate_normal", "orthogonal")
ELEMENTWISE = [
    sampler
    for family in families().values()
    for sampler in family
    if sampler.elementwise and not sampler.call and sampler.name not in OF_MATRICES
]
MAIN = ("normal", "gamma")


def samplers(chosen, is_default):
    marks = {True: [], False: [pytest.mark.thorough]}
    rows = [pytest.param(s, id=str(s), marks=marks[is_default(s)]) for s in chosen]
    return pytest.mark.parametrize("sampler", rows)


def exported(sampler, trial, platforms, size):
    def draw(words, parameters):
        key = keyrng.wrap_key_data(words, trial.impl)
        return sampler.draw(key, parameters, (size,), trial.dtype)

    anywhere = [jax.export.DisabledSafetyCheck.platform()]
    export = jax.export.export(jax.jit(draw), platforms=platforms, disabled_checks=anywhere)
    return export(keyrng.key_data(keyrng.key(0, trial.impl)), trial.parameters)


@samplers(ELEMENTWISE, lambda sampler: str(sampler) in MAIN)
def test_no_gathers(sampler):
    trial = Trial(sampler, sampler.cases[0], sampler.dtypes[0], "threefry2x32")
    with precision_for(trial.dtype):
        key = keyrng.key(0)
        traced = sampler.compiled.trace(key, trial.parameters, (1000,), trial.dtype)
        for platform in ("tpu", "cuda"):
            assert "stablehlo.gather" not in traced.lower(lowering_platforms=(platform,)).as_text()


def test_an_export_suits_each_of_its_platforms():
    draw, key = jax.jit(lambda key: keyrng.normal(key, 1000)), keyrng.key(0)
    for_tpu, for_both = (
        jax.export.export(draw, platforms=platforms)(key) for platforms in (["tpu"], ["tpu", "cpu"])
    )
    assert "stablehlo.gather" not in for_tpu.mlir_module()
    assert "stablehlo.gather" in for_both.mlir_module()
    assert_close(for_both.call(key), draw(key))


def test_every_float32_normal_is_within_3_eps_of_the_cpu_form():
    words = np.arange(2**23, dtype=np.uint32) << 9
    on_cpu = host(jax.jit(normal_float)(words))
    with lowering_for("tpu"):
        elsewhere = host(jax.jit(normal_float)(words))
    assert (elsewhere != on_cpu).any()
    assert (abs(elsewhere - on_cpu) <= 3 * 2.0**-23 * (abs(on_cpu) + 1)).all()


BUILT_ON_NORMALS = (*MAIN, "loggamma", "beta", "t", "chisquare", "f", "lognormal", "wald")


@samplers([s for s in ELEMENTWISE if s.name in BUILT_ON_NORMALS], lambda s: str(s) == "gamma")
def test_the_tpu_form_gives_the_cpu_values(sampler):
    trials = [Trial(sampler, c, "float32", "threefry2x32") for c in sampler.cases_for("float32")]
    run = jax.jit(exported(sampler, trials[0], ["tpu"], sampler.size).call)
    key = keyrng.key(9)
    for trial in trials:
        expected = sampler.compiled(key, trial.parameters, (sampler.size,), "float32")
        assert_agree(trial, run(keyrng.key_data(key), trial.parameters), expected)
