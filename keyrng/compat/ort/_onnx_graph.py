"""Finds a model's random nodes, and the index that ONNX Runtime gives each.

The rules, all checked against the runtime in `tests/compat/test_model_keys.py`:

- Each graph, a subgraph too, numbers its nodes from 0 in file order, skipping `Constant` nodes.
- Optimisation never renumbers a node that stays in its graph, and never reuses an index.
- A call is replaced by the nodes of its function, which take the graph's next free indices.
  `Bernoulli` is such a call. So is any other operator that has a function body and no kernel.
- Calls are expanded in the order of their indices: before optimisation if the model defines
  functions of its own, and otherwise after it. Until then the optimiser takes `Bernoulli` for a
  deterministic operator, and merges two that have the same input.
"""

import collections
import dataclasses
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

try:
    import onnx
    from google.protobuf.message import DecodeError
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ort.model_keys needs the onnx package: pip install 'keyrng[onnx]'", name="onnx"
    ) from error

_STANDARD_DOMAINS = ("", "ai.onnx")
_ENGINE_OWNERS = frozenset(
    {"RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike"}
    | {"Multinomial", "Bernoulli"}
)
_BERNOULLI_BODY_SIZE = 3  # RandomUniformLike, Greater, Cast
# The optimiser can fold these to constants once so many of their first inputs are constant.
_DECIDING_INPUTS = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1, "Dropout": 1}
_FIRST_OPSET_WITHOUT_KERNELS = 22
_MOST_NESTED_CALLS = 100  # the runtime's own limit
_MOST_NESTED_GRAPHS = 200  # keeps the search within Python's limit on recursion
_AVOID_OPTIMIZER = "give it a seed attribute, or use ORT_DISABLE_ALL and pass optimized=False"


@dataclasses.dataclass(frozen=True)
class RandomNode:
    """What decides a node's stream."""

    op_type: str
    seed: float | int | None
    index: int
    obstacle: str | None  # why the stream cannot be known, if so


def load(model: Any) -> onnx.ModelProto:
    """Take a `ModelProto`, or read one from a path without its external data."""
    if isinstance(model, str | os.PathLike):
        source = repr(os.fspath(model))
        with open(model, "rb") as file:
            if file.read(8)[4:] == b"ORTM":
                raise ValueError(
                    f"model {source} is in ONNX Runtime's own .ort format; pass the .onnx model "
                    "that it was converted from"
                )
        try:
            model = onnx.load(model, format="protobuf", load_external_data=False)
        except DecodeError as error:
            raise ValueError(f"model {source} is not an ONNX file, or is cut short") from error
    elif isinstance(model, onnx.ModelProto):
        source = "given"
    else:
        raise TypeError(f"model must be a path or an onnx.ModelProto, got {type(model).__name__}")
    if not model.HasField("graph"):
        raise ValueError(f"model {source} is not an ONNX model: it has no graph")
    return model


def random_nodes(model: onnx.ModelProto, optimized: bool) -> dict[str, RandomNode]:
    """The random nodes by output name; where sibling subgraphs share a name, by path."""
    found = list(_Search(model, optimized).graph(model.graph, _Scope(), path="", obstacle=None))
    uses = collections.Counter(name for name, _, _ in found)
    return {name if uses[name] == 1 else path + name: node for name, path, node in found}


def without_cpu_kernel(model: onnx.ModelProto, nodes: Mapping[str, RandomNode]) -> list[str]:
    """The names of the random nodes that the CPU provider cannot load at the model's opset."""
    versions = [opset.version for opset in model.opset_import if opset.domain in _STANDARD_DOMAINS]
    if max(versions, default=0) < _FIRST_OPSET_WITHOUT_KERNELS:
        return []
    return [name for name, node in nodes.items() if node.op_type in _ENGINE_OWNERS]


@dataclasses.dataclass(frozen=True)
class _Scope:
    """What is known of the names in one graph or one call of a function."""

    varying: set[str] = dataclasses.field(default_factory=set)  # surely not folded to constants
    false: set[str] = dataclasses.field(default_factory=set)  # constants that are False
    arguments: Mapping[str, onnx.AttributeProto] = dataclasses.field(default_factory=dict)
    results: Mapping[str, str] = dataclasses.field(default_factory=dict)  # the caller's names
    prefix: str = ""
    callers: tuple[onnx.FunctionProto, ...] = ()
    enclosing_graphs: int = 0

    def output_name(self, node: onnx.NodeProto) -> str:
        return self.outer_name(next(filter(None, node.output), ""))

    def outer_name(self, name: str) -> str:
        return self.results.get(name, self.prefix + name)

    def attributes(self, node: onnx.NodeProto) -> dict[str, onnx.AttributeProto]:
        """The node's attributes, with references to the function's own resolved."""
        return {
            given.name: self.arguments[given.ref_attr_name] if given.ref_attr_name else given
            for given in node.attribute
            if not given.ref_attr_name or given.ref_attr_name in self.arguments
        }


