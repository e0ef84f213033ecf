"""Optional backends. CI sets variables that name them, so that a missing one fails instead of skipping."""

import os
from importlib import import_module
from importlib.util import find_spec

import pytest

# For lists of orderings, so that the others are still tested on a platform without it.
METIS = ["metis"] if find_spec("pymetis") else []


def require(module):
    """The module. SPARSEGMRF_REQUIRE lists those that must be there."""
    if module in os.environ.get("SPARSEGMRF_REQUIRE", "").split():
        return import_module(module)
    return pytest.importorskip(module)


def require_cholmod():
    if version := os.environ.get("SPARSEGMRF_CHOLMOD"):
        import sksparse

        assert sksparse.__version__.startswith(version)
    else:
        pytest.importorskip("sksparse.cholmod")
