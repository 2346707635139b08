"""Every use of JAX's unstable API, so that a new JAX release can break only this package.

That is `jax._src`, `jax.core`, `jax.interpreters`, and private attributes of JAX's objects.
"""
