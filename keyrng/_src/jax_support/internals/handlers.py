"""Registration of FFI handlers."""

from typing import Any

from jaxlib import _jax


def register_cpu_handler(name: str, capsule: Any) -> None:
    """Register a handler at once, so that XLA's refusal of its FFI version is raised here.

    `jax.ffi.register_ffi_target` waits for the backend to start, which a refusal then prevents.
    """
    _jax.register_custom_call_target(name, capsule, "Host", api_version=1)