_Entry = tuple[onnx.NodeProto | None, _Scope, str | None]  # the last is why its index is unknown
_Found = tuple[str, str, RandomNode]  # the output name, the path of its subgraph, the node


class _Search:
    """A walk through a model that numbers nodes as the runtime does."""

    def __init__(self, model: onnx.ModelProto, optimized: bool) -> None:
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._optimized = optimized

    def graph(
        self, graph: onnx.GraphProto, outer: _Scope, path: str, obstacle: str | None
    ) -> Iterator[_Found]:
        """Search a graph. `obstacle` says why no index in it can be known, if so."""
        if outer.enclosing_graphs > _MOST_NESTED_GRAPHS:
            raise ValueError(
                f"model nests subgraphs more than {_MOST_NESTED_GRAPHS} deep, the limit"
            )
        inputs = {value.name for value in graph.input}
        weights = {tensor.name for tensor in graph.initializer}
        false = {tensor.name for tensor in graph.initializer if _is_false(tensor)}
        scope = dataclasses.replace(
            outer,
            varying=(outer.varying | inputs) - weights,
            false=(outer.false - weights | false) - inputs,
            enclosing_graphs=outer.enclosing_graphs + 1,
        )
        # Every node of the runtime's graph so far, by index. Expanding a call appends to it.
        numbered = self._entries(graph.node, scope, obstacle)
        next_obstacle = obstacle or self._unknown_changes(graph)
        for index, (node, scope, index_obstacle) in enumerate(numbered):
            if node is None:
                continue
            name = scope.output_name(node)
            function = self._function_of(node)
            if function is not None:
                numbered += self._entries(
                    function.node, _call(function, node, scope), next_obstacle
                )
            elif _is_standard(node, "Bernoulli"):
                yield name, path, _engine_owner(node, scope, len(numbered), next_obstacle)
                numbered += [(None, scope, None)] * _BERNOULLI_BODY_SIZE
            elif _owns_engine(node):
                yield name, path, _engine_owner(node, scope, index, index_obstacle)
            elif _is_standard(node, "Dropout"):
                if any(node.input[2:]) and node.input[2] not in scope.false:
                    yield name, path, _dropout(node, scope)
            else:
                next_obstacle = next_obstacle or _possible_expansion(node)
                inner_obstacle = obstacle or self._possible_folding(node, scope)
                for label, attribute in scope.attributes(node).items():
                    if attribute.HasField("g"):
                        inner_path = f"{path}{name}/{label}/"
                        yield from self.graph(attribute.g, scope, inner_path, inner_obstacle)

    def _function_of(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        return self._functions.get((node.domain, node.op_type, node.overload))

    def _entries(
        self, nodes: Sequence[onnx.NodeProto], scope: _Scope, obstacle: str | None
    ) -> list[_Entry]:
        self._learn(nodes, scope)
        return [(node, scope, obstacle) for node in nodes if not _is_standard(node, "Constant")]

    def _learn(self, nodes: Sequence[onnx.NodeProto], scope: _Scope) -> None:
        """Add to the scope which outputs of these nodes surely vary, and which are False."""
        for node in nodes:
            function = self._function_of(node)
            deciding_inputs = node.input[: _DECIDING_INPUTS.get(node.op_type)]
            if function is not None:
                body = _call(function, node, scope)
                self._learn(function.node, body)
                results = zip(function.output, node.output, strict=False)
                scope.varying.update(out for inner, out in results if out and inner in body.varying)
            elif _is_standard(node, "Constant"):
                value = scope.attributes(node).get("value")
                if value is not None and _is_false(value.t):
                    scope.false.update(node.output)
            elif _is_standard(node, "Identity") and scope.false.intersection(node.input):
                scope.false.update(node.output)
            elif _owns_engine(node) or scope.varying.intersection(deciding_inputs):
                scope.varying.update(filter(None, node.output))

    def _unknown_changes(self, graph: onnx.GraphProto) -> str | None:
        """Why the graph may have changed before its calls are expanded, if so."""
        if any(node.op_type == "DequantizeLinear" for node in graph.node):
            return (
                "it comes from a function, and its index depends on how many DequantizeLinear "
                "nodes the runtime duplicates; give it a seed attribute"
            )
        if not self._optimized or self._functions:
            return None
        if any(node.op_type not in {*_ENGINE_OWNERS, "Constant"} for node in graph.node):
            return f"it is numbered after any nodes that the optimiser adds; {_AVOID_OPTIMIZER}"
        flips = [set(node.output) for node in graph.node if node.op_type == "Bernoulli"]
        outputs = {value.name for value in graph.output}  # their nodes are never merged away
        if len(flips) > 1 and not all(flip <= outputs for flip in flips):
            return f"the optimiser may merge this graph's Bernoulli nodes; {_AVOID_OPTIMIZER}"
        return None

    def _possible_folding(self, node: onnx.NodeProto, scope: _Scope) -> str | None:
        is_foldable = _is_standard(node, "If") and not scope.varying.intersection(node.input)
        if self._optimized and is_foldable:
            return (
                f"the condition of the If node {scope.output_name(node)!r} may be constant, and "
                f"then the optimiser renumbers its branches; {_AVOID_OPTIMIZER}"
            )
        return None


def _call(function: onnx.FunctionProto, node: onnx.NodeProto, caller: _Scope) -> _Scope:
    """The scope inside one call of a function."""
    if any(function is active for active in caller.callers):
        raise ValueError(f"model is not valid: its function {function.name!r} calls itself")
    if len(caller.callers) == _MOST_NESTED_CALLS:
        raise ValueError(
            f"model nests function calls more than {_MOST_NESTED_CALLS} deep, which is ONNX "
            "Runtime's limit too; inline some of its functions"
        )
    inputs = list(zip(function.input, node.input, strict=False))
    outputs = zip(function.output, node.output, strict=False)
    omitted = set(function.input) - {inner for inner, outer in inputs if outer}
    return _Scope(
        varying={inner for inner, outer in inputs if outer in caller.varying},
        false={inner for inner, outer in inputs if outer in caller.false} | omitted,
        arguments={a.name: a for a in function.attribute_proto} | caller.attributes(node),
        results={inner: caller.outer_name(outer) for inner, outer in outputs if outer},
        prefix=f"{caller.output_name(node)}/",
        callers=(*caller.callers, function),
        enclosing_graphs=caller.enclosing_graphs,
    )


def _engine_owner(
    node: onnx.NodeProto, scope: _Scope, index: int, obstacle: str | None
) -> RandomNode:
    seed = _seed(node, scope, onnx.AttributeProto.FLOAT)
    return RandomNode(node.op_type, seed, index, obstacle if seed is None else None)


def _dropout(node: onnx.NodeProto, scope: _Scope) -> RandomNode:
    seed = _seed(node, scope, onnx.AttributeProto.INT)
    obstacle = (
        "Dropout nodes with no seed attribute share one count of runs across the process; "
        "call dropout(global_seed, x, ratio, run) with that count"
    )
    return RandomNode(node.op_type, seed, 0, obstacle if seed is None else None)


def _seed(node: onnx.NodeProto, scope: _Scope, kind: Any) -> float | int | None:
    attribute = scope.attributes(node).get("seed")
    if attribute is None:
        return None
    if attribute.type != kind:
        raise ValueError(
            f"model is not valid: the seed of {node.op_type} node {scope.output_name(node)!r} "
            f"must be of type {onnx.AttributeProto.AttributeType.Name(kind)}"
        )
    return onnx.helper.get_attribute_value(attribute)


def _possible_expansion(node: onnx.NodeProto) -> str | None:
    if node.domain in _STANDARD_DOMAINS and node.op_type in _operators_without_body():
        return None
    return (
        f"it comes from a function, and its index depends on whether the runtime has a kernel for "
        f"the {node.op_type} node before it; give it a seed attribute"
    )


@functools.cache
def _operators_without_body() -> set[str]:
    schemas: list[Any] = [s for s in onnx.defs.get_all_schemas_with_history() if not s.domain]
    with_body = {s.name for s in schemas if s.has_function or s.has_context_dependent_function}
    return {schema.name for schema in schemas} - with_body


def _is_standard(node: onnx.NodeProto, op_type: str) -> bool:
    return node.op_type == op_type and node.domain in _STANDARD_DOMAINS


def _owns_engine(node: onnx.NodeProto) -> bool:
    return node.op_type in _ENGINE_OWNERS and node.domain in _STANDARD_DOMAINS


def _is_false(tensor: onnx.TensorProto) -> bool:
    is_inline_flag = tensor.data_type == tensor.BOOL and tensor.data_location != tensor.EXTERNAL
    return is_inline_flag and not any(tensor.int32_data) and not any(tensor.raw_data)
