"""A model as nodes and values that are linked to each other, through calls and subgraphs too."""

import collections
import contextlib
import dataclasses
import graphlib
import math
from collections.abc import Iterable, Mapping

import onnx

_STANDARD_DOMAINS = ("", "ai.onnx")
_MOST_NESTED_CALLS = 100  # the runtime's own limit
_MOST_NESTED_GRAPHS = 200  # keeps the reader within Python's limit on recursion
_INFERENCE_ERRORS = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError)
_LONGEST_SHAPE = 16  # longer constants are weights, which decide no type


@dataclasses.dataclass(eq=False, repr=False)
class Value:
    """An input, a constant or a node's output."""

    type: onnx.TypeProto = dataclasses.field(default_factory=onnx.TypeProto)
    constant: onnx.TensorProto | None = None
    producer: "Node | None" = None
    consumers: "list[Node]" = dataclasses.field(default_factory=list)
    is_input: bool = False
    is_output: bool = False
    """Whether it is a result of its graph."""

    @property
    def dtype(self) -> int:
        """0 if it is not known."""
        return self.type.tensor_type.elem_type

    @property
    def is_matrix(self) -> bool:
        return len(self.type.tensor_type.shape.dim) == 2

    def set_constant(self, tensor: onnx.TensorProto) -> None:
        self.constant = tensor
        self.type = onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims)


