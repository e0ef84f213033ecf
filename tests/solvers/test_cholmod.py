"""CHOLMOD's factor, beyond the conformance suite and the diagnoses that it shares with ours."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import sparsegmrf as sg
from sparsegmrf._runtime import memory
from sparsegmrf.solvers import cholmod_backend
from tests.backends import require_cholmod
from tests.matrices import T, definite_matrices, equicorrelated, grid, random_definite, star
from tests.solvers.supernodal.test_factor import check_against_dense
from tests.solvers.supernodal.test_refactor import check_empty_until_refactored, pair


@pytest.fixture(scope="module")
def cholmod():
    require_cholmod()
    return sg.solvers.cholmod


@given(definite_matrices(), st.sampled_from(["auto", "amd", "metis", "nesdis", "natural"]))
def test_random_patterns_agree_with_dense_algebra(cholmod, J, ordering):
    check_against_dense(J, cholmod(J, ordering))


def test_large_fronts_agree_after_a_refactorisation(cholmod):
    J = random_definite(1200, 12, seed=0)
    factor = cholmod(3 * J)
    factor.inverse_diagonal()
    factor.refactor(J)
    check_against_dense(J, factor, columns=70)
    assert factor.L.nnz == factor.analysis.nnz


def test_a_stored_zero_is_part_of_the_pattern(cholmod):
    factor = cholmod(pair(0.0))
    factor.refactor(pair(1.0))
    assert factor.logdet() == pytest.approx(np.log(3))
    with pytest.raises(sg.InvalidInputError, match="outside the analysed pattern"):
        cholmod(np.eye(3)).refactor(T)


def test_what_its_ldl_form_would_accept_is_refused(cholmod):
    factor = cholmod(equicorrelated(0.1))
    with pytest.raises(sg.NotPositiveDefiniteError, match="indefinite"):
        factor.refactor(equicorrelated(-0.6))
    check_empty_until_refactored(factor)


def test_a_star_with_its_hub_first(cholmod, monkeypatch):
    assert_allclose(cholmod(star(70_000)).inverse_diagonal(), [1] + [2] * 69_999, rtol=1e-9)
    monkeypatch.setattr(memory, "available_memory", lambda: 16 * 10**9)
    with pytest.raises(sg.TooLargeError, match="2,450,035,000 entries"):
        cholmod(star(70_000), "natural")


def test_an_empty_matrix(cholmod):
    assert cholmod(np.zeros((0, 0))).logdet() == 0


def test_a_factor_pickles_though_its_state_is_behind_a_pointer(cholmod):
    code = "import pickle, sys; f = pickle.load(sys.stdin.buffer); print(*f.solve([1, 0, 1]), *f.inverse_diagonal())"
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(cholmod(T)))
    assert_allclose([float(word) for word in printed.split()], [1, 1, 1, 0.75, 1, 0.75])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_forked_worker_factors_after_its_parent_did(cholmod):
    J, context = grid(300, 300), multiprocessing.get_context("fork")
    expected, answers = cholmod(J).logdet(), context.Queue()
    context.Process(target=lambda: answers.put(cholmod(J).logdet()), daemon=True).start()
    assert answers.get(timeout=60) == pytest.approx(expected, rel=1e-14)


def test_threads_share_an_analysis(cholmod):
    J = grid(30, 30)
    analysis = cholmod(J).analysis
    with ThreadPoolExecutor(4) as pool:
        means = list(pool.map(lambda k: k * analysis.factor(k * J).solve(np.full(900, 0.1)), range(1, 13)))
    assert_allclose(means, 1)


@pytest.mark.parametrize("spread", [0, 6, 100])
def test_nodes_in_any_units_are_solved_without_a_warning_or_a_change_of_the_filters(cholmod, spread, monkeypatch):
    units = np.logspace(-spread, spread, 100)
    J = grid(10, 10).multiply(np.outer(units, units)).tocsr()
    factor = cholmod(J)
    assert_allclose(factor.solve(0.1 * units) * units, 1)
    root = factor.color(np.eye(100)) * units[:, None]
    assert_allclose(root @ root.T, np.linalg.inv(grid(10, 10).toarray()))
    # Only now, since Numba uses it while it compiles.
    with monkeypatch.context() as patch:
        patch.delattr(warnings, "catch_warnings")
        factor.solve(units)


def test_refactoring_keeps_no_old_factors(cholmod):
    J = grid(40, 40)
    factor = cholmod(J)
    tracemalloc.start()
    try:
        sizes = [(factor.refactor(J), factor.logdet(), tracemalloc.get_traced_memory()[0])[2] for _ in range(60)]
    finally:
        tracemalloc.stop()
    assert sizes[-1] - sizes[9] < 10 * J.data.nbytes


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sksparse.cholmod", None)
    with pytest.raises(sg.MissingExtraError, match=r'pip install "\.\[cholmod\]"'):
        sg.GMRF(T, solver="cholmod")


def test_an_unknown_ordering_is_named():
    with pytest.raises(sg.InvalidInputError, match="'dissection'"):
        sg.solvers.Cholmod(ordering="dissection")


def test_its_blas_keeps_to_the_thread_limit(cholmod, monkeypatch):
    def counts():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    native, seen, before = cholmod_backend._native_class(), set(), counts()
    factor = native.factor
    monkeypatch.setattr(native, "factor", lambda *arguments: seen.update(counts()) or factor(*arguments))
    with sg.threads(1):
        cholmod(T)
    assert seen == {1}
    assert counts() == before
