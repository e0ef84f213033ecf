import sys

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from benchmarks import workloads
from sparsegmrf._runtime import memory
from sparsegmrf.solvers.ordering.minimum_degree import minimum_degree
from sparsegmrf.solvers.ordering.select import _METHODS
from tests.backends import METIS
from tests.matrices import T, definite_matrices, grid, star

REDUCING = ["auto", "amd", "dissection", "multilevel", *METIS]


@given(definite_matrices(), st.sampled_from([*REDUCING, "natural"]))
def test_the_counts_are_those_of_elimination_by_hand(J, ordering):
    analysis = sg.solvers.analyze(J, ordering)
    assert_array_equal(np.sort(analysis.permutation), np.arange(J.shape[0]))
    filled = J.toarray()[np.ix_(analysis.permutation, analysis.permutation)] != 0
    for j in range(len(filled)):
        filled[j:, j:] |= np.outer(filled[j:, j], filled[j:, j])
    counts = np.tril(filled).sum(axis=0)
    assert (analysis.nnz, analysis.flops) == (counts.sum(), (counts**2).sum())


@pytest.mark.parametrize(
    ("build", "ordering", "limit"),
    [
        (lambda: grid(250, 250), "dissection", 1.0),
        (lambda: grid(24, 24, 24), "dissection", 1.0),
        (lambda: workloads.holes(250), "dissection", 1.3),
        (lambda: workloads.mesh(25_000), "amd", 1.15),
        (lambda: workloads.neighbours(25_000), "amd", 1.15),
    ],
)
def test_our_orderings_rival_metis_where_auto_takes_them(build, ordering, limit):
    J = build()
    analysis = sg.solvers.analyze(J)
    assert analysis.ordering == ordering
    assert_array_equal(np.sort(analysis.permutation), np.arange(J.shape[0]))
    assert analysis.nnz <= limit * sg.solvers.analyze(J, "metis").nnz


@pytest.mark.parametrize("build", [lambda: workloads.holes(400), lambda: workloads.islands(1500)])
def test_a_level_dissection_is_the_same_on_any_number_of_threads(build):
    J = build()
    with sg.threads(1):
        alone = sg.solvers.analyze(J, "dissection").permutation
    with sg.threads(5):
        assert_array_equal(sg.solvers.analyze(J, "dissection").permutation, alone)
    assert_array_equal(np.sort(alone), np.arange(J.shape[0]))


def test_a_chain_with_more_levels_than_are_told_apart_is_still_dissected():
    assert sg.solvers.analyze(grid(200_000), "dissection").nnz < 3.1 * 200_000


def test_auto_goes_on_to_the_multilevel_dissection_when_the_factor_is_dear(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    # Long edges spoil level sets, and minimum degree does badly in three dimensions.
    J = grid(30, 30, 30) + workloads.laplacian(30**3, *np.random.default_rng(0).integers(30**3, size=(2, 100)))
    analysis = sg.solvers.analyze(J)
    assert analysis.ordering == "multilevel"
    assert analysis.flops < min(sg.solvers.analyze(J, other).flops for other in ("amd", "dissection"))


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: grid(200, 200), ["dissection"]),
        (lambda: workloads.space_time_mesh(6, 1500), ["multilevel"]),
        (lambda: workloads.mesh(5000), ["amd"]),
        (lambda: workloads.crossed(200_000, 20_000, 500), ["amd"]),
        (lambda: grid(5000), []),
    ],
)
def test_auto_spends_no_time_on_orderings_that_cannot_pay(monkeypatch, build, expected):
    tried = []
    for name, method in list(_METHODS.items()):
        monkeypatch.setitem(_METHODS, name, lambda graph, name=name, method=method: tried.append(name) or method(graph))
    sg.solvers.analyze(build())
    assert tried == expected


def test_asking_for_a_missing_metis_names_remedies_that_work(monkeypatch, tmp_path):
    field = sg.GMRF(grid(10, 10), np.full(100, 0.1), solver=sg.solvers.Cholesky("metis"))
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(sg.MissingExtraError, match=r'needs pymetis.*ordering="auto".*solver="auto"'):
        field.mean()
    field.save(tmp_path / "field.npz")
    assert_allclose(sg.load(tmp_path / "field.npz", solver="auto").mean(), 1)


