"""Tells when a program has imported one of a few modules."""

import sys
from collections.abc import Callable, Collection, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn


class ImportHook:
    """While installed, calls `on_import(name)` as soon as one of the modules has run."""

    def __init__(self, modules: Collection[str], on_import: Callable[[str], None]) -> None:
        self._modules, self._on_import = modules, on_import

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        sys.path_hooks.insert(0, self._move_to_front)

    def uninstall(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        if self._move_to_front in sys.path_hooks:
            sys.path_hooks.remove(self._move_to_front)

    def _move_to_front(self, folder: str) -> NoReturn:
        """Python calls this when it first looks into a package, so before it finds a submodule.

        A finder that was installed later, such as jaxtyping's, would hide the import from this one.
        """
        if self in sys.meta_path[1:]:
            sys.meta_path[:] = [self, *(each for each in sys.meta_path if each is not self)]
        raise ImportError(f"another hook must open {folder}")

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """The other finders' answer, with a loader that tells when it is done."""
        if name not in self._modules:
            return None
        specs = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec = next(filter(None, specs), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _TellingLoader(spec, spec.loader, self._on_import)
        return spec


class _TellingLoader(Loader):
    """A loader that runs another, and then steps out of the way."""

    def __init__(self, spec: ModuleSpec, loader: Loader, on_import: Callable[[str], None]) -> None:
        self._spec, self._loader, self._on_import = spec, loader, on_import

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._on_import(module.__name__)
