"""`ort.model_keys`: every key it gives must reproduce the real runtime's output."""

import itertools
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keyrng.compat import ort
from tests.compat.runtime import needs_linux_runtime, session
from tests.compat.support import assert_same_bits

GLOBAL_SEED = 1000
X = np.full(64, 0.5, np.float32)
FEED = {"x": X, "yes": np.array(True)}
OPSETS = 'opset_import: ["": 18, "local": 1]'

LIKE = "RandomUniformLike(x)"
TRAINING = "r = Constant<value = float {0.5}>() t = Constant<value = bool {1}>()"
HALVES = "n = Constant<value=int64[1] {64}>() halves = ConstantOfShape<value=float[1] {0.5}>(n)"
STATIC_CONDITION = "s = Shape(x) c = Cast<to = 9>(s)"


def model_of(body, outputs="y", functions=()):
    results = ", ".join(f"float[64] {name}" for name in outputs.split())
    definitions = "".join(f'<domain: "local", {OPSETS}> {text}\n' for text in functions)
    return onnx.parser.parse_model(
        f"<ir_version: 10, {OPSETS}> g (float[64] x, bool yes) => ({results}) {{ {body} }}\n"
        + definitions
    )


def branch(condition, body, output, other="unused"):
    return (
        f"If({condition}) <then_branch = a () => (float[64] {output}) {{ {body} }}, "
        f"else_branch = b () => (float[64] {other}) {{ {other} = Neg(x) }}>"
    )


def assert_reproduces(model, nodes, optimized, keys=None):
    """`nodes` has, for each output of the model, the name of its key and its operator."""
    keys = keys or ort.model_keys(model, GLOBAL_SEED, optimized=optimized)
    runtime = session(model, optimized, GLOBAL_SEED)
    for _ in range(2):
        for (name, draw), want in zip(nodes, runtime.run(None, FEED), strict=True):
            if name in keys:
                got, keys[name] = draw(keys[name], X)
                assert_same_bits(got, want.reshape(-1))


KNOWN = {
    "constants are not counted": (
        f"k = Constant<value = float {{1}}>() j = Add(k, k) i = Identity(x) y = {LIKE}",
        (),
        "y",
    ),
    "file order, not execution order": ("y = RandomUniformLike(i) i = Neg(x)", (), "y"),
    "a branch counts from 0": (
        f"i = Neg(x) y = {branch('yes', f'j = Abs(x) u = {LIKE}', 'u')}",
        (),
        "u",
    ),
    "a seed survives a folded branch": (
        f"{STATIC_CONDITION} y = " + branch("c", "u = RandomUniformLike<seed = 7.0>(x)", "u"),
        (),
        "u",
    ),
    "a condition from a function": (
        f"c = local.Same(yes) y = {branch('c', f'u = {LIKE}', 'u')}",
        ["Same (a) => (b) { n = Not(a) b = Not(n) }"],
        "u",
    ),
    "a loop body counts from 0": (
        'n = Constant<value = int64 {1}>() m = Loop(n, "") <body = l (int64 i, bool c) => '
        f"(bool d, float[64] u) {{ d = Identity(c) u = {LIKE} }}> y = Squeeze(m)",
        (),
        "u",
    ),
    "a scan body counts from 0": (
        "a = Constant<value = int64[1] {0}>() rows = Unsqueeze(x, a) m = Scan<num_scan_inputs = 1, "
        "body = s (float[64] r) => (float[64] u) { i = Neg(r) u = RandomUniformLike(i) }>(rows) "
        "y = Squeeze(m)",
        (),
        "u",
    ),
    "a function's nodes come last": (
        "i = local.F(x) y = local.F(i) j = Neg(x)",
        [f"F (x) => (z) {{ k = Constant<value = float {{1}}>() i = Neg(x) z = {LIKE} }}"],
        "y",
    ),
    "a name inside a function": (
        "y = local.F(x)",
        [f"F (x) => (z) {{ noise = {LIKE} z = Abs(noise) }}"],
        "y/noise",
    ),
    "a seed from the call": (
        "y = local.F<s = 3.0>(x)",
        ["F <s: float = 9.0> (x) => (z) { z = RandomUniformLike<seed: float = @s>(x) }"],
        "y",
    ),
    "a seed from the default": (
        "y = local.F(x)",
        ["F <s: float = 9.0> (x) => (z) { z = RandomUniformLike<seed: float = @s>(x) }"],
        "y",
    ),
    "a seed that the call omits": (
        "y = local.F(x)",
        ["F <s> (x) => (z) { z = RandomUniformLike<seed: float = @s>(x) }"],
        "y",
    ),
}
both_levels = pytest.mark.parametrize("optimized", [True, False])


