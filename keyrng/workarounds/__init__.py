"""Tricks that steer XLA and JAX. Each names the JAX versions that need it."""
