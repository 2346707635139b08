"""Seeded programs round a loop that draws. Each can also run its steps one by one."""

import functools
import random
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import keyrng
from tests.acceleration.calls import CALLS, GAMMA_RELATIVES

CHUNK = 32
SAMPLERS = sorted(CALLS)
EXACT_UNDER_VMAP = ["threefry2x32", "raw", "keyrng_philox"]
OTHER_KEYS = ["rbg", "unsafe_rbg", "philox4x32", "threefry4x32"]
WRAPPERS = ["jit", "grad", "vmap", "shard_map", "grad in shard_map"]
HIDING_WRAPPERS = ["checkpoint", "offload", "host"]
REJECTING = {*GAMMA_RELATIVES, "binomial", "multinomial", "poisson"}
SMALLER = {"choice": {"a": 9, "p": np.float32(np.arange(9))}, "permutation": {"x": 9}}


class Loop(NamedTuple):
    sampler: str
    key_type: str
    wrapper: str
    source: str
    kind: str
    length: int
    size: int
    reverse: bool
    unroll: int
    is_nested: bool
    helper: str
    x64: bool

    @property
    def should_draw_ahead(self):
        """Whether it must be rewritten, since its step also draws one plain uniform."""
        return self.key_type in EXACT_UNDER_VMAP and self.wrapper in WRAPPERS


