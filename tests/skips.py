"""A plugin that decides which tests may skip. CI sets its variables, so that no skip hides a backend.

SPARSEGMRF_REQUIRE lists modules that must be there. If SPARSEGMRF_MAY_SKIP is set, it lists the only modules that may
be missing, and a skip for any other reason fails.
"""

import os
import re
from importlib.util import find_spec

import pytest

import sparsegmrf as sg

# They have no wheels for some platforms, so a test that turns out to need a missing one skips.
_NOT_EVERYWHERE = ("pyamg", "pymetis")


def pytest_sessionstart():
    for module in os.environ.get("SPARSEGMRF_REQUIRE", "").split():
        if not find_spec(module):
            raise pytest.UsageError(f"SPARSEGMRF_REQUIRE names {module}, which is not installed.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo and isinstance(call.excinfo.value, sg.MissingExtraError):
        module = getattr(call.excinfo.value.__cause__, "name", None)
        if module in _NOT_EVERYWHERE and not find_spec(module):
            report.outcome = "skipped"
            report.longrepr = (str(item.path), item.location[1] or 0, f"could not import {module!r}")
    has_its_data = "SPARSEGMRF_REFERENCE_DATA" in os.environ and item.get_closest_marker("reference") is not None
    return _judged(report, has_its_data)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _judged((yield), must_run=False)


def _judged(report, must_run):
    if not report.skipped or hasattr(report, "wasxfail"):
        return report
    reason = report.longrepr[2]
    allowed = os.environ.get("SPARSEGMRF_MAY_SKIP")
    excused = allowed is None or set(allowed.split()) & set(re.findall(r"\w+", reason))
    if must_run or not excused:
        report.outcome = "failed"
        report.longrepr = f"This test may not skip here. {reason}"
    return report
