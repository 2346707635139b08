"""A pytest plugin for gpu.py: it skips a test file that imports a package which is absent."""

import re
from collections.abc import Generator

import pytest

_MISSING = re.compile(r"ModuleNotFoundError: No module named '(?!keyrng|tests)(\w+)'")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator:
    report = yield
    if report.failed and (missing := _MISSING.search(report.longreprtext)):
        report.outcome = "skipped"
        report.longrepr = (str(collector.path), 1, f"{missing[1]} is not installed")
    return report
