"""`python -m keyrng run` is plain `python`, but for what stands behind jax.random."""

import sys

import pytest

from keyrng._src.cli import main
from tests.support import run_python

SURROUNDINGS = """
import sys
print(__name__, __file__, __spec__ and __spec__.name, sys.argv, sys.path, sys.flags)
print(sorted(globals()))
def fail():
    raise ValueError("as planned")
sys.exit(3) if "exit" in sys.argv else fail()
"""
CONFIGURED = """
import os
os.environ["JAX_ENABLE_X64"] = "1"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=3"
{first}
import jax
from jax.random import gamma
jax.config.update("jax_platforms", "cpu")
traced = jax.jit(lambda key: gamma(key, 2.0, (99,))).trace(jax.random.key(0))
print(traced.out_info.dtype, jax.device_count(), "keyrng_draw" in str(traced.jaxpr))
lowered = jax.jit(lambda key: jax.random.bits(key, (99,))).lower(jax.random.key(0))
print("@keyrng_draw" in lowered.as_text())
"""


def outcome(*arguments, **environment):
    result = run_python(*arguments, check=False, **environment)
    return result.returncode, result.stdout, result.stderr


@pytest.mark.thorough
@pytest.mark.parametrize("as_module", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_a_program_sees_what_plain_python_shows_it(tmp_path, as_module):
    (tmp_path / "program.py").write_text(SURROUNDINGS)
    (tmp_path / "sitecustomize.py").write_text("print('the site of the user')")
    program = ["-m", "program", "exit"] if as_module else [str(tmp_path / "program.py")]
    program += ["--same-values", "-m", "--", "-h", "two words"]
    options, module = (["-Bm"], ["-B"]) if as_module else (["-X", "utf8", "-m"], ["-X", "utf8"])
    status, output, errors = outcome(*module, *program, PYTHONPATH=str(tmp_path))
    assert status == (3 if as_module else 1) and "the site of the user" in output
    actual = outcome(*options, "keyrng", "run", *program, PYTHONPATH=str(tmp_path))
    # The launching interpreter has run the user's site too, unless its output was still buffered.
    assert actual[1].endswith(output) and actual[::2] == (status, errors)


@pytest.mark.parametrize(
    ("options", "first"),
    [
        ([], ""),
        pytest.param(["--same-values"], "", marks=pytest.mark.thorough),
        pytest.param([], "import keyrng", marks=pytest.mark.thorough),
    ],
)
def test_a_program_is_accelerated_and_may_still_configure_jax(tmp_path, options, first):
    (tmp_path / "program.py").write_text(CONFIGURED.format(first=first))
    result = run_python("-m", "keyrng", "run", *options, str(tmp_path / "program.py"))
    assert result.stdout.split() == ["float64", "3", str(not options), "True"]


@pytest.mark.thorough
def test_child_processes_inherit_the_mode(tmp_path):
    (tmp_path / "child.py").write_text(CONFIGURED.format(first=""))
    parent = "import subprocess, sys; sys.exit(subprocess.call([sys.executable, sys.argv[1]]))"
    (tmp_path / "parent.py").write_text(parent)
    programs = (str(tmp_path / name) for name in ("parent.py", "child.py"))
    assert run_python("-m", "keyrng", "run", *programs).stdout.split()[2] == "True"


SHOW = "import sys; print(sys.argv, sys.flags.optimize, sys.warnoptions)"


@pytest.mark.thorough
@pytest.mark.parametrize(
    "program", [["-c", SHOW, "7", "-E"], ["-O", "-W", "error", f"-c{SHOW}"], ["-mplatform"]]
)
def test_pythons_own_forms_of_a_command(program):
    assert outcome("-m", "keyrng", "run", *program) == outcome(*program)


@pytest.mark.parametrize("program", [["-I", "x.py"], ["-W", "error", "-uS", "-c", "pass"]])
def test_options_that_would_switch_it_off_are_refused(monkeypatch, capsys, program):
    monkeypatch.setattr(sys, "argv", ["keyrng", "run", *program])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert "cannot work under python -E" in capsys.readouterr().err


@pytest.mark.thorough
def test_it_refuses_to_run_a_program_unaccelerated():
    status, _, errors = outcome("-E", "-m", "keyrng", "run", "-m", "this")
    assert status == 2 and "cannot work under python -E" in errors


def test_no_program(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["keyrng", "run"])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert "name a script" in capsys.readouterr().err
