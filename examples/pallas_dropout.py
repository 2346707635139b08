"""A tiled dropout in Pallas, whose backward pass remakes the mask instead of storing it."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import keyrng

TILE_ROWS = 8


def apply_mask(x: jax.Array, key: jax.Array, rate: float) -> jax.Array:
    """Zero the elements of a matrix that the key drops, and scale the others up."""
    impl, tile = keyrng.key_impl(key), (TILE_ROWS, x.shape[1])
    words = keyrng.key_data(key)

    def kernel(words_ref: Any, x_ref: Any, out_ref: Any) -> None:
        key = keyrng.wrap_key_data([words_ref[i] for i in range(len(words))], impl)
        offset = pl.program_id(0) * tile[0] * tile[1]
        keep = keyrng.bernoulli(key, 1 - rate, tile, offset=offset)
        out_ref[...] = jnp.where(keep, x_ref[...] / (1 - rate), 0)

    rows = pl.BlockSpec(tile, lambda i: (i, 0))
    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(pl.cdiv(x.shape[0], TILE_ROWS),),
        in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM), rows],
        out_specs=rows,
        # The kernel is written for a TPU. Elsewhere JAX interprets it.
        interpret=jax.default_backend() != "tpu",
    )(words, x)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def dropout(x: jax.Array, key: jax.Array, rate: float) -> jax.Array:
    """Dropout that keeps only its key for the backward pass."""
    return apply_mask(x, key, rate)


def forward(x: jax.Array, key: jax.Array, rate: float) -> tuple[jax.Array, jax.Array]:
    return apply_mask(x, key, rate), key


def backward(rate: float, key: jax.Array, cotangent: jax.Array) -> tuple[jax.Array, None]:
    # Dropout is linear and element-wise, so its transpose is the same mask again.
    return apply_mask(cotangent, key, rate), None


dropout.defvjp(forward, backward)


def plain_dropout(x: jax.Array, key: jax.Array, rate: float) -> jax.Array:
    """The same dropout, with its whole mask drawn at once."""
    return jnp.where(keyrng.bernoulli(key, 1 - rate, x.shape), x / (1 - rate), 0)


def main() -> None:
    data_key, mask_key = keyrng.split(keyrng.key(0))
    x = keyrng.normal(data_key, (32, 128), "float32")
    tiled, plain = (
        jax.jit(jax.value_and_grad(lambda x, drop=drop: (drop(x, mask_key, 0.25) ** 2).sum()))(x)
        for drop in (dropout, plain_dropout)
    )
    print(f"loss {tiled[0]:.1f} in tiles, and {plain[0]:.1f} at once")
    print(f"fraction dropped: {(tiled[1] == 0).mean():.3f}")
    print("same gradient:", jnp.allclose(tiled[1], plain[1]))


if __name__ == "__main__":
    main()
