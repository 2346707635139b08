"""XLA's own GPU compiler, with no GPU: what it makes of a function, and what that computes.

It needs `jax-cuda13-pjrt` and `jax-cuda13-plugin` of jaxlib's version, and `ptxas` on the path. It
shows no time, and the arithmetic that runs is the CPU's.
"""

import functools
import importlib.util
import re
from typing import NamedTuple

import jax
import numpy as np
import pytest
from jax.experimental import topologies
from jaxlib import _hlo, _jax

needs_plugin = pytest.mark.skipif(
    importlib.util.find_spec("jax_cuda13_plugin") is None, reason="needs XLA's CUDA plugin"
)

_DEVICE = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 65535,
    "block_dim_limit_z": 65535,
    "registers_per_core_limit": 65536,
    "registers_per_block_limit": 65536,
    "shared_memory_per_block": 49152,
    "shared_memory_per_block_optin": 232448,
    "shared_memory_per_core": 233472,
    "l2_cache_size": 52428800,
    "memory_bandwidth": 3352320000000,
    "device_memory_size": 84978434048,
}
_ARRAY_TYPE = re.compile(r"(\w+)\[([\d,]*)\](?:\{([\d,]*)[^}]*\})?")


@functools.cache
def _on_h100():
    facts = " ".join(f"{name}: {value}" for name, value in _DEVICE.items())
    description = (
        'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" '
        f"gpu_device_info {{ cuda_compute_capability {{ major: 9 minor: 0 }} {facts} }}"
    )
    topology = topologies.get_topology_desc(
        platform="cuda", target_config=description, topology="1x1x1"
    )
    return jax.NamedSharding(jax.sharding.Mesh(topology.devices, "x"), jax.P())


class Counts(NamedTuple):
    launches: int
    """A loop's body counts once."""
    loops: int
    waits: int
    """Branches, and loops of unknown length: at each, the host waits for the device."""
    sorts: bool


class Program:
    """A function after all of the GPU compiler's passes."""

    def __init__(self, function, *arguments):
        def placed(x):
            return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=_on_h100())

        with jax.default_device(None):
            lowered = jax.jit(function, keep_unused=True).lower(*jax.tree.map(placed, arguments))
            compiled = lowered.compile()
        # By default a large constant, such as a table, is left out of the text.
        options = _hlo.HloPrintOptions()
        options.print_large_constants = True
        self.text = compiled.runtime_executable().hlo_modules()[0].to_string(options)
        self.scratch_bytes = compiled.memory_analysis().temp_size_in_bytes

    def _bodies(self):
        """Each computation's instructions, by its name."""
        found = re.finditer(r"^(?:ENTRY )?%?([\w.-]+) \(.*?\{$(.*?)^\}", self.text, re.M | re.S)
        return {match[1]: match[2].splitlines() for match in found}

    def counts(self):
        bodies = self._bodies()
        lines = [line for body in bodies.values() for line in body if " call(" not in line]
        on_device = {
            name for line in lines for name in re.findall(r"(?:calls|to_apply)=%?([\w.-]+)", line)
        }
        steps = [line for name, body in bodies.items() if name not in on_device for line in body]

        def count(pattern):
            return sum(bool(re.search(pattern, step)) for step in steps)

        loops = count(r" while\(")
        return Counts(
            launches=count(r" (fusion|custom-call|sort|copy)\("),
            loops=loops,
            waits=loops - count(r" while\(.*known_trip_count") + count(r" conditional\("),
            sorts=bool(re.search(r" sort\(|DeviceRadixSort", self.text)),
        )

    @property
    def library_calls(self):
        """Those to cuBLAS, cuSOLVER, CUB and the like, which the CPU cannot stand in for."""
        return set(re.findall(r'custom_call_target="([^"]+)"', self.text))

    @functools.cached_property
    def _executable(self):
        bodies = self._bodies()
        types = {
            (name, match[1]): match[2]
            for name, body in bodies.items()
            for line in body
            if (match := re.match(r"\s*(?:ROOT )?(%[\w.-]+) = (\S+)", line))
        }
        text = self.text
        for name, body in bodies.items():
            for line in body:
                if match := re.match(
                    r"(\s*(?:ROOT )?)(%[\w.-]+) = (\S+) bitcast\((%[\w.-]+)\)", line
                ):
                    text = text.replace(line, _as_reshape(*match.groups(), types[name, match[4]]))
        text = re.sub(
            r" fusion(\(.*?\)), kind=\w+, calls=(\S+?)(,.*)?$",
            r" call\1, to_apply=\2",
            text,
            flags=re.M,
        )
        module = _hlo.hlo_module_from_text(text.replace(", is_scheduled=true", ""))
        computation = _hlo.XlaComputation(module.as_serialized_hlo_module_proto())
        cpu = jax.devices("cpu")[0]
        return cpu.client.compile_and_load(
            _jax.mlir.xla_computation_to_mlir_module(computation), [cpu]
        )

    def __call__(self, *arguments):
        """The results, computed on the CPU."""
        arrays = jax.device_put(jax.tree.leaves(arguments), jax.devices("cpu")[0])
        return [np.asarray(result) for result in self._executable.execute(arrays)]


def _as_reshape(lead, name, result_type, operand, operand_type):
    """A bitcast reads memory anew: so transpose to memory's order, reshape, and transpose back."""

    def in_memory(text):
        dtype, sizes, layout = _ARRAY_TYPE.match(text).groups()
        order = [int(axis) for axis in (layout or "").split(",") if axis][::-1]
        return f"{dtype}[{','.join(sizes.split(',')[axis] for axis in order)}]", order

    def listed(axes):
        return "{" + ",".join(map(str, axes)) + "}"

    (stored, order), (reread, new_order) = in_memory(operand_type), in_memory(result_type)
    back = listed(np.argsort(new_order))
    retyped = reread.partition("[")[0] + stored[stored.index("[") :]
    return "\n".join(
        [
            f"  {name}.stored = {stored} transpose({operand}), dimensions={listed(order)}",
            f"  {name}.retyped = {retyped} bitcast-convert({name}.stored)",
            f"  {name}.reread = {reread} reshape({name}.retyped)",
            f"{lead}{name} = {result_type} transpose({name}.reread), dimensions={back}",
        ]
    )
