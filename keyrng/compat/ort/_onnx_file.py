"""Reads a model in any of the forms that `onnx.save` writes."""

import contextlib
import os
from pathlib import Path

try:
    import onnx
    from google.protobuf import json_format, message, text_format
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ort.model_keys needs the onnx package: pip install 'keyrng[onnx]'", name="onnx"
    ) from error

_READERS = (
    onnx.ModelProto.FromString,
    lambda content: json_format.Parse(content, onnx.ModelProto()),
    lambda content: text_format.Parse(content, onnx.ModelProto()),
    lambda content: onnx.parser.parse_model(content.decode()),
)
_OTHER_FORM = (
    message.DecodeError,
    json_format.ParseError,
    text_format.ParseError,
    onnx.parser.ParseError,
    UnicodeDecodeError,
)


def load(model: "str | os.PathLike[str] | onnx.ModelProto") -> onnx.ModelProto:
    """Take a `ModelProto`, or read one from a path without its external data."""
    if isinstance(model, str | os.PathLike):
        return _read(os.fspath(model))
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"model must be a path or an onnx.ModelProto, got {type(model).__name__}")
    if not model.HasField("graph"):
        raise ValueError("model given is not an ONNX model: it has no graph")
    return model


def _read(path: str) -> onnx.ModelProto:
    content = Path(path).read_bytes()
    if content[4:8] == b"ORTM":
        raise ValueError(
            f"model {path!r} is in ONNX Runtime's own .ort format; pass the .onnx model that it "
            "was converted from"
        )
    # The content decides, since `onnx.save` writes any form under any name.
    for reader in _READERS:
        with contextlib.suppress(*_OTHER_FORM):
            model = reader(content)
            if model.HasField("graph"):
                return model
    raise ValueError(f"model {path!r} is not an ONNX file, or is cut short")
