"""Binds each patch once its module is imported, if that has the form it knows, and unbinds it."""

import importlib.metadata
import inspect
import sys
from collections.abc import Sequence
from types import FunctionType, ModuleType

import jax

from keyrng._src.acceleration.patching.aliases import rebind_aliases
from keyrng._src.acceleration.patching.import_hook import ImportHook
from keyrng._src.acceleration.patching.patch import Function, Patch
from keyrng._src.acceleration.patching.replacement import replacement_for
from keyrng._src.jax_support.features import step_aside, stepped_aside

Owner = ModuleType | type
"""What holds an original."""

# Their decorators change no value, so a replacement may pass them by.
_DECORATORS = {"jax", "jaxtyping"}


class Patcher:
    """Switches patches on and off. It imports no module itself."""

    def __init__(self, patches: Sequence[Patch]) -> None:
        self.patches = patches
        self.is_enabled = False
        self.replacements: dict[Patch, Function] = {}
        """Those made so far. While this is off, one that somebody holds calls its original."""
        self._originals: dict[Patch, Function] = {}
        self._hook = ImportHook({patch.module for patch in patches}, self._bind_module)

    def switch(self, enabled: bool) -> None:
        """Bind the replacements, or the very objects that were there before."""
        self.is_enabled = enabled
        self._hook.uninstall()
        if enabled:
            self._hook.install()
            for module in {patch.module for patch in self.patches}:
                if _has_run(module):
                    self._bind_module(module)
        else:
            for patch in filter(self.is_bound, self.patches):
                _put(patch, self._originals[patch])
        pairs = [(self._originals[patch], each) for patch, each in self.replacements.items()]
        rebind_aliases(pairs if enabled else [(new, old) for old, new in pairs])

    def is_bound(self, patch: Patch) -> bool:
        """Whether the patch's name leads to its replacement."""
        return patch in self.replacements and _found(patch) is self.replacements[patch]

    def replacement(self, patch: Patch) -> Function:
        """The replacement of what the patch's name leads to. It is made once for each original."""
        found = _found(patch)
        assert found is not None
        if found is not self._originals.get(patch) and not self.is_bound(patch):
            self._originals[patch] = found
            self.replacements[patch] = replacement_for(
                patch, found, _owner(patch), lambda: self.is_enabled
            )
        return self.replacements[patch]

    def notes(self) -> list[str]:
        """A sentence for each patch whose module is imported but which is not bound."""
        imported = (each for each in self.patches if self.is_enabled and each.module in sys.modules)
        return [_note(patch) for patch in imported if not self.is_bound(patch)]

    def _bind_module(self, module: str) -> None:
        for patch in self.patches if self.is_enabled else ():
            if patch.module != module or self.is_bound(patch) or _is_foreign(patch):
                continue
            if change := _change_of_form(patch):
                step_aside(f"its {patch}", change, _with_version(patch.package))
            else:
                _put(patch, self.replacement(patch))


def _has_run(module: str) -> bool:
    spec = getattr(sys.modules.get(module), "__spec__", None)
    return module in sys.modules and not getattr(spec, "_initializing", False)


def _owner(patch: Patch) -> Owner | None:
    module, class_name = sys.modules.get(patch.module), patch.name.rpartition(".")[0]
    return getattr(module, class_name, None) if class_name else module


def _found(patch: Patch) -> Function | None:
    """What the patch's name leads to now."""
    return getattr(_owner(patch), "__dict__", {}).get(patch.name.rpartition(".")[2])


def _put(patch: Patch, function: Function) -> None:
    owner, attribute = _owner(patch), patch.name.rpartition(".")[2]
    if isinstance(owner, type):
        # Equinox's metaclass would wrap a method, even one that is being put back.
        type.__setattr__(owner, attribute, function)
    else:
        setattr(owner, attribute, function)


def _is_foreign(patch: Patch) -> bool:
    """Whether somebody else has put a function of their own in the original's place."""
    found = _found(patch)
    author = found.__globals__.get("__name__", "") if type(found) is FunctionType else patch.module
    return author.partition(".")[0] not in {patch.package, *_DECORATORS}


def _change_of_form(patch: Patch) -> str | None:
    """What the patch relies on that is no longer so, if anything."""
    owner, original = _owner(patch), _found(patch)
    if not callable(original):
        return f"{patch.name} has moved"
    missing = set(patch.needs) - vars(sys.modules[patch.module]).keys()
    if isinstance(owner, type):
        missing |= set(patch.attributes) - _attributes_of(owner)
    if missing:
        return f"{min(missing)} has moved"
    theirs = list(inspect.signature(original).parameters)
    if inspect.getfullargspec(patch.draw).varkw:
        fits = {patch.key, *patch.arrays} <= set(theirs)
    else:
        fits = list(inspect.signature(patch.draw).parameters)[patch.jit :] == theirs
    return None if fits else "its parameters have changed"


def _attributes_of(owner: type) -> set[str]:
    """Those of the class, and the fields that it declares or that its constructor names."""
    code = getattr(inspect.unwrap(inspect.getattr_static(owner, "__init__")), "__code__", None)
    return {*dir(owner), *inspect.get_annotations(owner), *getattr(code, "co_names", ())}


def _with_version(package: str) -> str:
    if package == "jax":
        return f"JAX {jax.__version__}"
    try:
        return f"{package} {importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:
        return f"{package} {getattr(sys.modules[package], '__version__', 'of unknown version')}"


def _note(patch: Patch) -> str:
    if _is_foreign(patch):
        return f"{patch} is left alone, because other code has replaced it"
    return stepped_aside.get(f"its {patch}") or (
        f"{patch} is not replaced, because keyrng did not see its import; "
        f"call keyrng.accelerate after {patch.package} is imported"
    )
