"""Run as a script: keyrng on a JAX in which the names that are given have moved."""

import importlib
import json
import sys
import types
import warnings

import jax
import jax.experimental.pallas
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Jaxpr


def without(real, names):
    """A stand-in for a module or an object that lacks the attribute at the end of these names."""

    class Without(types.ModuleType):
        def __getattr__(self, attribute):
            if [attribute] == names:
                raise AttributeError(attribute)
            found = getattr(real, attribute)
            return without(found, names[1:]) if attribute == names[0] else found

        def __setattr__(self, attribute, value):
            setattr(real, attribute, value)

    return Without(getattr(real, "__name__", ""))


def hide(path):
    """Hide `module:name` from later imports. JAX's own modules keep the real one."""
    module, _, name = path.partition(":")
    sys.modules[module] = without(importlib.import_module(module), name.split("."))


def chain(key):
    def step(key, i):
        key, subkey = jax.random.split(key)
        return key, jax.random.uniform(jax.random.fold_in(subkey, i), (2,))

    return lax.scan(step, key, jnp.arange(40))[1]


def main(paths):
    expected = jax.jit(chain)(jax.random.key(0))
    for path in paths:
        if path == "Jaxpr.jaxpr":
            # JAX itself may still use it, so it is gone for keyrng alone.
            def jaxpr(self):
                if sys._getframe(1).f_globals["__name__"].startswith("keyrng"):
                    raise AssertionError("keyrng reads Jaxpr.jaxpr")
                return self

            Jaxpr.jaxpr = property(jaxpr)
        else:
            hide(path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        import keyrng
        from keyrng._src.cli.report import describe_features

        philox = keyrng.from_string(keyrng.to_string(keyrng.key(2026, "philox")))
        draws = [keyrng.bits(philox, (200,)), keyrng.poisson(philox, jnp.full(3, 4.0))]
        for samplers in False, True:
            keyrng.accelerate(samplers=samplers)
            with keyrng.report() as report:
                np.testing.assert_array_equal(jax.jit(chain)(jax.random.key(0)), expected)
        weights = jax.nn.initializers.normal(1.0)(jax.random.key(0), (4,))
        np.testing.assert_allclose(weights, keyrng.normal(keyrng.key(0), (4,)), rtol=1e-4)

        def kernel(out):
            out[...] = keyrng.bits(keyrng.key(2026, "philox"), (8,))

        result = jax.ShapeDtypeStruct((8,), np.uint32)
        in_pallas = jax.experimental.pallas.pallas_call(kernel, result, interpret=True)()
        np.testing.assert_array_equal(in_pallas, draws[0][:8])
    outcome = {
        "draws": [each.tolist() for each in draws],
        "warnings": [str(each.message) for each in caught],
        "notes": report.notes,
        "command": describe_features(),
    }
    print(json.dumps(outcome))


if __name__ == "__main__":
    main(sys.argv[1:])
