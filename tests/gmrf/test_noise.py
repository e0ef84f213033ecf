"""Correlated noise, against the covariance form of the same posterior."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import sparsegmrf as sg
from tests.dense import check_moments
from tests.matrices import grid, random_definite, seeds


@given(st.integers(1, 30), st.sampled_from([1, 2, 5, 100]), st.sampled_from([0, 0.3]), st.booleans(), seeds)
def test_correlated_noise_agrees_with_the_covariance_form(n, count, missing, update, seed):
    rng = np.random.default_rng(seed)
    J = random_definite(n, 3, seed)
    W = random_definite(count, 3, seed + 1)
    A = rng.standard_normal((count, n)) * (rng.random((count, n)) < 0.3)
    mean = rng.standard_normal(n)
    y = np.where(rng.random(count) < missing, np.nan, rng.standard_normal(count))
    field = sg.GMRF(J, mean=mean).observe(y, A=A, noise_precision=W if seed % 2 else W.toarray(), update=update)

    seen = ~np.isnan(y)
    covariance = np.linalg.inv(J.toarray())
    A = A[seen]
    total = A @ covariance @ A.T + np.linalg.inv(W.toarray())[seen][:, seen]
    gain = np.linalg.solve(total, A @ covariance).T
    check_moments(field, mean + gain @ (y[seen] - A @ mean), covariance - gain @ A @ covariance, 1e-8)
    evidence = multivariate_normal(A @ mean, total).logpdf(y[seen]) if seen.any() else 0.0
    assert field.log_evidence() == pytest.approx(evidence, abs=1e-7)


def test_the_posterior_has_the_edges_of_the_noise_and_no_others_and_is_saved(tmp_path):
    W = sp.csr_array(grid(20, 20))
    y = np.random.default_rng(0).standard_normal(400)
    field = sg.GMRF(sp.eye_array(400)).observe(y, noise_precision=W)
    assert_array_equal(field.precision.indices, (W + sp.eye_array(400)).tocsr().sorted_indices().indices)
    field.save(tmp_path / "field.npz")
    expected = multivariate_normal(None, np.eye(400) + np.linalg.inv(W.toarray())).logpdf(y)
    assert sg.load(tmp_path / "field.npz").log_evidence() == pytest.approx(expected)


@pytest.mark.parametrize("precision", [4.0, [4, 4, 0], np.diag([4, 4, 1])])
def test_a_number_or_a_vector_is_the_diagonal(precision):
    field = sg.GMRF(np.eye(3)).observe([5.0, 10.0, np.nan], noise_precision=precision)
    assert_allclose(field.mean(), [4, 8, 0])
    assert field.log_evidence() == pytest.approx(multivariate_normal(None, 1.25 * np.eye(2)).logpdf([5, 10]))


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ({}, "Give noise_variance or noise_precision"),
        ({"noise_variance": 1, "noise_precision": 1}, "not both"),
        ({"noise_precision": np.eye(3)}, r"each of the 2 values, but its shape is \(3, 3\)"),
        ({"noise_precision": np.ones((2, 2, 2))}, "each of the 2 values"),
        ({"noise_precision": [[2, 1], [0.5, 2]]}, "noise_precision must be symmetric"),
        ({"noise_precision": [[1, np.nan], [np.nan, 1]]}, "noise_precision must be finite"),
        ({"noise_precision": [[1, 2], [2, 1]]}, "indefinite.*node 'c'"),
        ({"noise_precision": [[1, 0], [0, 0]]}, "singular.*values of node 'a'.$"),
        ({"noise_precision": [1, -1]}, "positive.*node 'a'"),
        ({"noise_precision": np.inf}, "noise_precision must be"),
    ],
)
def test_bad_noise_is_named(noise, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        sg.GMRF(np.eye(3), labels=list("abc")).observe([1.0, 2.0], at=["c", "a"], **noise)


def test_a_table_in_another_order_than_the_values_is_refused():
    field = sg.GMRF(np.eye(2), labels=["a", "b"])
    W = pd.DataFrame([[2, 1], [1, 3]], index=["b", "a"], columns=["b", "a"])
    for y in pd.Series({"a": 1.0, "b": 2.0}), [1.0, 2.0]:
        with pytest.raises(sg.InvalidInputError, match="noise_precision is read by position"):
            field.observe(y, noise_precision=W)
    assert_allclose(field.observe([1.0, 2.0], at=["b", "a"], noise_precision=W).precision.diagonal(), [4, 3])


def test_nearly_singular_noise_is_blamed_for_the_lost_digits():
    W = [[1, 1 - 1e-13], [1 - 1e-13, 1]]
    with pytest.warns(sg.IllConditionedWarning, match="noise_precision"):
        sg.GMRF(np.eye(2)).observe([1.0, 2.0], noise_precision=W)


def vector_field(size):
    return sg.Potentials(5, size=size).add_nodes(range(5), 1.0).add_differences([1, 2, 3, 4], [0, 1, 2, 3]).build()


@pytest.mark.parametrize("update", [False, True])
@pytest.mark.parametrize("at", [[3], [3, 0], [4, 1, 1], None])
def test_vector_nodes_take_one_block_of_noise_or_one_for_each(at, update):
    field = vector_field(3)
    count = 5 if at is None else len(at)
    rng = np.random.default_rng(0)
    roots = rng.standard_normal((count, 3, 5))
    stack = roots @ roots.mT
    y = rng.standard_normal((count, 3))
    y[0, 1] = np.nan
    for W in stack, stack[:1], stack[0], sp.csr_array(stack[0]):
        blocks = stack if W is stack else [stack[0]] * count
        expected = field.observe(y.ravel(), at, noise_precision=sp.block_diag(list(blocks)))
        posterior = field.observe(y, at, noise_precision=W, update=update)
        assert_allclose(posterior.mean(), expected.mean())
        assert_allclose(posterior.cov_blocks(), expected.cov_blocks(), atol=1e-14)
        assert posterior.log_evidence() == pytest.approx(expected.log_evidence())


@pytest.mark.parametrize(
    ("W", "message"),
    [
        (np.eye(2), r"\(d, d\) or \(k, d, d\)"),
        (np.ones((2, 4)), r"\(d, d\) or \(k, d, d\)"),
        ([np.eye(2)] * 4, r"\(d, d\) or \(k, d, d\)"),
        ([np.eye(4)] * 3, r"\(d, d\) or \(k, d, d\)"),
        ([np.eye(4), np.tri(4)], r"symmetric.*node \(1, 0\)"),
        ([np.eye(4), np.diag([1, 1, -1, 1])], r"indefinite.*node \(1, 2\)"),
    ],
)
def test_blocks_that_dont_fit_the_nodes_are_refused(W, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        vector_field(4).observe(np.ones((2, 4)), [3, 1], noise_precision=W)


@pytest.mark.parametrize(
    ("name", "settled"), [("noise_variance", np.ravel), ("noise_precision", lambda table: table[None])]
)
def test_a_square_that_may_be_a_block_or_a_row_for_each_node_warns(name, settled):
    field = vector_field(2)
    table = np.array([[2.0, 1.0], [1.0, 3.0]])
    with pytest.warns(sg.AmbiguousInputWarning, match=name):
        posterior = field.observe(np.eye(2), [0, 3], **{name: table})
    assert_array_equal(posterior.mean(), field.observe(np.eye(2), [0, 3], **{name: settled(table)}).mean())
    field.observe(np.eye(2), [0, 3], noise_variance=np.full((2, 2), 0.1))
    field.observe(np.ones((3, 2)), [0, 3, 4], noise_precision=table)


def test_tables_that_name_a_nodes_entries_in_different_orders_are_refused():
    terms = sg.Potentials(3, size=2).add_nodes(range(3), 1.0)
    y = pd.DataFrame({"east": [1.0, 2, 3], "north": [4.0, 5, 6]})
    W = pd.DataFrame([[2.0, -1], [-1, 3]], index=["north", "east"], columns=["north", "east"])
    calls = [
        lambda: terms.build().observe(y, noise_variance=y[["north", "east"]]),
        lambda: terms.build().observe(y, noise_precision=W),
        lambda: terms.add_factors([range(3)], [1.0], y, precision=W),
        lambda: terms.add_nodes(range(3), W, potential=y),
        lambda: terms.add_differences([0], [1], precision=W, offset=y.iloc[0]),
    ]
    for call in calls:
        with pytest.raises(sg.InvalidInputError, match=r"column 'north' where \w+ has 'east'"):
            call()
    ordered = W.loc[y.columns, y.columns]
    assert_allclose(terms.build().observe(y, noise_precision=ordered).precision.diagonal(), [4, 3] * 3)


def test_likely_mistakes_are_met_with_the_way_out():
    field = sg.Potentials(3, size=2).add_nodes(range(3), 1.0).build()
    with pytest.raises(sg.InvalidInputError, match=r"write \(node, k\)"):
        field.observe([1.0, 2.0, 3.0], at=range(3), noise_variance=1.0)
    with pytest.raises(sg.InvalidInputError, match=r"R\.T @ R"):
        field.observe([1.0, 2.0], at=[0], noise_precision=[[1, 1], [0, 1]])
