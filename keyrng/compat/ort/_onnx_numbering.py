"""Finds a model's random nodes, and the index that ONNX Runtime gives each.

The rules, all checked against the runtime in `tests/compat/`:

- Each graph, a subgraph too, numbers its nodes from 0 in file order, skipping `Constant` nodes.
- Optimisation never renumbers a node that stays in its graph, and never reuses an index.
- A call is replaced by the nodes of its function, which take the graph's next free indices.
  `Bernoulli` is such a call. So is any other operator that has a function body and no kernel.
- Calls are expanded in the order of their indices: before optimisation if the model defines
  functions of its own, and otherwise after it.
"""

import collections
import dataclasses
from collections.abc import Iterator

import onnx

from keyrng.compat.ort._onnx_graph import Graph, Model, Node
from keyrng.compat.ort._onnx_kernels import (
    ENGINE_OWNERS,
    FIRST_OPSET_WITHOUT_RANDOM_KERNELS,
    expansion_size,
)
from keyrng.compat.ort._onnx_optimizer import Fate, Optimizer, as_array

_WITHOUT_OPTIMIZER = "use ORT_DISABLE_ALL and pass optimized=False"
_AVOID_OPTIMIZER = f"give it a seed attribute, or {_WITHOUT_OPTIMIZER}"


@dataclasses.dataclass(frozen=True)
class RandomNode:
    """What decides a node's stream."""

    op_type: str
    seed: float | int | None
    index: int
    obstacle: str | None  # why the stream cannot be known, if so
    has_kernel: bool  # whether the CPU provider can load it at the model's opset


def random_nodes(proto: onnx.ModelProto, optimized: bool) -> dict[str, RandomNode]:
    """The nodes that draw, by output name; where sibling subgraphs share a name, by path."""
    model = Model(proto)
    found = list(_Numbering(model, Optimizer(model) if optimized else None).search(model.main))
    uses = collections.Counter(node.name for node, _ in found)
    return {
        node.name if uses[node.name] == 1 else node.graph.path + node.name: random
        for node, random in found
    }


@dataclasses.dataclass(frozen=True)
class _Numbering:
    """A walk through a model that numbers nodes as the runtime does."""

    model: Model
    optimizer: Optimizer | None

    def search(self, graph: Graph) -> Iterator[tuple[Node, RandomNode]]:
        moved = self._possible_move(graph)
        # The runtime's nodes so far by index, each with why that may be wrong. Calls append to it.
        numbered: list[tuple[Node | None, str | None]] = [(node, moved) for node in graph.nodes]
        shifted = moved or self._possible_duplicates(graph)
        for index, (node, obstacle) in enumerate(numbered):
            if node is None:
                continue
            if node.body is not None:
                numbered += [(inner, shifted) for inner in node.body]
                continue
            size = expansion_size(node, self.model)
            shifted = shifted or self._possible_shift(node, size)
            if node.op_type == "Bernoulli":
                added, obstacle = self._additions(graph)
                yield node, self._engine_owner(node, len(numbered) + added, shifted or obstacle)
            elif node.op_type in ENGINE_OWNERS:
                yield node, self._engine_owner(node, index, obstacle)
            elif node.op_type == "Dropout" and (dropout := self._dropout(node)):
                yield node, dropout
            numbered += [(None, None)] * (size or 0)
            for subgraph in node.subgraphs:
                yield from self.search(subgraph)

    @property
    def _before_expansion(self) -> Optimizer | None:
        """The optimiser, if it runs before calls are expanded."""
        return None if self.model.has_functions else self.optimizer

    def _possible_move(self, graph: Graph) -> str | None:
        if self.optimizer and (branching := self.optimizer.inlined_around(graph)):
            return (
                f"the condition of the If node {branching.name!r} may be constant, and then the "
                f"optimiser renumbers its branches; {_AVOID_OPTIMIZER}"
            )
        return None

    def _possible_duplicates(self, graph: Graph) -> str | None:
        if any(node.op_type == "DequantizeLinear" for node in graph.nodes):
            return (
                "it comes from a function, and its index depends on how many DequantizeLinear "
                "nodes the runtime duplicates; give it a seed attribute"
            )
        return None

    def _additions(self, graph: Graph) -> tuple[int, str | None]:
        """How many nodes the optimiser adds before calls expand, and why that may be wrong."""
        if not (optimizer := self._before_expansion):
            return 0, None
        added = 0
        for node in graph.nodes:
            if (count := optimizer.nodes_added_at(node)) is None:
                return 0, (
                    "it is numbered after any nodes that the optimiser adds, as it may at the "
                    f"{node.op_type} node {node.name!r}; {_AVOID_OPTIMIZER}"
                )
            added += count
        return added, None

    def _possible_shift(self, node: Node, size: int | None) -> str | None:
        """Why the node's expansion may take another number of indices than `size`, if so."""
        label = f"the {node.op_type} node {node.name!r}"
        if size is None:
            return (
                "it comes from a function, and its index depends on whether the runtime has a "
                f"kernel for {label} before it; give it a seed attribute"
            )
        if size and (optimizer := self._before_expansion):
            if optimizer.may_drop(node):
                return f"the optimiser may remove {label}; {_AVOID_OPTIMIZER}"
            alike = (other for other in node.graph.nodes if other.op_type == node.op_type)
            if twin := next((other for other in alike if optimizer.may_merge(node, other)), None):
                return f"the optimiser may merge {label} with {twin.name!r}; {_AVOID_OPTIMIZER}"
        return None

    def _engine_owner(self, node: Node, index: int, obstacle: str | None) -> RandomNode:
        seed = _seed(node, onnx.AttributeProto.FLOAT)
        has_kernel = self.model.opset < FIRST_OPSET_WITHOUT_RANDOM_KERNELS
        return RandomNode(node.op_type, seed, index, obstacle if seed is None else None, has_kernel)

    def _dropout(self, node: Node) -> RandomNode | None:
        """None if the node never draws."""
        fate = self.optimizer.fate_of_dropout(node) if self.optimizer else Fate.KEPT
        if fate is Fate.REMOVED or not _may_train(node):
            return None
        seed, obstacle = _seed(node, onnx.AttributeProto.INT), None
        if fate is Fate.UNKNOWN:
            obstacle = (
                "the optimiser may remove it, and then it drops nothing; make its mask an output "
                f"of the model, or {_WITHOUT_OPTIMIZER}"
            )
        elif seed is None:
            obstacle = (
                "Dropout nodes with no seed attribute share one count of runs across the process; "
                "call dropout(global_seed, x, ratio, run) with that count"
            )
        return RandomNode(node.op_type, seed, 0, obstacle, has_kernel=True)


def _may_train(dropout: Node) -> bool:
    mode = dropout.input(2)
    while mode and mode.producer and mode.producer.op_type == "Identity":
        mode = mode.producer.input(0)
    return mode is not None and ((flag := as_array(mode)) is None or bool(flag.any()))


def _seed(node: Node, kind: "onnx.AttributeProto.AttributeType") -> float | int | None:
    attribute = node.attributes.get("seed")
    if attribute is None:
        return None
    if attribute.type != kind:
        raise ValueError(
            f"model is not valid: the seed of {node.op_type} node {node.name!r} "
            f"must be of type {onnx.AttributeProto.AttributeType.Name(kind)}"
        )
    return onnx.helper.get_attribute_value(attribute)
