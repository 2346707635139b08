"""`ort.model_keys` where the runtime removes, merges, fuses or expands nodes."""

import itertools
import random

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from keyrng.compat import ort
from keyrng.compat.ort._onnx_kernels import KERNEL_DTYPES
from tests.compat.runtime import needs_linux_runtime, session
from tests.compat.support import assert_same_bits

pytestmark = needs_linux_runtime

GLOBAL_SEED = 1000
X = np.linspace(0.1, 0.9, 64, dtype=np.float32).reshape(8, 8)
P = np.full(64, 0.5, np.float32)
FEED = {"x": X, "p": P, "yes": np.array(True)}
WEIGHTS = {
    "w": X.T / 8,
    "v": X[::-1] / 8,
    "b": X[0],
    "r": np.float32(0.5),
    "t": np.True_,
    "zero": np.float32(0),
    "one": np.float32(1),
    "two": np.float32(2),
    **{name: np.array(ints) for name, ints in {"flat": [64], "square": [8, 8]}.items()},
    **{f"i{n}": np.array([n]) for n in (0, 1, 8)},
}
DROPOUT = "Dropout<seed = 5>"
both_levels = pytest.mark.parametrize("optimized", [True, False])


def model_of(body, outputs="y", opset=18, functions=()):
    opsets = f'opset_import: ["": {opset}, "local": 1]'
    model = onnx.parser.parse_model(
        f"<ir_version: 10, {opsets}> g (float[8, 8] x, float[64] p, bool yes) => () {{ {body} }}"
        + "".join(f'<domain: "local", {opsets}> {text}\n' for text in functions)
    )
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs.split()))
    for name, weight in WEIGHTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(weight), name))
    return model


def branches(condition, body, result):
    return (
        f"If({condition}) <then_branch = a () => (float[8, 8] {result}) {{ {body} }}, "
        f"else_branch = b () => (float[8, 8] {result}e) {{ {result}e = Neg(x) }}>"
    )


def assert_mask_is_the_runtimes(model, optimized, name="d"):
    """The model's first result is 0 just where the node drops a value."""
    keys = ort.model_keys(model, GLOBAL_SEED, optimized=optimized, skip_unknown=True)
    mask = ort.dropout(keys[name], X, 0.5, 0)[1] if name in keys else np.ones_like(X, bool)
    assert_same_bits(session(model, optimized).run(None, FEED)[0] != 0, mask)


def assert_flips_are_the_runtimes(model, optimized):
    """The model's last result is the node `flips`."""
    key = ort.model_keys(model, GLOBAL_SEED, optimized=optimized)["flips"]
    theirs = session(model, optimized, GLOBAL_SEED).run(None, FEED)[-1]
    assert_same_bits(ort.bernoulli(key, P)[0], theirs)


REMOVED = [
    f"a = Relu(x) d = {DROPOUT}(a, r, t) y = Neg(d)",
    f"a = Relu(x) d, m = {DROPOUT}(a, r, t) y = Neg(d)",
    f"a = Relu(x) d = {DROPOUT}(a, r, yes) y = Identity(d)",
    f"a = Mul(x, one) k = Identity(t) d = {DROPOUT}(a, r, k) y = Neg(d)",
    f"a = Relu(w) d = {DROPOUT}(a, r, t) y = Neg(d)",
    f"a = CastLike(x, x) d = {DROPOUT}(a, r, t) y = Neg(d)",
    f"a = Relu(x) q = Cast<to = 11>(r) d = {DROPOUT}(a, q, t) y = Neg(d)",
    "y = " + branches("yes", f"a = Relu(x) d = {DROPOUT}(a, r, t) u = Neg(d)", "u"),
]
KEPT = [
    f"d = {DROPOUT}(x, r, t) y = Neg(d)",
    f"a = Identity(x) c = Cast<to = 1>(a) e = Dropout(c) d = {DROPOUT}(e, r, t) y = Neg(d)",
    f"a = Relu(x) d, m = {DROPOUT}(a, r, t) y = Where(m, d, zero)",
    f"a = Relu(x) k = Or(yes, yes) d = {DROPOUT}(a, r, k) y = Neg(d)",
    "a = Relu(x) y = " + branches("yes", f"d = {DROPOUT}(a, r, t) u = Neg(d)", "u"),
]


@both_levels
@pytest.mark.parametrize("body", REMOVED + KEPT)
def test_a_dropout_has_a_seed_only_if_it_stays(body, optimized):
    model = model_of(body)
    assert ("d" in ort.model_keys(model, optimized=optimized)) == (body in KEPT or not optimized)
    assert_mask_is_the_runtimes(model, optimized)


@pytest.mark.parametrize("data, stays", [("x", True), ("a", False)])
def test_a_dropout_in_a_function_follows_the_callers_nodes(data, stays):
    function = f"F (x, r, t) => (d) {{ i = Identity(x) d = {DROPOUT}(i, r, t) }}"
    model = model_of(f"a = Relu(x) d = local.F({data}, r, t) y = Neg(d)", functions=[function])
    assert ("d" in ort.model_keys(model)) == stays
    assert_mask_is_the_runtimes(model, optimized=True)


