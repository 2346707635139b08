"""Which backend serves a draw, and what users are told about it."""

import jax
import pytest

import keyrng
from tests.support import run_python

WITHOUT_LIBRARY = "import sys; sys.modules['keyrng_native'] = None\nimport keyrng\n"


def calls_kernel(size, platform="cpu"):
    draw = jax.jit(lambda key: keyrng.normal(key, (size,)))
    return (
        "@keyrng_draw" in draw.trace(keyrng.key(0)).lower(lowering_platforms=(platform,)).as_text()
    )


def test_auto_takes_kernels_on_the_cpu():
    with keyrng.backend("auto"):
        assert calls_kernel(1000)
        assert calls_kernel(1)
        assert not calls_kernel(1000, "tpu")


def test_a_forced_backend_holds_at_any_size():
    with keyrng.backend("native"):
        assert calls_kernel(1)
        with keyrng.backend("jnp"):
            assert not calls_kernel(10**6)
        with pytest.raises(RuntimeError, match='"native" has kernels only for cpu and cuda'):
            calls_kernel(1, "tpu")


def test_a_jitted_function_follows_the_setting():
    draw, key = jax.jit(lambda key: keyrng.bits(key, (1000,))), keyrng.key(0)
    for name in ("native", "jnp", "native"):
        with keyrng.backend(name):
            assert ("@keyrng_draw" in draw.lower(key).as_text()) == (name == "native")


@pytest.mark.parametrize(
    "draw",
    [
        lambda key, shape: keyrng.bits(key, shape),
        lambda key, shape: keyrng.uniform(key, shape),
        lambda key, shape: keyrng.normal(key, shape, "bfloat16"),
        lambda key, shape: keyrng.bernoulli(key, 0.3, shape),
        lambda key, shape: keyrng.randint(key, shape, 0, 10),
    ],
)
def test_kernels_need_no_scratch_memory(key, draw):
    with keyrng.backend("native"):
        compiled = jax.jit(draw, static_argnums=1).lower(key, (10**4, 10**3)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2**20


@pytest.mark.thorough
def test_the_report_follows_the_environment():
    report = run_python("-m", "keyrng", KEYRNG_ISA="baseline", KEYRNG_BACKEND="jnp").stdout
    assert "native, baseline (KEYRNG_ISA=baseline)" in report
    assert "backend  jnp" in report
    assert jax.__version__ in report


@pytest.mark.thorough
@pytest.mark.parametrize("variable", ["KEYRNG_ISA", "KEYRNG_BACKEND"])
def test_a_bad_variable_is_named(variable):
    result = run_python("-c", "import keyrng", check=False, **{variable: "turbo"})
    assert f"{variable} must be one of" in result.stderr


def test_without_a_library_jnp_serves_and_says_so_once():
    script = "for n in (1000, 2000): print(keyrng.bits(keyrng.key(0), n)[-1])"
    result = run_python("-W", "always", "-c", WITHOUT_LIBRARY + script, KEYRNG_BACKEND="auto")
    expected = jax.random.bits(jax.random.key(0), (2000,))[999::1000]
    assert result.stdout.split() == [str(word) for word in expected]
    assert result.stderr.count("installed without its native library") == 1
