"""Docstrings describe each function in full, and their examples print what they show."""

import doctest
import importlib
import inspect
import pkgutil
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import keyrng
import keyrng.compat


def public_objects():
    """Each public function and class, by the name that users call it."""
    runtimes = (module.name for module in pkgutil.iter_modules(keyrng.compat.__path__))
    modules = [f"keyrng.compat.{name}" for name in runtimes if not name.startswith("_")]
    for module in map(importlib.import_module, ["keyrng", "keyrng.compat", *modules]):
        for name in getattr(module, "__all__", ()):
            member = getattr(module, name)
            if (
                inspect.isfunction(member) or inspect.isclass(member)
            ) and member.__module__.startswith("keyrng"):
                yield f"{module.__name__}.{name}", member


PUBLIC = dict(public_objects())


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isfunction(PUBLIC[name])])
def test_describes_arguments_and_result_with_an_example(name):
    text, signature = inspect.getdoc(PUBLIC[name]), inspect.signature(PUBLIC[name])
    described = re.findall(r"^    \**(\w+): ", text.partition("Args:")[2], re.MULTILINE)
    assert set(signature.parameters) <= set(described)
    assert "Returns:" in text or signature.return_annotation is None
    assert ">>> " in text


@pytest.mark.thorough
@pytest.mark.parametrize("name", PUBLIC)
def test_example_runs(name):
    names = {"jax": jax, "jnp": jnp, "np": np, "keyrng": keyrng}
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), names, name, None, 0)
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert result.failed == 0