def test_a_removed_dropout_needs_no_seed():
    assert ort.model_keys(model_of("a = Relu(x) d = Dropout(a, r, t) y = Neg(d)")) == {}


def test_both_ways_out_keep_a_dropout_that_may_be_removed():
    body = f"a = Relu(x) d, m = {DROPOUT}(a, r, t) s = Shape(m) y = Reshape(d, s)"
    with pytest.raises(ValueError, match=r"'d'.*may remove it.*mask an output.*optimized=False"):
        ort.model_keys(model_of(body))
    for model, optimized in (model_of(body), False), (model_of(body, "y m"), True):
        assert "d" in ort.model_keys(model, optimized=optimized)
        assert_mask_is_the_runtimes(model, optimized)


@both_levels
@pytest.mark.parametrize(
    "body",
    [
        "h = Gemm(x, w, b) y = Sigmoid(h)",
        "y = Relu(x)",
        "m = MatMul(x, w) h = Add(m, b) a = Relu(h) n = MatMul(a, v) g = Add(b, n) y = Sigmoid(g)",
        "h = MatMul(x, w) a = LeakyRelu(h) n = LayerNormalization(a, b) y = Softmax(n)",
        "a = Identity(x) k = Neg(w) h = Add(a, k) u = Relu(h) y = Clip(u, zero, one)",
        "a = Mish(x) h = HardSwish(a) k = CastLike(t, h) y = Mul(h, k)",
        "a = Bernoulli(x) h = Gemm(a, w) s = Sigmoid(h) c = Bernoulli(s) y = Add(a, c)",
        "g = Gemm(x, w) h = Gemm(x, v) a = Bernoulli(g) c = Bernoulli(h) y = Add(a, c)",
        "y = " + branches("yes", "a = MatMul(x, w) u = Add(a, b)", "u"),
    ],
)
def test_a_bernoulli_takes_the_next_free_index(body, optimized):
    assert_flips_are_the_runtimes(model_of(f"{body} flips = Bernoulli(p)", "y flips"), optimized)


@pytest.mark.parametrize("op_type", KERNEL_DTYPES)
def test_operators_with_a_body_and_a_kernel_take_no_further_index(op_type):
    inputs = {"LayerNormalization": "a, a", "PRelu": "a, a", "Range": "s, s, s"}
    inputs |= {"GreaterOrEqual": "a, a", "LessOrEqual": "a, a", "AffineGrid": "m, size"}
    inputs |= dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow"), "s")
    outputs = "y, scale, zero_point" if op_type == "DynamicQuantizeLinear" else "y"
    for dtype, opset in itertools.product(KERNEL_DTYPES[op_type], (15, 18, 21)):
        model = model_of(
            f"size = Constant<value_ints = [1, 1, 2, 2]>() {outputs} = "
            f"{op_type}({inputs.get(op_type, 'a')}) flips = Bernoulli(p)",
            "y flips",
            opset,
        )
        numbers = onnx.helper.tensor_dtype_to_np_dtype(dtype)
        for name, shape in {"a": (2, 2, 2, 2), "s": (), "m": (1, 2, 3)}.items():
            weight = onnx.numpy_helper.from_array(np.full(shape, 4, numbers), name)
            model.graph.initializer.append(weight)
        if onnx.defs.has(op_type, opset):
            assert_flips_are_the_runtimes(model, optimized=False)


STEPS = [
    *(f"{{y}} = {op}({{a}})" for op in ("Relu", "Sigmoid", "Identity", "Abs", "Dropout")),
    *(f"{{y}} = {op}({{a}})" for op in ("Transpose", "Mish", "Softmax", "Cast<to = 1>")),
    *(f"{{y}} = {op}({{a}}, {{c}})" for op in ("Add", "Mul", "Sum", "MatMul", "Gemm", "CastLike")),
    *(f"{{y}} = {op}" for op in ("Add({a}, zero)", "Add({a}, b)", "Mul(one, {a})")),
    "{y} = Div({a}, two)",
    "{y}m = MatMul({a}, w) {y} = Add({y}m, b)",
    "{y}m = MatMul({a}, v) {y} = Add(b, {y}m)",
    "{y} = Clip({a}, zero, two)",
    "{y} = Expand({a}, square)",
    "{y} = Slice({a}, i0, i8)",
    "{y}f = Reshape({a}, flat) {y} = Reshape({y}f, square)",
    "{y}u = Unsqueeze({a}, i0) {y} = Squeeze({y}u, i0)",
    "{y}s = Shape({c}) {y} = Reshape({a}, {y}s)",
    "{y}d = Div(one, {c}) {y} = Mul({y}d, {a})",
    "{y}n = Not(yes) {y} = Where({y}n, {a}, {c})",
    "{y}h = Cast<to = 10>({a}) {y}r = Relu({y}h) {y} = Cast<to = 1>({y}r)",
    "{y}b = Bernoulli({a}) {y} = Add({y}b, one)",
    "{y}b = Bernoulli({a}) {y}s = Shape({y}b) {y} = Reshape({c}, {y}s)",
    "{y}m = ReduceMean({a}, i1) {y}s = Sub({a}, {y}m) {y}p = Pow({y}s, two) "
    "{y}v = ReduceMean({y}p, i1) {y}e = Add({y}v, r) {y}q = Sqrt({y}e) {y}d = Div({y}s, {y}q) "
    "{y}g = Mul({y}d, b) {y} = Add({y}g, b)",
    "{y}k = Constant<value_float = 1.4142135>() {y}d = Div({a}, {y}k) {y}e = Erf({y}d) "
    "{y}a = Add({y}e, one) {y}m = Mul({a}, {y}a) {y} = Mul({y}m, r)",
    "{y} = local.Same({a})",
    *(
        "{y} = " + branches(c, "@", "{y}u").replace("{ ", "{{ ").replace(" }", " }}")
        .replace("@", "{y}u = Abs({a})")
        for c in ("yes", "t")
    ),
]  # fmt: skip


