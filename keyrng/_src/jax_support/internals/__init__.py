"""Every use of JAX's unstable API, so that a new JAX release can break only this package.

That is `jax.core`, `jax.interpreters` and the fields of their objects. A name in `jax._src` is
never imported: it is a need of a `Feature`, which steps aside if the name has moved.
"""
