"""The report lists each place that drew, and who served it."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.random import laplace

import keyrng
from tests.support import run_python

KEY = jax.random.key(0)


@pytest.fixture(autouse=True)
def as_jax_needs():
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def rows_of(function, *arguments):
    with keyrng.report() as report:
        jax.jit(function).lower(*arguments)
    return report.rows


@jax.jit
def program(key):
    large = jax.random.normal(key, (5000,))
    again = jax.random.normal(key, (5000,))
    steps = jax.lax.map(lambda key: jax.random.uniform(key, (3,)), jax.random.split(key, 64))
    tails = jax.random.gumbel(key, (4,), mode="high")
    taken = laplace(key, (5,))
    _unused = jax.eval_shape(jax.random.cauchy, key), jax.random.cauchy(key)
    return large, again, steps, tails, taken, keyrng.categorical(key, large, shape=(6,))


def test_each_place_has_its_line_shape_and_server():
    keyrng.accelerate(samplers=True)
    plain = program.lower(KEY).as_text()
    with keyrng.report() as report:
        assert program.lower(KEY).as_text() == plain
    first = inspect.getsourcelines(program)[1] + 2
    assert {row.file for row in report.rows} == {__file__}
    assert [(row.line - first, row.sampler, *row.shapes, row.served_by) for row in report.rows] == [
        (0, "normal", (5000,), "kernel"),
        (1, "normal", (5000,), "kernel"),
        (2, "split", (64,), "kernel"),
        (2, "uniform", (3,), "drawn ahead"),
        (3, "gumbel", (4,), "JAX's own function"),
        (4, "laplace", (5,), "JAX's own function"),
        (6, "categorical", (6,), "kernel"),
    ]
    assert 'pass mode="low"' in report.rows[4].reason
    assert "call accelerate first" in report.rows[5].reason
    assert f"test_report.py:{first}  normal" in str(report)
    assert report._repr_html_().count("<tr>") == 8


def test_without_acceleration_it_says_how_to_get_it():
    (row,) = rows_of(lambda key: jax.random.gamma(key, 2.0, (3,)), KEY)
    assert (row.sampler, row.served_by) == ("gamma", "JAX's own function")
    assert "accelerate(samplers=True)" in row.reason


def test_the_plain_mode_shows_what_it_serves():
    def draws(key):
        return jax.random.normal(key, (999,)), jax.random.bits(key, (10**5,))

    keyrng.accelerate()
    normal, bits = rows_of(draws, KEY)
    assert (normal.served_by, normal.reason) == ("kernel", "JAX's method on keyrng's bits")
    assert (bits.sampler, bits.shapes, bits.served_by) == ("bits", ((10**5,),), "kernel")
    (other,) = rows_of(jax.random.normal, jax.random.key(0, impl="rbg"))
    assert other.served_by == "JAX's own function" and "generator" in other.reason


@pytest.mark.parametrize("samplers", [False, True])
def test_each_eager_call_has_its_own_line(samplers):
    keyrng.accelerate(samplers=samplers)
    with keyrng.report() as report:
        for _ in range(3):
            first = inspect.currentframe().f_lineno + 1
            jax.random.uniform(KEY, (3,))
            jax.random.uniform(KEY, (3,))
            jax.random.bits(KEY, (10**5,))
    assert [(row.line - first, row.sampler, *row.shapes) for row in report.rows] == [
        (0, "uniform", (3,)),
        (1, "uniform", (3,)),
        (2, "bits", (10**5,)),
    ]


def test_shapes_have_the_axes_of_vmap():
    def draw(key):
        return keyrng.normal(keyrng.fold_in(key, 1), (3,))

    rows = rows_of(jax.vmap(draw), jax.random.split(KEY, 500))
    assert [(row.sampler, *row.shapes) for row in rows] == [
        ("fold_in", (500,)),
        ("normal", (500, 3)),
    ]


def walk(key, steps=100, size=1):
    def step(_, state):
        key, subkey = jax.random.split(state[0])
        return key, state[1] + jax.random.uniform(subkey, (size,))

    return lax.fori_loop(0, steps, step, (key, jnp.zeros(size)))[1]


@pytest.mark.parametrize(
    ("function", "served_by", "reason"),
    [
        (lambda key: walk(key, jnp.asarray(100) + 0), "jnp", "is a while_loop"),
        (lambda key: walk(key, 8), "jnp", "under 16 steps"),
        (lambda key: walk(key, size=10**5), "kernel", "would not fit in 512 KiB"),
        (lambda _: walk(jax.random.key(0, impl="rbg")), "JAX's own function", "another generator"),
    ],
)
def test_it_says_why_a_loop_was_left(function, served_by, reason):
    keyrng.accelerate(samplers=True)
    (row,) = rows_of(function, KEY)
    assert row.served_by == served_by and reason in row.reason
    assert ("@keyrng_draw" in jax.jit(function).lower(KEY).as_text()) == (served_by == "kernel")


@pytest.mark.parametrize("flag", ["jax_scan3", "jax_partitioning"])
def test_it_names_a_flag_that_keeps_loops_from_drawing_ahead(flag):
    keyrng.accelerate(samplers=True)
    program = lambda keys: lax.map(jax.random.uniform, keys), jax.random.split(KEY, 50)
    if getattr(jax.config, flag, None) is None:
        (row,) = rows_of(*program)
        assert row.served_by == "drawn ahead"
        return
    jax.config.update(flag, True)
    try:
        (row,) = rows_of(*program)
    finally:
        jax.config.update(flag, False)
    assert f"the flag {flag} is on" in row.reason


def test_a_pick_with_moving_weights_is_not_drawn_ahead():
    def chain(keys, table):
        return lax.scan(lambda i, key: (jax.random.choice(key, 900, p=table[i]), None), 0, keys)

    keyrng.accelerate(samplers=True)
    (row,) = rows_of(chain, jax.random.split(KEY, 50), np.ones((900, 900), np.float32))
    assert (row.sampler, row.served_by) == ("choice", "kernel")
    assert "only its random words are drawn ahead" in row.reason


def test_it_prints_after_the_working_directory_is_gone(tmp_path, monkeypatch):
    with keyrng.report() as report:
        keyrng.uniform(KEY)
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    assert "uniform" in str(report) and "uniform" in report._repr_html_()


def test_nothing_is_gathered_outside_the_block():
    with keyrng.report() as report:
        pass
    keyrng.uniform(KEY), jax.random.uniform(KEY)
    assert not report.rows


@pytest.mark.thorough
def test_the_command_reports_a_librarys_draw_with_the_programs_line(tmp_path):
    script = "import jax, numpyro.distributions as dist\n"
    script += "dist.Binomial(9, 0.5).sample(jax.random.key(0), (99,))"
    (tmp_path / "model.py").write_text(script)
    table = run_python("-m", "keyrng", "run", "--report", str(tmp_path / "model.py")).stderr
    assert "model.py:2, through numpyro" in table and "Binomial  (99,)  kernel" in table


@pytest.mark.thorough
def test_the_command_reports_the_plain_mode():
    script = "import jax; jax.random.normal(jax.random.key(0), (999,))"
    table = run_python("-m", "keyrng", "run", "--same-values", "--report", "-c", script).stderr
    assert "normal   (999,)  kernel" in table
