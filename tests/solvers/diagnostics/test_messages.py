"""Every sentence about a J that isn't definite is read back, and checked against the dense J."""

import re
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.sparse.csgraph import connected_components

import sparsegmrf as sg
from sparsegmrf.solvers.diagnostics import messages
from tests.matrices import seeds

PARTS = ["definite", "laplacian", "weak anchor", "weak bridge", "zero", "gram", "decaying", "indefinite", "negative"]


def laplacian(rng, n):
    weights = np.triu(rng.uniform(0.1, 2, (n, n)) * ((rng.random((n, n)) < 0.3) | np.eye(n, k=1, dtype=bool)), 1)
    weights += weights.T
    return np.diag(weights.sum(axis=1)) - weights


def part(kind, rng):
    n = rng.integers(2, 30)
    first = np.diag(np.arange(n) == 0)
    if kind in ("definite", "laplacian", "weak anchor", "indefinite"):
        anchor = {"definite": 1, "laplacian": 0, "weak anchor": 10 ** rng.uniform(-15, -8), "indefinite": -0.05}[kind]
        return laplacian(rng, n) + anchor * first
    if kind == "weak bridge":
        bridge = np.eye(2 * n)[0] - np.eye(2 * n)[-1]
        halves = block_diag(laplacian(rng, n), laplacian(rng, n) + first)
        return halves + 10 ** rng.uniform(-25, -9) * np.outer(bridge, bridge)
    if kind == "gram":
        root = rng.standard_normal((n - 1, n))
        return root.T @ root
    if kind == "decaying":
        # Its null vector dies away unevenly, so that cutting off its small entries leaves islands.
        null = np.cumprod(10 ** rng.uniform(-3, 1.5, n))
        root = np.eye(n - 1, n) / null - np.eye(n - 1, n, 1) / null
        root /= np.abs(root).max(axis=1, keepdims=True)
        return root.T @ root
    return np.array([[0.0 if kind == "zero" else -2.0]])


def random_matrix(seed, kinds, scaled):
    rng = np.random.default_rng(seed)
    J = block_diag(*(part(kind, rng) for kind in kinds))
    units = 10 ** rng.uniform(-6 * scaled, 6 * scaled, len(J))
    order = rng.permutation(len(J))
    return (J * np.outer(units, units))[np.ix_(order, order)]


def in_full():
    """Messages then list all the nodes that they mean."""
    return patch.object(messages, "describe", lambda labels: str(list(labels)))


def share(J, witness, nodes):
    v = witness[nodes] / np.abs(witness[nodes]).max()
    block = J[np.ix_(nodes, nodes)]
    return v @ block @ v / (np.abs(block.diagonal()) @ v**2 or 1.0)


def check_finding(J, witness, finding):
    listed, claim = re.fullmatch(r"\[(.*?)\] (.*)", finding).groups()
    nodes = [int(node) for node in listed.split(",")]
    assert witness[nodes].all()
    assert connected_components(sp.csr_array(J[np.ix_(nodes, nodes)] != 0))[0] == 1
    if claim == "is joined to nothing and anchored by nothing":
        assert not J[nodes].any()
    elif claim == "has a precision of 0":
        assert J[nodes[0], nodes[0]] == 0
    elif claim == "are joined to each other but anchored by nothing":
        assert len(nodes) > 1
        assert not np.delete(J[nodes], nodes, axis=1).any()
        assert (np.abs(J[nodes].sum(axis=1)) <= 1e-14 * np.abs(J[nodes]).sum(axis=1)).all()
    elif claim == "can move together, along the witness, at no cost":
        assert abs(share(J, witness, nodes)) < 2e-14
    else:
        stated = re.fullmatch(r"can move together, along the witness, at almost no cost \(vᵀJv is (\S+) .*", claim)[1]
        assert share(J, witness, nodes) == pytest.approx(float(stated), rel=0.06, abs=1e-15)
        assert abs(float(stated)) <= 1e-8


