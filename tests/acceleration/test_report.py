"""The report lists each place that drew, and who served it."""

import inspect

import jax
import pytest
from jax.random import laplace

import keyrng
from tests.support import run_python

KEY = jax.random.key(0)


@pytest.fixture(autouse=True)
def as_jax_needs():
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@jax.jit
def program(key):
    large = jax.random.normal(key, (5000,))
    small = jax.random.normal(key, (2,))
    steps = jax.lax.map(lambda key: jax.random.uniform(key, (3,)), jax.random.split(key, 64))
    tails = jax.random.gumbel(key, (4,), mode="high")
    taken = laplace(key, (5,))
    jax.eval_shape(jax.random.cauchy, key)
    return large, small, steps, tails, taken, keyrng.categorical(key, large, shape=(6,))


def test_each_place_has_its_line_shape_and_server():
    keyrng.accelerate(samplers=True)
    plain = program.lower(KEY).as_text()
    with keyrng.report() as report:
        assert program.lower(KEY).as_text() == plain
    first = inspect.getsourcelines(program)[1] + 2
    assert {row.file for row in report.rows} == {__file__}
    assert [(row.line - first, row.sampler, *row.shapes, row.served_by) for row in report.rows] == [
        (0, "normal", (5000,), "kernel"),
        (1, "normal", (2,), "jnp"),
        (2, "uniform", (3,), "drawn ahead"),
        (3, "gumbel", (4,), "JAX's own function"),
        (4, "laplace", (5,), "JAX's own function"),
        (6, "categorical", (6,), "kernel"),
    ]
    assert 'pass mode="low"' in report.rows[3].reason
    assert "call accelerate first" in report.rows[4].reason
    assert f"test_report.py:{first}  normal" in str(report)
    assert report._repr_html_().count("<tr>") == 7


def test_without_the_samplers_it_says_how_to_get_them():
    with keyrng.report() as report:
        jax.jit(lambda key: jax.random.gamma(key, 2.0, (3,))).lower(KEY)
    (row,) = report.rows
    assert row.sampler == "gamma" and "accelerate(samplers=True)" in row.reason


def test_nothing_is_gathered_outside_the_block():
    with keyrng.report() as report:
        pass
    keyrng.uniform(KEY), jax.random.uniform(KEY)
    assert str(report) == "Nothing drew random numbers."


@pytest.mark.thorough
def test_the_command_reports_a_librarys_draw_with_the_programs_line(tmp_path):
    script = "import jax, numpyro.distributions as dist\n"
    script += "dist.Binomial(9, 0.5).sample(jax.random.key(0), (99,))"
    (tmp_path / "model.py").write_text(script)
    table = run_python("-m", "keyrng", "run", "--report", str(tmp_path / "model.py")).stderr
    assert "model.py:2, through numpyro" in table and "Binomial  (99,)  kernel" in table