def test_chains_and_trees_get_no_fill():
    rng, n = np.random.default_rng(0), 30_000
    tree = workloads.laplacian(n, np.arange(1, n), rng.integers(np.arange(1, n)))
    assert sg.solvers.analyze(tree).nnz == 2 * n - 1
    assert sg.solvers.analyze(grid(n)).nnz == 2 * n - 1


@pytest.mark.parametrize("ordering", REDUCING)
def test_dense_rows_go_last(ordering):
    analysis = sg.solvers.analyze(workloads.with_covariates(grid(40, 40), count=3), ordering)
    assert set(analysis.permutation[-3:]) == {0, 1, 2}


@pytest.mark.parametrize("ordering", ["auto", "amd"])
def test_many_hubs_are_kept_from_minimum_degree(monkeypatch, ordering):
    rng, n, hubs, seen = np.random.default_rng(0), 20_000, 70, []
    J = workloads.laplacian(n + hubs, np.tile(np.arange(n), 2), n + rng.integers(hubs, size=2 * n))
    monkeypatch.setitem(_METHODS, "amd", lambda graph: seen.append(len(graph.start) - 1) or minimum_degree(graph))
    assert sg.solvers.analyze(J, ordering).nnz <= 3 * n + hubs * (hubs + 1) // 2
    assert seen == [n]


def test_hubs_go_last_only_where_that_pays():
    # A tree whose hubs, taken in their own order, would fill in heavily.
    hubs, leaves = 4000, 150
    parents = np.concatenate(
        [np.random.default_rng(0).integers(np.arange(1, hubs)), np.repeat(np.arange(hubs), leaves)]
    )
    n = len(parents) + 1
    assert sg.solvers.analyze(workloads.laplacian(n, np.arange(1, n), parents)).nnz == 2 * n - 1


@pytest.mark.parametrize("ordering", REDUCING)
def test_thousands_of_components_are_ordered(ordering):
    J = sp.block_diag([grid(2, 3), grid(1), grid(4, 5)] * 2000 + [grid(80, 80)], format="csr")
    assert_allclose(sg.solvers.cholesky(J, ordering).solve(np.full(J.shape[0], 0.1)), 1)


def test_a_star_with_its_hub_first_has_no_fill():
    factor = sg.solvers.cholesky(star(70_000))
    assert factor.analysis.nnz == 2 * 70_000 - 1
    assert factor.logdet() == pytest.approx(0, abs=1e-9)
    assert_allclose(factor.inverse_diagonal(), [1] + [2] * 69_999, rtol=1e-9)


def test_a_factor_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 16 * 10**9)
    analysis = sg.solvers.analyze(star(70_000), "natural")
    assert analysis.nnz == 70_000 * 70_001 // 2
    with pytest.raises(MemoryError, match=r"2,450,035,000 entries, needs 39.2 GB.*16.0 GB") as caught:
        analysis.factor(star(70_000))
    assert isinstance(caught.value, sg.GMRFError)
    assert caught.value.needed == analysis.memory


@pytest.mark.parametrize(
    ("ordering", "cause"),
    [
        ("colamd", "one of"),
        (None, "one of"),
        ([0, 1], "2 positions"),
        ([0, 1, 1], "2 is missing"),
        ([-1, 0, 1], "2 is missing"),
        ([0, 1, 2**32 + 2], "2 is missing"),
        ([0.0, 1.0, 2.0], "integer"),
        ([[0, 1], [2]], "integer"),
    ],
)
def test_a_bad_ordering_is_named(ordering, cause):
    with pytest.raises(sg.InvalidInputError, match=cause):
        sg.solvers.analyze(T, ordering)


def test_many_uses_buy_a_smaller_factor():
    J = workloads.mesh(20_000)
    once, often = sg.solvers.analyze(J), sg.solvers.analyze(J, uses=10_000)
    assert often.flops < once.flops
    assert often.factor(J).logdet() == pytest.approx(once.factor(J).logdet())
