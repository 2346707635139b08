"""Replaces functions and methods of libraries, whenever those are imported, and puts them back."""

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from keyrng._src.acceleration.patching import serving
from keyrng._src.acceleration.patching.adapters import Adapter
from keyrng._src.acceleration.patching.fallback import Fallback
from keyrng._src.backends.usage import Server, call_at_site, needs_site


@dataclass(frozen=True, eq=False)
class Patch:
    """One function or method of a library, and what takes its place."""

    module: str
    name: str
    """`function` or `Class.method`."""
    parameters: tuple[str, ...]
    """What it must take. If it takes anything else, it is left alone."""
    replace: Callable[[Any], Any]
    """From the original to its replacement."""
    needs: tuple[str, ...] = ()
    """Further names of the module, or fields of the class, that the replacement relies on."""

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"


def function_patch(
    module: str, name: str, draw: Callable[..., Any], label: str, *, key: str, arrays: str
) -> Patch:
    """A patch that keeps the function's errors, shape and dtype.

    `draw(result_type, ...)` takes the function's own parameters, of which `arrays` may be traced.
    """
    parameters = tuple(inspect.signature(draw).parameters)[1:]
    adapter = Adapter(draw, tuple(arrays.split()), dtypes=None, key=key, label=label)
    return Patch(
        module, name, parameters, functools.partial(serving.replacement_for, adapter=adapter)
    )


def method_patch(
    module: str, name: str, draw: Callable[..., Any], label: str, *, needs: str
) -> Patch:
    """A patch whose `draw` takes the method's own parameters, and may raise `Fallback`."""

    def replace(original: Any) -> Any:
        def method(self: Any, *arguments: Any, **named: Any) -> Any:
            if serving.is_enabled():
                if needs_site():
                    return call_at_site(label, method, self, *arguments, **named)
                try:
                    return draw(self, *arguments, **named)
                except Fallback as fallback:
                    serving.note_fallback(Server.LIBRARY, fallback.reason)
            return original.__get__(self, type(self))(*arguments, **named)

        return functools.wraps(original, updated=())(method)

    return Patch(
        module, name, tuple(inspect.signature(draw).parameters), replace, tuple(needs.split())
    )


def _has_form(patch: Patch, owner: Any, original: Any) -> bool:
    if not callable(original):
        return False
    known = {*vars(sys.modules[patch.module]), *dir(owner), *getattr(owner, "__annotations__", ())}
    if inspect.isclass(owner):
        known.update(inspect.signature(owner.__init__).parameters)
    return tuple(inspect.signature(original).parameters) == patch.parameters and known >= {
        *patch.needs
    }


class Patcher:
    """Binds the patches of imported modules. On `sys.meta_path`, it sees the others arrive."""

    def __init__(self, patches: Sequence[Patch]) -> None:
        self.patches = patches
        self.bound: dict[Patch, tuple[Any, str, Any]] = {}
        """The owner, the attribute and the original."""
        self.refused: list[Patch] = []
        """Those whose library has another form than expected."""

    def switch(self, enabled: bool) -> None:
        """Bind the patches, or the very objects that the libraries had."""
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        while self.bound:
            _set(*self.bound.popitem()[1])
        self.refused.clear()
        if enabled:
            sys.meta_path.insert(0, self)
            for module in {patch.module for patch in self.patches} & sys.modules.keys():
                self._bind(module)

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        """The other finders' answer, with a loader that goes on to bind the module's patches."""
        if all(patch.module != name for patch in self.patches):
            return None
        specs = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec = next(filter(None, specs), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _ThenBinding(spec.loader, self._bind)  # type: ignore[assignment]
        return spec

    def _bind(self, module: str) -> None:
        for patch in self.patches if self in sys.meta_path else ():
            if patch.module != module:
                continue
            class_name, _, attribute = patch.name.rpartition(".")
            owner = (
                getattr(sys.modules[module], class_name, None)
                if class_name
                else sys.modules[module]
            )
            original = getattr(owner, "__dict__", {}).get(attribute)
            if _has_form(patch, owner, original):
                self.bound[patch] = owner, attribute, original
                _set(owner, attribute, patch.replace(original))
            else:
                self.refused.append(patch)


def _set(owner: Any, attribute: str, value: Any) -> None:
    # Equinox's metaclass would wrap a method, even one that is being put back.
    (type.__setattr__ if inspect.isclass(owner) else setattr)(owner, attribute, value)


class _ThenBinding:
    """A loader that runs another, and then steps out of the way."""

    def __init__(self, loader: Any, bind: Callable[[str], None]) -> None:
        self._loader, self._bind = loader, bind

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._bind(module.__name__)
