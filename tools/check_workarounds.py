"""Show which of keyrng/_src/jax_support/workarounds/ the installed JAX still needs.

Each trick is replaced by its plain form in a program that depends on it. The table gives how many
values change, and the plain form's costs over the trick's. A trick that makes no difference on
any supported JAX can be retired.
"""

import argparse
import contextlib
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

import keyrng
from keyrng._src.jax_support.workarounds import rounding
from keyrng._src.laws.gamma import value_at


class Probe(NamedTuple):
    plain: Callable[..., Any]
    draw: Callable[[jax.Array], Any]
    x64: bool = False


def same(x: Any, *_: Any) -> Any:
    return x


def units(key: jax.Array) -> jax.Array:
    return keyrng.uniform(key, (2**12,))


def chain_of_splits(key: jax.Array) -> jax.Array:
    for _ in range(7):
        key, _ = keyrng.split(key)
    return keyrng.bits(key, (2**12,))


def gamma_gradient(key: jax.Array) -> jax.Array:
    return jax.grad(lambda a: keyrng.loggamma(key, a, (2**12,)).sum())(1 + keyrng.uniform(key))


def accelerated_uniform(key: jax.Array) -> jax.Array:
    return jax.random.uniform(key, (2**16,))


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
    "top_k": Probe(jax.lax.top_k, lambda key: keyrng.categorical(key, units(key), -1, (9,), False)),
    "sum_where": Probe(
        lambda condition, a, b, otherwise: jnp.where(condition, a + b, otherwise),
        lambda key: value_at(jnp.float32(1e7), 1e-4 * units(key)),
    ),
    "scaled_integer": Probe(plain_normal_u, lambda key: keyrng.normal(key, (2**12,)), x64=True),
    "divide_by_shared": Probe(
        lambda x, divisor: x / divisor,
        lambda key: rounding.divide_by_shared(3e38 * units(key), 3e38 * units(key).max()),
    ),
}


@contextlib.contextmanager
def replaced(name: str, plain: Callable[..., Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for module_name, module in list(sys.modules.items()):
            if module_name.startswith("keyrng.") and hasattr(module, name):
                stack.enter_context(mock.patch.object(module, name, plain))
        yield


def measure(probe: Probe) -> tuple[np.ndarray, np.ndarray]:
    """The values, and the program's time to compile, kernels, operations and scratch memory."""
    jax.clear_caches()
    is_accelerated = probe.draw is accelerated_uniform
    keyrng.accelerate(is_accelerated)
    with keyrng.backend("auto" if is_accelerated else "jnp"), jax.enable_x64(probe.x64):
        key = keyrng.key(0)
        lowered, began = jax.jit(probe.draw).lower(key), time.process_time()
        compiled = lowered.compile()
        compiling = time.process_time() - began
        leaves = jax.tree.leaves(compiled(key))
    costs = [
        compiling,
        compiled.as_text().count(" fusion("),
        compiled.cost_analysis()["flops"],
        compiled.memory_analysis().temp_size_in_bytes + 1,
    ]
    return np.concatenate([np.ravel(leaf).astype(float) for leaf in leaves]), np.array(costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="run the matching rows only")
    pattern = parser.parse_args().only
    print(f"JAX {jax.__version__:<20}  changed  compiling  kernels  operations  scratch")
    for name, probe in PROBES.items():
        if re.search(pattern, name):
            values, costs = measure(probe)
            with replaced(name, probe.plain):
                plain_values, plain_costs = measure(probe)
            changed = np.count_nonzero(values != plain_values)
            ratios = "{:>9.2f}x {:>7.2f}x {:>10.2f}x {:>7.2f}x".format(*plain_costs / costs)
            print(f"{name:<24} {changed:>8} {ratios}", flush=True)


if __name__ == "__main__":
    main()
