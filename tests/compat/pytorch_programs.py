"""Sequences of random calls, which run in `keyrng.compat.pytorch` and in PyTorch itself.

A step is (name, size, dtype, *parameters). With PyTorch installed,
`python -m tests.compat.pytorch_programs` records its answers to PROGRAMS in `vectors/`.
"""

import hashlib
import json
import pathlib
import platform

import jax.numpy as jnp
import numpy as np
import pytest

from keyrng.compat import pytorch

ANSWERS = pathlib.Path(__file__).parent / "vectors" / "pytorch_cpu.json"
FLOAT_NAMES = ("float32", "float64", "float16", "bfloat16")

needs_glibc = pytest.mark.skipif(
    (platform.libc_ver()[0], platform.machine()) != ("glibc", "x86_64"),
    reason="float64 functions come from the C library, and are established for glibc on x86-64",
)


def _program(dtype):
    return [
        *(("randn", size, dtype) for size in (3, 16, 0, 1, 47, 15, 40_003)),
        ("rand", 20_000, dtype),
        ("uniform", 999, dtype, -0.1, 0.3),
        *(("normal", size, dtype, 0.1, 0.7) for size in (5, 333)),
        *(("normal_of", 50, dtype, which) for which in ("mean", "std", "both")),
        ("exponential", 500, dtype, 0.3),
        ("bernoulli", 500, dtype, 0.3),
        ("bernoulli_of", 500, dtype),
        *(("dropout", 500, dtype, p) for p in (0.1, 0.0, 1.0)),
        ("trunc_normal", 3000, dtype, 0.1, 0.7, -0.3, 0.9),
        ("trunc_normal", 7, dtype, 0.0, 1.0, -0.5, 0.5),
        ("trunc_normal", 300, dtype, 0.1, 0.7, 0.9, 1.3),
        *(("multinomial", 700, dtype, count, False) for count in (1, 10, 200, 700)),
        ("multinomial", 700, dtype, 300, True),
    ]


PROGRAMS = {name: _program(name) for name in FLOAT_NAMES}
PROGRAMS["integers"] = [
    *(("randint", 300, "int32", -5, high) for high in (7, 2**28 - 6, 2**28 - 5, 2**31)),
    ("randint", 300, "int64", -(2**63), 2**63 - 1),
    *(("randperm", size, "int32") for size in (0, 1, 10, 300, 100_000)),
    *(("loader_order", size, "int32", own) for size in (1, 50) for own in (False, True)),
]
SEED = 2**40 + 2026


def data(shape, dtype, salt=0):
    """Input in [0, 1], with some zeros, from NumPy's frozen stream."""
    values = np.random.RandomState(salt).uniform(-0.05, 1, shape).clip(0)
    values[..., :1] += 0.01 * (values[..., :1] == 0)
    return values.astype(jnp.dtype(dtype))


def _moments(size, dtype, which):
    mean = 0.3 if which == "std" else data(size, dtype, 1)
    return mean, 0.7 if which == "mean" else data(size, dtype, 2)


def _signed_data(size, dtype):
    return data(size, dtype, 1) - data(size, dtype, 2)


def ours(key, name, size, dtype, *parameters):
    match name:
        case "normal_of":
            return pytorch.normal(key, None, None, *_moments(size, dtype, *parameters))
        case "bernoulli":
            return pytorch.bernoulli(key, *parameters, size, dtype)
        case "bernoulli_of":
            return pytorch.bernoulli(key, data(size, dtype))
        case "dropout":
            return pytorch.dropout(key, _signed_data(size, dtype), *parameters)
        case "multinomial":
            return pytorch.multinomial(key, data((3, size), dtype), *parameters)
        case "randint":
            return pytorch.randint(key, *parameters, size, dtype)
        case "loader_order":
            return pytorch.loader_order(key, size, dtype, own_generator=parameters[0])
    return getattr(pytorch, name)(key, size, dtype, *parameters)


def theirs(name, size, dtype, *parameters):
    """The same step on PyTorch's global generator, as a NumPy array."""
    import torch

    def tensor(x):
        return torch.tensor(x.astype("f8")).to(empty.dtype) if isinstance(x, np.ndarray) else x

    empty = torch.empty(size, dtype=getattr(torch, dtype))
    match name:
        case "rand" | "randn" | "randperm":
            result = getattr(torch, name)(size, dtype=empty.dtype)
        case "normal_of":
            result = torch.normal(*map(tensor, _moments(size, dtype, *parameters)))
        case "bernoulli_of":
            result = torch.bernoulli(tensor(data(size, dtype)))
        case "dropout":
            result = torch.nn.functional.dropout(tensor(_signed_data(size, dtype)), *parameters)
        case "trunc_normal":
            result = torch.nn.init.trunc_normal_(empty, *parameters)
        case "multinomial":
            return torch.multinomial(tensor(data((3, size), dtype)), *parameters).int().numpy()
        case "randint":
            result = torch.randint(*parameters, (size,), dtype=empty.dtype)
        case "loader_order":
            own = torch.default_generator if parameters[0] else None
            loader = torch.utils.data.DataLoader(range(size), 7, shuffle=True, generator=own)
            result = torch.cat(list(loader))
        case _:
            result = getattr(empty, f"{name}_")(*parameters)
    return (result.double() if result.is_floating_point() else result).numpy().astype(dtype)


def digest(*arrays):
    return hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()[
        :16
    ]


def record():
    import torch

    answers = {
        "source": f"PyTorch {torch.__version__} on Linux x86-64, "
        f"{torch.backends.cpu.get_cpu_capability()}: for each step, 64 bits of the SHA-256 of its "
        "output and of the generator's state after it"
    }
    for title, program in PROGRAMS.items():
        torch.manual_seed(SEED)
        answers[title] = " ".join(digest(theirs(*step), torch.get_rng_state()) for step in program)
    ANSWERS.write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    record()
