"""Belief propagation between vector nodes, against dense algebra and against the textbook's formulas written out."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag

import sparsegmrf as sg
from benchmarks import smoother, workloads
from sparsegmrf._native.symmetry import checked_symmetric
from sparsegmrf.solvers import BeliefPropagation, belief_propagation
from sparsegmrf.solvers.propagation.blocks.graph import BlockGraph
from sparsegmrf.solvers.propagation.blocks.nodes import vector_nodes
from sparsegmrf.solvers.propagation.settling import Settling
from tests.matrices import check_witness, equicorrelated, frustrated, grid, random_definite, seeds
from tests.reference import reference_case
from tests.solvers.test_propagation import PLAIN, RING, SCHEDULES, check_mean, noise

few = settings(max_examples=25)


def rows_of(sizes):
    return np.split(np.arange(np.sum(sizes)), np.cumsum(sizes)[:-1])


def on_edges(sizes, edges, rng, least=0.3):
    """Random couplings on these edges, with the least eigenvalue as given, and then each node's entries mixed."""
    rows = rows_of(sizes)
    J = np.zeros((np.sum(sizes),) * 2)
    for i, j in edges:
        J[np.ix_(rows[i], rows[j])] = rng.standard_normal((sizes[i], sizes[j]))
    J += J.T
    J += (least - np.linalg.eigvalsh(J)[0]) * np.eye(len(J))
    return mixed(J, sizes, rng)


def mixed(J, sizes, rng):
    turns = (np.linalg.qr(rng.standard_normal((size, size)))[0] * rng.uniform(0.5, 2, size) for size in sizes)
    change = block_diag(*turns)
    J = change.T @ J @ change
    return (J + J.T) / 2


def chain(sizes, **how):
    return on_edges(sizes, [(i, i + 1) for i in range(len(sizes) - 1)], np.random.default_rng(0), **how)


def loopy(least=4.0):
    sizes = [2, 3, 1, 4, 2, 2, 3, 1, 2]
    edges = zip(*sp.triu(grid(3, 3), 1).nonzero(), strict=True)
    return on_edges(sizes, edges, np.random.default_rng(1), least), sizes


@st.composite
def forests(draw):
    count = draw(st.integers(1, 25))
    rng = np.random.default_rng(draw(seeds))
    sizes = rng.integers(1, 7, count) if draw(st.booleans()) else np.full(count, draw(st.integers(1, 5)))
    name = rng.permutation(count)
    edges = [(name[i], name[rng.integers(i)]) for i in range(1, count) if rng.random() < 0.9]
    return on_edges(sizes, edges, rng), sizes


@st.composite
def any_graphs(draw):
    sizes = draw(st.lists(st.integers(1, 4), min_size=2, max_size=15))
    return random_definite(sum(sizes), draw(st.sampled_from([1, 2, 4, 40])), draw(seeds)).toarray(), sizes


def check_exact(J, sizes, result):
    covariance = np.linalg.inv(J)
    assert result.exact_variances
    assert result.logdet == pytest.approx(np.linalg.slogdet(J)[1], abs=1e-9)
    assert_allclose(result.var, covariance.diagonal(), rtol=1e-9)
    assert_allclose(block_diag(*result.cov_blocks), own_blocks(covariance, sizes), atol=1e-9)
    assert all(np.array_equal(block, block.T) for block in result.cov_blocks)


def own_blocks(matrix, sizes):
    return block_diag(*(matrix[np.ix_(rows, rows)] for rows in rows_of(sizes)))


def textbook(J, h, sizes, rounds, synchronous, damping=0.0):
    """The means after each round, and the last covariances. Message [i, j] goes from i to j."""
    rows = rows_of(sizes)
    nodes = range(len(sizes))
    around = [[j for j in nodes if j != i and J[np.ix_(rows[i], rows[j])].any()] for i in nodes]
    messages = {(i, j): np.zeros((sizes[j], sizes[j] + 1)) for i in nodes for j in around[i]}

    def belief(held, i, without=None):
        """The precision, with the potential as one more column."""
        return np.c_[J[np.ix_(rows[i], rows[i])], h[rows[i]]] + sum(held[k, i] for k in around[i] if k != without)

    means = []
    for _ in range(rounds):
        seen = dict(messages) if synchronous else messages
        for i, j in messages:
            cavity = belief(seen, i, without=j)
            coupling = J[np.ix_(rows[i], rows[j])]
            sent = -coupling.T @ np.linalg.solve(cavity[:, :-1], np.c_[coupling, cavity[:, -1]])
            messages[i, j] = damping * messages[i, j] + (1 - damping) * sent
        beliefs = [belief(messages, i) for i in nodes]
        means.append(np.concatenate([np.linalg.solve(each[:, :-1], each[:, -1]) for each in beliefs]))
    return np.array(means), [np.linalg.inv(each[:, :-1]) for each in beliefs]


