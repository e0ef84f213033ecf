"""The names in a Series or a table are never dropped, nor is their order trusted, without a word."""

import datetime
import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from tests.matrices import P3, T

m = sg.models
IDS = [6037, 6001, 6019]
PATH = nx.path_graph([3, 1, 0, 2])
AREAL = [(m.ICAR, {}), (m.BYM2, {"phi": 0.5}), (m.CAR, {"rho": 0.5}), (m.SAR, {"rho": 0.5}), (m.Leroux, {"rho": 0.5})]


def potentials(field):
    return sg.Potentials(field.labels).add_nodes(field.labels, 1.0)


def as_row(values):
    return values.to_frame().T if isinstance(values, pd.Series) else values[None]


# Each takes a field on three nodes, and a positive value for each node.
BY_NODE = {
    "h": lambda f, v: sg.GMRF(T, v, labels=f.labels).mean(),
    "mean": lambda f, v: sg.GMRF(T, mean=v, labels=f.labels).mean(),
    "moments": lambda f, v: sg.GMRF.from_moments(v, T, labels=f.labels).mean(),
    "with_potential": lambda f, v: f.with_potential(v).mean(),
    "y": lambda f, v: f.observe(v, noise_variance=1).mean(),
    "y at": lambda f, v: f.observe(v, at=list(f.labels), noise_variance=1).mean(),
    "noise_variance": lambda f, v: f.observe(1.0, noise_variance=v).mean(),
    "values": lambda f, v: f.condition(f.labels, v).expand([]),
    "mask": lambda f, v: f.cov(v > 1.5),
    "logpdf": lambda f, v: f.logpdf(v),
    "draws": lambda f, v: f.logpdf(as_row(v)),
    "expand": lambda f, v: f.expand(v),
    "gather": lambda f, v: f.gather(as_row(v)),
    "linear_var": lambda f, v: f.linear_var(as_row(v)),
    "observe A": lambda f, v: f.observe([1.0], A=as_row(v), noise_variance=1).mean(),
    "constrain": lambda f, v: f.constrain(v, 1.0).mean(),
    "constrain A": lambda f, v: f.constrain(as_row(v), 1.0).mean(),
    "null_space": lambda f, v: sg.GMRF(np.zeros((3, 3)), labels=f.labels, null_space=v).n,
    "precision": lambda f, v: potentials(f).add_nodes(f.labels, v).build().var(),
    "potential": lambda f, v: potentials(f).add_nodes(f.labels, 1.0, v).build().mean(),
    "add_linear": lambda f, v: potentials(f).add_linear(as_row(v)).build().var(),
    "laplace": lambda f, v: sg.inference.laplace(f, sg.inference.Poisson(v)).mean(),
    "laplace A": lambda f, v: sg.inference.laplace(f, sg.inference.Poisson([2]), as_row(v)).mean(),
    "separated": lambda f, v: sg.graph.separated(f, v > 2.5, np.zeros(3, bool)),
}
DAYS = [datetime.date(2024, 3, day) for day in (5, 1, 2)]
# The nodes' labels, and how a table spells them.
SPELLINGS = {
    "ids": (IDS, IDS),
    "from one": ([3, 1, 2], [3, 1, 2]),
    "text": (list("cab"), list("cab")),
    "padded": (["06037", "06001", "06019"], IDS),
    "as text": (IDS, [str(label) for label in IDS]),
    "dates": (DAYS, pd.to_datetime(DAYS)),
    "tuples": ([(day, 1) for day in DAYS], pd.MultiIndex.from_arrays([pd.to_datetime(DAYS), [1, 1, 1]])),
    "categories": (IDS, pd.CategoricalIndex(IDS)),
}


@pytest.mark.parametrize("entry", BY_NODE)
def test_values_in_the_nodes_order_are_read_and_in_another_are_refused(entry):
    call = BY_NODE[entry]
    for labels, index in SPELLINGS.values():
        field = sg.GMRF(T, labels=labels)
        values = pd.Series([3.0, 1.0, 2.0], index)
        expected = call(field, values.to_numpy())
        assert_array_equal(call(field, values), expected)
        assert_array_equal(call(field, values.reset_index(drop=True)), expected)
        with pytest.raises(sg.InvalidInputError, match=r"read by position.*in the place of node"):
            call(field, values.sort_index())


