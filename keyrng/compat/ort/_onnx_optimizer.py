"""What ONNX Runtime's default optimiser surely does to a graph, and what it may do.

Only its first level matters: the later ones come after every random node has its index.
"""

import enum
import functools
import itertools
from collections.abc import Iterator

import numpy as np
import onnx

from keyrng.compat.ort._onnx_graph import Graph, Model, Node, Value, present
from keyrng.compat.ort._onnx_kernels import ENGINE_OWNERS, expansion_size

# Of these operators, only so many inputs matter for more than their shape or dtype.
_DECIDING_INPUTS = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1}
_HALVES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16, onnx.TensorProto.UNDEFINED)
_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")
_MOVABLE = ("Transpose", *_QUANTIZERS)
# These may turn out to do nothing, or be absorbed by a neighbour.
_REMOVABLE = ("Identity", "Cast", "CastLike", "Dropout", "Expand", "Slice", "Pad", "Not")
_NEUTRAL_OPERAND = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze")
# A producer and a consumer with which a pattern starts that is replaced by new nodes.
_FUSIONS = {
    ("MatMul", "Add"),
    ("MatMul", "BatchNormalization"),
    ("Reshape", "BatchNormalization"),
    ("Gemm", "Sum"),
    ("ReduceMean", "Sub"),
    ("Slice", "Concat"),
    *itertools.product(_RESHAPES, repeat=2),
}
_FIRST_OPSET_WITH_GELU = 20
_SLICES_OF_SPACE_TO_DEPTH = 4
_DEEPEST_COMPARISON = 40  # keeps `_may_equal` within Python's limit on recursion


class Fate(enum.Enum):
    KEPT = enum.auto()
    REMOVED = enum.auto()
    UNKNOWN = enum.auto()


