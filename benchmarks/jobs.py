"""The timed jobs, for one contender on one matrix. `python -m benchmarks` runs this file under pytest.

Where our time goes, by `perf` and by timers around the kernels, on EPYCs and Xeons:

- In a refactorisation of the large 2-D workloads, the tiles take from 28% (grid300) to 51% (matern500) of the
  processor's time. Clearing the fronts and copying to L take about a quarter, and adding the children's updates 11 to
  14%. On the EPYC, the large standard workloads reach from 27% (grid300) to 79% (cube50) of dgemm's speed.
- A solve waits for memory: its kernels are 3 to 7 times as fast on a factor that is in the cache. Those workloads reach
  52 to 72% of a dot product's 40 GB/s, and most where fronts are large. L's storage holds 5 to 25% more numbers than L
  has, as merged fronts hold zeros, and 68% more on islands5k.
- On cube50, two threads that each run a whole solve slow each other by a sixth. Two threads that share one solve lose
  only a few percent more. The pattern of prefetches is tuned on a Xeon, and a wider one is up to 7% faster on the EPYC.
- On grid64, about a third of the time to the first variances is spent outside the kernels. The ordering, the
  factorisation and the selected inverse take about 14% each.
- On the meshes, the analysis takes from 30% (the 3-D ones) to 70% (mesh200k) of the time to the first mean.
- On crossed, 20,000 fronts of one column each scatter their updates over a dense front of 2,000, and miss the cache.
- Belief propagation on mesh200k spends about a quarter of its time each in sweeps, in products with J and in setting
  up. The mesh's nodes are in random order, so all three miss the cache.

Beside the interpreter, the caller's J and L, our peak memory holds our copy of J, the index arrays, the workspace and
the results.
"""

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