@pytest.mark.parametrize("entry", BY_NODE)
@pytest.mark.parametrize(("labels", "index"), [([2, 0, 1], [0, 1, 2]), (range(3), [2, 0, 1])])
def test_labels_that_may_be_row_numbers_only_warn(entry, labels, index):
    call = BY_NODE[entry]
    field = sg.GMRF(T, labels=labels)
    values = pd.Series([3.0, 1.0, 2.0], pd.Index(index, name="id"))
    with pytest.warns(
        sg.AmbiguousInputWarning, match=r"Reindex it by the nodes. If those names mean nothing, pass its to_numpy\(\)"
    ) as caught:
        found = call(field, values)
    assert caught[0].filename == __file__
    assert_array_equal(found, call(field, values.to_numpy()))
    assert_array_equal(call(field, values.reindex(field.labels)), call(field, values[list(labels)].to_numpy()))


def test_means_by_group_do_not_land_on_the_wrong_regions():
    prior = m.ICAR(nx.path_graph(IDS), constrained=False).field()
    means = pd.DataFrame({"id": IDS * 2, "y": [1.0, 2.0, 3.0] * 2}).groupby("id")["y"].mean()
    with pytest.raises(sg.InvalidInputError, match="6001 in the place of node 6037"):
        prior.observe(means, noise_variance=1e-9)
    assert_allclose(prior.observe(means, at=means.index, noise_variance=1e-9).mean(), [1, 2, 3], rtol=1e-6)


@given(st.sampled_from([range(6), range(1, 7), np.arange(6.0), list("abcdef")]), st.permutations(range(7)), st.data())
def test_columns_of_one_table_are_read_whatever_its_index(labels, rows, data):
    nodes = data.draw(st.permutations(list(labels)))
    frame = pd.DataFrame({"id": nodes, "y": np.arange(6.0), "v": np.arange(1.0, 7)}, index=rows[:6])
    frame = frame.iloc[: data.draw(st.integers(1, 6))]
    field = sg.GMRF(np.eye(6), labels=labels)
    found = field.observe(frame["y"], at=frame["id"], noise_variance=frame["v"]).to_frame()["mean"]
    assert_allclose(found.loc[frame["id"]], frame["y"] / (1 + frame["v"]))


@pytest.mark.parametrize("labels", [range(9), np.arange(9.0), range(1, 10)])
def test_the_row_numbers_of_a_filtered_table_are_not_taken_for_labels(labels):
    found = sg.GMRF(np.eye(9), labels=labels).observe(pd.Series(2.0, [2, 5, 7]), at=[1, 2, 3], noise_variance=1)
    assert_array_equal(found.marginal([1, 2, 3]).mean().round(9), 1)


@pytest.mark.parametrize(("labels", "index"), [(IDS, [6001, 6019, 6099]), (list("cab"), list("abz"))])
def test_an_index_that_mostly_names_other_nodes_warns(labels, index):
    with pytest.warns(sg.AmbiguousInputWarning, match="in the place of node"):
        sg.GMRF(T, pd.Series(1.0, index), labels=labels)


def test_ids_that_count_from_one_may_stand_for_positions():
    assert_array_equal(sg.GMRF(T, pd.Series([4, 5, 6], pd.Index([1, 2, 3], name="id"))).potential, [4, 5, 6])


def design(rows):
    return pd.DataFrame(np.eye(3), rows.index)


def first_nodes(rows):
    return pd.Series([10, 10, 11], rows.index)


# Each takes two Series of positive whole numbers that belong to the same three rows.
BY_ROW = {
    "exposure": lambda a, b: sg.inference.Poisson(a, b),
    "negative binomial": lambda a, b: sg.inference.NegativeBinomial(a, b),
    "trials": lambda a, b: sg.inference.Binomial(a, b + 5),
    "y beside A": lambda a, b: sg.GMRF(T).observe(b, A=design(a), noise_variance=1),
    "noise beside y and A": lambda a, b: sg.GMRF(T).observe(a, A=np.eye(3), noise_variance=b),
    "noise beside y": lambda a, b: sg.GMRF(T).observe(a, at=[0, 0, 1], noise_variance=b),
    "y beside at": lambda a, b: sg.GMRF(T, labels=[10, 11, 12]).observe(b, at=first_nodes(a), noise_variance=1),
    "e": lambda a, b: sg.GMRF(T).constrain(design(a), b),
    "laplace": lambda a, b: sg.inference.laplace(sg.GMRF(T), sg.inference.Poisson(b), design(a)),
    "propagation": lambda a, b: sg.solvers.belief_propagation(design(a), b),
    "parts": lambda a, b: m.Kronecker(s=m.IID(4), t=m.IID(4)).projector({"s": a, "t": b}),
    "linear y": lambda a, b: sg.Potentials(3).add_linear(design(a), b),
    "linear precision": lambda a, b: sg.Potentials(3).add_linear(np.eye(3), a, b),
    "nodes": lambda a, b: sg.Potentials([10, 11]).add_nodes(first_nodes(a), b),
    "coupling": lambda a, b: sg.Potentials([10, 11, 12]).add_edges(first_nodes(a), [12], b),
    "offset": lambda a, b: sg.Potentials(4).add_differences([1, 2, 3], [0], a, b),
}