@given(forests(), st.sampled_from(SCHEDULES))
def test_a_forest_of_vector_nodes_gets_exact_answers(forest, schedule):
    J, sizes = forest
    result = belief_propagation(J, noise(J), size=sizes, schedule=schedule)
    check_mean(J, noise(J), result)
    check_exact(J, sizes, result)
    assert isinstance(result.cov_blocks, list) == (len(set(sizes)) > 1)
    if schedule == "auto":
        assert (result.method, result.iterations) == ("two-pass", 1)


@few
@given(forests())
def test_a_forest_gives_exact_draws_and_many_solves(forest):
    J, sizes = forest
    factor = BeliefPropagation()._with_sizes(sizes).factor(J)
    root = factor.color(np.eye(len(J)))
    assert_allclose(root @ root.T, np.linalg.inv(J), atol=1e-10)
    assert_allclose(factor.color(noise(J)), root @ noise(J), atol=1e-10)
    assert_allclose(factor.solve(J[:, :3]), np.eye(len(J))[:, :3], atol=1e-10)


@pytest.mark.parametrize("regular", [True, False])
def test_a_chain_is_the_kalman_smoother(regular):
    model = smoother.track(200, regular)
    transition, spread = (np.broadcast_to(each, (200, 4, 4)) for each in (model.transition, model.noise))
    predicted = [(np.zeros(4), np.eye(4))]
    filtered = []
    for y, F, Q in zip(model.y, transition, spread, strict=True):
        x, P = predicted[-1]
        gain = P @ model.design.T @ np.linalg.inv(model.design @ P @ model.design.T + model.error)
        filtered.append((x + gain @ (y - model.design @ x), P - gain @ model.design @ P))
        predicted.append((F @ filtered[-1][0], F @ filtered[-1][1] @ F.T + Q))
    means, covariances = smoother.ours(*smoother.information_form(model))
    x, P = filtered[-1]
    for t in range(198, -1, -1):
        gain = filtered[t][1] @ transition[t].T @ np.linalg.inv(predicted[t + 1][1])
        x = filtered[t][0] + gain @ (x - predicted[t + 1][0])
        P = filtered[t][1] + gain @ (P - predicted[t + 1][1]) @ gain.T
        assert_allclose(np.c_[means[t], covariances[t]], np.c_[x, P], atol=1e-10)


def test_a_block_of_stored_zeros_closes_no_cycle():
    J = chain([2, 2, 2])
    stored = sp.csr_array(np.ones((6, 6)))
    stored.data[:] = J.ravel()
    for schedule in "auto", "sequential":
        check_exact(J, [2, 2, 2], belief_propagation(stored, noise(J), size=2, schedule=schedule))


@pytest.mark.parametrize("damping", [0.0, 0.3])
@pytest.mark.parametrize("schedule", ["sequential", "synchronous"])
def test_the_plain_schedules_are_the_textbook_iteration(schedule, damping):
    J, sizes = loopy()
    h = noise(J)
    result = belief_propagation(J, h, size=sizes, schedule=schedule, damping=damping)
    means, _ = textbook(J, h, sizes, result.iterations, schedule == "synchronous", damping)
    assert_allclose(result.history[1:], np.linalg.norm(means @ J - h, axis=1) / np.linalg.norm(h), atol=1e-12)
    assert result.method == schedule


@pytest.mark.parametrize("damping", [0.0, 0.5])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_every_schedule_reaches_the_same_fixed_point_and_flags_its_covariances(schedule, damping):
    J, sizes = loopy()
    result = belief_propagation(J, noise(J), 1e-11, size=sizes, schedule=schedule, damping=damping)
    check_mean(J, noise(J), result, 1e-11)
    assert_allclose(block_diag(*result.cov_blocks), block_diag(*textbook(J, noise(J), sizes, 15, False)[1]), atol=1e-10)
    assert np.abs(result.var / np.linalg.inv(J).diagonal() - 1).max() > 1e-5
    assert (result.exact_variances, result.logdet) == (False, None)
    assert "approximate variances" in repr(result)


def test_largest_residual_first_spends_its_work_where_the_news_is():
    J = sp.kron(workloads.shifted(workloads.lattice(40, 40), 1.0), [[2.0, 1.0], [1.0, 2.0]])
    h = np.eye(1, 3200, 1640)[0]
    start = belief_propagation(J, np.zeros(3200), size=2)
    rounds = {name: belief_propagation(J, h, size=2, schedule=name, start=start).iterations for name in PLAIN}
    assert 1.5 * rounds["residual"] <= rounds["sequential"] < rounds["synchronous"]


