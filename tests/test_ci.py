"""The checks that CI relies on can fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SKIPS = "import pytest\ndef test(): pytest.importorskip('absent_backend')"
SKIPS_WHOLLY = "import pytest\npytest.importorskip('absent_backend')"
REFERENCE = """
import pytest
from tests.reference import reference_case
@pytest.mark.reference
def test(): reference_case('case')
"""
REFERENCE_SKIPS = SKIPS.replace("def", "@pytest.mark.reference\ndef")
NEEDS_METIS = """
import sys, sparsegmrf as sg
def test():
    sys.modules['pymetis'] = None
    sg.solvers.analyze([[2, 1], [1, 2]], 'metis')
"""
PAGE = "<!-- slow -->\n>>> 1\n1\n"


def run_pytest(folder, *arguments, **variables):
    """In a folder with this project's settings."""
    for name in "conftest.py", "pyproject.toml":
        shutil.copy(ROOT / name, folder)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SPARSEGMRF_", "PYTEST_"))}
    variables = {f"SPARSEGMRF_{name.upper()}": value for name, value in variables.items()}
    variables |= inherited | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=200)
    return done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "variables", "outcome"),
    [
        (SKIPS, {}, "1 skipped"),
        (SKIPS, {"may_skip": "jax absent_backend"}, "1 skipped"),
        (SKIPS, {"may_skip": "jax"}, "1 failed"),
        (SKIPS, {"require": "absent_backend"}, "is not installed"),
        (SKIPS_WHOLLY, {"may_skip": "jax"}, "may not skip here"),
        (REFERENCE, {}, "1 skipped"),
        (REFERENCE, {"reference_data": "nowhere"}, "1 failed"),
        (REFERENCE_SKIPS, {"reference_data": "."}, "1 failed"),
        (NEEDS_METIS, {}, "1 skipped"),
        (NEEDS_METIS, {"may_skip": "jax"}, "1 failed"),
    ],
    ids=lambda value: "source" if "\n" in str(value) else str(value),
)
def test_only_the_skips_that_ci_allows_pass(source, variables, outcome, tmp_path):
    (tmp_path / "test_it.py").write_text(source)
    assert outcome in run_pytest(tmp_path, "test_it.py", **variables)


@pytest.mark.slow
def test_a_slow_page_runs_in_the_slow_lane_alone(tmp_path):
    (tmp_path / "page.md").write_text(PAGE)
    assert "1 deselected" in run_pytest(tmp_path, "page.md")
    assert "1 passed" in run_pytest(tmp_path, "page.md", "-m", "slow")


def test_the_oldest_libraries_keep_their_markers(tmp_path):
    (tmp_path / "pyproject.toml").write_text("""
[project]
dependencies = ["a-b2>=1.5,<3", "c>=2025.2; sys_platform == 'darwin'"]
optional-dependencies = {test = ["ours[plot]", "d>=16", "e>=1"]}
""")
    printed = subprocess.check_output([sys.executable, ROOT / ".ci/oldest.py", "d"], cwd=tmp_path, text=True)
    assert printed.splitlines() == ["a-b2==1.5.*", 'c==2025.2.*; sys_platform == "darwin"', "d==16.*"]
