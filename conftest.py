"""What is collected, and in which lane. Doctests and modules that need an extra are left out where it is missing."""

import os
from importlib.util import find_spec

import pytest

pytest_plugins = ["tests.limits", "tests.skips"]

_NEEDS = {
    "docs/bridges.md": ["jax", "pymc"],
    "sparsegmrf/bridges/jax.py": ["jax"],
    "sparsegmrf/bridges/pymc.py": ["pymc"],
    "sparsegmrf/bridges/_ops.py": ["pymc"],
}
collect_ignore = [path for path, names in _NEEDS.items() if not all(map(find_spec, names))]
collect_ignore.append("tests/distributed/on_ranks.py")  # test_mpi.py runs it under mpiexec

# OpenBLAS's idle threads would spin on the cores that pytest's other workers need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A page of the manual joins the slow lane by a comment, as it can't carry a marker."""
    for item in items:
        if item.path.suffix == ".md" and "<!-- slow -->" in item.path.read_text(encoding="utf-8").splitlines():
            item.add_marker(pytest.mark.slow)