@needs_linux_runtime
@both_levels
@pytest.mark.parametrize("title", KNOWN)
def test_numbering(title, optimized):
    body, functions, name = KNOWN[title]
    model = model_of(body, functions=functions)
    assert name in ort.model_keys(model, GLOBAL_SEED, optimized=optimized)
    assert_reproduces(model, [(name, ort.uniform_like)], optimized)


@needs_linux_runtime
@both_levels
def test_bernoulli_nodes_are_numbered_as_functions(optimized):
    model = model_of(f"a = Bernoulli(x) b = {LIKE} c = Bernoulli(x)", "a b c")
    nodes = [("a", ort.bernoulli), ("b", ort.uniform_like), ("c", ort.bernoulli)]
    assert_reproduces(model, nodes, optimized)


@needs_linux_runtime
@pytest.mark.parametrize(
    ("body", "name", "draw", "reason"),
    [
        (
            f"{STATIC_CONDITION} y = {branch('c', f'u = {LIKE}', 'u')}",
            "u",
            ort.uniform_like,
            "condition of the If node 'y' may be constant",
        ),
        (
            "w = Constant<value = float[1, 2] {1, 2}>() n = Constant<value = int64[2] {64, 1}>() "
            "m = Reshape(x, n) p = MatMul(m, w) q = Add(p, w) y = Bernoulli(x)",
            "y",
            ort.bernoulli,
            "nodes that the optimiser adds",
        ),
        ("a = Bernoulli(x) y = Bernoulli(x)", "y", ort.bernoulli, "may merge"),
    ],
    ids=["folded branch", "fusion", "merged twins"],
)
def test_what_optimisation_renumbers_is_known_only_without_it(body, name, draw, reason):
    model = model_of(body)
    with pytest.raises(ValueError, match=f"'{name}'.*{reason}.*optimized=False"):
        ort.model_keys(model, GLOBAL_SEED)
    assert_reproduces(model, [(name, draw)], optimized=False)
    with pytest.raises(AssertionError):  # the refusal is needed: that key would be wrong
        keys = ort.model_keys(model, GLOBAL_SEED, optimized=False)
        assert_reproduces(model, [(name, draw)], optimized=True, keys=keys)


@st.composite
def tangled_models(draw):
    """Random nodes among fusable ones, nested in branches and calls; each reaches an output."""
    counter, functions = itertools.count(), []

    def block(depth):
        lines, found = [], []
        kinds = ["uniform", "bernoulli", "constant", "fusable", "identity", "expanded"]
        kinds += ["branch", "static branch", "call", "call"] * (depth < 2)
        for kind in [*draw(st.lists(st.sampled_from(kinds), max_size=4)), "uniform"]:
            v = f"v{next(counter)}"
            if kind in ("uniform", "bernoulli"):
                lines.append(f"{v} = {LIKE if kind == 'uniform' else 'Bernoulli(x)'}")
                found.append((v, v, ort.uniform_like if kind == "uniform" else ort.bernoulli))
            elif kind == "constant":
                lines.append(f"{v} = Constant<value = float {{1}}>() {v}n = Neg({v})")
            elif kind == "fusable":
                lines.append(f"{v} = Sigmoid(x) {v}m = Mul(x, {v})")
            elif kind in ("identity", "expanded"):
                lines.append(f"{v} = {'Identity' if kind == 'identity' else 'Mish'}(x)")
            else:
                body, inner = block(depth + 1)
                result, name, sampler = draw(st.sampled_from(inner))
                if kind == "call":
                    functions.append(f"F{v} (x, yes) => ({result}) {{ {body} }}")
                    lines.append(f"{v} = local.F{v}(x, yes)")
                    name = v if name == result else name
                else:
                    lines.append(f"{v}s = Shape(x) {v}c = Cast<to = 9>({v}s)")
                    condition = "yes" if kind == "branch" else f"{v}c"
                    lines.append(f"{v} = {branch(condition, body, result, f'{v}e')}")
                found.append((v, name, sampler))
        return " ".join(lines), found

    body, found = block(0)
    outputs = " ".join(output for output, _, _ in found)
    return model_of(body, outputs, functions), [(name, sampler) for _, name, sampler in found]


