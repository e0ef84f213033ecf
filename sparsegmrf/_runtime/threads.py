"""How many threads the package may use."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from .._base.arrays import as_count
from .memory import control_groups, read_system_file

_requested: ContextVar[int | None] = ContextVar("sparsegmrf_threads", default=None)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Use at most `count` threads for the calls that this thread makes inside the block.

    The default is ``OMP_NUM_THREADS`` if that is set, and otherwise the cores that the process may use.
    Results are the same, bit for bit, for every count.

    Parameters
    ----------
    count : int
        The most threads to use, at least 1.

    Yields
    ------
    None
        The limit holds until the block ends.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> with sg.threads(1):
    ...     sg.GMRF([[4.0]]).var()
    array([0.25])
    """
    token = _requested.set(as_count(count, "The number of threads", least=1))
    try:
        yield
    finally:
        _requested.reset(token)


def requested_threads() -> int | None:
    """The count of the innermost `threads` block, if this thread is in one."""
    return _requested.get()


def thread_count() -> int:
    if requested := requested_threads():
        return requested
    # OpenMP allows a list, one number for each level of nesting.
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if setting.isdecimal() and int(setting) > 0:
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min((cores, *_quotas()))


@cache
def _quotas() -> tuple[int, ...]:
    """A container's shares of processor time, in whole cores."""
    found = []
    for group in control_groups("cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        words = " ".join(read_system_file(group / name) for name in files).split()
        if len(words) == 2 and words[0].isdecimal():
            found.append(math.ceil(int(words[0]) / int(words[1])))
    return tuple(found)
