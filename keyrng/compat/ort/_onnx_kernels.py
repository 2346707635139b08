"""Which operators the CPU provider replaces by their function bodies, for want of a kernel."""

from onnx import TensorProto

from keyrng.compat.ort._onnx_graph import Model, Node

ENGINE_OWNERS = frozenset(
    {"RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike"}
    | {"Multinomial", "Bernoulli"}
)
FIRST_OPSET_WITHOUT_RANDOM_KERNELS = 22

_SINGLE = {TensorProto.FLOAT}
_FLOATS = {TensorProto.FLOAT, TensorProto.DOUBLE}
_INTEGERS = {TensorProto.INT32, TensorProto.INT64}
KERNEL_DTYPES = {
    **dict.fromkeys(("Celu", "Elu", "Gelu", "HardSigmoid", "LeakyRelu", "PRelu", "Selu"), _SINGLE),
    **dict.fromkeys(("Softplus", "Softsign", "ThresholdedRelu"), _SINGLE),
    **dict.fromkeys(("DynamicQuantizeLinear", "MeanVarianceNormalization"), _SINGLE),
    **dict.fromkeys(("AffineGrid", "LayerNormalization", "LogSoftmax", "Relu", "Softmax"), _FLOATS),
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow"), _INTEGERS),
    **dict.fromkeys(
        (
            *("Clip", "GreaterOrEqual", "LessOrEqual", "Range", "Shrink"),
            *("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare"),
        ),
        _FLOATS | _INTEGERS,
    ),
}
"""The operators that have a body, and a kernel too if their first input has one of these dtypes."""

_BODY_SIZES = {"Bernoulli": 3, "CastLike": 1}
# In other dtypes, the nodes of these bodies are expanded in their turn.
_FLOAT32_BODY_SIZES = {"HardSwish": 2, "Mish": 3}


def expansion_size(node: Node, model: Model) -> int | None:
    """How many nodes take this one's place: 0 if it stays, and None if that is not known."""
    schema = model.schema(node)
    if schema is None:
        return None
    if not (schema.has_function or schema.has_context_dependent_function):  # type: ignore[attr-defined]
        return 0
    first = node.input(0)
    dtype = first.dtype if first else TensorProto.UNDEFINED
    if dtype in KERNEL_DTYPES.get(node.op_type, ()):
        return 0
    return (_BODY_SIZES | (_FLOAT32_BODY_SIZES if dtype in _SINGLE else {})).get(node.op_type)