@needs_linux_runtime
@both_levels
@given(tangled_models())
def test_every_key_given_is_right(optimized, tangle):
    model, nodes = tangle
    keys = ort.model_keys(model, GLOBAL_SEED, optimized=optimized, skip_unknown=True)
    keys = {name.split("/")[-1]: key for name, key in keys.items()}
    assert nodes[-1][0] in keys
    assert_reproduces(model, nodes, optimized, keys)


@needs_linux_runtime
@both_levels
@pytest.mark.parametrize("data", ["x", "halves"])
def test_dropout_gets_its_seed_and_is_never_folded(optimized, data):
    model = model_of(f"{TRAINING} {HALVES} y = Dropout<seed = -5>({data}, r, t)")
    seed, runtime = ort.model_keys(model, optimized=optimized)["y"], session(model, optimized)
    for run in range(2):
        assert_same_bits(ort.dropout(seed, X, 0.5, run)[0], runtime.run(None, FEED)[0])


@pytest.mark.parametrize(
    "body",
    [
        "y = Dropout(x)",
        'y = Dropout(x, "", "")',
        'f = Constant<value = bool {0}>() g = Identity(f) y = Dropout(x, "", g)',
        "y = local.RandomUniformLike(x)",
    ],
)
def test_nodes_that_draw_nothing_are_left_out(body):
    assert ort.model_keys(model_of(body)) == {}


@pytest.mark.parametrize(
    ("body", "options", "reason"),
    [
        (f"y = {LIKE}", {"global_seed": None}, "no seed attribute; call onnxruntime.set_seed"),
        ('y = Dropout(x, "", yes)', {}, "share one count of runs"),
        ('y = Dropout<seed = 1>(x, "", yes)', {"stdlib": "msvc"}, "only established for libstdc++"),
        ("y = RandomUniformLike<seed = -3.0>(x)", {"stdlib": "libc++"}, "undefined"),
        ("d = Cast<to = 11>(x) e = Elu(d) y = Bernoulli(x)", {}, "kernel for the Elu node"),
        ("d = DequantizeLinear(x, x) y = Bernoulli(x)", {"optimized": False}, "duplicates"),
    ],
)
def test_unknown_streams_are_named_with_the_reason(body, options, reason):
    model = model_of(f"{body} z = RandomNormalLike<seed = 1.0>(x)")
    options = {"global_seed": GLOBAL_SEED} | options
    with pytest.raises(ValueError, match=f"'y' .*{re.escape(reason)}"):
        ort.model_keys(model, **options)
    assert list(ort.model_keys(model, **options, skip_unknown=True)) == ["z"]


def test_sibling_branches_that_share_a_name_are_told_apart():
    model = model_of(
        "y = If(yes) <then_branch = a () => (float[64] u) { u = RandomNormalLike<seed = 2.0>(x) }, "
        "else_branch = b () => (float[64] u) { u = Multinomial<seed = 3.0>(x) }>"
    )
    want = {
        "y/then_branch/u": ort.key(2, stdlib="msvc"),
        "y/else_branch/u": ort.key(3, stdlib="msvc"),
    }
    assert_same_bits(ort.model_keys(model, stdlib="msvc"), want)


@pytest.mark.parametrize("as_path", [str, lambda path: path])
def test_external_weights_are_not_read(tmp_path, as_path):
    model = model_of("y = RandomUniformLike<seed = 4.0>(w)")
    model.graph.initializer.append(onnx.numpy_helper.from_array(X, "w"))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    (tmp_path / "weights").unlink()
    assert_same_bits(ort.model_keys(as_path(path)), {"y": ort.key(4)})


