"""The seeded random numbers of PyTorch 2.13, on the CPU and on CUDA.

A key stands for one `torch.Generator`. Each function returns its result and the key for the next
draw of any kind, so make the calls in the order in which the PyTorch program makes them.
"""

from keyrng.compat.pytorch._floats import exponential, normal, rand, randn, trunc_normal, uniform
from keyrng.compat.pytorch._keys import Key, key, key_from_state, state
from keyrng.compat.pytorch._picks import (
    bernoulli,
    dropout,
    loader_order,
    multinomial,
    randint,
    randperm,
)

__all__ = [
    "Key",
    "bernoulli",
    "dropout",
    "exponential",
    "key",
    "key_from_state",
    "loader_order",
    "multinomial",
    "normal",
    "rand",
    "randint",
    "randn",
    "randperm",
    "state",
    "trunc_normal",
    "uniform",
]

# Pickles name this package, which leaves the files behind it free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
