"""Python runs this as it starts, when `python -m keyrng run` has put this folder on PYTHONPATH.

It calls `accelerate` as soon as the program has imported JAX, and not before: JAX reads its
environment variables on import, and a program may set them first.
"""

import atexit
import importlib
import importlib.util
import os
import sys
from typing import Any

_HERE = os.path.dirname(__file__)


class _ImportWatcher:
    """Waits until JAX is imported, and keyrng too if the program has begun with that."""

    def __init__(self, samplers: bool, reports: bool) -> None:
        self.samplers, self.reports = samplers, reports
        self.is_importing = False

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in ("jax", "keyrng") or self.is_importing:
            return None
        specs = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec = next(filter(None, specs), None)
        if spec is not None and spec.loader is not None:
            spec.loader.exec_module = self._then_accelerating(spec.loader)  # type: ignore[method-assign]
        return spec

    def _then_accelerating(self, loader: Any) -> Any:
        def exec_module(module: Any) -> None:
            del loader.exec_module
            self.is_importing = True
            try:
                loader.exec_module(module)
            finally:
                self.is_importing = False
            sys.meta_path.remove(self)
            if importlib.util.find_spec("keyrng") is None:
                # The command was run in a checkout, and the script lies elsewhere.
                sys.path.append(os.path.normpath(os.path.join(_HERE, "..", "..", "..", "..")))
            keyrng = importlib.import_module("keyrng")
            keyrng.accelerate(samplers=self.samplers)
            if self.reports:
                _print_at_exit(keyrng.report())

        return exec_module


def _print_at_exit(opened: Any) -> None:
    report = opened.__enter__()

    @atexit.register
    def finish() -> None:
        opened.__exit__(None, None, None)
        print(report, file=sys.stderr)


def _start() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    # Child processes inherit the variables, and those of another installation may lack keyrng.
    mode, _, installation = os.environ.get("KEYRNG_RUN", "").partition(":")
    # Only the program itself reports, and not its child processes.
    reports = bool(os.environ.pop("KEYRNG_REPORT", ""))
    if installation == sys.prefix:
        sys.meta_path.insert(0, _ImportWatcher(mode == "samplers", reports))
    # This module hides the installation's own of the same name, if it has one.
    this = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__) is None:
        sys.modules[__name__] = this
    else:
        importlib.import_module(__name__)


if __name__ == "sitecustomize":
    _start()
