"""The primitive that every draw goes through, and its lowerings to jnp and to native kernels."""