class Optimizer:
    """Answers for one model. Where a rule may or may not apply, the answer says so."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._varying: set[Value] = set()  # surely never folded to constants
        self._folded: set[Value] = set()  # surely folded
        self._needed: set[Value] = set()  # surely computed, since a result depends on them
        for node in model.operators:
            self._follow_forwards(node)
        self._needed.update(model.main.outputs)
        for node in reversed(model.operators):
            self._follow_backwards(node)
        self._may_equal = functools.cache(self._compare)
        self.nodes_added_at = functools.cache(self._count_added)

    def may_inline(self, node: Node) -> bool:
        """Whether this is an `If` that may be replaced by the nodes of one branch."""
        return node.op_type == "If" and not self._varies(node.input(0))

    def inlined_around(self, graph: Graph) -> Node | None:
        """The nearest `If` around a graph that may be replaced by a branch."""
        while graph.owner and not self.may_inline(graph.owner):
            graph = graph.owner.graph
        return graph.owner

    def _count_added(self, node: Node) -> int | None:
        """How many new nodes come from a pattern at this one, if that is known."""
        if node.op_type in _MOVABLE or self.may_inline(node) or not self._model.schema(node):
            return None
        if node.op_type == "Erf" and self._model.opset >= _FIRST_OPSET_WITH_GELU:
            return None
        if self._becomes_gemm(node):
            return 1
        sources = (source for value in present(node.inputs) for source in self._sources(value))
        producers = {
            "Gemm" if self._becomes_gemm(source.producer) else source.producer.op_type
            for source in sources
            if source.producer
        }
        if node.op_type == "Concat" and len(node.inputs) != _SLICES_OF_SPACE_TO_DEPTH:
            return 0
        return None if any((each, node.op_type) in _FUSIONS for each in producers) else 0

    def may_drop(self, node: Node) -> bool:
        """Whether the node may go with its consumers, as when only its shape is used."""
        outputs = present(node.outputs)
        return self._needed.isdisjoint(outputs) and any(value.consumers for value in outputs)

    def may_merge(self, node: Node, other: Node) -> bool:
        """Whether one may serve for both. The optimiser takes `Bernoulli` for deterministic."""
        are_results = all(value.is_output for value in present(node.outputs + other.outputs))
        return (
            node is not other
            and not are_results
            and node.attributes.get("seed") == other.attributes.get("seed")
            and self._may_compute_alike(node, other, _DEEPEST_COMPARISON)
        )

    def fate_of_dropout(self, node: Node) -> Fate:
        """Training or not, it goes if its mask is unused and just one input comes from a node."""
        outputs, mask = present(node.outputs), node.output(1)
        if mask in self._needed:
            return Fate.KEPT
        # Once a branch is inlined, its inputs come from nodes and its results are ordinary values.
        kept = Fate.UNKNOWN if self.inlined_around(node.graph) else Fate.KEPT
        if any(value.is_output for value in outputs):
            return kept
        edges = {value: self._has_edge(value, node.graph) for value in present(node.inputs)}
        computed = [value for value, edge in edges.items() if edge is not False]
        lasting = [value for value in computed if edges[value] and self._lasts(value)]
        if not computed or len(lasting) > 1:
            return kept
        data = node.inputs[0]
        if data is None or not edges[data] or (mask and mask.consumers):
            return Fate.UNKNOWN
        if computed == [data]:
            return Fate.REMOVED
        # It has to wait for constant folding, and may become a result of the graph meanwhile.
        waits = lasting == [data] and self._folded.issuperset(computed[1:])
        results = (source for value in node.graph.outputs for source in self._sources(value))
        return Fate.REMOVED if waits and set(outputs).isdisjoint(results) else Fate.UNKNOWN

    def _becomes_gemm(self, add: Node) -> bool:
        """Whether this surely ends a dense layer on a float32 matrix, which is fused."""
        if add.op_type != "Add" or len(operands := present(add.inputs)) != 2:
            return False
        product, bias = sorted(operands, key=lambda value: value.constant is not None)
        matmul = product.producer
        if not matmul or matmul.op_type != "MatMul" or len(present(matmul.inputs)) != 2:
            return False
        data, weight = present(matmul.inputs)
        alike = (node for node in add.graph.nodes if node.op_type == "MatMul")
        return (
            matmul.graph is add.graph
            and product.consumers == [add]
            and not product.is_output
            and add.outputs[0] in self._needed
            and self._varies(data)
            and data.is_matrix
            and weight.is_matrix
            and data.dtype == onnx.TensorProto.FLOAT
            and weight.constant is not None
            and bias.constant is not None
            and bias.constant.dims[:] == weight.constant.dims[1:]
            and (bias.constant.dims[0] > 1 or not self._may_be_all(bias, 0))
            and not any(self.may_merge(matmul, other) for other in alike)
        )

    def _varies(self, value: Value | None) -> bool:
        return value is not None and (value.is_input or value in self._varying)

    def _follow_forwards(self, node: Node) -> None:
        inputs, outputs = present(node.inputs), present(node.outputs)
        deciding = 1 if node.op_type == "Dropout" else _DECIDING_INPUTS.get(node.op_type)
        if node.op_type in ENGINE_OWNERS or any(map(self._varies, node.inputs[:deciding])):
            self._varying.update(outputs)
        elif (
            all(value.constant is not None or value in self._folded for value in inputs)
            and node.op_type not in ("Dropout", *_QUANTIZERS)
            and not node.subgraphs
            and expansion_size(node, self._model) == 0
            and (node.op_type == "Cast" or all(value.dtype not in _HALVES for value in inputs))
        ):
            self._folded.update(outputs)

    def _follow_backwards(self, node: Node) -> None:
        if self._needed.isdisjoint(present(node.outputs)) or self.may_inline(node):
            return
        deciding = 1 if node.op_type == "Dropout" else _DECIDING_INPUTS.get(node.op_type)
        self._needed.update(present(node.inputs[:deciding]))
        self._needed.update(value for graph in node.subgraphs for value in graph.outputs)

    def _has_edge(self, value: Value | None, graph: Graph) -> bool | None:
        """Whether a node of the graph gives the value, once those that do nothing are gone."""
        is_sure = True
        while value and value.producer and value.producer.graph is graph:
            is_idle = self._is_idle(value.producer)
            if is_idle is False:
                return True
            is_sure, value = is_sure and bool(is_idle), value.producer.input(0)
        return False if is_sure else None

    def _is_idle(self, node: Node) -> bool | None:
        """Whether the node is removed at once, even if no node gives its input."""
        source, result, mask = node.input(0), node.output(0), node.output(1)
        if not source or not result or any(value.is_output for value in present(node.outputs)):
            return False
        if node.op_type == "Cast" or (node.op_type == "CastLike" and self._model.has_functions):
            return source.dtype == result.dtype if source.dtype and result.dtype else None
        if len(present(node.inputs)) > 1:
            return False
        if node.op_type == "Unsqueeze" and not self._varies(source):
            return None
        return node.op_type in ("Identity", "Dropout") and not (mask and mask.consumers)

    def _lasts(self, value: Value) -> bool:
        """Whether its edge outlasts folding, and transposes or quantisations that cancel."""
        producers = (source.producer for source in self._sources(value) if source.producer)
        return self._varies(value) and all(node.op_type not in _MOVABLE for node in producers)

    def _sources(self, value: Value) -> Iterator[Value]:
        """The value, and those that may take its place when nodes are removed."""
        pending, seen = [value], {value}
        while pending:
            value = pending.pop()
            yield value
            if value.producer:
                found = set(self._passed_on(value.producer)) - seen
                pending += found
                seen |= found

    def _passed_on(self, node: Node) -> list[Value]:
        inputs, result = present(node.inputs), node.output(0)
        if not inputs or not result:
            return []
        if node.op_type in _NEUTRAL_OPERAND and len(inputs) == 2:
            neutral = _NEUTRAL_OPERAND[node.op_type]
            return [a for a, b in (inputs, inputs[::-1]) if self._may_be_all(b, neutral)]
        if node.op_type == "Relu":
            absorbers = ("Clip", *_REMOVABLE, *_NEUTRAL_OPERAND)
            return inputs if all(user.op_type in absorbers for user in result.consumers) else []
        if node.op_type == "Cast" and 0 != inputs[0].dtype != result.dtype != 0:
            return []
        return inputs[:1] if node.op_type in _REMOVABLE else []

    def _may_be_all(self, value: Value, number: int) -> bool:
        array = as_array(value)
        return not self._varies(value) and (array is None or bool(np.all(array == number)))

    def _compare(self, a: Value, b: Value, depth: int) -> bool:
        """Whether the two may end up as one value."""
        for x, y in itertools.product(self._sources(a), self._sources(b)):
            if x is y:
                return True
            if not self._varies(x) and not self._varies(y):
                arrays = as_array(x), as_array(y)
                if (
                    arrays[0] is None
                    or arrays[1] is None
                    or arrays[0].tobytes() == arrays[1].tobytes()
                ):
                    return True
            elif (
                x.producer and y.producer and self._may_compute_alike(x.producer, y.producer, depth)
            ):
                return True
        return False

    def _may_compute_alike(self, node: Node, other: Node, depth: int) -> bool:
        op_types = {node.op_type, other.op_type}
        if node is other or op_types & ENGINE_OWNERS - {"Bernoulli"}:
            return False
        if len(op_types) > 1 and op_types != {"Mul", "Div"}:
            return False
        # Fusions reorder the operands of a few operators, and rewrite the later ones of others.
        inputs = present(node.inputs[: 1 if node.op_type in ("Clip", "Conv") else None])
        return depth == 0 or all(
            any(self._may_equal(a, b, depth - 1) for b in present(other.inputs)) for a in inputs
        )


def as_array(value: Value) -> np.ndarray | None:
    """The numbers of a constant, unless they lie in another file."""
    if value.constant is None or value.constant.data_location == onnx.TensorProto.EXTERNAL:
        return None
    return onnx.numpy_helper.to_array(value.constant)