def some_steps(rng, names, most):
    """Appends to `names`, whose later entries the steps prefer."""
    lines = []
    for _ in range(rng.randint(0, most)):
        a, c = rng.choice(names[-2:]), rng.choice(names)
        names.append(f"n{len(names)}_")
        lines.append(rng.choice(STEPS).format(y=names[-1], a=a, c=c))
    return " ".join(lines)


def with_functions_if_called(body, outputs, opset):
    functions = ["Same (a) => (b) { b = Identity(a) }"] if "local." in body else []
    return model_of(body, outputs, opset, functions)


def generated_bernoulli(rng):
    names = ["v", "w", "x"]
    body = some_steps(rng, names, 5)
    outputs = {names[-1], rng.choice(names), "x"} - {"v", "w", "x"}
    opset = rng.choice([18, 21])
    return with_functions_if_called(
        f"{body} flips = Bernoulli(p)", " ".join([*outputs, "flips"]), opset
    )


def generated_dropout(rng):
    """The result is 0 where a value was dropped, as long as the steps give no 0 themselves."""
    names = ["w", "x"]
    before = some_steps(rng, names, 3)
    ratio = rng.choice(["r", "r", "r", "Identity(r)", "Abs(r)", "Cast<to = 1>(r)"])
    mode = rng.choice(["t", "t", "yes", "Identity(yes)", "Or(yes, t)", "And(t, t)"])
    setting = " ".join(f"{n} = {e}" for n, e in {"q": ratio, "k": mode}.items() if "(" in e)
    inputs = f"{names[-1]}, {'q' if '(' in ratio else ratio}, {'k' if '(' in mode else mode}"
    use = rng.choice(["Neg(d)", "Neg(d)", "Identity(d)", "Where(m, d, zero)", "Reshape(d, s)"])
    core = f"d, m = {DROPOUT}({inputs}) {'s = Shape(m)' * ('Reshape' in use)} u = {use}"
    if condition := rng.choice(["", "", "", "yes", "t"]):
        core = f"y = {branches(condition, core, 'u')}"
    outputs = ["y" if condition else "u", *{rng.choice(["x", *names])} - {"w", "x"}]
    return with_functions_if_called(f"{before} {setting} {core}", " ".join(outputs), 18)


def results_of(model, optimized):
    """None for the few models that the runtime breaks as it rewrites them."""
    try:
        return session(model, optimized, GLOBAL_SEED).run(None, FEED)
    except (Fail, InvalidArgument):
        return None


SAMPLES = pytest.mark.parametrize("count", [100, pytest.param(500, marks=pytest.mark.thorough)])


@SAMPLES
def test_every_index_that_is_given_is_the_runtimes(count):
    rng, known = random.Random(count), 0
    for model in (generated_bernoulli(rng) for _ in range(count)):
        for optimized in (True, False):
            keys = ort.model_keys(model, GLOBAL_SEED, optimized=optimized, skip_unknown=True)
            if "flips" in keys and (theirs := results_of(model, optimized)):
                known += optimized
                ours = ort.bernoulli(keys["flips"], P)[0]
                assert np.array_equal(ours, theirs[-1]), onnx.printer.to_text(model)
    assert known > count / 3


@SAMPLES
def test_every_fate_that_is_told_is_the_runtimes(count):
    rng, told = random.Random(count), {True: 0, False: 0}
    mask = np.asarray(ort.dropout(5, X, 0.5, 0)[1])
    for model in (generated_dropout(rng) for _ in range(count)):
        try:
            stays = "d" in ort.model_keys(model, GLOBAL_SEED)
        except ValueError as error:
            assert "optimiser" in str(error) or "kernel" in str(error)
            continue
        if theirs := results_of(model, optimized=True):
            told[stays] += 1
            assert (theirs[0][~mask] == 0).all() == stays, onnx.printer.to_text(model)
    assert min(told.values()) > count / 8
