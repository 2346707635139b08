"""`keyrng.compat.ort` against the real runtime, bit for bit, over several runs of one session."""

import numpy as np
import onnx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from keyrng.compat import ort
from tests.compat.runtime import needs_linux_runtime, session, single_node, tensor_type
from tests.compat.support import assert_same_bits, x64_for

pytestmark = needs_linux_runtime

RUNS = 3
seeds = st.floats(width=32) | st.integers(0, 2**24).map(float)
int64s = st.integers(-(2**63), 2**63 - 1)
reals = st.floats(-100, 100, width=32) | st.floats(width=32, allow_nan=False, allow_infinity=False)
shapes = st.lists(st.integers(0, 7), max_size=3) | st.integers(1, 70_000).map(lambda n: [n])
kernel_types = st.sampled_from(["float32", "float64"])
input_types = st.sampled_from(["float16", "float32", "float64"])
data = st.integers(0, 2**32).map(np.random.default_rng)
bounds = st.tuples(reals, reals).map(lambda pair: {"low": min(pair), "high": max(pair)})
moments = st.fixed_dictionaries({"mean": reals, "scale": reals.map(abs).filter(bool)})
distributions = st.tuples(st.just("Uniform"), bounds) | st.tuples(st.just("Normal"), moments)


def assert_same_runs(model, inputs, key, step, global_seed=None):
    runtime = session(model, global_seed=global_seed)
    for _ in range(RUNS):
        (want,) = runtime.run(None, inputs)
        with x64_for(want.dtype, *(value.dtype for value in inputs.values())):
            got, key = step(key)
        assert_same_bits(got, want)


@given(distributions, seeds, shapes.filter(len), kernel_types)
@example(("Uniform", {"low": -1e-40, "high": 3e-39}), 1.0, [9], "float32")
@example(("Normal", {"mean": 0.0, "scale": 1e-41}), 1.0, [9], "float32")
@example(("Uniform", {"low": 2.0, "high": 2.0}), 1.0, [9], "float64")
@example(("Normal", {"mean": 0.0, "scale": 1.0}), 5.0, [200_001], "float64")
def test_uniform_and_normal(distribution, seed, shape, dtype):
    name, parameters = distribution
    attributes = {"seed": seed, "shape": shape, "dtype": tensor_type(dtype), **parameters}
    model, draw = single_node(f"Random{name}", {}, **attributes), getattr(ort, name.lower())
    assert_same_runs(model, {}, ort.key(seed), lambda k: draw(k, shape, dtype, **parameters))


@given(distributions, int64s, shapes, input_types, st.none() | kernel_types)
def test_like_forms_with_the_global_seed(distribution, global_seed, shape, x_dtype, dtype):
    name, parameters = distribution
    x = np.zeros(shape, x_dtype)
    override = {} if dtype is None else {"dtype": tensor_type(dtype)}
    model = single_node(f"Random{name}Like", {"x": x}, **parameters, **override)
    draw = getattr(ort, f"{name.lower()}_like")
    key = ort.key(global_seed=global_seed, node_index=0)
    assert_same_runs(model, {"x": x}, key, lambda k: draw(k, x, dtype, **parameters), global_seed)


@given(seeds, shapes, input_types, st.sampled_from([None, "bool", "int32", "float64"]), data)
def test_bernoulli(seed, shape, p_dtype, dtype, rng):
    p = np.asarray(rng.uniform(-0.1, 1.1, shape).clip(0, 1), p_dtype)
    override = {} if dtype is None else {"dtype": tensor_type(dtype)}
    model = single_node("Bernoulli", {"p": p}, seed=seed, **override)
    assert_same_runs(model, {"p": p}, ort.key(seed), lambda k: ort.bernoulli(k, p, dtype))


@given(seeds, *(st.integers(1, n) for n in (9, 300, 5000)), st.sampled_from(["i4", "i8"]), data)
def test_multinomial(seed, rows, classes, samples, dtype, rng):
    logits = rng.normal(0, rng.choice([0.1, 3, 500]), (rows, classes)).astype(np.float32)
    logits[rng.random(logits.shape) < 0.2] = rng.choice([-np.inf, np.inf, np.nan])
    attributes = {"seed": seed, "sample_size": samples, "dtype": tensor_type(dtype)}
    model, key = single_node("Multinomial", {"x": logits}, **attributes), ort.key(seed)
    assert_same_runs(
        model, {"x": logits}, key, lambda k: ort.multinomial(k, logits, samples, dtype)
    )


@pytest.mark.parametrize("has_seed", [True, False])
@given(int64s, shapes, input_types, st.floats(0, 1, exclude_max=True, width=32), data)
def test_dropout(has_seed, seed, shape, dtype, ratio, rng):
    magnitude = rng.choice([1, np.finfo(dtype).smallest_normal])
    x = np.asarray(rng.normal(size=shape) * magnitude, dtype)
    inputs = {"x": x, "ratio": np.array(ratio, np.float32), "training": np.array(True)}
    model = single_node("Dropout", inputs, ["y", "mask"], **({"seed": seed} if has_seed else {}))
    runtime = session(model, global_seed=0 if has_seed else seed)
    for run in range(RUNS):
        with x64_for(dtype):
            assert_same_bits(list(ort.dropout(seed, x, ratio, run)), runtime.run(None, inputs))


@pytest.mark.parametrize("name", ["Uniform", "Normal"])
def test_float16_may_be_asked_of_a_float16_input(name):
    x, draw = np.zeros(64, np.float16), getattr(ort, f"{name.lower()}_like")
    model = single_node(f"Random{name}Like", {"x": x}, seed=3.0, dtype=tensor_type("float16"))
    assert_same_runs(model, {"x": x}, ort.key(3), lambda k: draw(k, x, "float16"))
    with pytest.raises(TypeError, match="dtype must be one of float32, float64"):
        draw(ort.key(3), x.astype(np.float32), "float16")  # the runtime cannot load that node


def test_float16_is_not_rounded_between_nodes():
    x = np.linspace(-3, 3, 64, dtype=np.float16)
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 17]> g (float16[64] x) => (float16[64] y) '
        "{ noise = RandomNormalLike<seed = 3.0>(x) y = Mul(noise, x) }"
    )
    (want,) = session(model).run(None, {"x": x})
    noise, _ = ort.normal_like(ort.key(3), x, "float32")
    assert_same_bits((noise * x.astype(np.float32)).astype(np.float16), want)
    assert (ort.normal_like(ort.key(3), x)[0] * x != want).any()
