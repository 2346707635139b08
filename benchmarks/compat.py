"""keyrng.compat beside PyTorch and ONNX Runtime, then the time and memory of every stream."""

import functools
import importlib.util
import itertools
import re
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import harness
import jax
import numpy as np
import onnx
import onnxruntime
from harness import Case, Work, jitted

from keyrng.compat import Seed, burn, knok, migraphx, numpy, ort, pytorch, rlx

SIZE, LARGE = 10**6, 10**7
RUNTIME = "onnxruntime"
LEAST_RATIO = 0.34  # at most three times as slow
TORCH = "torch"
LEAST_TORCH_RATIO = 0.125  # at most eight times as slow
MOST_SECONDS = 2

Draw = Callable[[Any, int], Any]
"""Takes a key and a number of values."""


def runtime_work(operator: str, dtype: str) -> Work:
    """One run of a model that holds a single random node."""
    element, code = ("float", 1) if dtype == "float32" else ("double", 11)
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 17]> noise () => ({element}[{SIZE}] y) '
        f"{{ y = {operator}<seed = 42.0, dtype = {code}, shape = [{SIZE}]>() }}"
    )
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return lambda: session.run(None, {})


def eager(function: Callable[..., Any], *arguments: Any) -> Work:
    return lambda: jax.block_until_ready(function(*arguments))


def runtime_cases() -> Iterator[Case]:
    for operator, draw in ("RandomUniform", ort.uniform), ("RandomNormal", ort.normal):
        for dtype in "float32", "float64":
            peers = {RUNTIME: runtime_work(operator, dtype)}
            function = functools.partial(draw, shape=SIZE, dtype=dtype)
            for mode in eager, jitted:
                name = f"10^6 {operator}, {dtype}, {mode.__name__}"
                yield Case(name, mode(function, ort.key(42)), peers, {RUNTIME: LEAST_RATIO})


def torch_cases() -> Iterator[Case]:
    """These rows appear only where PyTorch is installed."""
    if importlib.util.find_spec("torch") is None:
        return
    import torch

    for size, dtype, mode in itertools.product((6, 7), ("float32", "float64"), (eager, jitted)):
        peer = functools.partial(torch.randn, 10**size, dtype=getattr(torch, dtype))
        draw = functools.partial(pytorch.randn, shape=10**size, dtype=dtype)
        name = f"10^{size} pytorch.randn, {dtype}, {mode.__name__}"
        yield Case(name, mode(draw, pytorch.key(42)), {TORCH: peer}, {TORCH: LEAST_TORCH_RATIO})


def halves(shape: Any) -> jax.Array:
    return jax.numpy.full(shape, 0.5, "float32")