@given(any_graphs())
def test_the_default_converges_for_any_definite_matrix(graph):
    J, sizes = graph
    result = belief_propagation(J, noise(J), size=sizes)
    check_mean(J, noise(J), result)
    assert (result.var is None) == (result.cov_blocks is None)


def test_the_sweeps_invert_a_chain_whose_messages_have_settled():
    sizes = np.array([2, 3, 1, 4, 2])
    J = chain(sizes)
    graph = BlockGraph(checked_symmetric(J), vector_nodes(sizes))
    sweeps = graph.sweeps(Settling(graph, np.zeros(graph.precision_count), 0.0, 1e-13).finish())
    x = noise(J)
    product = sweeps.smooth(x)
    assert_allclose(J @ x, noise(J), atol=1e-11)
    assert product == pytest.approx(x @ noise(J))


@few
@given(any_graphs())
def test_the_sweeps_are_symmetric_and_definite_far_from_a_fixed_point(graph):
    J, sizes = graph
    graph = BlockGraph(checked_symmetric(J), vector_nodes(np.array(sizes)))
    sweeps = graph.sweeps(np.zeros(graph.precision_count))
    M = np.eye(len(J))
    for row in M:
        sweeps.smooth(row)
    assert_allclose(M, M.T, atol=1e-12 * np.abs(M).max())
    assert np.linalg.eigvalsh(M)[0] > 0


def test_where_precisions_do_not_settle_the_default_loads_and_a_plain_schedule_says_so():
    J = mixed(np.kron(equicorrelated(0.6), np.eye(2)), [2, 2, 2], np.random.default_rng(0))
    result = belief_propagation(J, noise(J), size=2)
    check_mean(J, noise(J), result)
    assert (result.method, result.var, result.cov_blocks) == ("loaded", None, None)
    for schedule in PLAIN:
        with pytest.raises(sg.ConvergenceError, match=r'no longer positive.*schedule="auto"'):
            belief_propagation(J, noise(J), size=2, schedule=schedule)


def test_damping_calms_means_that_diverge():
    J = mixed(np.kron(equicorrelated(0.35, 4), np.eye(2)), [2] * 4, np.random.default_rng(0))
    with pytest.raises(sg.ConvergenceError, match="Damping may help"):
        belief_propagation(J, noise(J), size=2, schedule="synchronous")
    check_mean(J, noise(J), belief_propagation(J, noise(J), size=2, schedule="synchronous", damping=0.3))


@few
@given(any_graphs(), st.booleans())
def test_feedback_that_cuts_every_cycle_is_exact(graph, chosen):
    J, sizes = graph
    feedback = len(sizes) if chosen else np.arange(len(sizes))[:1:-1]
    result = belief_propagation(J, noise(J), size=sizes, feedback=feedback)
    check_mean(J, noise(J), result)
    check_exact(J, sizes, result)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_feedback_nodes_are_exact_where_cycles_remain(schedule):
    J, sizes = loopy()
    result = belief_propagation(J, noise(J), size=sizes, feedback=[8, 0], schedule=schedule)
    check_mean(J, noise(J), result)
    covariance = np.linalg.inv(J)
    assert (result.exact_variances, result.feedback.tolist()) == (False, [8, 0])
    assert_allclose(result.feedback_var, covariance.diagonal()[[18, 19, 0, 1]])
    assert_allclose(result.cov_blocks[8], covariance[18:, 18:])


def test_one_node_may_be_all_and_all_may_be_feedback():
    J = loopy()[0]
    check_exact(J, [20], belief_propagation(J, noise(J), size=20))
    check_exact(J, [10, 10], belief_propagation(J, noise(J), size=10, feedback=[1, 0]))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_the_units_of_the_entries_change_nothing(schedule):
    J, sizes = loopy()
    units = 10.0 ** np.random.default_rng(0).uniform(-4, 4, len(J))
    given = belief_propagation(J, noise(J), size=sizes, schedule=schedule)
    scaled = belief_propagation(J * units * units[:, None], noise(J) * units, size=sizes, schedule=schedule)
    assert_allclose(scaled.mean * units, given.mean, atol=1e-7)
    assert_allclose(scaled.var * units**2, given.var, rtol=1e-7)


