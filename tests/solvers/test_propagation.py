"""Gaussian belief propagation, against dense algebra and against the textbook's formulas written out."""

import threading

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import cg

import sparsegmrf as sg
from benchmarks import workloads
from sparsegmrf._native.symmetry import checked_symmetric
from sparsegmrf.solvers import BeliefPropagation, belief_propagation
from sparsegmrf.solvers.propagation.edges import edges_of, sweep_order
from tests.matrices import C4, P3, T, check_witness, definite_matrices, equicorrelated, frustrated, grid, seeds

PLAIN = ["sequential", "synchronous", "residual"]
SCHEDULES = ["auto", *PLAIN]
RING = C4 + sp.eye_array(4)


def noise(J):
    return np.random.default_rng(0).standard_normal(J.shape[0])


def check_mean(J, h, result, tol=1e-8):
    residual = np.linalg.norm(J @ result.mean - h) / np.linalg.norm(h)
    assert residual <= tol
    assert result.residual == result.history[-1] == pytest.approx(residual, rel=1e-6, abs=1e-14)
    assert len(result.history) == result.iterations + 1
    assert result.var is None or (result.var > 0).all()


def textbook(J, h, rounds, synchronous, damping=0.0):
    """The means after each round, and the last variances. Message [i, j] goes from i to j."""
    couplings, own = J.toarray() - np.diag(J.diagonal()), J.diagonal()
    P, t, means = np.zeros(J.shape), np.zeros(J.shape), []
    for _ in range(rounds):
        P_seen, t_seen = (P.copy(), t.copy()) if synchronous else (P, t)
        for i in range(len(h)):
            gain = -couplings[i] / (own[i] + P_seen[:, i].sum() - P_seen[:, i])
            t[i] += (1 - damping) * (gain * (h[i] + t_seen[:, i].sum() - t_seen[:, i]) - t[i])
            P[i] += (1 - damping) * (gain * couplings[i] - P[i])
        means.append((h + t.sum(axis=0)) / (own + P.sum(axis=0)))
    return np.array(means), 1 / (own + P.sum(axis=0))


@st.composite
def forests(draw):
    n, rng = draw(st.integers(1, 80)), np.random.default_rng(draw(seeds))
    children = np.flatnonzero(rng.random(n - 1) < 0.9) + 1
    B = sp.coo_array((rng.standard_normal(len(children)), (children, rng.integers(children))), shape=(n, n))
    root, order = sp.eye_array(n) - 0.8 * B, rng.permutation(n)
    return sp.csr_array(root.T @ root)[order][:, order]


@given(forests(), st.sampled_from(SCHEDULES))
def test_a_forest_gets_exact_answers(J, schedule):
    result = belief_propagation(J, noise(J), schedule=schedule)
    check_mean(J, noise(J), result)
    assert result.exact_variances
    assert_allclose(result.var, np.linalg.inv(J.toarray()).diagonal(), rtol=1e-10)
    assert result.logdet == pytest.approx(0, abs=1e-10)
    if schedule == "auto":
        assert (result.method, result.iterations) == ("two-pass", 1)
        assert result.residual < 1e-12


def test_a_stored_zero_closes_no_cycle():
    J = sp.csr_array(T + 1e-300 * np.fliplr(np.eye(3)))
    J.data[np.abs(J.data) < 1e-200] = 0.0
    assert J.nnz == 9
    assert_allclose(sg.GMRF(J, solver="gabp").var(), [0.75, 1, 0.75])


@pytest.mark.parametrize("damping", [0.0, 0.3])
@pytest.mark.parametrize("schedule", ["sequential", "synchronous"])
def test_the_plain_schedules_are_the_textbook_iteration(schedule, damping):
    J = frustrated(6, 0.8)
    h, result = noise(J), belief_propagation(J, noise(J), schedule=schedule, damping=damping)
    means, _ = textbook(J, h, result.iterations, schedule == "synchronous", damping)
    assert_allclose(result.history[1:], np.linalg.norm(means @ J - h, axis=1) / np.linalg.norm(h), atol=1e-13)
    assert result.method == schedule


@pytest.mark.parametrize("damping", [0.0, 0.5])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_every_schedule_reaches_the_same_fixed_point_and_flags_its_variances(schedule, damping):
    J = frustrated(7, 0.9)
    result = belief_propagation(J, noise(J), tol=1e-11, schedule=schedule, damping=damping)
    check_mean(J, noise(J), result, 1e-11)
    assert_allclose(result.var, textbook(J, noise(J), 60, False)[1], rtol=1e-9)
    assert (result.exact_variances, result.logdet) == (False, None)
    assert "approximate variances" in repr(result)


