"""The manual's code runs, its links lead somewhere, and the public API is documented."""

import re

import jax
import pytest

import keyrng
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "page", [page for page in PAGES if CODE.search(page.read_text())], ids=lambda page: page.name
)
def test_code_runs(page, tmp_path, monkeypatch, request):
    request.addfinalizer(lambda: keyrng.accelerate(False))
    monkeypatch.chdir(tmp_path)
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        exec(compile("\n".join(CODE.findall(page.read_text())), page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)[#)]", CODE.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_function_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    functions = [name for name in keyrng.__all__ if callable(getattr(keyrng, name))]
    assert [name for name in functions if not getattr(keyrng, name).__doc__] == []
    assert [name for name in keyrng.__all__ if not re.search(rf"[`.]{name}\b", manual)] == []
