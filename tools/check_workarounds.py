"""Show which of keyrng/workarounds/ the installed JAX still needs.

Each trick is replaced by its plain form in a draw that depends on it. The table says how many
values change, and how many times as long the draw then takes to compile and to run. A trick that
makes no difference on any supported JAX can be retired.
"""

import argparse
import contextlib
import re
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

import keyrng


class Probe(NamedTuple):
    plain: Callable[..., Any]
    draw: Callable[[jax.Array], Any]
    x64: bool = False


def same(x: Any, *_: Any) -> Any:
    return x


def chain_of_splits(key: jax.Array) -> jax.Array:
    for _ in range(5):
        key, _ = keyrng.split(key)
    return keyrng.normal(key, (2**16,))


def gamma_gradient(key: jax.Array) -> jax.Array:
    return jax.grad(lambda a: keyrng.loggamma(key, a, (2**12,)).sum())(1 + keyrng.uniform(key))


def accelerated_uniform(key: jax.Array) -> jax.Array:
    return jax.random.uniform(key, (2**22,))


def plain_normal_u(integer: jax.Array, step: float) -> jax.Array:
    unit = ((integer + (2**53 - 1)) >> 2).astype(np.float64) * 2.0**-52
    return (2 * unit - 1) + step


PROBES = {
    "computed_once": Probe(same, chain_of_splits),
    "gathered_in_place": Probe(
        same, lambda key: keyrng.normal(key, (16,)) * jnp.arange(2.0**16)[:, None]
    ),
    "in_own_branch": Probe(
        lambda is_needed, work, instead: work(), lambda key: keyrng.poisson(key, 20.0, (2**16,))
    ),
    "tied_to_loop": Probe(same, lambda key: keyrng.gamma(key, 2.5, (2**12,))),
    "stack_by_selection": Probe(lambda words: jnp.stack(words, -1), chain_of_splits),
    "per_element": Probe(same, gamma_gradient),
    "row_at_hidden_index": Probe(
        lambda table, corner: table[corner[0]],
        lambda key: [keyrng.key_data(leaf) for leaf in keyrng.split_like(key, [0] * 50)],
    ),
    "buffer_dtype_for_bits": Probe(lambda width, size: f"uint{width}", accelerated_uniform),
    "without_regrouping": Probe(
        same, lambda key: keyrng.binomial(key, 2**31 - 5, 0.7000001, (2**12,), "int32")
    ),
    "uncancelled": Probe(
        same, lambda key: keyrng.binomial(key, 10**8, 3e-8 + 0 * keyrng.uniform(key), (2**12,))
    ),
    "sum_where": Probe(
        lambda condition, a, b, otherwise: jnp.where(condition, a + b, otherwise),
        lambda key: keyrng.gamma(key, 1e7, (2**12,)),
    ),
    "scaled_integer": Probe(plain_normal_u, lambda key: keyrng.normal(key, (2**12,)), x64=True),
    "rounded_to_float32": Probe(
        lambda x: x.astype(np.float32).astype(np.float64),
        lambda key: keyrng.poisson(key, 1e12 * keyrng.uniform(key, (2**12,))),
        x64=True,
    ),
    "widened_exactly": Probe(
        lambda x, work: x.astype(work),
        lambda key: [
            keyrng.uniform(key, None, dtype, keyrng.uniform(key, (2**12,)), 1.0)
            for dtype in ("bfloat16", "float16")
        ],
    ),
    "divide_by_shared": Probe(
        lambda x, divisor: x / divisor,
        lambda key: keyrng.choice(key, 99, (2**12,), p=3e38 * keyrng.uniform(key, (99,))),
    ),
}


@contextlib.contextmanager
def replaced(name: str, plain: Callable[..., Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for module_name, module in list(sys.modules.items()):
            if module_name.startswith("keyrng.") and hasattr(module, name):
                stack.enter_context(mock.patch.object(module, name, plain))
        yield


def measure(probe: Probe) -> tuple[np.ndarray, float, float]:
    """The values, and the seconds to compile and to run."""
    jax.clear_caches()
    is_accelerated = probe.draw is accelerated_uniform
    keyrng.accelerate(is_accelerated)
    with keyrng.backend("auto" if is_accelerated else "jnp"), jax.enable_x64(probe.x64):
        key = keyrng.key(0)
        lowered = jax.jit(probe.draw).lower(key)
        began = time.perf_counter()
        compiled = lowered.compile()
        compiling = time.perf_counter() - began
        running = min(timeit.repeat(lambda: jax.block_until_ready(compiled(key)), number=1))
        leaves = jax.tree.leaves(compiled(key))
    return np.concatenate([np.ravel(leaf).astype(float) for leaf in leaves]), compiling, running


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="run the matching rows only")
    pattern = parser.parse_args().only
    print(f"JAX {jax.__version__}, without: {'changed':>12} {'compiling':>10} {'running':>10}")
    for name, probe in PROBES.items():
        if re.search(pattern, name):
            values, compiling, running = measure(probe)
            with replaced(name, probe.plain):
                plain_values, plain_compiling, plain_running = measure(probe)
            changed = np.count_nonzero(values != plain_values)
            ratios = f"{plain_compiling / compiling:>9.1f}x {plain_running / running:>9.1f}x"
            print(f"{name:<24} {changed:>8} {ratios}", flush=True)


if __name__ == "__main__":
    main()
