"""Tests run under the strictest settings that a user could choose, with four CPU devices."""

import gc
import inspect

import hypothesis
import jax
import pytest

import keyrng
from keyrng._src.backends.library import problem_with
from tests.support import BACKENDS, IMPLS, use_backend

# Tracing makes many objects and few cycles, so Python's default collects far too often.
gc.set_threshold(100_000)

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[
        hypothesis.HealthCheck.function_scoped_fixture,
        hypothesis.HealthCheck.too_slow,
    ],
)
hypothesis.settings.load_profile("seeded")


def pytest_configure():
    """A library that is missing or stale would leave the kernels in these sources untested."""
    if problem := problem_with("cpu"):
        raise pytest.UsageError(problem)


def pytest_generate_tests(metafunc):
    """Gives `impl` to the tests that need it and do not choose it themselves."""
    chosen = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    if "impl" in metafunc.fixturenames and not any("impl" in names for names in chosen):
        needs_one = metafunc.definition.get_closest_marker("one_generator")
        asks = "impl" in inspect.signature(metafunc.function).parameters
        metafunc.parametrize("impl", IMPLS[:1] if needs_one and not asks else IMPLS)


@pytest.fixture
def key(impl):
    return keyrng.key(2026, impl)


@pytest.fixture(params=BACKENDS)
def backend(request):
    """jnp and the kernels, on the CPU and, under `-m gpu`, on a GPU."""
    with use_backend(request.param):
        yield request.param


@pytest.fixture(autouse=True)
def on_cpu():
    """Where there is a GPU, only the tests that ask for it use it."""
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True, scope="module")
def release_executables():
    """Thousands of live executables would exhaust the process's memory maps."""
    yield
    jax.clear_caches()
