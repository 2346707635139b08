"""JAX's unstable API stays behind one seam, which says so when that API has moved."""

import re
from types import SimpleNamespace

import jax
import pytest

import keyrng
from keyrng._src.jax_support.internals.lowering import is_export
from tests.support import ROOT, run_python

BOTH_VERSIONS = f"keyrng {keyrng.__version__} does not fit JAX {jax.__version__}"


def test_no_other_module_names_the_unstable_api():
    unstable = r"jax\.(_src|core|interpreters)\b|from jax import .*\b(_src|core|interpreters)\b"
    users = {path for path in ROOT.glob("keyrng/**/*.py") if re.search(unstable, path.read_text())}
    assert {path.parent.name for path in users} == {"internals"}


@pytest.mark.thorough
def test_a_name_that_is_gone_at_import_blames_the_versions():
    script = "import jax._src.interpreters.mlir as mlir; del mlir.lower_fun; import keyrng"
    assert f"ImportError: {BOTH_VERSIONS}" in run_python("-c", script, check=False).stderr


def test_an_attribute_that_is_gone_later_blames_the_versions():
    with pytest.raises(RuntimeError, match=BOTH_VERSIONS):
        is_export(SimpleNamespace())
