"""The random streams of other runtimes, bit for bit: one module per runtime."""

from keyrng.compat import burn, knok, migraphx, numpy, ort, pytorch, rlx
from keyrng.compat._inputs import Seed

__all__ = ["Seed", "burn", "knok", "migraphx", "numpy", "ort", "pytorch", "rlx"]
