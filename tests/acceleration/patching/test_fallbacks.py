"""With samplers=True, JAX's own function serves exactly the calls that the manual lists."""

import dataclasses
import inspect
import random
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType

import keyrng
from keyrng._src.acceleration.patching import Reason
from keyrng._src.acceleration.patching.libraries.jax_random import SAMPLERS
from tests.acceleration.calls import CALLS
from tests.acceleration.patching.support import ORIGINALS, fresh_replacement, reasons_of
from tests.acceleration.patching.test_samplers import NAMES, outcome, switched_on  # noqa: F401
from tests.support import ROOT

KEY = jax.random.key(7)
NUMBERS = [0.5, 0.0, 1.0, 3, -1.0, True, np.float64(2), np.int8(2), 2**40, [1.0, 2.0], None, 1j]
NUMBERS += [
    np.ones(shape, dtype)
    for shape in [(), (0,), (1,), (3,), (2, 1), (3, 3)]
    for dtype in ["float16", "float64", "int32", "uint8", "bfloat16"]
][::2]
NUMBERS += [jnp.full(3, 0.5)]
SHAPES = [(), (3,), [2, 3], (0, 3), 3, None, np.array([3, 3]), (np.int64(3),), (3.0,), (-1,)]
DTYPES = [None, float, int, "float16", jnp.bfloat16, np.float64, "int8", np.uint32, complex, bool]
OPTIONS = {
    "shape": SHAPES,
    "dtype": [*DTYPES, jnp.float8_e4m3fn, jnp.int4, jnp.float8_e8m0fnu],
    "axis": [0, -1, 1, np.int32(0)],
    "replace": [False, True],
    "independent": [False, True],
    "mode": [None, "low", "high", "highest", "other"],
    "method": ["exact", "approximate", "svd", "eigh"],
    "m": [None, 1, 3],
    "offset": [1],
}


def documented_reasons(name, arguments, result):
    """The manual's table, for a call that JAX accepts."""
    numbers = {each: arguments[each] for each in SAMPLERS[name].arrays if each in arguments}
    is_wide = not jax.enable_x64.value and any(
        type(x) is int and x >= 2**31 for x in numbers.values()
    )
    is_population = name in ("choice", "permutation")
    is_complex = any(
        np.iscomplexobj(numbers[each]) for each in numbers if not is_population or each == "p"
    )
    shape = arguments.get("shape", ())
    has_floats = isinstance(shape, tuple) and any(type(size) is float for size in shape)
    has_floats |= is_population and isinstance(arguments[SAMPLERS[name].arrays[0]], float)
    if any(isinstance(x, list) for x in numbers.values()) or has_floats or is_wide:
        yield Reason.ARGUMENT_FORM
    lacking = {"rademacher": "ub", "multinomial": "cb", "poisson": "fVcb"}.get(name, "")
    is_lacking = result.dtype.kind in lacking and result.dtype != jnp.int4
    if is_complex or is_lacking or result.dtype == jnp.float8_e8m0fnu:
        yield Reason.DTYPE
    if result.size == 0:
        return
    if arguments.get("method") == "approximate":
        yield Reason.APPROXIMATE
    if name == "gumbel" and arguments.get("mode") in ("high", "highest"):
        yield Reason.LONGER_TAILS
    if name == "multivariate_normal" and "method" in arguments:
        yield Reason.INDEFINITE
    if name == "multinomial" and result.shape[-1:] != np.shape(arguments["p"])[-1:]:
        yield Reason.SHAPE
    if name in ("ball", "uniform"):
        try:
            [np.broadcast_to(x, shape) for x in numbers.values()]
        except ValueError:
            yield Reason.SHAPE


@pytest.mark.parametrize("name", NAMES)
def test_generated_calls_get_jaxs_types_and_fall_back_as_documented(name):
    parameters = [*inspect.signature(ORIGINALS[name]).parameters, "offset"]
    kinds = {each: OPTIONS[each] for each in parameters if each in OPTIONS}
    kinds |= dict.fromkeys(SAMPLERS[name].arrays, NUMBERS)
    rng = random.Random(name)
    for _ in range(24):
        changed = rng.sample(sorted(kinds), min(rng.randint(1, 3), len(kinds)))
        arguments = CALLS[name] | {each: rng.choice(kinds[each]) for each in changed}
        check_call(name, arguments, x64=rng.random() < 0.5)