@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
@pytest.mark.parametrize("form", ["protobuf", "json", "textproto", "onnxtxt"])
@pytest.mark.parametrize("suffix", ["onnx", "json", "textproto", "onnxtxt"])
def test_every_form_that_onnx_saves_is_read(tmp_path, form, suffix):
    path = tmp_path / f"model.{suffix}"
    onnx.save(model_of("y = RandomUniformLike<seed = 4.0>(x)"), path, format=form)
    assert_same_bits(ort.model_keys(path), {"y": ort.key(4)})
    path.write_bytes(path.read_bytes()[:45])
    with pytest.raises(ValueError, match="is cut short"):
        ort.model_keys(path)


@pytest.mark.parametrize(
    "content", [b"", b"version 1\noid 0123\n", model_of(f"y = {LIKE}").SerializeToString()[:40]]
)
def test_bad_files_are_named(tmp_path, content):
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(ValueError, match=r"bad\.onnx' is not an ONNX"):
        ort.model_keys(tmp_path / "bad.onnx")


def test_bad_models_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.onnx"):
        ort.model_keys(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match=r"a path or an onnx\.ModelProto"):
        ort.model_keys(model_of(f"y = {LIKE}").graph)
    with pytest.raises(ValueError, match="'F' calls itself"):
        ort.model_keys(model_of("y = local.F(x)", functions=["F (x) => (z) { z = local.F(x) }"]))
    with pytest.raises(ValueError, match="depends on itself"):
        ort.model_keys(model_of("y = Neg(z) z = Neg(y)"))
    with pytest.raises(ValueError, match="must be of type FLOAT"):
        ort.model_keys(model_of("y = RandomUniformLike<seed = 3>(x)"))


@pytest.mark.parametrize(
    "node",
    [
        "RandomUniform<shape = [64]>()",
        "RandomNormal<shape = [64]>()",
        "RandomUniformLike(x)",
        "RandomNormalLike(x)",
        "Bernoulli(x)",
    ],
)
def test_an_opset_that_the_runtime_cannot_load_gets_a_warning(node):
    model = model_of(f"y = {node}")
    model.opset_import[0].version = 21
    session(model)
    want = ort.model_keys(model, GLOBAL_SEED)
    model.opset_import[0].version = 22
    with pytest.raises(Exception, match="Could not find an implementation"):
        session(model)
    with pytest.warns(UserWarning, match=r"cannot load this model.*\['y'\].*opset 21"):
        assert_same_bits(ort.model_keys(model, GLOBAL_SEED), want)


def test_only_dropout_needs_no_warning_at_later_opsets():
    model = model_of('y = Dropout<seed = 1>(x, "", yes) z = Multinomial<seed = 1.0>(x)')
    model.opset_import[0].version = 23
    with pytest.warns(UserWarning, match=r"nodes \['z'\]"):
        ort.model_keys(model)


def test_an_ort_file_is_told_from_a_broken_one(tmp_path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    onnxruntime.InferenceSession(model_of(f"y = {LIKE}").SerializeToString(), options)
    with pytest.raises(ValueError, match=r"\.ort format; pass the \.onnx model"):
        ort.model_keys(tmp_path / "model.ort")


def nested_calls(depth, wrap="z = {}"):
    calls = [*(f"local.F{i}(x, yes)" for i in range(1, depth)), LIKE]
    functions = [f"F{i} (x, yes) => (z) {{ {wrap.format(call)} }}" for i, call in enumerate(calls)]
    return model_of("y = local.F0(x, yes)", functions=functions)


@needs_linux_runtime
def test_functions_nest_as_deep_as_in_the_runtime():
    assert_reproduces(nested_calls(100), [("y", ort.uniform_like)], optimized=True)
    with pytest.raises(Exception, match="maximum supported depth of 100"):
        session(nested_calls(101))
    for depth in 101, 1200:
        with pytest.raises(ValueError, match="function calls more than 100 deep"):
            ort.model_keys(nested_calls(depth), GLOBAL_SEED)


def test_subgraphs_nest_to_a_stated_limit():
    body = "v0 = CALL"
    for level in range(3):
        body = f"v{level + 1} = {branch('yes', body, f'v{level}')}"
    wrap = f"{body} z = Neg(v3)".replace("{", "{{").replace("}", "}}").replace("CALL", "{}")
    assert len(ort.model_keys(nested_calls(66, wrap), GLOBAL_SEED)) == 1
    with pytest.raises(ValueError, match="subgraphs more than 200 deep"):
        ort.model_keys(nested_calls(67, wrap), GLOBAL_SEED)
