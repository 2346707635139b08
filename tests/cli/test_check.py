"""`python -m keyrng check` passes on the real kernels, and fails on a spoiled one."""

import os
import platform
import re
import sys

import pytest

from keyrng._src.backends.library import library_path
from keyrng._src.cli import main
from tests.support import ROOT, run_python

THREEFRY_PARITY = (0x1BD11BDA).to_bytes(4, "little")


def check(monkeypatch, *options):
    monkeypatch.setattr(sys, "argv", ["keyrng", "check", *options])
    main()


def test_it_compares_and_prints_a_table(monkeypatch, capsys):
    check(monkeypatch, "--platform", "cpu", "--only", "^bernoulli")
    output, progress = capsys.readouterr()
    assert re.search(r"^([1-9]\d*) of \1 kernels agree", output, re.MULTILINE)
    assert re.search(r"\| bernoulli \| 2\^20( \| [\d.]+ ms){3}( \| [\d.]+x){2} \|", output)
    assert "comparing 1 of" in progress and "timing bernoulli" in progress


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"),
    reason="elsewhere the constant is split among instructions, or the library is signed",
)
def test_a_spoiled_kernel_fails_it(tmp_path):
    library = library_path("cpu")
    code = library.read_bytes()
    assert THREEFRY_PARITY in code
    (tmp_path / "keyrng_native").mkdir()
    spoiled = code.replace(THREEFRY_PARITY, b"\xdb" + THREEFRY_PARITY[1:])
    (tmp_path / "keyrng_native" / library.name).write_bytes(spoiled)
    command = "-P", "-m", "keyrng", "check", "--only", "^bits uint(8|16)", "--no-timing"
    result = run_python(*command, check=False, PYTHONPATH=f"{tmp_path}{os.pathsep}{ROOT}")
    assert result.returncode == 1 and "FAILED" in result.stderr
    assert re.search(r"MISMATCH in bits \w+ threefry2x32: \d+ of \d+ values differ", result.stdout)
    assert "1 of 2 kernels agree" in result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--only", "("], "no regular expression"),
        (["--only", "nothing"], "no kernel or draw matches"),
        (["--platform", "tpu"], "no tpu device"),
    ],
)
def test_bad_options(monkeypatch, capsys, options, message):
    with pytest.raises(SystemExit, match="2"):
        check(monkeypatch, *options)
    assert message in capsys.readouterr().err
