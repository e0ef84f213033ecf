"""Factors among threads, forks, pickles and signals."""

import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import sparsegmrf as sg
from sparsegmrf._native import task_plan
from sparsegmrf.solvers.supernodal import numeric
from tests.matrices import T, grid
from tests.runtime.test_resources import running_threads


@pytest.mark.slow
def test_a_pickled_factor_solves_in_a_spawned_process():
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        assert_allclose(pool.submit(sg.solvers.cholesky(T).solve, [1, 0, 1]).result(timeout=200), 1)


def test_an_unpickled_factor_refactors_apart_from_its_original():
    factor = sg.solvers.cholesky(grid(30, 30))
    twin = pickle.loads(pickle.dumps(factor))
    assert_array_equal(twin.inverse_diagonal(), factor.inverse_diagonal())
    twin.refactor(2 * grid(30, 30))
    assert twin.logdet() - factor.logdet() == pytest.approx(900 * np.log(2))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*multi-?threaded.*")
def test_forked_workers_refactor_even_if_the_parent_was_using_the_factor():
    J, context = grid(300, 300), multiprocessing.get_context("fork")
    answers = context.Queue()

    def work():
        factor.refactor(J)
        answers.put((factor.logdet(), sg.solvers.cholesky(J).logdet()))

    with sg.threads(2):
        factor = sg.solvers.cholesky(J)
        workers = [context.Process(target=work, daemon=True) for _ in range(2)]
        with factor._lock.reading():
            for worker in workers:
                worker.start()
    assert [answers.get(timeout=100) for _ in workers] == [(factor.logdet(), factor.logdet())] * 2


def test_threads_that_solve_and_refactor_never_see_half_a_factor():
    J, b = grid(24, 24, 24), np.full(24**3, 0.1)
    factor = sg.solvers.cholesky(J)

    def work(call):
        if call % 4 == 0:
            factor.refactor(J * (1 + call // 4 % 2))
        return factor.solve(b)

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        for x in pool.map(work, range(40)):
            assert np.allclose(x, 1.0) or np.allclose(x, 0.5)
        assert threadpool_info() == before


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_ends_a_factorisation_between_two_tasks(monkeypatch, threads):
    J, calls, original = grid(30, 30, 30), [], numeric._work_on
    analysis, running = sg.solvers.analyze(J), running_threads()

    def spy(*arguments):
        calls.append(None)
        if len(calls) == interrupt_at:
            signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(numeric, "_work_on", spy)
    monkeypatch.setattr(task_plan, "TIME_SLICE", 0)
    interrupt_at = 0
    analysis.factor(J)
    needed, interrupt_at, calls[:] = len(calls), 3, []
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with sg.threads(threads), pytest.raises(KeyboardInterrupt):
            analysis.factor(J)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(calls) < needed
    assert running_threads() == running


@pytest.mark.slow
def test_an_install_with_nowhere_to_cache_works(tmp_path):
    package = shutil.copytree(
        Path(sg.__file__).parent, tmp_path / "sparsegmrf", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file in the folder's place stops even a superuser.
    for folder in [marker.parent for marker in package.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    blocked = str(package / "__pycache__")
    variables = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "NUMBA_CACHE_DIR"], blocked)
    code = "import sparsegmrf as sg; print(sg.__file__, sg.solvers.analyze([[2, 1], [1, 2]]).nnz)"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (f"{package / '__init__.py'} 3", "")
    assert not list(tmp_path.rglob("*.nbi"))
