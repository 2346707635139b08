"""A patch binds whenever its library is imported, only to a known form, and leaves no trace."""

import importlib
import sys

import pytest

import keyrng
from keyrng._src.acceleration import reporting as report
from keyrng._src.acceleration.patching.libraries.patching import Patcher, function_patch
from tests.support import run_python

KEY = keyrng.key(0)
LIBRARY = "import jax\ndef draw(key, rate{further}):\n    return jax.numpy.full(3, -1.0)\n"


def exponential(result, key, rate):
    return keyrng.exponential(key, result.shape) / rate


@pytest.fixture
def patcher(tmp_path, monkeypatch):
    (tmp_path / "known.py").write_text(LIBRARY.format(further=""))
    (tmp_path / "later.py").write_text(LIBRARY.format(further=", shift=0"))
    monkeypatch.syspath_prepend(tmp_path)
    names = "known", "later"
    patcher = Patcher(
        [function_patch(n, "draw", exponential, "Wait", key="key", arrays="rate") for n in names]
    )
    monkeypatch.setattr(report, "PATCHER", patcher)
    keyrng.accelerate(samplers=True)
    yield patcher
    patcher.switch(False)
    for name in names:
        sys.modules.pop(name, None)


@pytest.mark.parametrize("is_imported_first", [True, False])
def test_a_patch_binds_and_is_taken_back(patcher, is_imported_first):
    if is_imported_first:
        importlib.import_module("known")
    patcher.switch(True)
    library = importlib.import_module("known")
    patched = library.draw
    assert (patched(KEY, 1.0) == keyrng.exponential(KEY, 3)).all()
    assert type(library.__loader__) is importlib.machinery.SourceFileLoader
    patcher.switch(False)
    keyrng.accelerate(False)
    assert library.draw is patched.__wrapped__ and patcher not in sys.meta_path
    assert (patched(KEY, 1.0) == -1).all()


def test_another_form_is_left_alone_and_reported(patcher):
    patcher.switch(True)
    with keyrng.report() as drawn:
        assert (importlib.import_module("later").draw(KEY, 1.0) == -1).all()
    assert "later.draw has a form that keyrng does not know" in str(drawn)


EVERY_LIBRARY = """
import sys, keyrng
from keyrng._src.acceleration.patching.libraries import PATCHER
keyrng.accelerate(samplers=True)
modules = {patch.module for patch in PATCHER.patches}
assert not {name.partition(".")[0] for name in modules} & sys.modules.keys()
for name in modules:
    __import__(name)
assert len(PATCHER.bound) == len(PATCHER.patches), PATCHER.refused
originals = list(PATCHER.bound.values())
assert all(vars(owner)[name] is not original for owner, name, original in originals)
keyrng.accelerate(False)
assert all(vars(owner)[name] is original for owner, name, original in originals)
"""


@pytest.mark.thorough
def test_keyrng_imports_no_library_and_binds_each_that_comes_later():
    run_python("-c", EVERY_LIBRARY)
