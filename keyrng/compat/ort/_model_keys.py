"""The keys of all the random nodes in a model."""

import os
import warnings
from typing import TYPE_CHECKING

from jax.typing import ArrayLike

from keyrng._src.arguments import require_choice
from keyrng.compat._inputs import (
    Seed,
    as_seed,
)
from keyrng.compat.ort._keys import Key, key
from keyrng.compat.ort._stdlib import LIBRARIES, LINUX

if TYPE_CHECKING:
    import onnx

    from keyrng.compat.ort._onnx_numbering import RandomNode


def model_keys(
    model: "str | os.PathLike[str] | onnx.ModelProto",
    global_seed: ArrayLike | Seed | None = None,
    *,
    stdlib: str = LINUX,
    optimized: bool = True,
    skip_unknown: bool = False,
) -> dict[str, Key | Seed]:
    """Find the key of every random node in a model, for the CPU provider.

    Subgraphs and functions are searched too; external weights are never read. A `Dropout` node
    that may train gets the seed to give to `dropout`. One that the optimiser removes drops nothing,
    and gets no entry. This needs the `onnx` package.

    Args:
        model: The path of a file in any form that `onnx.save` writes, or a `ModelProto`.
        global_seed: The value given to `onnxruntime.set_seed` before the session was made. Nodes
            without a `seed` attribute need it.
        stdlib: As for `key`.
        optimized: Whether the session optimises the graph, as it does by default. Pass `False`
            for `ORT_DISABLE_ALL`, under which every node stays and more can be numbered.
        skip_unknown: Leave out the nodes whose stream cannot be known, instead of raising.

    Returns:
        The keys and seeds, by the name of each node's output.

    Raises:
        ValueError: If a node's stream cannot be known. The message names each such node and why.

    Examples:
        >>> import onnx
        >>> from keyrng.compat import ort
        >>> model = onnx.parser.parse_model(
        ...     '<ir_version: 9, opset_import: ["": 17]> g (float[3] x) => (float[3] noise) '
        ...     "{ noise = RandomNormalLike<seed = 42.0>(x) }"
        ... )
        >>> print(ort.normal(ort.model_keys(model)["noise"], 3)[0])
        [-0.90124804  0.8964087  -1.2027136 ]
    """
    from keyrng.compat.ort import _onnx_file, _onnx_numbering  # these import the optional `onnx`

    require_choice(stdlib, "stdlib", tuple(LIBRARIES))
    if global_seed is not None:
        global_seed = as_seed(global_seed, "global_seed")
    nodes = _onnx_numbering.random_nodes(_onnx_file.load(model), optimized)
    if unloadable := [name for name, node in nodes.items() if not node.has_kernel]:
        warnings.warn(
            "ONNX Runtime 1.32's CPU provider cannot load this model: from opset 22 on it has no "
            f"kernel for the random nodes {unloadable}. These keys are for the same model exported "
            "at opset 21 or lower",
            stacklevel=2,
        )
    keys: dict[str, Key | Seed] = {}
    unknown = []
    for name, node in nodes.items():
        try:
            keys[name] = _node_key(node, global_seed, stdlib)
        except ValueError as reason:
            unknown.append(f"\n  {name!r} ({node.op_type}): {reason}")
    if unknown and not skip_unknown:
        raise ValueError(
            "cannot know the stream of these nodes (skip_unknown=True leaves them out):"
            f"{''.join(unknown)}"
        )
    return keys


def _node_key(node: "RandomNode", global_seed: Seed | None, stdlib: str) -> Key | Seed:
    if node.obstacle:
        raise ValueError(node.obstacle)
    if node.op_type == "Dropout":
        if stdlib != LINUX:
            raise ValueError(f"how Dropout is seeded is only established for {LINUX}")
        return as_seed(node.seed, "seed")
    if node.seed is not None:
        return key(node.seed, stdlib=stdlib)
    if global_seed is None:
        raise ValueError(
            "it has no seed attribute; call onnxruntime.set_seed before making the session, "
            "and pass the same value as global_seed"
        )
    return key(global_seed=global_seed, node_index=node.index, stdlib=stdlib)