def pytorch_streams() -> Iterator[tuple[str, Draw, Any]]:
    keys = {"cpu": pytorch.key(42), "cuda": pytorch.key(42, "cuda", gpu="H100")}
    on_both: dict[str, Draw] = {
        "rand": pytorch.rand,
        "uniform, float64": functools.partial(pytorch.uniform, dtype="f8", low=-0.1, high=0.2),
        "randn": pytorch.randn,
        "normal, float16": functools.partial(pytorch.normal, dtype="f2", mean=0.1, std=0.2),
        "normal, float64": functools.partial(pytorch.normal, dtype="f8", mean=0.1, std=0.2),
        "trunc_normal": pytorch.trunc_normal,
        "trunc_normal on [1, 2]": functools.partial(pytorch.trunc_normal, a=1, b=2),
        "exponential": pytorch.exponential,
        "randint": lambda k, n: pytorch.randint(k, 0, 1000, n),
        "bernoulli": lambda k, n: pytorch.bernoulli(k, halves(n)),
        "dropout": lambda k, n: pytorch.dropout(k, halves(n), 0.1),
    }
    on_cpu: dict[str, Draw] = {
        "randperm": pytorch.randperm,
        "multinomial, replacement": lambda k, n: pytorch.multinomial(k, halves(1000), n, True),
        "multinomial, 5 of 10": lambda k, n: pytorch.multinomial(k, halves((n // 10, 10)), 5),
    }
    for device, key in keys.items():
        for name, draw in (on_both | on_cpu if device == "cpu" else on_both).items():
            yield f"pytorch.{name}, {device}", draw, key


def streams() -> Iterator[tuple[str, Draw, Any]]:
    """The name, the function and the key of each stream."""
    yield from pytorch_streams()
    for rng in np.random.default_rng(42), np.random.RandomState(42):
        name = f"numpy normal, {type(rng).__name__}"
        yield name, lambda k, n: numpy.draw(k, "normal", size=n, as_dtype="f4"), numpy.key(rng)
    key = ort.key(42, provider="cuda", gpu="A100")
    yield "ort.uniform, cuda", ort.uniform, key
    yield "ort.normal, cuda", ort.normal, key
    yield "ort.dropout, cuda", lambda k, n: ort.dropout(k, halves(n)), key
    for stdlib in "libstdc++", "libc++", "msvc", "msvc-17.11":
        key = ort.key(42, stdlib=stdlib)
        yield f"ort.uniform, {stdlib}", ort.uniform, key
        yield f"ort.normal, {stdlib}", ort.normal, key
        yield f"ort.normal, {stdlib}, float64", functools.partial(ort.normal, dtype="f8"), key
    key = ort.key(42)
    yield "ort.bernoulli", lambda k, n: ort.bernoulli(k, halves(n)), key
    yield "ort.dropout", lambda seed, n: ort.dropout(seed, halves(n)), Seed.of(42)
    yield (
        "ort.multinomial, 1000 classes",
        lambda k, n: ort.multinomial(k, halves((1, 1000)), n),
        key,
    )
    for backend in "philox", "ort":
        for fill in rlx.uniform, rlx.normal:
            name = f"rlx.{fill.__name__}, {backend}"
            yield name, lambda options, n, fill=fill: fill(options, 1, n), rlx.Options(42, backend)
    for draw in burn.uniform, burn.normal, burn.bernoulli:
        yield f"burn.{draw.__name__}", draw, burn.key(42)
    yield "burn.uniform, fma", functools.partial(burn.uniform, fma=True), burn.key(42)
    yield "knok.uniform", knok.uniform, knok.key(42)
    yield "knok.randint", functools.partial(knok.randint, low=0, high=1000), knok.key(42)
    for generator in "xorshf96", "xorshift":
        generate = functools.partial(migraphx.generate, mode="random", generator=generator)
        yield f"migraphx, {generator}", lambda seed, n, f=generate: f(n, seed=seed), Seed.of(42)


def memory_ratio(work: Work) -> float:
    """The peak of NumPy's allocations, which include the output, over the size of the output."""
    tracemalloc.start()
    outputs = jax.tree.leaves(work())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / sum(output.nbytes for output in outputs)


def print_streams(pattern: str) -> None:
    print(f"\nUnder jit: the time for 10^7 values (at most {MOST_SECONDS} s), and peak memory.\n")
    print(
        f"| {'stream':<38} | {'time':>14} | memory / output |\n|{'-' * 40}|{'-' * 15}:|{'-' * 16}:|"
    )
    for name, draw, key in streams():
        if re.search(pattern, f"stream {name}"):
            work = jitted(lambda key, draw=draw: draw(key, LARGE), key)
            seconds = harness.measure(Case(name, work, {}), rounds=1).seconds
            time = f"{'' if seconds < MOST_SECONDS else 'MISSED '}{seconds * 1e3:.0f} ms"
            print(f"| {name:<38} | {time:>14} | {memory_ratio(work):>15.2f} |", flush=True)


def main() -> None:
    options = harness.command_line(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    print(f"{harness.describe_machine()}, {RUNTIME} {onnxruntime.__version__}")
    print("Time per call; the original's time as a multiple of it (and the target).\n")
    results = harness.measure_matching(
        itertools.chain(torch_cases(), runtime_cases()), options.only
    )
    measured = harness.print_table(results, [TORCH, RUNTIME])
    print_streams(options.only)
    if options.plot:
        harness.plot(measured, RUNTIME, options.plot)


if __name__ == "__main__":
    main()