@dataclasses.dataclass(eq=False, repr=False)
class Node:
    """An operator or a call. An input or output that is left out is None."""

    op_type: str
    """With its domain in front, unless that is the standard one."""
    name: str
    """The name of its first output, as `model_keys` spells it."""
    graph: "Graph"
    attributes: Mapping[str, onnx.AttributeProto]
    inputs: list[Value | None]
    outputs: list[Value | None]
    body: "list[Node] | None" = None
    """The nodes of the function, if this is a call of one of the model's own."""
    subgraphs: "list[Graph]" = dataclasses.field(default_factory=list)

    def input(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def output(self, position: int) -> Value | None:
        return self.outputs[position] if position < len(self.outputs) else None


@dataclasses.dataclass(eq=False, repr=False)
class Graph:
    """The main graph or a subgraph."""

    owner: Node | None
    path: str
    nodes: list[Node] = dataclasses.field(default_factory=list)
    """In file order, without `Constant` nodes, which the runtime turns into weights."""
    outputs: list[Value] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class _Scope:
    """What the names stand for in one graph or one call of a function."""

    graph: Graph
    values: collections.ChainMap[str, Value]
    arguments: Mapping[str, onnx.AttributeProto] = dataclasses.field(default_factory=dict)
    results: Mapping[str, str] = dataclasses.field(default_factory=dict)  # the caller's names
    omitted: frozenset[str] = frozenset()
    prefix: str = ""
    callers: tuple[onnx.FunctionProto, ...] = ()
    enclosing_graphs: int = 0

    def value(self, name: str) -> Value | None:
        return self.values.setdefault(name, Value()) if name and name not in self.omitted else None

    def outer_name(self, name: str) -> str:
        return self.results.get(name, self.prefix + name)

    def attributes(self, node: onnx.NodeProto) -> dict[str, onnx.AttributeProto]:
        """The node's attributes, with references to the function's own resolved."""
        return {
            given.name: self.arguments[given.ref_attr_name] if given.ref_attr_name else given
            for given in node.attribute
            if not given.ref_attr_name or given.ref_attr_name in self.arguments
        }


class Model:
    """The links of a `ModelProto`, and the types of its values."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self._functions = {(f.domain, f.name, f.overload): f for f in proto.functions}
        self.has_functions = bool(self._functions)
        versions = (each.version for each in proto.opset_import if each.domain in _STANDARD_DOMAINS)
        self.opset = max(versions, default=0)
        self._needs: dict[Node, list[Value]] = {}
        self.main = Graph(None, "")
        self._read_graph(proto.graph, _Scope(self.main, collections.ChainMap()))
        self.operators = self._sorted_operators()
        """All nodes but calls, each after those that it needs."""
        for node in self.operators:
            self._infer_types(node)

    def schema(self, node: Node) -> onnx.defs.OpSchema | None:
        """The definition of a standard operator at the model's opset."""
        if not onnx.defs.has(node.op_type, self.opset):
            return None
        return onnx.defs.get_schema(node.op_type, self.opset)

    def _read_graph(self, proto: onnx.GraphProto, scope: _Scope) -> None:
        if scope.enclosing_graphs > _MOST_NESTED_GRAPHS:
            raise ValueError(
                f"model nests subgraphs more than {_MOST_NESTED_GRAPHS} deep, the limit"
            )
        values = scope.values.maps[0]
        for weight in proto.initializer:
            values.setdefault(weight.name, Value()).set_constant(weight)
        for each in proto.input:
            # A weight that is also an input may or may not count as a constant.
            is_input = each.name not in values
            values[each.name] = Value(each.type, is_input=is_input)
        scope.graph.nodes = self._read_nodes(proto.node, scope)
        scope.graph.outputs = present(scope.value(each.name) for each in proto.output)
        for value in scope.graph.outputs:
            value.is_output = True

    def _read_nodes(self, protos: Iterable[onnx.NodeProto], scope: _Scope) -> list[Node]:
        # A file may list a node before those that it needs.
        for name in (name for proto in protos for name in proto.output):
            scope.values.maps[0].setdefault(name, Value())
        nodes = []
        for proto in protos:
            is_standard = proto.domain in _STANDARD_DOMAINS
            node = Node(
                proto.op_type if is_standard else f"{proto.domain}.{proto.op_type}",
                scope.outer_name(next(filter(None, proto.output), "")),
                scope.graph,
                scope.attributes(proto),
                [scope.value(name) for name in proto.input],
                [scope.value(name) for name in proto.output],
            )
            function = self._functions.get((proto.domain, proto.op_type, proto.overload))
            if function is not None:
                node.body = self._read_nodes(function.node, _call(function, proto, node, scope))
            elif node.op_type == "Constant":
                _set_constant(node)
                continue
            else:
                self._link(node, scope)
            nodes.append(node)
        return nodes

    def _link(self, node: Node, scope: _Scope) -> None:
        self._needs[node] = present(node.inputs)
        for value in present(node.inputs):
            value.consumers.append(node)
        for value in present(node.outputs):
            value.producer = node
        for label, attribute in node.attributes.items():
            if attribute.HasField("g"):
                graph = Graph(node, f"{scope.graph.path}{node.name}/{label}/")
                inner = dataclasses.replace(
                    scope,
                    graph=graph,
                    values=scope.values.new_child(),
                    enclosing_graphs=scope.enclosing_graphs + 1,
                )
                self._read_graph(attribute.g, inner)
                node.subgraphs.append(graph)
                self._needs[node] += graph.outputs

    def _sorted_operators(self) -> list[Node]:
        earlier = {
            node: [value.producer for value in values if value.producer]
            for node, values in self._needs.items()
        }
        try:
            return list(graphlib.TopologicalSorter(earlier).static_order())
        except graphlib.CycleError as error:
            name = error.args[1][0].name
            raise ValueError(f"model is not valid: {name!r} depends on itself") from None

    def _infer_types(self, node: Node) -> None:
        """Node by node: `infer_shapes` would copy all weights, and skips functions."""
        if node.subgraphs:
            results = reversed(node.subgraphs[0].outputs)
            for value, result in zip(reversed(node.outputs), results, strict=False):
                if value and result.dtype:
                    value.type = onnx.helper.make_tensor_type_proto(result.dtype, None)
        elif schema := self.schema(node):
            names = {value: f"v{i}" for i, value in enumerate(present(node.inputs + node.outputs))}
            proto = onnx.NodeProto(op_type=node.op_type)
            proto.input.extend(names[value] if value else "" for value in node.inputs)
            proto.output.extend(names[value] if value else "" for value in node.outputs)
            for label, attribute in node.attributes.items():
                proto.attribute.add().CopyFrom(attribute)
                proto.attribute[-1].name = label
            types = {names[value]: value.type for value in present(node.inputs)}
            shapes = {
                names[value]: value.constant
                for value in present(node.inputs)
                if value.constant and math.prod(value.constant.dims) <= _LONGEST_SHAPE
            }
            # A type that stays unknown only makes the answers about the node more careful.
            with contextlib.suppress(*_INFERENCE_ERRORS):
                found = onnx.shape_inference.infer_node_outputs(schema, proto, types, shapes)
                for value in present(node.outputs):
                    value.type = found.get(names[value], value.type)


def present(values: Iterable[Value | None]) -> list[Value]:
    return [value for value in values if value]


def _set_constant(node: Node) -> None:
    kinds = {"value_float": onnx.TensorProto.FLOAT, "value_int": onnx.TensorProto.INT64}
    for value in present(node.outputs):
        for label, attribute in node.attributes.items():
            if label == "value":
                value.set_constant(attribute.t)
            elif dtype := kinds.get(label.removesuffix("s")):
                given = onnx.helper.get_attribute_value(attribute)
                shape, numbers = ([len(given)], given) if label.endswith("s") else ([], [given])
                value.set_constant(onnx.helper.make_tensor("", dtype, shape, numbers))


def _call(
    function: onnx.FunctionProto, proto: onnx.NodeProto, node: Node, caller: _Scope
) -> _Scope:
    """The scope inside one call of a function."""
    if any(function is active for active in caller.callers):
        raise ValueError(f"model is not valid: its function {function.name!r} calls itself")
    if len(caller.callers) == _MOST_NESTED_CALLS:
        raise ValueError(
            f"model nests function calls more than {_MOST_NESTED_CALLS} deep, which is ONNX "
            "Runtime's limit too; inline some of its functions"
        )
    passed = [
        *zip(function.input, node.inputs, strict=False),
        *zip(function.output, node.outputs, strict=False),
    ]
    values = {name: value for name, value in passed if value}
    outputs = zip(function.output, proto.output, strict=False)
    return _Scope(
        caller.graph,
        collections.ChainMap(values),
        arguments={each.name: each for each in function.attribute_proto} | dict(node.attributes),
        results={inner: caller.outer_name(outer) for inner, outer in outputs if outer},
        omitted=frozenset(function.input) - values.keys(),
        prefix=f"{node.name}/",
        callers=(*caller.callers, function),
        enclosing_graphs=caller.enclosing_graphs,
    )
