"""The timed jobs, for one contender on one matrix. `python -m benchmarks` runs this file under pytest."""

import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import cg
from threadpoolctl import threadpool_info

from .contenders import CONTENDERS, ITERATIVE
from .workloads import potential

SECONDS_FOR_A_JOB = 1.0


@pytest.fixture(scope="module")
def J():
    return sp.csr_array(sp.load_npz(os.environ["BENCHMARK_MATRIX"]))


@pytest.fixture(scope="module")
def h(J):
    return potential(J.shape[0])


@pytest.fixture(scope="module")
def solver(J):
    return (CONTENDERS | ITERATIVE)[os.environ["BENCHMARK_CONTENDER"]].adapter(J, os.environ["BENCHMARK_SETTING"])


@pytest.fixture(scope="module")
def factored(solver):
    """A first factorisation, which the solve and then the refactorisation use."""
    needs(solver, "factor")
    solver.release()
    solver.factor()
    return solver


def peak_bytes():
    """On Linux, `ru_maxrss` would include the peak of the process that started this one."""
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(benchmark, job, setup=None):
    """After one untimed call, at least three rounds; one, if that call took over five seconds."""

    def describe():
        libraries = (info for info in threadpool_info() if info["user_api"] == "blas")
        kernels = {info.get("architecture") or info["internal_api"] for info in libraries}
        benchmark.extra_info.update(peak_bytes=peak_bytes(), blas=sorted(kernels))

    if os.environ.get("BENCHMARK_ONCE"):
        result = benchmark.pedantic(job)
        describe()
        return result
    start = time.perf_counter()
    job()
    once = time.perf_counter() - start
    describe()
    rounds = 1 if once > 5 else int(np.clip(SECONDS_FOR_A_JOB / once, 3, 200))
    return benchmark.pedantic(job, setup=setup, rounds=rounds)


def check_mean(J, h, mean):
    backward_error = np.abs(J @ mean - h).max() / (abs(J) @ np.abs(mean) + np.abs(h)).max()
    assert backward_error < 1e-12


def check_variances(J, variances, guess=None):
    """Three of them, against conjugate gradients. `guess` may give them a start, which they hold to its residual."""
    assert (variances > 0).all()
    for node in np.random.default_rng(1).integers(J.shape[0], size=3):
        unit = np.zeros(J.shape[0])
        unit[node] = 1.0
        column, status = cg(J, unit, guess and guess(unit), rtol=1e-7, M=sp.diags_array(1 / J.diagonal()))
        assert status == 0
        # This form's error is of second order in the residual.
        assert variances[node] == pytest.approx(2 * column[node] - column @ (J @ column), rel=1e-8)


def needs(solver, method):
    if not hasattr(solver, method):
        pytest.skip(f"{type(solver).__name__} has no {method}")


# This comes first, so that the process's peak memory is that of the whole job, done once.
def test_variances(benchmark, solver, J, h):
    needs(solver, "mean_and_variances")
    mean, variances = measure(benchmark, lambda: solver.mean_and_variances(h), getattr(solver, "release", None))
    check_variances(J, variances, getattr(solver, "solve", None))
    if mean is not None:
        check_mean(J, h, mean)


def test_mean(benchmark, solver, J, h):
    needs(solver, "factor")

    def first_mean():
        solver.factor()
        return solver.solve(h)

    check_mean(J, h, measure(benchmark, first_mean, solver.release))


def test_solve(benchmark, factored, J, h):
    check_mean(J, h, measure(benchmark, lambda: factored.solve(h)))


def test_refactor(benchmark, factored, J, h):
    measure(benchmark, factored.refactor(2.0))
    if analysis := getattr(getattr(factored, "state", None), "analysis", None):
        benchmark.extra_info.update(flops=analysis.flops, entries=analysis.nnz)
    check_mean(2.0 * J, h, factored.solve(h))


def test_iterate(benchmark, solver, J, h):
    needs(solver, "iterate")
    mean, benchmark.extra_info["iterations"] = measure(benchmark, lambda: solver.iterate(h))
    assert np.linalg.norm(J @ mean - h) <= 1e-8 * np.linalg.norm(h)


@pytest.mark.parametrize("query", ["factor", "separated", "components", "definiteness"])
def test_graph(benchmark, solver, J, query):
    needs(solver, "graph")
    if os.environ["BENCHMARK_WORKLOAD"] != "grid1000":
        pytest.skip("the expected answers are those of grid1000")
    graph, n = solver.graph, J.shape[0]
    jobs = {
        "factor": lambda: solver.cholesky(J).shape == (n, n),
        "separated": lambda: graph.separated(J, [0], [n - 1], given=np.arange(500_000, 501_000)),
        "components": lambda: len(graph.components(J)) == 1,
        "definiteness": lambda: "dominance" in str(graph.definiteness(J)),
    }
    assert measure(benchmark, jobs[query])
