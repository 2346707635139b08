"""The random operators of ONNX Runtime's CPU and CUDA providers.

A key stands for one node's engine. Each operator returns its output and the key for that node's
next run; the key it was given is unchanged.
"""

from keyrng.compat.ort._keys import Key, key
from keyrng.compat.ort._model_keys import model_keys
from keyrng.compat.ort._operators import (
    bernoulli,
    dropout,
    multinomial,
    normal,
    normal_like,
    uniform,
    uniform_like,
)

__all__ = [
    "Key",
    "bernoulli",
    "dropout",
    "key",
    "model_keys",
    "multinomial",
    "normal",
    "normal_like",
    "uniform",
    "uniform_like",
]

# Pickles name this package, which leaves the files behind it free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