@pytest.mark.parametrize("schedule", ["auto", "sequential"])
def test_any_earlier_result_is_a_safe_start(schedule):
    J, sizes = loopy()
    h = noise(J)
    cold = belief_propagation(J, h, size=sizes, schedule=schedule)
    assert belief_propagation(J, h, size=sizes, schedule=schedule, start=cold).iterations == 0
    for start in belief_propagation(J, -h), belief_propagation(loopy(least=0.5)[0], h, size=sizes):
        warm = belief_propagation(J, h, size=sizes, schedule=schedule, start=start)
        check_mean(J, h, warm)
        assert_allclose(warm.var, cold.var, rtol=1e-7)


@pytest.mark.parametrize("schedule", ["auto", "synchronous"])
def test_any_number_of_threads_gives_the_same_bits(schedule):
    own = np.array([[2.0, 1, 0], [1, 2, 1], [0, 1, 2]])
    J = sp.kron(workloads.shifted(workloads.lattice(110, 110), 8.0), own, format="csr")
    with sg.threads(1):
        alone = belief_propagation(J, noise(J), size=3, schedule=schedule)
    with sg.threads(3):
        together = belief_propagation(J, noise(J), size=3, schedule=schedule)
    check_mean(J, noise(J), together)
    assert_array_equal(together.mean, alone.mean)
    assert_array_equal(together.cov_blocks, alone.cov_blocks)
    # Far from the boundary, every message is m times a node's own matrix, with m = −1 / (12 + 3m).
    message = np.roots([3, 12, 1]).max()
    assert_allclose(together.cov_blocks[6105], np.linalg.inv((12 + 4 * message) * own), rtol=1e-8)


@pytest.mark.parametrize("feedback", [None, 1, [1]])
@pytest.mark.parametrize("schedule", ["auto", "sequential"])
@pytest.mark.parametrize(("least", "kind"), [(-0.1, "indefinite"), (-1e-7, "indefinite"), (0.0, "semidefinite")])
def test_a_forest_that_is_not_definite_gives_a_witness(least, kind, schedule, feedback):
    sizes = [3, 1, 2, 4, 2] * 6
    J = chain(sizes, least=least)
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        belief_propagation(J, noise(J), size=sizes, schedule=schedule, feedback=feedback)
    assert caught.value.kind == kind
    check_witness(J, caught.value)


@pytest.mark.parametrize("corner", [0.0, -1e-7, -0.5])
def test_a_node_whose_own_block_is_not_definite_is_named(corner):
    # The probe can't tell that eigenvalue from the many small ones of the rest.
    J = sp.block_diag([frustrated(20, 0.99), [[0.1, 0.3], [0.3, 0.9 + corner]]], format="csr")
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        belief_propagation(J, np.zeros(402), size=2)
    check_witness(J, caught.value)
    assert {400, 401} <= set(caught.value.nodes)


