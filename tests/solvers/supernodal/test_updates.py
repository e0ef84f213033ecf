"""Updates and downdates of a factor, against dense algebra and exact fractions."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from benchmarks.workloads import crossed, lattice
from sparsegmrf.solvers.supernodal import updater
from sparsegmrf.solvers.supernodal.band import Band
from sparsegmrf.solvers.supernodal.change import as_change
from tests.backends import require_cholmod
from tests.matrices import T, check_witness, definite_matrices, grid, random_definite, seeds

STORAGES = {"fronts": lambda: grid(20, 20), "band": lambda: grid(1000)}
each_storage = pytest.mark.parametrize("make", STORAGES.values(), ids=STORAGES)


def column(n, nodes, values):
    return sp.csc_array((np.array(values, float), (nodes, np.zeros(len(nodes), int))), shape=(n, 1))


def on_a_clique(J, rng):
    """A column whose nodes are all joined to each other in J."""
    nodes = [rng.integers(J.shape[0])]
    shared = set(J[nodes].indices) - set(nodes)
    while shared and rng.random() < 0.7:
        nodes.append(rng.choice(sorted(shared)))
        shared = shared & set(J[nodes[-1:]].indices) - set(nodes)
    return column(J.shape[0], nodes, rng.standard_normal(len(nodes)))


def anywhere(J, rng):
    nodes = np.unique(rng.integers(J.shape[0], size=3))
    return column(J.shape[0], nodes, rng.standard_normal(len(nodes)))


@contextmanager
def in_place(factor):
    """Fails if the factor is computed anew."""
    with patch.object(type(factor._decomposition), "decompose", side_effect=AssertionError("factored anew")):
        yield


def check_solves(factor, J, tolerance=1e-11):
    x = np.random.default_rng(0).standard_normal(J.shape[0])
    assert_allclose(factor.solve(J @ x), x, atol=tolerance)


def check_queries(factor, J):
    J = sp.csr_array(J)
    n = J.shape[0]
    dense = J.toarray()
    inverse = np.linalg.inv(dense)
    close = {"rtol": 1e-9, "atol": 1e-10}
    z = np.random.default_rng(0).standard_normal((n, 3))
    p = factor.permutation
    assert_allclose(factor.L.toarray(), np.linalg.cholesky(dense[p][:, p]), **close)
    assert_allclose(factor.solve(z), inverse @ z, **close)
    assert_allclose(factor.logdet(), np.linalg.slogdet(dense)[1], **close)
    assert_allclose(factor.inverse_diagonal(), inverse.diagonal(), **close)
    assert_allclose(factor.linear_var(z.T), np.diag(z.T @ inverse @ z), **close)
    selected = factor.selected_inverse().tocoo()
    assert_allclose(selected.data, inverse[selected.coords], **close)
    assert_allclose((selected * J).sum(), n, **close)
    assert_allclose(factor.covariances_on_pattern(J), inverse[J.tocoo().coords], **close)
    draws = factor.color(z)
    assert_allclose(draws.T @ dense @ draws, z.T @ z, **close)
    assert_allclose(factor.whiten(draws), z, **close)


def fingerprint(factor):
    b = np.cos(np.arange(factor.shape[0]))
    return [factor.L.data.tobytes(), factor.solve(b).tobytes(), factor._kept.matrix().data.tobytes(), factor.analysis]


def run_chain(factor, J, rng, pick, steps):
    """Update, take back earlier updates, and downdate by a share of what J can bear. Returns the new J."""
    pattern = J
    added = []
    for _ in range(steps):
        W = sp.hstack([pick(pattern, rng) for _ in range(rng.integers(1, 4))], format="csc")
        if added and rng.random() < 0.4:
            W = added.pop(rng.integers(len(added)))
        elif added or rng.random() < 0.5:
            factor.update(W if rng.random() < 0.5 else W.toarray())
            added.append(W)
            J = J + W @ W.T
            continue
        else:
            W = W * np.sqrt(0.5 / np.trace(W.T @ factor.solve(W.toarray())))
        factor.downdate(W)
        J = J - W @ W.T
    return J


@settings(max_examples=40)
@given(definite_matrices(), st.sampled_from(["auto", "amd", "dissection", "natural"]), st.booleans(), seeds)
def test_chains_within_the_pattern_stay_in_place_and_match_dense_algebra(J, ordering, check, seed):
    factor = sg.solvers.cholesky(J, ordering, check=check)
    with in_place(factor):
        J = run_chain(factor, J, np.random.default_rng(seed), on_a_clique, steps=6)
    check_queries(factor, J)


@settings(max_examples=25)
@given(definite_matrices(), st.sampled_from(["auto", "amd", "natural"]), seeds)
def test_chains_that_widen_the_pattern_match_dense_algebra(J, ordering, seed):
    rng = np.random.default_rng(seed)
    factor = sg.solvers.cholesky(J, ordering)
    for pick in (on_a_clique, anywhere, on_a_clique):
        J = sp.csr_array(run_chain(factor, J, rng, pick, steps=2))
        check_queries(factor, J)
    factor.refactor(2 * J)
    check_solves(factor, 2 * J)


@pytest.mark.parametrize("offsets", [[1], [1, 2, 3], [1, 8]])
def test_a_band_changes_in_place(offsets):
    n = 1000
    J = sp.diags_array([-1.0] * len(offsets), offsets=offsets, shape=(n, n))
    J = sp.csr_array(J + J.T + (2 * len(offsets) + 0.01) * sp.eye_array(n))
    factor = sg.solvers.cholesky(J, "natural")
    assert isinstance(factor._decomposition, Band)
    # This makes the copy in fronts, which must not outlive the change.
    factor.whiten(np.ones(n))
    ends = sp.hstack([column(n, [0, 1], [1, 2]), column(n, [n - 2, n - 1], [3, 1])])
    with in_place(factor):
        J = run_chain(factor, J, np.random.default_rng(0), on_a_clique, steps=20)
        factor.update(ends)
    check_queries(factor, J + ends @ ends.T)


@pytest.mark.parametrize("has_collectors", [False, True])
def test_large_fronts_and_collectors_change_in_place(has_collectors):
    J = sp.csr_array(crossed(20_000, 4000, 60) if has_collectors else grid(14, 14, 14))
    factor = sg.solvers.cholesky(J)
    # The journal has to grow several times.
    with in_place(factor), patch.object(updater, "_FIRST_ROOM", 100):
        J = run_chain(factor, J, np.random.default_rng(0), on_a_clique, steps=12)
    assert (factor._decomposition.symbolic.fronts.width == 0).any() == has_collectors
    check_solves(factor, J)
    assert_allclose(factor.inverse_diagonal(), sg.solvers.cholesky(J).inverse_diagonal(), rtol=1e-10)


@pytest.mark.parametrize("shape", [(150, 150), (100_000,)])
def test_a_sparse_column_touches_little_and_allocates_nothing_of_size_n(shape):
    J = grid(*shape)
    n = J.shape[0]
    factor = sg.solvers.cholesky(J)
    w = column(n, [8, 7], [1, -1])
    factor.update(w)
    forms = [w, w.tocoo(), sp.coo_array(w.toarray()[:, 0]), sp.csr_array(w.toarray()[:, 0])]
    tracemalloc.start()
    for W in forms:
        factor.update(W)
        factor.downdate(W)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * n
    assert factor._updater._scratch.journal.counts[1] < factor.analysis.nnz / 5
    check_solves(factor, J + w @ w.T)


def test_a_wider_pattern_leaves_the_other_factors_of_the_analysis_alone():
    J = grid(12, 12)
    analysis = sg.solvers.analyze(J)
    factor = analysis.factor(J)
    other = analysis.factor(J)
    before = fingerprint(other)
    factor.update(near := column(144, [0, 1], [1, -1]))
    assert factor.analysis is analysis
    factor.update(far := column(144, [0, 143], [1, -1]))
    assert factor.analysis is not analysis
    assert_array_equal(factor.permutation, analysis.permutation)
    assert factor.analysis.ordering == analysis.ordering
    with in_place(factor):
        factor.update(far)
    check_queries(factor, J + near @ near.T + 2 * far @ far.T)
    assert fingerprint(other) == before
    with pytest.raises(sg.InvalidInputError, match="outside the analysed pattern"):
        analysis.factor(J + far @ far.T)


def test_stored_zeros_make_room_in_j_and_take_none_in_w():
    J = sp.csr_array(([1.0, 0, 0, 1, 1], [0, 1, 0, 1, 2], [0, 2, 4, 5]))
    factor = sg.solvers.cholesky(J)
    with in_place(factor):
        factor.update(column(3, [0, 1, 2], [1, 2, 0]))
    check_queries(factor, J + np.outer([1, 2, 0], [1, 2, 0]))


@pytest.mark.parametrize(("ordering", "stays"), [("auto", False), ("natural", True), (np.arange(1000), True)])
def test_an_ordering_that_has_gone_stale_is_replaced_unless_it_is_the_callers(ordering, stays):
    J = grid(1000)
    W = sp.hstack([column(1000, [node, 999 - node], [1, -1]) for node in range(0, 400, 20)])
    factor = sg.solvers.cholesky(J, ordering)
    factor.update(W)
    assert np.array_equal(factor.permutation, np.arange(1000)) == stays
    check_solves(factor, J + W @ W.T)


def test_a_band_that_widens_stays_a_band():
    J = grid(1000)
    factor = sg.solvers.cholesky(J)
    factor.update(w := column(1000, [5, 8], [1, 1]))
    assert factor._decomposition.width == 3
    check_solves(factor, J + w @ w.T)


@each_storage
@pytest.mark.parametrize("share", [1.0, 1.001, 50.0])
@pytest.mark.parametrize("nodes", [[7], [7, 8], [7, 300]])
def test_a_downdate_that_is_too_large_raises_and_changes_no_bit(make, share, nodes):
    J = make()
    n = J.shape[0]
    factor = sg.solvers.cholesky(J)
    factor.update(earlier := column(n, [6, 7], [1, 2]))
    # The first column is fine, and is undone too.
    harmless = column(n, [5, 6], [0.1, 0.1])
    J = J + earlier @ earlier.T
    w = column(n, nodes, [1.0, 0.5][: len(nodes)])
    w *= np.sqrt(share / sg.solvers.cholesky(J - harmless @ harmless.T).linear_var(w.T)[0])
    W = sp.hstack([harmless, w])
    before = fingerprint(factor)
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        factor.downdate(W)
    assert caught.value.kind == ("semidefinite" if share == 1 else "indefinite")
    check_witness(J - W @ W.T, caught.value)
    assert fingerprint(factor) == before
    with in_place(factor):
        factor.downdate(harmless)
    check_solves(factor, J - harmless @ harmless.T)


@pytest.mark.parametrize("anchor", [0.1, 2.0, 3.0, 1000.0, 3000.0])
@pytest.mark.parametrize("shape", [(1,), (3, 3), (1000,)])
def test_taking_away_the_only_anchor_is_singular_however_its_root_rounds(anchor, shape):
    L = lattice(*shape)
    factor = sg.solvers.cholesky(L + sp.coo_array(([anchor], ([0], [0])), shape=L.shape))
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        factor.downdate(column(L.shape[0], [0], [np.sqrt(anchor)]))
    assert caught.value.kind == "semidefinite"
    assert_allclose(caught.value.witness, 1.0, rtol=1e-6)


@pytest.mark.parametrize("shape", [(10, 10), (1000,)])
def test_many_mild_downdates_warn_and_then_raise_as_a_new_factor_would(shape):
    L = lattice(*shape)
    n = L.shape[0]
    factor = sg.solvers.cholesky(L + sp.coo_array(([1.0], ([0], [0])), shape=L.shape))

    def halve_the_anchor_until_it_is_gone():
        for step in range(1, 60):
            factor.downdate(column(n, [0], [np.sqrt(0.5**step)]))
            if not seen:
                assert_allclose(factor.solve(np.eye(n, 1)), 2.0**step, rtol=1e-3)

    with pytest.warns(sg.IllConditionedWarning) as seen, pytest.raises(sg.NotPositiveDefiniteError, match="semidef"):
        halve_the_anchor_until_it_is_gone()


@each_storage
def test_an_update_that_swamps_j_warns_or_raises_as_a_new_factor_would(make):
    J = make()
    w = column(J.shape[0], [7, 8], [1, -1])
    factor = sg.solvers.cholesky(J)
    before = fingerprint(factor)
    with pytest.raises(sg.NotPositiveDefiniteError, match="semidefinite"):
        factor.update(1e9 * w)
    assert fingerprint(factor) == before
    with pytest.warns(sg.IllConditionedWarning):
        factor.update(3e6 * w)
    factor.downdate(3e6 * w)
    factor.inverse_diagonal()
    check_solves(factor, J)


def test_a_stiff_spring_warns_also_where_the_probe_draws_little_noise_for_it():
    factor = sg.solvers.cholesky(grid(20, 20))
    # The next update's noise is then nearly opposite at its two nodes.
    w = column(400, [7], [0.1])
    for _ in range(325):
        factor.update(w)
    with pytest.warns(sg.IllConditionedWarning):
        factor.update(column(400, [0, 1], [2e6, -2e6]))


@pytest.mark.parametrize("shape", [(10, 10), (1000,)])
def test_a_change_that_leaves_j_ill_conditioned_warns_as_a_new_factor_would(shape):
    J = lattice(*shape) + 1e-13 * sp.eye_array(np.prod(shape))
    w = column(J.shape[0], [7, 8], [1e-4, -1e-4])
    with pytest.warns(sg.IllConditionedWarning):
        factor = sg.solvers.cholesky(J)
    # The probe is random, and may be far too low.
    with patch.object(updater, "fixed_noise", lambda n: np.full(n, 1e-4)), pytest.warns(sg.IllConditionedWarning):
        factor.update(w)
    unchecked = sg.solvers.cholesky(J, check=False)
    with in_place(unchecked):
        unchecked.update(w)


@each_storage
def test_the_probe_that_is_carried_along_is_that_of_the_new_factor(make):
    J = make()
    rng = np.random.default_rng(0)
    factor = sg.solvers.cholesky(J)
    factor.update(W := column(J.shape[0], [3], [1.0]))
    work = factor._updater._scratch.work
    order = factor._decomposition.nodes

    def noise():
        whitened = np.empty(len(order))
        whitened[order] = work.whitened
        p = factor.permutation
        return (factor.L @ whitened[p])[np.argsort(p)]

    before = noise()
    factor.downdate(W)
    factor.downdate(0.1 * on_a_clique(J, rng))
    assert_allclose(noise(), before, atol=1e-7)
    factor.update(column(J.shape[0], [40, 41], [2.0, 3.0]))
    assert_array_equal(np.flatnonzero(np.abs(noise() - before) > 1e-7), [40, 41])
    assert_allclose(work.notes[0], work.whitened @ work.whitened)


@each_storage
@pytest.mark.parametrize("size", [1e1, 1e3, 1e8, 1e30, 1e120])
def test_a_downdate_takes_back_an_update_of_any_size(make, size):
    J = make()
    n = J.shape[0]
    huge = column(n, [7], [size * np.pi])
    large = column(n, [7], [np.sqrt(size) * np.e])
    small = column(n, [7, 8], [0.3, 0.7])
    factor = sg.solvers.cholesky(J)
    for W in (huge, small, large):
        factor.update(W)
    factor.inverse_diagonal()
    factor.downdate(huge)
    factor.downdate(large)
    check_solves(factor, J + small @ small.T)


def test_cancellation_is_seen_when_it_comes_in_small_steps():
    factor = sg.solvers.cholesky(T)
    sizes = 3.1 ** np.arange(25)
    for size in sizes:
        factor.update([0, size, 0])
    for size in sizes[::-1]:
        factor = pickle.loads(pickle.dumps(factor))
        factor.downdate([0, size, 0])
    check_solves(factor, T)


@settings(max_examples=30)
@given(seeds)
def test_the_kept_matrix_is_the_exact_sum_rounded(seed):
    rng = np.random.default_rng(seed)
    factor = sg.solvers.cholesky(T)
    kept = factor._kept
    W = rng.standard_normal((3, 8)) * 10.0 ** rng.integers(-40, 40, (3, 8))
    exact = np.vectorize(Fraction)(T)
    for k, sign in [*((k, 1) for k in range(8)), *((k, -1) for k in rng.permutation(8))]:
        kept.add(as_change(W[:, k], 3, float(sign)))
        w = np.vectorize(Fraction)(W[:, k])
        exact = exact + sign * np.outer(w, w)
        if rng.random() < 0.3:
            assert_allclose(kept.matrix().csr().toarray(), exact.astype(float), rtol=3e-16)
    assert_array_equal(kept.matrix().csr().toarray(), T)


def test_cancelling_the_digits_of_the_given_matrix_warns():
    w = np.array([0, 3e6, 0])
    factor = sg.solvers.cholesky(T + np.outer(w, w))
    with pytest.warns(sg.IllConditionedWarning, match="cancelled most digits"):
        factor.downdate(w)
    check_solves(factor, T)


def test_a_long_chain_or_a_wide_w_is_factored_anew():
    J = grid(40, 40)
    factor = sg.solvers.cholesky(J)
    factor.update(sp.eye_array(1600))
    assert factor._updater is None
    w = column(1600, [3], [1.0])
    with patch.object(updater, "_MOST_COLUMNS", 3):
        for _ in range(4):
            factor.update(w)
    assert_array_equal(factor.L.data, factor.analysis.factor(J + sp.eye_array(1600) + 4 * w @ w.T).L.data)


@pytest.mark.parametrize("scale", [1e-250, 1e-100, 1e100, 1e250])
def test_the_units_do_not_matter(scale):
    factor = sg.solvers.cholesky(scale * T)
    factor.update(np.sqrt(scale) * np.array([1, 2, 0]))
    factor.downdate(np.sqrt(scale) * np.array([0, 0, 0.5]))
    check_solves(factor, scale * (T + np.outer([1, 2, 0], [1, 2, 0]) - np.diag([0, 0, 0.25])))


FORMS = [sp.csc_array, sp.csc_matrix, sp.csr_array, sp.coo_array, sp.lil_array, sp.dok_array, sp.dia_array, np.array]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_w_may_have_any_form_and_is_copied(form, dtype):
    W = np.array([[1, 0], [2, -1], [0, 3]], dtype)
    factor = sg.solvers.cholesky(T)
    factor.update(given := form(W))
    assert_array_equal(sp.csr_array(given).toarray(), W)
    given *= 0
    check_queries(factor, T + W @ W.T)


def test_duplicates_add_up_and_nothing_is_no_change():
    factor = sg.solvers.cholesky(T)
    before = fingerprint(factor)
    for W in (np.zeros(3), np.zeros((3, 0)), sp.csc_array((3, 2)), sp.coo_array(([1, -1], ([1, 1],)), shape=(3,))):
        factor.downdate(W)
    assert fingerprint(factor) == before
    factor.update(sp.csc_array((np.array([100, 1, 100], np.int8), [1, 0, 1], [0, 3]), shape=(3, 1)))
    check_solves(factor, T + np.outer([1, 200, 0], [1, 200, 0]))
    sg.solvers.cholesky(np.zeros((0, 0))).update(np.zeros(0))


def malformed(**arrays):
    W = column(3, [0, 1], [1, 1])
    vars(W).update({name: np.array(values) for name, values in arrays.items()})
    return W


@pytest.mark.parametrize(
    ("W", "cause"),
    [
        (np.ones(4), r"shape \(3,\) or \(3, k\), not \(4,\)"),
        (sp.csr_array(np.ones((1, 3))), r"not \(1, 3\)"),
        (1.0, "shape"),
        ([0, np.nan, 0], r"W\[1\] is nan"),
        (column(3, [2], [np.inf]), r"W\[2, 0\] is inf"),
        (sp.csc_array([[0], [1j], [0]]), r"complex: W\[1, 0\]"),
        (sp.coo_array([0, 1j, 0]), "complex"),
        (malformed(indices=[0, 3]), "malformed"),
        (malformed(indices=[-1, 1]), "malformed"),
        (malformed(indptr=[0, 5]), "malformed"),
        ([0, 1e200, 0], r"J\[1, 1\] would overflow"),
    ],
)
def test_bad_input_leaves_the_factor_as_it_was(W, cause):
    factor = sg.solvers.cholesky(T)
    before = fingerprint(factor)
    for change in (factor.update, factor.downdate):
        with pytest.raises(sg.InvalidInputError, match=cause):
            change(W)
    assert fingerprint(factor) == before


def test_a_dense_column_on_many_nodes_is_refused_before_j_fills():
    factor = sg.solvers.cholesky(sp.eye_array(300_000))
    with pytest.raises(sg.TooLargeError, match="joins 300,000 nodes"):
        factor.update(np.ones(300_000))
    assert factor.logdet() == 0


def test_an_empty_factor_takes_no_update_and_a_refactor_forgets_the_updates():
    factor = sg.solvers.cholesky(T)
    factor.update([1e6, 0, 0])
    with pytest.raises(sg.NotPositiveDefiniteError):
        factor.refactor(-T)
    with pytest.raises(sg.GMRFError, match="empty"):
        factor.update([1, 0, 0])
    factor.refactor(T)
    with in_place(factor):
        factor.downdate([0.5, 0, 0])
    check_queries(factor, T - np.diag([0.25, 0, 0]))


def test_ctrl_c_during_the_rotations_undoes_them():
    J = grid(20, 20)
    factor = sg.solvers.cholesky(J)
    before = fingerprint(factor)
    rotate = updater.rotate_fronts

    def interrupted(*arguments):
        rotate(*arguments)
        raise KeyboardInterrupt

    with patch.object(updater, "rotate_fronts", interrupted), pytest.raises(KeyboardInterrupt):
        factor.update(column(400, [0], [1.0]))
    assert fingerprint(factor) == before
    factor.update(w := column(400, [1], [1.0]))
    check_solves(factor, J + w @ w.T)


def through_read_only_buffers(factor):
    buffers = []
    pickled = pickle.dumps(factor, 5, buffer_callback=buffers.append)
    return pickle.loads(pickled, buffers=[bytes(buffer) for buffer in buffers])


@pytest.mark.parametrize("duplicate", [copy.copy, lambda factor: pickle.loads(pickle.dumps(factor))])
@each_storage
def test_a_copy_changes_apart_from_its_original(make, duplicate):
    J = make()
    w = column(J.shape[0], [7, 8], [1, 2])
    factor = sg.solvers.cholesky(J)
    factor.update(w)
    twin = duplicate(factor)
    twin.downdate(w)
    factor.update(w)
    for each, matrix in ((twin, J), (factor, J + 2 * w @ w.T)):
        check_solves(each, matrix)
        assert_allclose(each._kept.matrix().csr().toarray(), matrix.toarray())


@pytest.mark.slow
@each_storage
def test_a_factor_from_read_only_buffers_takes_updates(make):
    J = make()
    w = column(J.shape[0], [7, 8], [1, 2])
    factor = sg.solvers.cholesky(J, check=False)
    factor.update(w)
    twin = through_read_only_buffers(factor)
    twin.update(w)
    assert_allclose(twin.logdet(), np.linalg.slogdet((J + 2 * w @ w.T).toarray())[1])


def test_threads_that_query_and_update_never_see_half_a_factor():
    J = grid(30, 30)
    factor = sg.solvers.cholesky(J)
    # None of these changes J's row sums, and half of them widen the pattern.
    columns = [column(900, [k, k + 1 + 40 * (k % 2)], [1, -1]) for k in range(24)]

    def work(w):
        factor.update(w)
        assert_allclose(factor.solve(np.full(900, 0.1)), 1.0)
        selected = factor.selected_inverse()
        assert abs(selected - selected.T).max() == 0

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, columns))
    check_solves(factor, J + sum(w @ w.T for w in columns))


def test_cholmods_factor_takes_updates_too():
    require_cholmod()
    J = random_definite(60, 4, seed=0)
    rng = np.random.default_rng(0)
    factor = sg.solvers.cholmod(J)
    storage = type(factor._decomposition)
    for pick in (on_a_clique, anywhere):
        J = sp.csr_array(run_chain(factor, J, rng, pick, steps=3))
        check_queries(factor, J)
    assert type(factor._decomposition) is storage


def test_a_refusal_names_the_changed_matrix_and_offers_no_check_only_where_that_works():
    with pytest.raises(sg.NotPositiveDefiniteError, match="unchanged, since with J − W Wᵀ"):
        sg.solvers.cholesky(np.eye(2)).downdate([2, 0])
    edge = np.array([[1.0, -1], [-1, 1]])
    with pytest.raises(sg.NotPositiveDefiniteError, match="check=False"):
        sg.solvers.cholesky(np.eye(2) + 2.0**50 * edge)
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        sg.solvers.cholesky(edge)
    assert "check=False" not in str(caught.value)
