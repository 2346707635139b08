"""Weighted picks, token sampling and resampling, beside the recipes written with `jax.random`."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import (
    Case,
    command_line,
    describe_machine,
    jitted,
    measure_matching,
    plot,
    print_table,
)
from jax import lax

import keyrng

JAX, MAX = "jax.random", "one max"
KEY = keyrng.key(0)
MANY = 2**20


def logits_of(*shape: int, spread: float = 2, dtype: Any = np.float32) -> jax.Array:
    return jnp.asarray(spread * np.random.default_rng(0).normal(size=shape), dtype)


def sorted_top_p(key: jax.Array, logits: jax.Array) -> jax.Array:
    descending = jnp.sort(logits, descending=True)
    chances = jax.nn.softmax(descending)
    is_kept = jnp.cumsum(chances, -1) - chances < 0.9
    floor = jnp.where(is_kept, descending, np.inf).min(-1, keepdims=True)
    return jax.random.categorical(key, jnp.where(logits >= floor, logits, -np.inf))


def gathered_top_k(key: jax.Array, logits: jax.Array) -> jax.Array:
    best, indices = lax.top_k(logits, 50)
    return jnp.take_along_axis(indices, jax.random.categorical(key, best)[:, None], -1)[:, 0]


def searched_ancestors(key: jax.Array, log_weights: jax.Array) -> jax.Array:
    points = (jnp.arange(MANY) + jax.random.uniform(key)) / MANY
    return jnp.searchsorted(jnp.cumsum(jax.nn.softmax(log_weights)), points)


def on_jnp(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        with keyrng.backend("jnp"):
            return function(*arguments)

    return call


def chains(random: Any, key: jax.Array, logits: jax.Array) -> jax.Array:
    """1000 steps of one Markov chain for each key."""

    def chain(key: jax.Array) -> jax.Array:
        def step(state: jax.Array, key: jax.Array) -> tuple[jax.Array, None]:
            return random.categorical(key, logits[state]), None

        return lax.scan(step, jnp.int32(0), random.split(key, 1000))[0]

    return jax.vmap(chain)(key) if key.ndim else chain(key)


def by_weight(random: Any, key: jax.Array, p: jax.Array, **options: Any) -> jax.Array:
    return random.choice(key, len(p), p=p, **options)


def jobs() -> Iterator[tuple[str, Any, Any, tuple, float | None]]:
    """A name, keyrng's function, the peer's, their arguments, and the least ratio."""
    tokens, top_p = logits_of(8, 128_000), partial(keyrng.categorical, top_p=0.9)
    for dtype in "float32", "bfloat16":
        arguments = KEY, tokens.astype(dtype)
        yield f"8 x 128000, {dtype}", keyrng.categorical, jax.random.categorical, arguments, None
    for name, spread in ("peaked", 5), ("flat", 0.5):
        arguments = KEY, logits_of(8, 128_000, spread=spread)
        yield f"top_p=0.9, {name}", top_p, sorted_top_p, arguments, 100
        yield f"top_p=0.9, {name}, jnp backend", on_jnp(top_p), sorted_top_p, arguments, 10
    yield "top_k=50", partial(keyrng.categorical, top_k=50), gathered_top_k, (KEY, tokens), 2
    for rows, length, target in (16384, 4, 3), (4096, 50, None), (512, 128, None), (512, 144, None):
        ours, theirs = jax.vmap(keyrng.categorical), jax.vmap(jax.random.categorical)
        arguments = keyrng.split(KEY, rows), logits_of(rows, length)
        yield f"vmap over {rows} rows of {length}", ours, theirs, arguments, target
    ours, theirs = (partial(by_weight, random, shape=(MANY,)) for random in (keyrng, jax.random))
    yield "weighted choice, 2^20 from 2^20", ours, theirs, (KEY, jnp.exp(logits_of(MANY) / 2)), 6
    ours, theirs = (partial(by_weight, r, shape=(32,), replace=False) for r in (keyrng, jax.random))
    yield "distinct choice, 32 of 65536", ours, theirs, (KEY, jnp.exp(logits_of(2**16) / 2)), 3
    ours, theirs = (
        jax.vmap(partial(by_weight, r, shape=(3,), replace=False)) for r in (keyrng, jax.random)
    )
    arguments = keyrng.split(KEY, 256), jnp.exp(logits_of(256, 256) / 2)
    yield "distinct choice, 3 of 256 under vmap", ours, theirs, arguments, 3
    yield "resample 2^20", keyrng.resample, searched_ancestors, (KEY, logits_of(MANY) / 2), 15


def cases() -> Iterator[Case]:
    for name, ours, theirs, arguments, target in jobs():
        peers, targets = {JAX: jitted(theirs, *arguments)}, {JAX: target} if target else {}
        if name.startswith("8 x"):
            peers[MAX], targets[MAX] = jitted(lambda x: x.max(-1), arguments[1]), 1 / 3
        yield Case(name, jitted(ours, *arguments), peers, targets)

    for keys, states in itertools.product((KEY, keyrng.split(KEY, 1000)), (4, 32)):
        ours, theirs = (
            jitted(partial(chains, random), keys, logits_of(states, states))
            for random in (keyrng, jax.random)
        )
        yield Case(f"scan, {keys.size} chains of {states} states", ours, {JAX: theirs}, units=1000)

    few, p = logits_of(10), jnp.exp(logits_of(100))
    eager = {
        "categorical of 10": lambda random: random.categorical(KEY, few),
        "choice of 32": lambda random: random.choice(KEY, 1000, (32,)),
        "weighted choice of 32": lambda random: random.choice(KEY, 100, (32,), p=p),
        "distinct weighted choice": lambda random: random.choice(KEY, 100, (32,), False, p),
        "permutation of 100": lambda random: random.permutation(KEY, 100),
    }
    for name, call in eager.items():
        ours, theirs = (partial(_wait_for, call, random) for random in (keyrng, jax.random))
        yield Case(f"eager {name}", ours, {JAX: theirs}, {JAX: 1})

    for name, ours, _, arguments, _ in jobs():
        if "jnp" not in name and "flat" not in name and "of 50" not in name:
            plain = jax.vmap(jax.random.categorical) if "vmap" in name else jax.random.categorical
            peers = {JAX: partial(_compile, plain, arguments)}
            yield Case(f"compile {name}", partial(_compile, ours, arguments), peers, {JAX: 1})


def _wait_for(call: Callable[[Any], jax.Array], random: Any) -> None:
    call(random).block_until_ready()


def _compile(function: Callable[..., Any], arguments: tuple) -> None:
    jax.clear_caches()
    jax.jit(function).lower(*arguments).compile()


def main() -> None:
    options = command_line(__doc__).parse_args()
    print(describe_machine())
    results = print_table(measure_matching(cases(), options.only), [JAX, MAX])
    if options.plot:
        plot(results, JAX, options.plot)


if __name__ == "__main__":
    main()