def loop_from(seed):
    """The first seeds go through all samplers. Later ones make loops that JAX must keep."""
    pick = random.Random(seed).choice
    kind, key_type = pick(["scan", "scan", "fori_loop"]), pick(EXACT_UNDER_VMAP)
    wrapper, later = WRAPPERS[seed % len(WRAPPERS)], seed - len(SAMPLERS)
    sampler = SAMPLERS[seed] if later < 0 else pick(["uniform", "normal", "bernoulli"])
    if later >= 0 and later % 2:
        kind, wrapper = "scan", HIDING_WRAPPERS[later % 3]
    elif later >= 0:
        key_type, wrapper = OTHER_KEYS[later // 2 % 4], pick([wrapper, "checkpoint"])
    return Loop(
        sampler=sampler,
        # JAX has a Poisson for ThreeFry alone.
        key_type="threefry2x32" if sampler == "poisson" else key_type,
        wrapper=wrapper,
        source=pick(["carried", "scanned", "folded"]),
        kind=kind,
        length=pick([18, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK + 1]),
        size=pick([1, 3, 20]),
        reverse=kind == "scan" and pick([False, True]),
        # Each copy of a body that rejects takes JAX seconds to compile.
        unroll=1 if sampler in REJECTING else pick([1, 2]),
        is_nested=pick([False, False, True]),
        helper=pick(["none", "jitted", "widening"]),
        x64=pick([False, False, True]),
    )


def _draw(loop, key):
    arguments = SMALLER.get(loop.sampler, CALLS[loop.sampler])
    if loop.sampler not in ("permutation", "multinomial"):
        arguments = {**arguments, "shape": (loop.size,)}
    return getattr(jax.random, loop.sampler)(key, **arguments)


@jax.jit
def _roughness(u):
    """A small result by way of a large array."""
    return abs(jnp.diff(jnp.sin(jnp.linspace(0, 9, 30_000) * u))).max()


def _step(loop, root, weight, state, scanned):
    key, x = state
    key, subkey = jax.random.split(key)
    if loop.source != "carried":
        subkey = scanned[0] if loop.source == "scanned" else jax.random.fold_in(root, scanned[1])
    first, second = jax.random.split(subkey)
    draw = functools.partial(_draw, loop)
    drawn = (jax.jit(draw) if loop.helper == "jitted" else draw)(first)
    u = jax.random.uniform(second)
    noise = _roughness(u) + u if loop.helper == "widening" else u
    return (key, 0.5 * x + weight * noise), (drawn, u)


def in_one_loop(loop, step, start, scanned):
    if loop.kind == "scan":
        return lax.scan(step, start, scanned, reverse=loop.reverse, unroll=loop.unroll)

    def body(i, at):
        state, drawn = step(at[0], jax.tree.map(lambda x: x[i], scanned))
        return state, jax.tree.map(lambda rows, row: rows.at[i].set(row), at[1], drawn)

    first = step(start, jax.tree.map(lambda x: x[0], scanned))[1]
    rows = jax.tree.map(lambda row: lax.broadcast(jnp.zeros_like(row), (loop.length,)), first)
    return lax.fori_loop(0, loop.length, body, (start, rows), unroll=loop.unroll)


def one_by_one(loop, step, state, scanned):
    rows, step = {}, jax.jit(step)
    for i in range(loop.length)[:: -1 if loop.reverse else 1]:
        state, rows[i] = step(state, jax.tree.map(lambda x, i=i: x[i], scanned))
    return state, jax.tree.map(lambda *each: jnp.stack(each), *(rows[i] for i in sorted(rows)))


def _chain(loop, run, key, weight):
    """The last state, which is linear in the weight, and all that was drawn."""
    step = functools.partial(_step, loop, key, weight)
    if loop.wrapper == "checkpoint":
        step = jax.checkpoint(step)
    if loop.wrapper == "offload" and run is in_one_loop:
        policy = jax.checkpoint_policies.offload_dot_with_no_batch_dims("device", "pinned_host")
        step = jax.checkpoint(step, policy=policy)

    def once(key, _):
        scanned = jax.random.split(key, loop.length), jnp.arange(loop.length)
        if loop.wrapper == "host" and run is in_one_loop:
            on_host = scanned[0], jax.device_put(scanned[1], jax.memory.Space.Host)

            def fetching(state, each):
                return step(state, (each[0], jax.device_put(each[1], jax.memory.Space.Device)))

            (key, x), drawn = run(loop, fetching, (key, 0 * weight), on_host)
        else:
            (key, x), drawn = run(loop, step, (key, 0 * weight), scanned)
        return key, (x, drawn)

    if loop.is_nested and run is in_one_loop:
        key, both = lax.scan(once, key, length=2)
        x, drawn = jax.tree.map(lambda each: each[1], both)
    else:
        key, (x, drawn) = once(once(key, None)[0] if loop.is_nested else key, None)
    return x, (key, drawn)


def program(loop, run):
    """A function of `arguments(loop)`. It gives the program's own floats, and the draws."""
    chain = functools.partial(_chain, loop, run)
    if loop.wrapper in ("grad", "grad in shard_map", "checkpoint", "offload"):

        def chain(key, weight, plain=chain):
            (x, drawn), slope = jax.value_and_grad(plain, 1, has_aux=True)(key, weight)
            return (x, slope), drawn

    if loop.wrapper == "vmap":
        return jax.vmap(chain)
    if "shard_map" not in loop.wrapper:
        return lambda keys, weights: chain(keys[0], weights[0])

    def on_one_device(keys, weights):
        return jax.tree.map(lambda x: x[None], chain(keys[0], weights[0]))

    if run is one_by_one:
        return lambda *both: jax.tree.map(
            lambda *rows: jnp.concatenate(rows),
            *(on_one_device(*(x[i:] for x in both)) for i in range(len(both[0]))),
        )
    mesh = jax.sharding.Mesh(jax.devices("cpu")[: _chains(loop)], "chains")
    specs = {"in_specs": jax.P("chains"), "out_specs": jax.P("chains")}
    # JAX's own loops that reject do not pass its check of the types.
    return jax.shard_map(on_one_device, mesh=mesh, **specs, check_vma=loop.sampler not in REJECTING)


def _chains(loop):
    return 1 + loop.length % 2


def arguments(loop):
    is_raw = loop.key_type == "raw"
    keys = jax.random.split(keyrng.key(5, None if is_raw else loop.key_type), _chains(loop))
    return jax.random.key_data(keys) if is_raw else keys, jnp.arange(1.0, 1 + _chains(loop))
