"""What is collected, and in which lane. Doctests and modules that need an extra are left out where it is missing."""

import os
from importlib.util import find_spec

import pytest

pytest_plugins = ["tests.limits", "tests.skips"]

_NEEDS = {
    "sparsegmrf/bridges/jax.py": "jax",
    "sparsegmrf/bridges/_primitive.py": "jax",
    "sparsegmrf/bridges/pymc.py": "pymc",
    "sparsegmrf/bridges/_ops.py": "pymc",
    "sparsegmrf/bridges/torch.py": "torch",
    "sparsegmrf/bridges/_functions.py": "torch",
}
collect_ignore = [path for path, name in _NEEDS.items() if not find_spec(name)]
collect_ignore.append("tests/distributed/on_ranks.py")  # test_mpi.py runs it under mpiexec

# No environment of CI has all three, so each of these sections of docs/bridges.md runs where its library is.
_SECTIONS = {"## JAX": "jax", "## PyTorch": "torch", "## PyMC": "pymc"}
if not any(map(find_spec, _SECTIONS.values())):
    collect_ignore.append("docs/bridges.md")

# OpenBLAS's idle threads would spin on the cores that pytest's other workers need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A page of the manual joins the slow lane by a comment, as it can't carry a marker."""
    for item in items:
        if item.path.suffix != ".md":
            continue
        lines = item.path.read_text(encoding="utf-8").splitlines()
        if "<!-- slow -->" in lines:
            item.add_marker(pytest.mark.slow)
        if item.path == config.rootpath / "docs/bridges.md":
            item.dtest.examples = [example for example in item.dtest.examples if _can_run(lines[: example.lineno])]


def _can_run(lines_before):
    heading = [line for line in lines_before if line.startswith("## ")][-1]
    return find_spec(_SECTIONS[heading]) is not None