@pytest.mark.parametrize("entry", BY_ROW)
def test_columns_that_list_their_rows_in_different_orders_are_noticed(entry):
    call = BY_ROW[entry]
    for index in IDS, list("cab"):
        column = pd.Series([3, 1, 2], index)
        call(column, column)
        call(column, column.reset_index(drop=True))
        with pytest.raises(sg.InvalidInputError, match="Put them in one order"):
            call(column, column.sort_index())
    column = pd.Series([3, 1, 2])
    with pytest.warns(sg.AmbiguousInputWarning, match="Put them in one order"):
        call(column, column.sort_values())


def test_couplings_indexed_by_pair_must_follow_the_pairs():
    couplings = pd.Series({("a", "b"): 1.0, ("b", "c"): 2.0})
    assert sg.Potentials(list("abc")).add_edges(["a", "b"], ["b", "c"], couplings).build().precision[1, 2] == 2
    with pytest.raises(sg.InvalidInputError, match=r"\('a', 'b'\) where that of the pairs"):
        sg.Potentials(list("abc")).add_edges(["b", "a"], ["c", "b"], couplings)


@pytest.mark.parametrize(("kind", "values"), AREAL)
def test_an_adjacency_table_warns_until_its_labels_are_given(kind, values):
    table = nx.to_pandas_adjacency(PATH)
    expected = kind(PATH)
    with pytest.warns(sg.AmbiguousInputWarning, match=r"labels=G\.index.*G\.to_numpy\(\)"):
        assert kind(table).sites == kind(table.to_numpy()).sites == [0, 1, 2, 3]
    from_file = pd.read_csv(io.StringIO(table.sort_index(axis=1).to_csv()), index_col=0)
    for G in table, table.sort_index(axis=1), from_file, table.to_numpy(), nx.adjacency_matrix(PATH):
        model = kind(G, labels=table.index)
        assert model.labels == expected.labels
        assert_allclose(model.precision(**values).toarray(), expected.precision(**values).toarray())


def test_a_table_that_counts_its_rows_needs_no_labels():
    table = nx.to_pandas_adjacency(PATH, nodelist=range(4))
    unnamed = pd.DataFrame(table.to_numpy())
    for G in table, table[[3, 1, 0, 2]].set_axis(pd.Index(np.arange(4))), unnamed, unnamed.add_prefix("column_"):
        assert_array_equal(m.Leroux(G).precision(rho=0.5).diagonal(), [1.5, 1.5, 1, 1])


@pytest.mark.parametrize(
    ("G", "labels", "message"),
    [
        (nx.to_pandas_adjacency(nx.path_graph(IDS)), sorted(IDS), "6037 in the place of node 6001"),
        (np.ones((3, 3)), [1, 2], "2 labels, but G has 3 rows"),
        (np.ones((3, 3)), 3, "sequence of labels"),
        (PATH, range(4), "labels of its own"),
    ],
)
def test_labels_that_contradict_the_graph_are_refused(G, labels, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        m.ICAR(G, labels=labels)


@pytest.mark.parametrize("build", [sg.GMRF, lambda table, **more: sg.GMRF.from_moments(0, table, **more)])
def test_a_labelled_matrix_is_read_by_its_names(build):
    matrix = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]])
    table = pd.DataFrame(matrix, IDS, IDS)
    with pytest.warns(sg.AmbiguousInputWarning, match="pass labels="):
        assert build(table).labels == [0, 1, 2]
    with pytest.warns(sg.AmbiguousInputWarning, match=r"pass labels=\w+\.columns"):
        build(table.reset_index(drop=True))
    assert_allclose(build(table.sort_index(axis=1), labels=IDS).cov(), build(matrix).cov())
    with pytest.raises(sg.InvalidInputError, match="in the place of node"):
        build(table, labels=sorted(IDS))


def test_a_vector_must_follow_the_table_beside_it():
    with pytest.warns(sg.AmbiguousInputWarning), pytest.raises(sg.InvalidInputError, match="where that of J has 6037"):
        sg.GMRF(pd.DataFrame(T, IDS, IDS), pd.Series(1.0, sorted(IDS)))


def test_structure_warns_only_where_it_names_nodes():
    table = pd.DataFrame(T, IDS, IDS).sort_index(axis=1)
    assert sg.graph.is_positive_definite(table)
    assert sg.graph.walk_radius(table) == pytest.approx(0.5**0.5)
    assert sg.graph.partial_correlations(table)[0, 1] == pytest.approx(0.5)
    assert sg.solvers.cholesky(table).logdet() == pytest.approx(np.log(4))
    for query in sg.graph.components, sg.graph.markov_graph, sg.graph.definiteness:
        with pytest.warns(sg.AmbiguousInputWarning, match=r"GMRF\(J, labels=J\.index\)"):
            query(table)
    assert sg.graph.markov_blanket(sg.GMRF(table, labels=table.index), 6001) == [6037, 6019]