def test_largest_residual_first_spends_its_work_where_the_news_is():
    J, h = workloads.shifted(workloads.lattice(60, 60), 1.0), np.eye(1, 3600, 1830)[0]
    start = belief_propagation(J, np.zeros(3600))
    rounds = {name: belief_propagation(J, h, schedule=name, start=start).iterations for name in PLAIN}
    assert 2 * rounds["residual"] <= rounds["sequential"] < rounds["synchronous"]


def test_the_synchronous_schedule_gives_the_same_bits_on_any_number_of_threads():
    J = workloads.shifted(workloads.lattice(500, 500), 4.0)
    with sg.threads(1):
        alone = belief_propagation(J, noise(J), schedule="synchronous")
    with sg.threads(3):
        together = belief_propagation(J, noise(J), schedule="synchronous")
    check_mean(J, noise(J), together)
    assert_array_equal(together.mean, alone.mean)


@pytest.mark.parametrize("tol", [1e-2, 1e-11])
def test_variances_that_settle_beside_the_mean_are_the_fixed_point_on_any_number_of_threads(tol):
    J, callers = workloads.shifted(workloads.lattice(301, 301), 0.5), set()
    with sg.threads(1):
        alone = belief_propagation(J, noise(J), tol)
    with sg.threads(3):
        together = belief_propagation(J, noise(J), tol, callback=lambda *_: callers.add(threading.get_ident()))
    check_mean(J, noise(J), together, tol)
    assert_array_equal([together.mean, together.var], [alone.mean, alone.var])
    assert callers == {threading.get_ident()}
    # Far from the boundary, every message solves m = −1 / (4.5 + 3m).
    message = np.roots([3, 4.5, 1]).max()
    assert together.var[J.shape[0] // 2] == pytest.approx(1 / (4.5 + 4 * message), rel=1e-8)


@given(definite_matrices())
def test_sweeps_visit_every_node_once_and_the_lower_end_of_every_edge_first(J):
    order, pairs = sweep_order(edges_of(checked_symmetric(J))), sp.triu(J, 1).nonzero()
    assert_array_equal(np.sort(order), np.arange(J.shape[0]))
    assert (np.argsort(order)[pairs[0]] < np.argsort(order)[pairs[1]]).all()


def test_the_rows_of_a_raster_are_interleaved_in_a_sweep():
    order = sweep_order(edges_of(checked_symmetric(grid(6, 6))))
    assert_array_equal(order[:8], [0, 6, 12, 18, 1, 7, 13, 19])


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_rings_variances_are_wrong_and_flagged_until_one_node_gives_feedback(schedule):
    h = np.array([1.0, 2, 0, -1])
    plain, mended = (belief_propagation(RING, h, schedule=schedule, feedback=nodes) for nodes in (None, [2]))
    for result, variance, exact in (plain, 5**-0.5, False), (mended, 7 / 15, True):
        check_mean(RING, h, result)
        assert_allclose(result.var, variance, rtol=1e-8)
        assert result.exact_variances is exact
    assert mended.logdet == pytest.approx(np.log(45))


def test_a_definite_matrix_that_is_not_walk_summable_converges_by_default():
    result = belief_propagation(equicorrelated(0.6), [1, 0, 0])
    assert_allclose(result.mean, [20 / 11, -15 / 22, -15 / 22], rtol=1e-7)
    assert (result.method, result.var, result.exact_variances) == ("loaded", None, False)


@pytest.mark.parametrize("schedule", PLAIN)
@pytest.mark.parametrize("J", [equicorrelated(0.6), workloads.matern(12)])
def test_a_plain_iteration_that_diverges_says_so_with_its_history(J, schedule):
    with pytest.raises(sg.ConvergenceError, match='schedule="auto"') as caught:
        belief_propagation(J, noise(J), schedule=schedule)
    assert caught.value.history[0] == 1
    assert np.isfinite(caught.value.history).all()


def test_means_can_diverge_while_the_precisions_settle_and_damping_mends_that():
    J, h = equicorrelated(0.34, 4), [1.0, 2, 3, 4]
    with pytest.raises(sg.ConvergenceError, match="means are diverging"):
        belief_propagation(J, h, schedule="synchronous")
    check_mean(J, h, belief_propagation(J, h, schedule="synchronous", damping=0.3))


@given(definite_matrices(), st.sampled_from([0.0, 0.29, 0.2999]), st.integers(0, 3))
def test_the_default_converges_on_any_definite_matrix(J, lowering, feedback):
    J = J - lowering * sp.eye_array(J.shape[0])
    check_mean(J, noise(J), belief_propagation(J, noise(J), feedback=feedback))


@pytest.mark.parametrize(
    "build",
    [lambda: grid(150, 150), lambda: workloads.mesh(8000), lambda: workloads.matern(60), lambda: frustrated(100, 1.1)],
)
def test_the_default_takes_fewer_iterations_than_conjugate_gradients(build):
    # Sorted, so that the check adds up each row in the solver's order.
    J, steps = sp.csr_array(build()).sorted_indices(), []
    result = belief_propagation(J, noise(J))
    check_mean(J, noise(J), result)
    cg(J, noise(J), rtol=1e-8, callback=steps.append)
    assert result.iterations < len(steps)


@given(definite_matrices(60), st.integers(1, 30), st.booleans())
def test_feedback_variances_are_exact_at_their_nodes_and_everywhere_once_no_cycle_is_left(J, count, chosen):
    n, variances = J.shape[0], np.linalg.inv(J.toarray()).diagonal()
    result = belief_propagation(J, noise(J), feedback=count if chosen else np.arange(n)[::-1][:count])
    check_mean(J, noise(J), result)
    assert len(result.feedback) <= count
    assert_allclose(result.feedback_var, variances[result.feedback], rtol=1e-11)
    if result.var is not None:
        assert_array_equal(result.var[result.feedback], result.feedback_var)
    rest = np.setdiff1d(np.arange(n), result.feedback)
    pieces, edges = sp.csgraph.connected_components(J[rest][:, rest])[0], sp.triu(J[rest][:, rest], 1).nnz
    assert result.exact_variances == (edges == len(rest) - pieces)
    if result.exact_variances:
        assert_allclose(result.var, variances, rtol=1e-7)
        assert result.logdet == pytest.approx(np.linalg.slogdet(J.toarray())[1], abs=1e-9)


def test_the_chosen_feedback_node_is_the_one_on_every_cycle():
    # Triangles that share node 3, which has weaker couplings than the tree at node 0.
    u, v = [3, 3, 1, 3, 3, 4, 0, 0, 0, 0, 0], [1, 2, 2, 4, 5, 5, 1, 6, 7, 8, 9]
    result = belief_propagation(workloads.shifted(workloads.laplacian(10, u, v)), np.ones(10), feedback=5)
    assert (result.feedback.tolist(), result.exact_variances) == ([3], True)


def test_feedback_on_a_field_takes_labels_and_follows_them_into_derived_fields():
    J = sp.block_diag([[[1.0]], RING])
    field = sg.GMRF(J, labels=[7, 0, "b", "c", "d"], solver=BeliefPropagation(feedback=[0, 7]))
    for derived in field, field.condition([7], [1.0]), field.marginal(["d", "c", "b", 0]):
        assert_allclose(derived.var()[-4:], 7 / 15)
    with pytest.raises(sg.InvalidInputError, match="feedback names unknown label 1"):
        sg.GMRF(J, labels=[7, 0, "b", "c", "d"], solver=BeliefPropagation(feedback=[1]))


def test_a_field_gives_no_loopy_variances_and_names_the_ways_that_can():
    with pytest.raises(sg.UnsupportedQueryError, match=r'solver="cholesky".*feedback=.*estimate_var'):
        sg.GMRF(RING, solver="gabp").var()


@pytest.mark.parametrize("feedback", [None, 2])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_warm_start_saves_iterations_and_leaves_the_earlier_result_alone(schedule, feedback):
    J, settings = grid(15, 15), {"schedule": schedule, "feedback": feedback}
    h = noise(J)
    cold = belief_propagation(J, h, **settings)
    before = cold._precision.copy()
    assert belief_propagation(J, h, start=cold, **settings).iterations == 0
    nearby = J + 1e-5 * sp.eye_array(225)
    warm = belief_propagation(nearby, h, start=cold, **settings)
    check_mean(nearby, h, warm)
    assert warm.iterations < 0.75 * cold.iterations
    assert_allclose(warm.var, belief_propagation(nearby, h, **settings).var, rtol=1e-7)
    assert_array_equal(cold._precision, before)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_warm_start_from_an_unlike_problem_does_no_harm(schedule):
    J, h = grid(8, 8), noise(grid(8, 8))
    for start in belief_propagation(1e4 * J, h), belief_propagation(grid(4, 16), h), 1e3 * h:
        result = belief_propagation(J, h, schedule=schedule, start=start)
        check_mean(J, h, result)
        assert_allclose(result.var, belief_propagation(J, h).var, rtol=1e-7)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(("J_unit", "h_unit"), [(1e-150, 1e-200), (1e150, 1e200), (1.0, 0.0)])
def test_extreme_units_and_a_zero_potential(schedule, J_unit, h_unit):
    result = belief_propagation(J_unit * RING, np.full(4, h_unit), schedule=schedule)
    assert_allclose(result.mean, h_unit / J_unit, rtol=1e-7)
    assert_allclose(result.var, 5**-0.5 / J_unit, rtol=1e-7)
    assert result.residual <= 1e-8


@pytest.mark.parametrize("J", [np.zeros((0, 0)), [[4.0]], np.diag([1.0, 2.0])])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_graph_without_edges(J, schedule):
    result = belief_propagation(J, np.diag(J), schedule=schedule, feedback=3)
    assert_allclose(result.mean, 1)
    assert_allclose(result.var * np.diag(J), 1)


def test_the_callback_and_the_progress_bar_follow_the_history(capsys):
    seen, J = [], grid(9, 9)
    result = belief_propagation(J, noise(J), callback=lambda *step: seen.append(step), progress=True)
    assert_allclose(seen, list(enumerate(result.history))[1:], rtol=1e-5)
    printed, messages = capsys.readouterr()
    assert (printed, "100%" in messages) == ("", True)


@pytest.mark.parametrize(("settings", "cause"), [({"max_iter": 3}, "Raise max_iter"), ({"tol": 1e-30}, "rounding")])
def test_an_unreached_tolerance_is_an_error(settings, cause):
    with pytest.raises(sg.ConvergenceError, match=cause) as caught:
        belief_propagation(grid(20, 20), noise(grid(20, 20)), **settings)
    assert isinstance(caught.value, np.linalg.LinAlgError)
    assert len(caught.value.history) == 4 or "tol" in settings


@pytest.mark.parametrize("feedback", [None, [0]])
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(
    ("J", "kind"),
    [
        (equicorrelated(-0.6), "indefinite"),
        (T - 0.7 * np.eye(3), "indefinite"),
        (np.diag([1.0, -1, 1]), "indefinite"),
        (sp.block_diag([grid(30, 30), P3, equicorrelated(-0.6)]), "indefinite"),
        (0.1 * workloads.lattice(100, 100), "semidefinite"),
        (np.diag([1.0, 0, 1]), "semidefinite"),
        (equicorrelated(1.0), "semidefinite"),
    ],
)
def test_a_matrix_that_is_not_definite_is_refused_before_iterating(J, kind, schedule, feedback):
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        belief_propagation(J, np.zeros(J.shape[0]), schedule=schedule, feedback=feedback)
    assert caught.value.kind == kind
    check_witness(J, caught.value)


@pytest.mark.parametrize("feedback", [0, 1])
@pytest.mark.parametrize("shape", [(3000,), (200, 200)])
def test_negative_curvature_that_the_probe_misses_is_found_on_the_way(shape, feedback):
    J = workloads.shifted(workloads.lattice(*shape), -1e-6)
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        sg.GMRF(J, 1.0, labels=range(1, J.shape[0] + 1), solver=BeliefPropagation(feedback=feedback)).mean()
    assert caught.value.kind == "indefinite"
    assert caught.value.nodes == (np.flatnonzero(caught.value.witness) + 1).tolist()
    check_witness(J, caught.value)


@pytest.mark.parametrize(
    "setting",
    [
        *({"tol": value} for value in (0, -1, 1, np.nan, "tight")),
        *({"max_iter": value} for value in (0, 2.5)),
        *({"damping": value} for value in (-0.1, 1, np.nan)),
        *({"feedback": value} for value in (-1, 1.5, True, [3], [0, 0], "a")),
        {"schedule": "random"},
        {"callback": 3},
    ],
)
def test_a_setting_out_of_range_is_named(setting):
    with pytest.raises(sg.InvalidInputError, match=next(iter(setting))):
        belief_propagation(T, [1, 0, 1], **setting)
    with pytest.raises(sg.InvalidInputError, match=next(iter(setting))):
        sg.GMRF(T, solver=BeliefPropagation(**setting))


def test_a_start_of_another_size_is_named():
    with pytest.raises(sg.InvalidInputError, match="start"):
        belief_propagation(T, [1, 0, 1], start=belief_propagation(RING, np.ones(4)))


def test_feedback_converges_when_its_nodes_are_hubs():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = np.hstack([rng.random((250, 150)) * (rng.random((250, 150)) < 0.02), rng.standard_normal((250, 3))])
        J = sp.csr_array(X.T @ X + 1e-5 * np.eye(153))
        check_mean(J, noise(J), belief_propagation(J, noise(J), feedback=3))


@pytest.mark.parametrize("tol", [1e-2, 1e-8])
@pytest.mark.parametrize("digits", [0, 10])
def test_feedback_variances_are_exact_whatever_the_units_and_tol(digits, tol):
    base, units = grid(10, 10).toarray(), 10 ** np.random.default_rng(0).uniform(-digits, digits, 100)
    J = base * np.outer(units, units)
    result = belief_propagation(J, J @ noise(J), tol=tol, feedback=[11, 45, 78])
    assert_allclose(result.feedback_var, (np.diag(np.linalg.inv(base)) / units**2)[[11, 45, 78]], rtol=1e-12)


@pytest.mark.parametrize("schedule", PLAIN)
def test_variances_called_exact_owe_nothing_to_a_plain_schedule_or_tol(schedule):
    J = grid(1, 40).toarray() + 0.1 * (np.eye(40, k=39) + np.eye(40, k=-39))
    result = belief_propagation(J, noise(J), tol=1e-2, schedule=schedule, feedback=[0])
    assert result.exact_variances
    assert_allclose(result.var, np.diag(np.linalg.inv(J)), rtol=1e-12)


def test_precisions_that_settle_slowly_still_give_variances():
    # On a ring with diagonal d and couplings −1, the fixed point is the endless chain's 1 / √(d² − 4).
    result = belief_propagation(C4 + 1e-6 * sp.eye_array(4), [1, -1, 1, -1])
    assert_allclose(result.var, ((2 + 1e-6) ** 2 - 4) ** -0.5, rtol=1e-2)


def test_a_loose_tol_does_not_pass_off_unsettled_precisions():
    # With three neighbours each, the messages have a fixed point only for couplings up to 1 / √8 = 0.35355.
    assert belief_propagation(np.eye(4) + 0.354 * (1 - np.eye(4)), [1, 0, 0, 0], tol=0.1).var is None


def test_a_start_in_other_units_does_no_harm():
    J, h = grid(6, 6), noise(grid(6, 6))
    check_mean(1e200 * J, h, belief_propagation(1e200 * J, h, start=belief_propagation(J, h)))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_mean_beyond_float64_is_an_error(unit):
    with pytest.raises(sg.ConvergenceError, match="Rescale"):
        belief_propagation(unit * RING, np.ones(4) / unit)


def test_a_singular_matrix_that_passes_the_probe_is_named_when_the_iteration_fails():
    laplacian = grid(12, 12) - 0.1 * sp.eye_array(144)
    J = laplacian @ laplacian
    with pytest.raises(sg.NotPositiveDefiniteError, match="semidefinite") as caught:
        belief_propagation(J, noise(J))
    assert_allclose(caught.value.witness, 1, rtol=1e-5)


def test_low_rank_plus_identity_converges_as_it_does_for_conjugate_gradients():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.standard_normal((100, 20)) * np.exp(3 * rng.standard_normal((100, 1))))[0]
    J = sp.csr_array(9 * basis @ basis.T + 1e-5 * np.eye(100))
    assert cg(J, noise(J), rtol=1e-8, maxiter=5)[1] == 0
    result = belief_propagation(J, noise(J))
    assert np.linalg.norm(J @ result.mean - noise(J)) <= 1e-8 * np.linalg.norm(noise(J))
    assert result.iterations > 1000, "this J no longer needs the last resort"


def test_a_shuffled_grid_takes_no_more_steps_than_one_in_order_and_threads_change_no_bit():
    J = grid(400, 400)
    order = np.random.default_rng(0).permutation(J.shape[0])
    h = np.random.default_rng(1).standard_normal(J.shape[0])
    plain = sg.solvers.belief_propagation(J, h)
    runs = []
    for count in 1, 3:
        with sg.threads(count):
            runs.append(sg.solvers.belief_propagation(J[order][:, order], h[order]))
    assert np.array_equal(runs[0].mean, runs[1].mean)
    assert np.allclose(runs[0].mean, sg.GMRF(J, h).mean()[order], rtol=0, atol=1e-6)
    assert runs[0].iterations <= plain.iterations + 2
