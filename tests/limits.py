"""A plugin that sends small fields through the kernels, so that a quick test can check them against dense algebra.

The package answers fields of up to DENSE_LIMIT nodes without kernels. Under tests/ that limit is lowered to 64, except
for tests marked `users_limit` and in a run with --users-limit. The manual and the docstrings always have the users'.
"""

import sys
from contextlib import contextmanager

import pytest

from sparsegmrf._native import limits

USERS_LIMIT = limits.DENSE_LIMIT
LOWERED_LIMIT = 64


@contextmanager
def dense_limit(nodes):
    """Within the block, only problems of up to this many nodes do without kernels."""
    before = limits.DENSE_LIMIT
    _set_everywhere(nodes)
    try:
        yield
    finally:
        _set_everywhere(before)


def _set_everywhere(nodes):
    for name, module in list(sys.modules.items()):
        if name.startswith("sparsegmrf.") and "DENSE_LIMIT" in vars(module):
            module.DENSE_LIMIT = nodes


def pytest_addoption(parser):
    parser.addoption("--users-limit", action="store_true", help="answer small fields without kernels, as for users")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    is_lowered = item.path.is_relative_to(item.config.rootpath / "tests") and not (
        item.config.getoption("--users-limit") or item.get_closest_marker("users_limit")
    )
    with dense_limit(LOWERED_LIMIT if is_lowered else USERS_LIMIT):
        return (yield)
