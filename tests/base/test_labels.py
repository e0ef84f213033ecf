"""How nodes are addressed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from tests.matrices import T


def numbered(labels):
    """A field whose potential is each node's position."""
    return sg.GMRF(np.eye(len(labels)), np.arange(len(labels)), labels=labels)


@pytest.mark.parametrize(
    "labels",
    [
        range(3),
        [2, 0, 1],
        [2**70, -1, 0],
        np.array([30, 10, 20], np.uint8),
        np.array(["x", "y", "z"]),
        [("b", 0), ("b", 1), ("u", 0)],
        [1, 2.5, None],
        ["1", 1, (1,)],
        pd.Index(["x", "y", "z"]),
        pd.Series([7, 5, 6], index=[2, 0, 1]),
        pd.Categorical(["z", "x", "y"]),
        pd.MultiIndex.from_tuples([("b", 0), ("b", 1), ("u", 0)]),
        pd.date_range("2020-01-01", periods=3),
        np.array([3, 1, 2], "timedelta64[D]"),
    ],
)
def test_any_hashable_is_a_label(labels):
    field, items = numbered(labels), list(labels)
    assert list(field.labels) == list(field.to_frame().index) == items
    assert [field.labels.index(label) for label in items] == [0, 1, 2]
    assert items[1] in field.labels
    assert "absent" not in field.labels
    assert_array_equal(field.marginal(labels).mean(), [0, 1, 2])
    assert_array_equal(field.marginal([items[2], items[0]]).mean(), [2, 0])
    assert list(field.condition([items[1]], 0).labels) == [items[0], items[2]]


@pytest.mark.parametrize("labels", [range(4), [3, 2, 1, 0], [3, "x", 1, "y"]])
@pytest.mark.parametrize(
    "nodes",
    [
        [3, 1],
        range(3, 0, -2),
        [np.int32(3), np.uint64(1)],
        np.array([3, 1], np.uint16),
        np.array([3, 1], object),
        pd.Index([3, 1]),
        pd.Series([3, 1], index=[1, 0], dtype="Int64"),
    ],
)
def test_integers_are_labels_in_every_container(labels, nodes):
    assert_array_equal(numbered(labels).marginal(nodes).mean(), [labels.index(3), labels.index(1)])


def test_an_integer_is_still_a_label_after_conditioning():
    post = numbered(range(4)).condition([0], [9])
    assert_array_equal(post.marginal([1]).mean(), [1])
    assert_array_equal(post.observe([5], at=[3], noise_variance=1).potential, [1, 2, 8])
    with pytest.raises(sg.InvalidInputError, match="unknown label 0"):
        post.cov([0])


@pytest.mark.parametrize("solver", ["auto", "cholesky"])
@pytest.mark.parametrize("container", [list, np.array, pd.Series, lambda mask: pd.array(mask, dtype="boolean")])
def test_a_mask_is_not_taken_for_labels(solver, container):
    post = sg.GMRF(T, solver=solver).condition(container([True, False, True]), [1, 2])
    assert post.labels == [1]
    assert_allclose(post.mean(), [1.5])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a", r"write \['a'\]"),
        (("b", 1), r"write \[\('b', 1\)\]"),
        (None, r"write \[None\]"),
        ({"a"}, "order"),
        ([True, False], "mask of length 2, but there are 3"),
        ([-1], "unknown label -1"),
        ([np.str_("z"), "y"], "unknown labels 'z' and 'y'"),
        ([["b", 1]], "hashable"),
        (np.zeros((2, 2), int), "one-dimensional"),
        (["a", 0, "a"], "'a' more than once"),
    ],
)
def test_bad_nodes_are_named(nodes, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        numbered(["a", ("b", 1), 0]).marginal(nodes)


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["a", "b", "a"], "'a' is repeated"), ([5, 7, 7], "7 is repeated"), ([1, 2], "2 labels"), (3, "sequence")],
)
def test_a_field_needs_one_distinct_label_a_node(labels, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        sg.GMRF(T, labels=labels)


@pytest.mark.parametrize(
    "call",
    [
        lambda field, series: sg.GMRF(T, mean=series, labels=field.labels),
        lambda field, series: field.with_potential(series),
        lambda field, series: field.observe(series, noise_variance=1),
        lambda field, series: field.condition(["a", "b", "c"], series),
        lambda field, series: field.marginal(series > 1),
        lambda field, series: sg.Potentials(field.labels).add_nodes(field.labels, series),
    ],
)
def test_a_series_that_lists_the_nodes_in_another_order_is_refused(call):
    with pytest.raises(sg.InvalidInputError, match="'c' in the place of node 'b'"):
        call(numbered(["a", "b", "c"]), pd.Series({"a": 1.0, "c": 3.0, "b": 2.0}))


def test_a_series_in_its_nodes_order_or_with_a_default_index_is_read_by_position():
    series = pd.Series({"c": 3.0, "a": 1.0})
    post = numbered(["a", "b", "c"]).condition(series.index, series)
    assert_array_equal(post.expand([2]), [1, 2, 3])
    assert_array_equal(numbered([2, 0, 1]).with_potential(pd.Series([4, 5, 6])).potential, [4, 5, 6])


def test_labels_are_copied_in_and_out():
    labels = np.array([5, 6, 7])
    field = numbered(labels)
    labels[:] = 0
    np.asarray(field.labels)[:] = 0
    assert field.labels == [5, 6, 7]
