"""Tricks that steer XLA and JAX. Each names the JAX versions that need it.

tools/check_workarounds.py shows what they do on the installed JAX, so that they can be retired.
"""