def check_call(name, arguments, x64):
    replacement = getattr(jax.random, name)
    with jax.enable_x64(x64), warnings.catch_warnings(action="ignore"):
        expected = outcome(ORIGINALS[name], KEY, arguments)
        if isinstance(expected, list) and np.array_equal(arguments.get("shape"), (-1,)):
            # JAX traces some negative shapes, with no meaningful result.
            expected = ValueError
        if expected is TypeError and isinstance(arguments.get("shape"), np.ndarray):
            # Some of JAX's samplers refuse an array as a shape, which keyrng always takes.
            return
        assert outcome(replacement, KEY, arguments) == expected, arguments
        if isinstance(expected, list):
            reasons = reasons_of(lambda key: replacement(key, **arguments), KEY)
            assert reasons == list(documented_reasons(name, arguments, *expected))[:1], arguments


@pytest.mark.thorough
@pytest.mark.parametrize(
    "name", [name for name in SAMPLERS if CALLS[name].keys() & SAMPLERS[name].arrays]
)
def test_sharded_parameters_are_served(name):
    mesh = jax.make_mesh((4,), ("x",), (AxisType.Explicit,), devices=jax.devices("cpu")[:4])
    fixed = CALLS[name] | ({"shape": (4,)} if name in ("randint", "weibull_min") else {})
    given = {each: fixed[each] for each in SAMPLERS[name].arrays if each in fixed}
    with jax.set_mesh(mesh), warnings.catch_warnings(action="ignore"):
        stacked = jax.tree.map(lambda x: jax.device_put(np.stack([x] * 4), jax.P("x")), given)
        expected = outcome(ORIGINALS[name], KEY, fixed | stacked)
        assert outcome(getattr(jax.random, name), KEY, fixed | stacked) == expected
        if isinstance(expected, list):
            assert not reasons_of(lambda: getattr(jax.random, name)(KEY, **fixed | stacked))


# What the manual's row for each reason speaks of.
TOPICS = {
    Reason.OTHER_GENERATOR: "another generator",
    Reason.PALLAS: "Pallas",
    Reason.APPROXIMATE: "approximate",
    Reason.LONGER_TAILS: "gumbel",
    Reason.INDEFINITE: "eigh",
    Reason.ARGUMENT_FORM: "a list",
    Reason.DTYPE: "dtype",
    Reason.SHAPE: "broadcast",
    Reason.OPTION: "option",
    Reason.OVERRIDE: "overrides",
    Reason.LATER_ARGUMENT: "an argument that came",
    Reason.MOVED: "moved",
}


def test_the_manual_has_a_row_for_every_reason():
    section = (ROOT / "docs/accelerate.md").read_text().partition("## What stays JAX's")[2]
    lines = section.partition("\n## ")[0].splitlines()
    _, *cases = [line.split("|")[1] for line in lines if line.startswith("| ")]
    for reason, case in zip(Reason, cases, strict=True):
        assert TOPICS[reason] in case


@pytest.mark.parametrize("error", [NameError, TypeError, ValueError, NotImplementedError])
def test_a_bug_in_a_draw_is_raised(error):
    def broken(result, **named):
        raise error("a typo")

    patch = dataclasses.replace(SAMPLERS["normal"], draw=broken)
    with pytest.raises(error, match="a typo"):
        fresh_replacement(patch, ORIGINALS["normal"])(KEY)


def test_a_result_of_the_wrong_type_is_raised():
    patch = dataclasses.replace(SAMPLERS["normal"], draw=lambda result, **_: jnp.zeros(2))
    with pytest.raises(RuntimeError, match="bug in keyrng"):
        fresh_replacement(patch, ORIGINALS["normal"])(KEY, (3,))


def test_an_argument_of_a_later_jax_falls_back_unless_it_has_its_default(monkeypatch):
    def laplace(key, shape=(), *, antithetic=False):
        return ORIGINALS["laplace"](key, shape)

    replacement = fresh_replacement(SAMPLERS["laplace"], laplace)
    with monkeypatch.context() as later:
        later.setattr(jax.random, "laplace", replacement)
        assert replacement(KEY, antithetic=False) == keyrng.laplace(KEY)
        assert replacement(KEY, antithetic=True) == laplace(KEY)
        assert reasons_of(lambda: replacement(KEY, antithetic=True)) == [Reason.LATER_ARGUMENT]


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="JAX has no approximate methods yet")
def test_an_approximate_gamma_is_smooth_in_its_concentration():
    def draw(a):
        return jax.random.gamma(KEY, a, (2000,), method="approximate")

    differences = (draw(2.51) - draw(2.49)) / 0.02
    np.testing.assert_allclose(differences, jax.jacfwd(draw)(2.5), atol=0.01)