def test_writing_an_adjacency_table_warns_that_its_names_are_lost(tmp_path):
    with pytest.warns(sg.AmbiguousInputWarning, match="from_pandas_adjacency"):
        sg.io.write_graph(nx.to_pandas_adjacency(PATH), tmp_path / "path.gal")


def test_polars_has_names_for_its_columns_only():
    pl = pytest.importorskip("polars")
    field = sg.GMRF(T, labels=list("cab"))
    found = field.observe(pl.Series([1.0, None]), at=pl.Series(["a", "b"]), noise_variance=pl.Series([2, 1]))
    assert_allclose(found.mean(), field.observe([1.0], at=["a"], noise_variance=2).mean())
    assert field.logpdf(pl.DataFrame({"c": [3], "a": [1], "b": [2]})) == pytest.approx(field.logpdf([3, 1, 2]))
    with pytest.raises(sg.InvalidInputError, match="'a' in the place of node 'c'"):
        field.logpdf(pl.DataFrame({"a": [1], "b": [2], "c": [3]}))
    weights = np.abs(P3.toarray())
    assert m.ICAR(pl.DataFrame(weights)).labels == [0, 1, 2]
    named = pl.DataFrame(weights, schema=list("cab"))
    with pytest.warns(sg.AmbiguousInputWarning, match=r"labels=G\.columns"):
        m.ICAR(named)
    assert m.ICAR(named, labels=named.columns).labels == list("cab")


def test_an_xarray_is_held_to_its_coordinates():
    xarray = pytest.importorskip("xarray")
    draws = xarray.DataArray([[3.0, 1.0, 2.0]], dims=["draw", "id"], coords={"id": IDS})
    field = sg.GMRF(T, labels=IDS)
    assert field.logpdf(draws) == pytest.approx(field.logpdf([3, 1, 2]))
    with pytest.raises(sg.InvalidInputError, match="6001 in the place of node 6037"):
        field.logpdf(draws.sortby("id"))


def test_a_table_of_arcs_is_read_by_its_names():
    table = pd.DataFrame([[0, 0], [0, 2]], ["cause", "effect"], ["effect", "cause"])
    assert_allclose(sg.networks.BayesianNetwork.from_sparse(table, 0, 1, table.index).to_gmrf().var(), [1, 5])
    with pytest.warns(sg.AmbiguousInputWarning, match=r"labels=B\.index"):
        sg.networks.BayesianNetwork.from_sparse(table, 0, 1)


def test_a_table_is_written_in_the_order_of_its_rows(tmp_path):
    sg.io.write_matrix(pd.DataFrame(T, IDS, IDS).sort_index(axis=1), tmp_path / "J.mtx")
    assert_array_equal(sg.io.read_matrix(tmp_path / "J.mtx").toarray(), T)


def test_a_raster_warns_of_cells_in_another_order():
    with pytest.warns(sg.AmbiguousInputWarning, match="2 in the place of node 0"):
        m.Grid(3).to_raster(pd.Series([1, 2, 3], [2, 0, 1]))


def test_a_model_of_ones_own_is_held_to_its_labels():
    class Tabled(m.Model):
        def precision(self):
            return pd.DataFrame(T, IDS, IDS)

    assert Tabled(IDS).field().labels == IDS
    with pytest.raises(sg.InvalidInputError, match="6037 in the place of node 6001"):
        Tabled(sorted(IDS)).field()


def test_group_means_are_held_to_the_nodes_that_a_projector_or_a_column_picks():
    for ids in [6037, 6001, 6019], [2, 0, 1]:
        model = sg.models.IID(ids)
        frame = pd.DataFrame({"id": ids, "y": [1.0, 2.0, 3.0]})
        means = frame.groupby("id")["y"].mean()
        with pytest.warns(sg.AmbiguousInputWarning, match="read by position"):
            model.field().observe(means, A=model.projector(frame["id"]), noise_variance=1)
        right = model.field().observe(means, A=model.projector(means.index), noise_variance=1)
        assert right.mean() == pytest.approx([0.5, 1, 1.5])
    with pytest.warns(sg.AmbiguousInputWarning, match="read by position"):
        model.field().observe(means, at=frame["id"], noise_variance=1)


def test_an_id_that_differs_only_by_rounding_says_so():
    with pytest.raises(sg.InvalidInputError, match=r"differs from 2\.4 only by rounding"):
        sg.models.RandomWalk([2.4, 2.6, 3.2]).projector(np.float32([2.4]))
