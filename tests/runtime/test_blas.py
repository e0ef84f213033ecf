"""BLAS's threads and integers. CI runs this on the oldest and the newest threadpoolctl, and on MKL."""

import ctypes
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg  # noqa: F401 (it loads the BLAS of SciPy)
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import sparsegmrf as sg
from sparsegmrf._runtime import blas_threads
from sparsegmrf._runtime.blas_threads import Control, single_threaded_blas
from sparsegmrf._runtime.task_graph import parallel_map
from tests.matrices import grid


def counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture
def two_threads():
    """The user's own limit, which in threadpoolctl 3.8 makes this thread the only one that OpenBLAS obeys."""
    blas_threads.find_libraries_again()
    with threadpool_limits(2, "blas"):
        if 2 not in counts():
            pytest.skip("this BLAS has no threads to set")
        yield counts()


@contextmanager
def holding_elsewhere():
    """Another thread holds BLAS. Gives a function that makes it let go and returns the counts that it saw."""
    entered = threading.Event()
    leave = threading.Event()

    def hold():
        with single_threaded_blas():
            entered.set()
            leave.wait(60)
            return counts()

    def release():
        leave.set()
        return seen.result()

    with ThreadPoolExecutor(1) as pool:
        seen = pool.submit(hold)
        assert entered.wait(60)
        try:
            yield release
        finally:
            leave.set()


def test_a_worker_holds_blas_although_the_main_thread_set_the_limit(two_threads):
    with holding_elsewhere() as release:
        assert release() == {1}
    assert counts() == two_threads


def test_the_first_holder_may_leave_before_the_second(two_threads):
    with holding_elsewhere() as release, single_threaded_blas():
        assert release() == {1}
        assert counts() == {1}
    assert counts() == two_threads


def test_the_main_thread_may_come_first_and_leave_first(two_threads):
    hold = single_threaded_blas()
    hold.__enter__()
    with holding_elsewhere() as release:
        hold.__exit__(None, None, None)
        assert release() == {1}
    assert counts() == two_threads


def test_the_users_limits_still_work_after_a_workers_hold(two_threads):
    with holding_elsewhere() as release:
        release()
        with threadpool_limits(1, "blas"):
            assert counts() == {1}


def test_helper_threads_share_the_callers_hold(two_threads):
    meeting = threading.Barrier(3, timeout=60)

    def look(_):
        meeting.wait()
        return counts()

    with sg.threads(3), single_threaded_blas():
        assert parallel_map(look, range(3)) == [{1}] * 3
    assert counts() == two_threads


def test_a_count_for_each_thread_is_set_and_restored_in_each(monkeypatch):
    class Library(threading.local):
        count = 8

    library = Library()
    control = Control(lambda: library.count, lambda count: setattr(library, "count", count), per_thread=True)
    monkeypatch.setattr(blas_threads, "_controls", lambda: {"library": control})
    meeting = threading.Barrier(2, timeout=60)

    def look(_):
        meeting.wait()
        return library.count

    with sg.threads(2):
        with holding_elsewhere(), single_threaded_blas():
            assert parallel_map(look, range(2)) == [1, 1]
        assert parallel_map(look, range(2)) == [8, 8]


def test_overlapping_solves_for_many_columns_agree_to_the_bit(two_threads):
    factor = sg.solvers.cholesky(grid(16, 16, 16))
    b = np.random.default_rng(0).standard_normal((16**3, 150))
    with sg.threads(1):
        expected = factor.solve(b)
    with ThreadPoolExecutor(2) as pool:
        for x in pool.map(factor.solve, [b] * 6):
            assert_array_equal(x, expected)
        assert counts() == two_threads


@pytest.mark.slow
def test_products_are_right_in_a_blas_with_64_bit_integers(tmp_path):
    paths = [library["filepath"] for library in threadpool_info()]
    wide = [path for path in paths if hasattr(ctypes.CDLL(path), "scipy_dgemm_64_")]
    if not wide:
        pytest.skip("this NumPy doesn't bring an OpenBLAS with 64-bit integers")
    # NumPy's dgemm stands in for that of such a build of SciPy.
    (tmp_path / "product.py").write_text(f"""
import ctypes, numba.extending, numpy as np
address = ctypes.cast(ctypes.CDLL({wide[0]!r}).scipy_dgemm_64_, ctypes.c_void_p).value
numba.extending.get_cython_function_address = lambda module, name: address
from sparsegmrf._native.blas import PLAIN, dgemm
from sparsegmrf._native.block import block
from sparsegmrf._native.jit import kernel

@kernel
def multiply(a, b, c):
    dgemm((PLAIN, PLAIN, 5, 7, 3, 1.0, block(a, 0, 5), block(b, 0, 3), 0.0, block(c, 0, 5)))

a, b, c = np.arange(15.0), np.arange(21.0), np.zeros(35)
multiply(a, b, c)
np.testing.assert_array_equal(c.reshape(7, 5), b.reshape(7, 3) @ a.reshape(3, 5))
""")
    variables = os.environ | {"PYTHONPATH": str(Path(sg.__file__).parents[1])}
    subprocess.run([sys.executable, "product.py"], cwd=tmp_path, env=variables, check=True, timeout=200)
