"""A field of vector nodes hands its sizes to belief propagation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparsegmrf as sg

NAMES = list("abcde")


def track(solver, *, closed=False):
    rng = np.random.default_rng(0)
    potentials = sg.Potentials(NAMES, size=3).add_nodes(NAMES, precision=4.0, potential=rng.standard_normal((5, 3)))
    count = 5 if closed else 4
    later = [*NAMES[1:], "a"]
    potentials.add_edges(NAMES[:count], later[:count], coupling=rng.uniform(-0.6, 0.6, (count, 3, 3)))
    return potentials.build(solver=solver)


INTERLEAVED = [(name, k) for k in (2, 0, 1) for name in "cab"]
STEPS = {
    "as built": lambda field: field,
    "observed": lambda field: field.observe([1.0, 2.0, 3.0], at=["b"], noise_variance=0.5),
    "given a node": lambda field: field.condition(["c"], [1.0, 2.0, 3.0]),
    "given an entry": lambda field: field.condition([("c", 1)], [1.0]),
    "marginal": lambda field: field.marginal(["e", "a", "c"]),
    "interleaved": lambda field: field.marginal(INTERLEAVED),
    "interleaved twice": lambda field: field.marginal(INTERLEAVED).marginal(["b", "a"]),
}


def check_same(field, expected):
    assert_allclose(field.mean(), expected.mean(), atol=1e-9)
    assert_allclose(field.var(), expected.var())
    assert field.logdet() == pytest.approx(expected.logdet())
    for block, other in zip(field.cov_blocks(), expected.cov_blocks(), strict=True):
        assert_allclose(block, other, atol=1e-12)


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_chain_stays_exact_and_keeps_its_sizes_in_a_file(step, tmp_path):
    field = step(track("gabp"))
    expected = step(track("auto"))
    check_same(field, expected)
    field.save(tmp_path / "field.npz")
    check_same(sg.load(tmp_path / "field.npz"), expected)
    expected.save(tmp_path / "other.npz")
    check_same(sg.load(tmp_path / "other.npz", solver="gabp"), expected)


@pytest.mark.parametrize("feedback", [1, ["c"], [("c", 1)]])
def test_a_ring_needs_one_feedback_node(feedback, tmp_path):
    with pytest.raises(sg.UnsupportedQueryError, match="feedback"):
        track("gabp", closed=True).cov_blocks()
    field = track(sg.solvers.BeliefPropagation(feedback=feedback), closed=True)
    check_same(field, track("auto", closed=True))
    field.save(tmp_path / "field.npz")
    check_same(sg.load(tmp_path / "field.npz"), field)


def test_constraints_keep_the_messages_between_vector_nodes():
    field, expected = (track(solver).constrain(np.ones(15)) for solver in ("gabp", "auto"))
    check_same(field, expected)