def check_sentences(J, diagnosis):
    text = str(diagnosis)
    witness = diagnosis.witness
    assert diagnosis.nodes == np.flatnonzero(witness).tolist()
    groups = connected_components(sp.csr_array(J[np.ix_(diagnosis.nodes, diagnosis.nodes)] != 0))[1]
    flat = sum(abs(share(J, witness, np.array(diagnosis.nodes)[groups == k])) <= 1e-8 for k in set(groups))
    rounding = 2.3e-16 * np.abs(witness) @ np.abs(J) @ np.abs(witness)
    if found := re.search(r"The precision of \[(\d+)\] is negative, (\S+)\. ", text):
        assert J[int(found[1]), int(found[1])] == pytest.approx(float(found[2]), rel=1e-5, abs=0)
        assert float(found[2]) < 0
    elif found := re.search(r"couplings among (.*) are too strong .* = (\S+)\. ", text):
        assert found[1] == str(diagnosis.nodes)
        assert (J.diagonal()[diagnosis.nodes] >= 0).all()
        assert witness @ J @ witness == pytest.approx(float(found[2]), rel=0.01, abs=rounding)
        assert float(found[2]) < 0
    elif "doesn't show why" in text:
        assert witness @ J @ witness >= -2 * rounding
    elif "isn't flat along the witness" in text:
        assert flat == 0
    else:
        findings = re.search(r"from singular: (.*)\. Add node potentials", text)[1].split("; ")
        if more := re.fullmatch(r"(\d+) more groups? can move at little or no cost", findings[-1]):
            findings.pop()
            assert int(more[1]) == flat - len(findings)
        for finding in findings:
            check_finding(J, witness, finding)


matrices = st.builds(random_matrix, seeds, st.lists(st.sampled_from(PARTS), min_size=1, max_size=6), st.booleans())
singular = st.builds(random_matrix, seeds, st.lists(st.sampled_from(PARTS[:7]), min_size=1, max_size=6), st.booleans())


@settings(max_examples=150)
@given(matrices | singular)
def test_every_sentence_of_a_diagnosis_is_true(J):
    with in_full():
        diagnosis = sg.graph.definiteness(J)
    root = np.sqrt(np.where(J.diagonal() != 0, np.abs(J.diagonal()), 1.0))
    least = np.linalg.eigvalsh(J / np.outer(root, root))[0]
    assert {"definite": least > 0, "semidefinite": abs(least) < 1e-10, "indefinite": least < 0}[diagnosis.kind]
    if diagnosis:
        assert "dominance" not in str(diagnosis) or (np.abs(J).sum(axis=1) <= (2 + 1e-14) * J.diagonal()).all()
    else:
        check_sentences(J, diagnosis)
        assert "The solver" not in str(diagnosis)
        assert "the solver" not in str(diagnosis)


@pytest.mark.filterwarnings("ignore::sparsegmrf.IllConditionedWarning")
@given(singular, st.booleans())
def test_every_sentence_of_a_fields_error_is_true_under_constraints_too(J, constrained):
    field = sg.GMRF(block_diag(J, 0.0, 0.0))
    with in_full(), pytest.raises(sg.NotPositiveDefiniteError) as caught:
        (field.constrain(np.ones((1, field.n))) if constrained else field).mean()
    check_sentences(block_diag(J, 0.0, 0.0), caught.value)


@settings(max_examples=150)
@given(matrices, seeds, st.sampled_from(["semidefinite", "indefinite"]), st.sampled_from([0.0, 0.2, 1.0]))
def test_no_witness_however_wrong_gets_a_false_sentence(J, seed, kind, density):
    rng = np.random.default_rng(seed)
    witness = 1.0 * (rng.random(len(J)) < density)
    witness[rng.integers(len(J))] = 1.0
    with in_full():
        check_sentences(J, messages.not_positive_definite(sg.GMRF(J)._precision.matrix, kind, witness))


def test_a_witness_on_one_node_with_twelve_neighbours_is_not_called_joined_to_nothing():
    step = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(5, 5))
    J = sp.csr_array(sp.kronsum(step, step) @ sp.kronsum(step, step))
    assert J[[12]].count_nonzero() == 13
    text = str(messages.not_positive_definite(sg.GMRF(J)._precision.matrix, "semidefinite", np.eye(25)[12]))
    assert "joined to nothing" not in text
    assert "lost its accuracy at node 12" in text


def test_an_island_that_the_search_leaves_in_a_witness_is_dropped():
    null = np.array([1, 1, 1e-12, 1e-9, 1e-13])
    steps = np.eye(4, 5) / null - np.eye(4, 5, 1) / null
    steps /= np.abs(steps).max(axis=1, keepdims=True)
    matrix = sg.GMRF(steps.T @ steps)._precision.matrix
    error = messages.not_positive_definite(matrix, "semidefinite", null * (null > 1e-10))
    assert 3 not in error.nodes
    assert "node 3" not in str(error)


def test_a_weakly_anchored_group_is_not_said_to_be_anchored_by_nothing():
    pair = np.array([[1.0, -1.0], [-1.0, 1.0]])
    text = str(sg.graph.definiteness(block_diag(pair, pair + np.diag([1e-11, 0]))))
    assert "nodes 0 and 1 are joined to each other but anchored by nothing" in text
    assert "nodes 2 and 3 can move together, along the witness, at almost no cost" in text
