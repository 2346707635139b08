"""JAX's unstable API stays behind one seam, and a private name that moves costs only speed."""

import json
import re

import jax
import jax.numpy as jnp
import pytest

import keyrng
from keyrng._src.acceleration import reporting  # noqa: F401
from keyrng._src.jax_support import features
from keyrng._src.jax_support.features import FEATURES, Feature
from tests.support import ROOT, run_python

SOURCES = {path: path.read_text() for path in ROOT.glob("keyrng/**/*.py")}
NEEDS = sorted(
    {path for feature in FEATURES for path in feature.needs.values()} - {"jax._src.pjit"}
)


def test_no_other_module_names_the_unstable_api():
    unstable = r"jax\.(_src|core|interpreters)\b|from jax import .*\b(_src|core|interpreters)\b"
    users = {path for path, text in SOURCES.items() if re.search(unstable, text)}
    assert {path.parent.name for path in users} == {"internals"}


def test_no_private_module_is_imported():
    private = r"^\s*(from|import) (jax\._src|jaxlib\.|jaxlib import)"
    assert not [path for path, text in SOURCES.items() if re.search(private, text, re.M)]


def test_every_feature_works_on_this_jax():
    assert [feature.name for feature in FEATURES if not feature.works()] == []


def test_a_feature_of_another_form_steps_aside_with_one_warning(monkeypatch):
    monkeypatch.setattr(features, "FEATURES", [])
    monkeypatch.setattr(features, "stepped_aside", {})
    feature = Feature("a trick", lambda feature: feature.jit.gone, jit="jax:jit")
    with pytest.warns(RuntimeWarning, match="goes without a trick") as caught:
        assert not feature.works() and not feature.works()
    assert len(caught) == 1


def test_importing_leaves_the_rooms_of_acceleration_and_the_backend_alone():
    script = "import sys, jax, keyrng; jax.config.update('jax_num_cpu_devices', 3)\n"
    script += (
        "print([name for name in sys.modules if name.startswith('keyrng._src.acceleration.')])"
    )
    assert run_python("-c", script).stdout.strip() == "[]"


def outcome_without(*paths):
    outcome = json.loads(run_python("-m", "tests.jax_support.moved_name", *paths).stdout)
    key = keyrng.key(2026, "philox")
    expected = [keyrng.bits(key, (200,)), keyrng.poisson(key, jnp.full(3, 4.0))]
    assert outcome["draws"] == [each.tolist() for each in expected]
    return outcome


@pytest.mark.parametrize(
    "paths",
    [
        pytest.param(NEEDS, id="all"),
        *(pytest.param([n], id=n, marks=pytest.mark.thorough) for n in NEEDS),
    ],
)
def test_a_moved_name_costs_only_speed_and_is_told_once(paths):
    outcome = outcome_without(*paths)
    assert outcome["warnings"] or outcome["command"] != ["all fit this JAX"]
    assert len(set(outcome["warnings"])) == len(outcome["warnings"])
    assert set(outcome["warnings"]) <= set(outcome["command"])
    assert set(outcome["notes"]) <= set(outcome["command"])
    for line in outcome["command"]:
        assert f"keyrng {keyrng.__version__}" in line and f"JAX {jax.__version__}" in line


@pytest.mark.thorough
def test_nothing_needs_the_attribute_that_jax_has_marked_for_deletion():
    outcome = outcome_without("Jaxpr.jaxpr")
    assert (outcome["warnings"], outcome["command"]) == ([], ["all fit this JAX"])
