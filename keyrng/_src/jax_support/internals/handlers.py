"""Registration of FFI handlers."""

from typing import Any

from keyrng._src.jax_support.features import Feature

HANDLERS = Feature("its native kernels", register="jaxlib._jax:register_custom_call_target")


def register_cpu_handler(name: str, stages: dict[str, Any]) -> None:
    """Register a handler at once, so that XLA's refusal of its FFI version is raised here.

    `jax.ffi.register_ffi_target` waits for the backend to start, which a refusal then prevents.
    """
    HANDLERS.register(name, stages, "Host", api_version=1)