def test_an_ill_conditioned_forest_warns():
    J = chain([2] * 5, least=1e-13)
    with pytest.warns(sg.IllConditionedWarning):
        belief_propagation(J, J @ noise(J), size=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": 3}, "4 rows, which is no multiple of size=3"),
        ({"size": 0}, "at least 1"),
        ({"size": 2.0}, "whole number"),
        ({"size": True}, "whole number"),
        ({"size": None}, "whole number"),
        ({"size": [2.0, 2.0]}, "whole number"),
        ({"size": [[2, 2]]}, "flat list"),
        ({"size": [2, [1, 1]]}, "flat list"),
        ({"size": [2, 0, 2]}, "node 1 has 0"),
        ({"size": [2, 1]}, "add up to 3, but J has 4 rows"),
        ({"size": 2, "feedback": [2]}, "feedback names"),
    ],
)
def test_bad_sizes_are_named(arguments, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        belief_propagation(RING, np.ones(4), **arguments)


@pytest.mark.parametrize("size", [1, np.int32(1), [1, 1, 1, 1]])
def test_nodes_of_size_one_are_scalars(size):
    result = belief_propagation(RING, np.ones(4), size=size)
    assert_array_equal(result.cov_blocks, belief_propagation(RING, np.ones(4)).var.reshape(4, 1, 1))


def test_the_blocks_are_read_only():
    for size in 1, 2, [1, 3]:
        assert not belief_propagation(RING, np.ones(4), size=size).cov_blocks[0].flags.writeable


def test_a_solver_with_sizes_gives_blocks_only_where_they_are_exact():
    J, sizes = loopy()
    factor = BeliefPropagation()._with_sizes(sizes).factor(J)
    assert factor._node_covariances() is None
    with pytest.raises(sg.UnsupportedQueryError, match="cycles"):
        factor.inverse_diagonal()
    # One entry of the centre and one of a corner stand for those nodes.
    solver = BeliefPropagation(feedback=[11, 0])._with_sizes(sizes)
    factor = pickle.loads(pickle.dumps(solver.factor(J)))
    covariance = np.linalg.inv(J)
    assert_allclose(factor._node_covariances(), covariance[own_blocks(np.ones(J.shape), sizes) > 0], atol=1e-12)
    root = factor.color(np.eye(len(J)))
    assert_allclose(root @ root.T, covariance, atol=1e-12)
    assert solver._arguments() == BeliefPropagation(feedback=[11, 0])._arguments()


@few
@given(forests(), seeds, st.booleans())
def test_a_restricted_solver_keeps_the_nodes_in_any_order(forest, seed, shuffled):
    J, sizes = forest
    rng = np.random.default_rng(seed)
    solver = BeliefPropagation()._with_sizes(sizes)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    for _ in range(2):
        kept = rng.permutation(len(J))[: max(1, 3 * len(J) // 4)]
        kept = kept if shuffled else np.sort(kept)
        J = J[np.ix_(kept, kept)]
        owners = owners[kept]
        solver = solver._restricted(kept)
    factor = solver.factor(J)
    covariance = np.linalg.inv(J)
    blocks = [covariance[np.ix_(owners == node, owners == node)].ravel() for node in dict.fromkeys(owners)]
    assert_allclose(factor._node_covariances(), np.concatenate(blocks), atol=1e-10)
    assert_allclose(factor.inverse_diagonal(), covariance.diagonal())
    assert_allclose(factor.solve(noise(J)), covariance @ noise(J), atol=1e-10)
    assert factor.logdet() == pytest.approx(np.linalg.slogdet(J)[1], abs=1e-9)
    root = factor.color(np.eye(len(J)))
    assert_allclose(root @ root.T, covariance, atol=1e-10)


def test_a_solver_may_be_told_of_interleaved_nodes():
    J = chain([2, 2, 2])
    solver = BeliefPropagation()._with_sizes([2, 2, 2], np.array([0, 3, 1, 4, 2, 5]))
    kept = [0, 2, 4, 1, 3, 5]
    blocks = solver.factor(J[np.ix_(kept, kept)])._node_covariances()
    assert_allclose(block_diag(*blocks.reshape(3, 2, 2)), own_blocks(np.linalg.inv(J), [2, 2, 2]), atol=1e-12)


def test_a_witness_is_in_the_order_of_the_restricted_matrix():
    kept = np.random.default_rng(0).permutation(12)
    J = chain([3] * 4, least=-0.1)[np.ix_(kept, kept)]
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        BeliefPropagation()._with_sizes([3] * 4)._restricted(kept).factor(J)
    check_witness(J, caught.value)


def pose_graph(folder):
    with np.load(folder / "factors.npz") as arrays:
        factors = dict(arrays)
    count = len(factors["u"])
    n = 3 * (max(factors["u"].max(), factors["v"].max()) + 1)
    starts = np.arange(count + 1)
    A = sum(sp.bsr_array((factors[f"H{end}"], factors[end], starts), (3 * count, n)).tocsr() for end in "uv")
    W = sp.bsr_array((factors["W"], starts[:-1], starts)).tocsr()
    prior = sp.block_diag([factors["prior_precision"], sp.csr_array((n - 3, n - 3))])
    J = A.T @ W @ A + prior
    return sp.csr_array(J + J.T) / 2, A.T @ (W @ factors["z"].ravel())


@pytest.mark.slow
@pytest.mark.reference
@pytest.mark.parametrize(("name", "logdet_tolerance"), [("intel_pose_graph", 1e-6), ("mit_pose_graph", 1e-3)])
def test_real_pose_graphs_get_their_means_and_with_feedback_their_covariances(name, logdet_tolerance):
    folder, expected = reference_case(name)
    J, h = pose_graph(folder)
    with np.load(folder / "expected.npz") as arrays:
        mean = arrays["mean"].ravel()
        covariance = arrays["covariance"]
    plain = belief_propagation(J, h, size=3)
    exact = belief_propagation(J, h, size=3, feedback=expected["edges"])
    assert (plain.exact_variances, exact.exact_variances) == (False, True)
    for result in plain, exact:
        assert np.abs(result.mean - mean).max() <= expected["tolerance"] * np.abs(mean).max()
    errors = np.abs(exact.cov_blocks - covariance).max(axis=(1, 2))
    assert (errors <= expected["tolerance"] * np.abs(covariance).max(axis=(1, 2))).all()
    assert exact.logdet == pytest.approx(expected["log_det_precision"], abs=logdet_tolerance)
