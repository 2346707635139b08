"""Every law, for checks that go through all kernels."""

import importlib
import pkgutil

import keyrng._src.laws
from keyrng._src.laws.law import Law


def all_laws() -> list[Law]:
    """The laws of all modules in this package, by name."""
    found = pkgutil.walk_packages(keyrng._src.laws.__path__, "keyrng._src.laws.")
    modules = [importlib.import_module(module.name) for module in found]
    laws = {value for module in modules for value in vars(module).values() if type(value) is Law}
    return sorted(laws, key=str)
