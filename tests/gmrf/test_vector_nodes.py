"""A field keeps its vector nodes through every operation, and through a file."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from tests.matrices import seeds
from tests.vector_fields import NAMINGS, check_blocks, random_terms, some_sizes

SAMPLE = Path(__file__).with_name("field-v2.npz")


class Moments:
    """A dense mean and covariance, with the label of each entry."""

    def __init__(self, field):
        self.labels = list(field.labels)
        self.covariance = np.linalg.inv(field.precision.toarray())
        self.mean = self.covariance @ field.potential

    def nodes(self):
        return list(dict.fromkeys(name for name, _ in self.labels))

    def positions(self, wanted):
        return [k for item in wanted for k, label in enumerate(self.labels) if item in (label, label[0])]

    def observe(self, A, y, variance):
        gain = np.linalg.solve(A @ self.covariance @ A.T + variance * np.eye(len(A)), A @ self.covariance).T
        self.mean = self.mean + gain @ (y - A @ self.mean)
        self.covariance = self.covariance - gain @ A @ self.covariance

    def keep(self, kept):
        self.labels = [self.labels[k] for k in kept]
        self.mean = self.mean[kept]
        self.covariance = self.covariance[np.ix_(kept, kept)]


def some_of(moments, rng):
    """Names and single entries in a random order, without overlap, and never of all the nodes."""
    wanted = []
    for name in moments.nodes()[1:]:
        entries = [label for label in moments.labels if label[0] == name]
        wanted += [[name], [], [label for label in entries if rng.random() < 0.7]][rng.integers(3)]
    return [wanted[k] for k in rng.permutation(len(wanted))]


steps = st.lists(st.sampled_from(["observe", "condition", "marginal", "save", "pickle"]), min_size=1, max_size=4)


@settings(max_examples=50)
@given(some_sizes(), NAMINGS, steps, seeds)
def test_a_chain_of_operations_by_name_agrees_with_dense_algebra(tmp_path, sizes, naming, steps, seed):
    rng = np.random.default_rng(seed)
    field = random_terms(sizes, seed, [naming(i) for i in range(len(sizes))], loops=2).build()
    dense = Moments(field)
    for step in steps:
        wanted = some_of(dense, rng)
        at = dense.positions(wanted)
        values = rng.standard_normal(len(at))
        if step == "observe":
            field = field.observe(values, at=wanted, noise_variance=0.5)
            dense.observe(np.eye(len(dense.mean))[at], values, 0.5)
        elif step == "condition":
            field = field.condition(wanted, values)
            dense.observe(np.eye(len(dense.mean))[at], values, 0.0)
            dense.keep(np.delete(np.arange(len(dense.mean)), at))
        elif step == "marginal":
            wanted.append(dense.nodes()[0])
            field = field.marginal(wanted)
            dense.keep(dense.positions(wanted))
        elif step == "save":
            field.save(tmp_path / "field.npz")
            field = sg.load(tmp_path / "field.npz")
        else:
            field = pickle.loads(pickle.dumps(field))
    entries = [dense.positions([name]) for name in dense.nodes()]
    assert field.labels == dense.labels
    assert field.nodes == dense.nodes()
    assert field.sizes.tolist() == [len(each) for each in entries]
    for found, each in zip(field.by_node(field.mean()), entries, strict=True):
        assert_allclose(found, dense.mean[each], atol=1e-9)
    check_blocks(field.cov_blocks(), dense.covariance, entries, 1e-9)
    wanted = some_of(dense, rng)
    at = np.array(dense.positions(wanted), int)
    assert_allclose(field.cov(wanted), dense.covariance[np.ix_(at, at)], atol=1e-9)
    assert_allclose(field.cov(np.arange(len(entries)) == 0), field.cov(dense.nodes()[:1]))


def abc(size=2):
    return random_terms([size] * 3, 0, ["a", "b", "c"]).build()


def test_values_may_have_a_row_for_each_node():
    field = abc()
    y = np.array([[1.0, np.nan], [3, 4]])
    flat = field.observe([1, 3, 4], at=[("c", 0), "a"], noise_variance=[1, 3, 4])
    assert_allclose(field.observe(y, at=["c", "a"], noise_variance=y).mean(), flat.mean())
    assert_allclose(
        field.condition(["b"], y[1:]).mean(), field.condition([False, False, True, True] + 2 * [False], y[1]).mean()
    )
    assert_array_equal(field.with_potential(field.by_node(field.potential)).potential, field.potential)
    for wrong in np.ones((1, 4)), np.ones((3, 2)):
        with pytest.raises(sg.InvalidInputError, match="a row for each node"):
            field.observe(wrong, at=["c", "a"], noise_variance=1)


@pytest.mark.parametrize(
    ("size", "table"),
    [
        (2, lambda names: pd.DataFrame(np.ones((3, 2)), names)),
        (2, lambda names: pd.Series(1.0, pd.MultiIndex.from_product([names, [0, 1]]))),
        (1, lambda names: pd.Series(1.0, names)),
    ],
)
def test_a_table_in_another_order_is_refused(size, table):
    field = abc(size)
    expected = field.observe(1.0, noise_variance=1).mean()
    assert_allclose(field.observe(table(["a", "b", "c"]), noise_variance=1).mean(), expected)
    with pytest.raises(sg.InvalidInputError, match="read by position"):
        field.observe(table(["a", "c", "b"]), noise_variance=1)


def test_labels_are_a_sequence_of_entries():
    field = abc()
    labels = field.labels
    assert (labels[3], labels[-1], labels[1:3]) == (("b", 1), ("c", 1), [("a", 1), ("b", 0)])
    assert labels.index(("c", 0)) == 4
    assert [label in labels for label in (("a", 1), "a", ("a", 2), ("z", 0), 0)] == [True, False, False, False, False]
    assert field.to_frame().index.tolist() == list(labels)
    assert repr(field).startswith("GMRF(3 nodes of size 2, ")
    with pytest.raises(sg.InvalidInputError, match=r"vector node.*\('b', 0\)"):
        labels.index("b")
    with pytest.raises(sg.InvalidInputError, match=r"\('b', 1\) more than once"):
        field.marginal(["b", ("b", 1)])


def test_by_node_splits_draws_and_copies():
    field = abc()
    draws = field.sample(4, rng=0)
    assert_array_equal(field.by_node(draws), draws.reshape(4, 3, 2))
    assert not np.shares_memory(field.by_node(draws), draws)
    assert [part.shape for part in field.marginal(["c", ("a", 1)]).by_node(draws[:, :3])] == [(4, 2), (4, 1)]
    assert sg.GMRF(np.eye(2)).by_node([1, 2]).tolist() == [[1], [2]]


def test_another_field_takes_the_vector_nodes_with_the_labels_and_a_network_takes_only_the_entries():
    field = abc()
    assert_allclose(sg.GMRF(field.precision, labels=field.labels).cov_blocks(), field.cov_blocks())
    network = sg.networks.BayesianNetwork.from_gmrf(field, order=["c", "b", "a"])
    assert network.parameters(("c", 0))["variance"] == pytest.approx(field.var()[4])
    with pytest.raises(sg.InvalidInputError, match="unknown label 'c'"):
        network.query({"c": 1.0})


def test_a_solvers_settings_keep_their_positions_among_interleaved_nodes():
    marginal = abc().marginal([("a", 0), "b", ("a", 1), "c"])
    order = [4, 2, 0, 5, 1, 3]
    field = sg.GMRF(marginal.precision, labels=marginal.labels, solver=sg.solvers.Cholesky(order))
    assert field._precision.solver.ordering.tolist() == order
    solver = sg.solvers.BeliefPropagation(tol=1e-13, feedback=["a", "b"])
    field = sg.GMRF(marginal.precision, labels=marginal.labels, solver=solver)
    assert_allclose(field.cov_blocks(), abc().cov_blocks())


def sample_prior():
    terms = sg.Potentials(["pose", 7, ("tree", 1.5)], size=[3, 1, 2]).add_nodes(["pose", 7, ("tree", 1.5)], 1.0, 1.0)
    terms.add_factors([[("tree", 1.5)], ["pose"]], [1.0, -np.eye(2, 3)], [1, 2], [[2, 1], [1, 2]])
    return terms.add_differences([7], [("pose", 2)], 4.0).build()


SAMPLE_KEPT = [("pose", 2), ("tree", 1.5), ("pose", 0), 7]


def sample():
    """The field that field-v2.npz holds. Its first prior lacks an entry, and its nodes are interleaved."""
    return (
        sample_prior().marginal(SAMPLE_KEPT).observe([[1.0, 0.5]], at=["pose"], noise_variance=0.25).condition([7], 2)
    )


def header_of(path):
    with np.load(path) as file:
        return json.loads(file["header"].tobytes())


def test_a_file_of_version_2_still_opens():
    field = sg.load(SAMPLE)
    dense = Moments(sample_prior())
    dense.keep(dense.positions(SAMPLE_KEPT))
    dense.observe(np.eye(5)[[0, 3]], [1.0, 0.5], 0.25)
    dense.observe(np.eye(5)[[4]], 2.0, 0.0)
    assert (field.nodes, field.labels) == (["pose", ("tree", 1.5)], dense.labels[:4])
    assert_allclose(field.expand(field.mean()), dense.mean)
    check_blocks(field.cov_blocks(), dense.covariance, [[0, 3], [1, 2]])


def test_only_a_field_with_vector_nodes_is_written_in_version_2(tmp_path):
    sample().save(tmp_path / "vector.npz")
    sg.GMRF(np.eye(6), labels=list(abc().labels)).save(tmp_path / "scalar.npz")
    assert [header_of(tmp_path / name)["version"] for name in ("vector.npz", "scalar.npz")] == [2, 1]
    with np.load(SAMPLE) as released, np.load(tmp_path / "vector.npz") as today:
        assert set(today) == set(released)
        for name in set(released) - {"header"}:
            assert_allclose(today[name], released[name], atol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("entries.node", None),
        ("entries.node", [0, 1, 1, 0, 3]),
        ("entries.node", [1, 0, 0, 1, 2]),
        ("entries.node", [0, 1, 1, 0, 0]),
        ("entries.component", [2, 0, 1, 2, 0]),
        ("entries.component", [2, 0, 1]),
    ],
)
def test_damaged_entries_are_named(name, values, tmp_path):
    with np.load(SAMPLE) as file:
        arrays = {key: file[key] for key in file if key != name}
    np.savez(tmp_path / "changed.npz", **arrays, **({} if values is None else {name: np.array(values)}))
    with pytest.raises(sg.InvalidInputError, match=f"damaged.*{name}"):
        sg.load(tmp_path / "changed.npz")


def test_a_negative_component_in_a_file_is_damage(tmp_path):
    with np.load(SAMPLE) as file:
        arrays = dict(file)
    arrays["entries.component"] -= 1
    np.savez(tmp_path / "changed.npz", **arrays)
    with pytest.raises(sg.InvalidInputError, match=r"damaged.*negative"):
        sg.load(tmp_path / "changed.npz")


def test_a_transposed_table_of_values_is_refused_also_where_its_rows_divide_the_nodes():
    field = sg.Potentials(3, size=4).add_nodes(range(3), 1.0).build()
    values = np.arange(8.0).reshape(2, 4)
    with pytest.raises(sg.InvalidInputError, match=r"a row for each node.*\(4, 2\)"):
        field.condition([0, 2], values.T)
    with pytest.raises(sg.InvalidInputError, match=r"a row for each node.*\(4, 2\)"):
        field.observe(values.T, [1, 1], noise_variance=1.0)
    assert_allclose(field.observe(values, [1, 1], noise_variance=1.0).mean()[4:8], values.sum(axis=0) / 3)
