"""A patch binds whenever its library is imported, only to a known form, and leaves no trace."""

import importlib
import sys
from importlib.machinery import PathFinder, SourceFileLoader

import jax
import pytest

import keyrng
from keyrng._src.acceleration import patching
from keyrng._src.acceleration.patching.patch import Patch
from keyrng._src.acceleration.patching.patcher import Patcher
from keyrng._src.jax_support.features import stepped_aside
from tests.support import run_python

KEY = keyrng.key(0)
MODULE = "waiting.times"
SOURCE = "import jax\nUNIT = 1\ndef draw(key, rate):\n    return jax.numpy.full(3, -1.0)\n"


def exponential(result, key, rate):
    return keyrng.exponential(key, result.shape) / rate


@pytest.fixture
def source(tmp_path, monkeypatch):
    """The file of a library's module."""
    (tmp_path / "waiting").mkdir()
    (tmp_path / "waiting/__init__.py").write_text("__version__ = '7.1'\nfrom . import first\n")
    (tmp_path / "waiting/first.py").write_text("")
    (tmp_path / "waiting/times.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "waiting/times.py"
    for name in "waiting", "waiting.first", MODULE:
        sys.modules.pop(name, None)


@pytest.fixture
def patcher(source):
    earlier = stepped_aside.copy()
    patcher = Patcher(
        [Patch(MODULE, "draw", exponential, "Wait", arrays=("rate",), needs=("UNIT",))]
    )
    yield patcher
    patcher.switch(False)
    for name in stepped_aside.keys() - earlier.keys():
        del stepped_aside[name]


def is_keyrngs(draw):
    return bool((draw(KEY, 1.0) == keyrng.exponential(KEY, 3)).all())


@pytest.mark.parametrize("is_imported_first", [True, False])
def test_a_patch_binds_and_is_taken_back(patcher, is_imported_first):
    hooks = sys.meta_path.copy(), sys.path_hooks.copy()
    if is_imported_first:
        importlib.import_module(MODULE)
    patcher.switch(True)
    library = importlib.import_module(MODULE)
    patched = library.draw
    assert is_keyrngs(patched) and not patcher.notes()
    assert type(library.__loader__) is type(library.__spec__.loader) is SourceFileLoader
    patcher.switch(False)
    assert library.draw is patched.__wrapped__ and (sys.meta_path, sys.path_hooks) == hooks
    assert (patched(KEY, 1.0) == -1).all() and not patcher.notes()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("rate)", "rate, shift=0)", "its parameters have changed"),
        ("def draw", "def sample", "draw has moved"),
        ("UNIT", "ONE", "UNIT has moved"),
    ],
)
def test_another_form_is_left_alone_with_one_warning(patcher, source, old, new, cause):
    source.write_text(SOURCE.replace(old, new))
    patcher.switch(True)
    both_versions = f"keyrng {keyrng.__version__} .* on waiting 7.1: {cause}"
    with pytest.warns(RuntimeWarning, match=both_versions) as warned:
        importlib.import_module(MODULE)
        patcher.switch(False)
        patcher.switch(True)
    assert patcher.notes() == [str(warning.message) for warning in warned]
    assert not patcher.replacements


def test_a_function_that_the_program_has_replaced_is_left_alone(patcher):
    library = importlib.import_module(MODULE)
    library.draw = own = lambda key, rate: rate
    patcher.switch(True)
    assert library.draw is own and "other code has replaced it" in patcher.notes()[0]


class LaterFinder:
    def find_spec(self, name, path, target=None):
        return PathFinder.find_spec(name, path, target) if name.startswith("waiting") else None


def test_a_later_import_hook_hides_no_library(patcher, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", sys.meta_path.copy())
    patcher.switch(True)
    sys.meta_path.insert(0, LaterFinder())
    assert is_keyrngs(importlib.import_module(MODULE).draw)


def test_a_module_that_came_in_unseen_gets_a_note(patcher, source):
    patcher.switch(True)
    spec = importlib.util.spec_from_file_location(MODULE, source)
    sys.modules[MODULE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[MODULE])
    assert "keyrng did not see its import" in patcher.notes()[0]
    patcher.switch(True)
    assert is_keyrngs(sys.modules[MODULE].draw) and not patcher.notes()


def test_a_sampler_that_jax_has_dropped_costs_no_other(patcher, monkeypatch):
    monkeypatch.delattr(jax.random, "wald")
    with pytest.warns(RuntimeWarning, match=f"jax.random.wald on JAX {jax.__version__}"):
        keyrng.accelerate(samplers=True)
    assert len(patching.notes()) == 1 and not hasattr(jax.random, "wald")
    assert (jax.random.exponential(KEY, (3,)) == keyrng.exponential(KEY, 3)).all()


EVERY_LIBRARY = """
import sys, keyrng
keyrng.accelerate(samplers=True)
from keyrng._src.acceleration.patching import PATCHER
modules = {patch.module for patch in PATCHER.patches if patch.package != "jax"}
assert not {name.partition(".")[0] for name in modules} & sys.modules.keys()
import jaxtyping
with jaxtyping.install_import_hook(["blackjax", "diffrax", "numpyro"], None):
    for name in modules:
        __import__(name)
assert "jaxtyping" in type(sys.modules["diffrax._brownian.tree"].__loader__).__module__
assert all(map(PATCHER.is_bound, PATCHER.patches)), PATCHER.notes()
keyrng.accelerate(False)
assert not any(map(PATCHER.is_bound, PATCHER.patches))
"""


@pytest.mark.thorough
def test_keyrng_imports_no_library_and_binds_each_that_comes_later():
    run_python("-c", EVERY_LIBRARY)
