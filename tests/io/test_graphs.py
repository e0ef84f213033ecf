import gzip
import struct
from contextlib import closing, suppress

import libpysal
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsegmrf as sg
from sparsegmrf._runtime import memory
from sparsegmrf.io import read_graph, write_graph
from tests.reference import reference_case


def binary(*numbers):
    return struct.pack(f"<{len(numbers) + 1}i", -1, *numbers)


def edges(G):
    return set(map(frozenset, G.edges))


def assert_same(G, expected):
    assert type(G) is nx.Graph
    assert list(G) == list(expected)
    assert edges(G) == edges(expected)


P3 = binary(3, 1, 1, 2, 2, 2, 1, 3, 3, 1, 2)
TEXTS = {
    "graph": "4\n1 1 2\n2 2 1 3\n3 1 2\n4 0\n",
    "gal": "0 4 layer field\n1 1\n2\n2 2\n1 3\n3 1\n2\n4 0\n\n",
    "gwt": "0 4 layer field\n1 2 2.5\n2 1 2.5\n2 3 1\n3 2 1\n4 4 0\n",
}


@pytest.mark.parametrize(
    ("content", "nodes"),
    [
        ("3 1 1 2 2 2 1 3 3 1 2", [1, 2, 3]),
        ("3 0 1 1 1 2 0 2 2 1 1\n", [0, 1, 2]),
        ("# Köln\n3 # nodes\n3 1 2\n1 1\n2\n2 2 3 1".encode("cp1252"), [1, 2, 3]),
        ("3e+00 1 1 2 2 4 1 1 2 3 3 1 2", [1, 2, 3]),
        (P3, [1, 2, 3]),
        (gzip.compress(P3, mtime=0), [1, 2, 3]),
    ],
)
def test_every_form_of_a_graph_file_is_the_path(content, nodes, saved):
    G = read_graph(saved("path.graph", content))
    assert_same(G, nx.path_graph(nodes))
    assert {type(node) for node in G} == {int}


@pytest.mark.parametrize("kind", TEXTS)
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "\t"),
        lambda text: "\n" + text.replace("\n", " \n\n") + "\n  \n",
        str.rstrip,
    ],
)
def test_the_way_of_saving_changes_nothing(kind, change, saved):
    nodes = [1, 2, 3, 4] if kind == "graph" else list("1234")
    expected = nx.path_graph(nodes[:3])
    expected.add_node(nodes[3])
    assert_same(read_graph(saved(f"MAP.{kind.upper()}", change(TEXTS[kind]))), expected)


def test_gal_ids_keep_their_text_and_order_and_match_numbers(saved):
    path = saved("ids.gal", "3\n10 1\n02\n02 2\n10 7\n7 1\n02\n")
    assert_same(read_graph(path), nx.path_graph(["10", "02", "7"]))
    reordered = read_graph(path, ids=np.array([2, 7, 10]))
    assert list(reordered) == ["02", "7", "10"]
    assert edges(reordered) == edges(read_graph(path))
    for ids, cause in (([10, 2, 8], "unknown id '7'"), ([10, 2, 7, 8], "no record for the id 8")):
        with pytest.raises(sg.InvalidInputError, match=cause):
            read_graph(path, ids=ids)


@pytest.mark.parametrize(
    ("name", "content", "pair"),
    [
        ("a.graph", "3\n0 1 1\n1 1 0\n2 1 1", r"\(2, 1\) at line 4"),
        ("a.gal", "3\n0 1\n1\n1 1\n0\n2 1\n1", r"\('2', '1'\) at line 7"),
        ("a.gwt", "0 3 a b\n0 1 1\n1 0 1\n2 1 1", r"\('2', '1'\) at line 4"),
    ],
)
def test_one_way_neighbours_need_the_union(name, content, pair, saved):
    with pytest.raises(sg.InvalidInputError, match=f"{pair}.*union=True"):
        read_graph(saved(name, content))
    assert_same(nx.relabel_nodes(read_graph(saved(name, content), union=True), int), nx.path_graph(3))


def test_a_gwt_files_islands_must_be_listed_or_supplied(saved):
    text = "0 3 layer id\na b 2.5\nb a 2.5\n"
    with pytest.raises(sg.InvalidInputError, match=r"line 1 claims 3 nodes.*ids="):
        read_graph(saved("a.gwt", text))
    assert dict(read_graph(saved("a.gwt", text), ids=list("cba")).degree) == {"c": 0, "b": 1, "a": 1}
    assert dict(read_graph(saved("a.gwt", text + "c c 0")).degree) == {"a": 1, "b": 1, "c": 0}


def test_gwt_values_are_weights_only_on_request(saved):
    path = saved("a.gwt", TEXTS["gwt"])
    assert read_graph(path).edges["1", "2"] == {}
    assert read_graph(path, weight="distance").edges["1", "2"] == {"distance": 2.5}
    assert edges(read_graph(saved("a.gwt", "2\na b 0\nb a 0\n"))) == {frozenset("ab")}
    for values, cause in (((1, 2), "line 2 gives .* 1.0, and line 3"), ((-1, -1), "line 2 .* negative")):
        path = saved("a.gwt", "2\na b {}\nb a {}\n".format(*values))
        assert len(read_graph(path).edges) == 1
        with pytest.raises(sg.InvalidInputError, match=cause):
            read_graph(path, weight=True)


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("graph", " \n", "empty"),
        ("graph", "3\n1 1 2\n2 2 1", "node 2 at line 3 claims 2 neighbours"),
        ("graph", "3\n1 1 2\n2 1 1\n", "line 1 claims 3 nodes, but the file ends at line 3"),
        ("graph", "1\n1 0\n2 0\n", "more follows their records, at line 3"),
        ("graph", "2\n1 1 2\n2 1 3\n", "line 3 has the neighbour 3, but the nodes run from 1 to 2"),
        ("graph", "2\n0 0\n2 0\n", "line 3 has the node 2"),
        ("graph", "2\n1 0\n1 0\n", "line 2 and another at line 3"),
        ("graph", "2\n1 -1\n2 0\n", "line 2 has the negative"),
        ("graph", "2\n1 1 two\n", "line 2 has 'two'"),
        ("graph", "2\n1 1 1.5\n", "line 2 has '1.5'"),
        ("graph", "1\n1 " + "9" * 30, "line 2 has '999"),
        ("graph", "49000000\n1 0\n", "claims 49,000,000 nodes, but"),
        ("graph", "2000000000\n1 0\n", "limit is 50,000,000"),
        ("graph", P3[:-2], "inside a 32-bit integer"),
        ("graph", P3[:-4], "at byte 36 claims 1 neighbours"),
        ("graph", gzip.compress(P3, mtime=0)[:-9], "gzip stream"),
        ("gal", "", "empty"),
        ("gal", "map of 3", "line 1 must be the header"),
        ("gal", "2\na 1\nb\n", "line 1 claims 2 nodes, but the file ends after 1"),
        ("gal", "2\na 1\nb\nb 1\n", "line 4 claims 1 neighbours for 'b', but the file ends"),
        ("gal", "2\na 2\nb\nb 1\na", "line 2 claims 2 neighbours for 'a', but line 3 lists 1"),
        ("gal", "2\na 1\nc\nb 0", "line 3 has the neighbour 'c'"),
        ("gal", "2\na 0\n\na 0", "line 2 and another at line 4"),
        ("gal", "1\nNew York 0", "line 2 must hold an id and its number"),
        ("gal", "1\na 0\n\nb 0", "more follows their records, at line 4"),
        ("gal", "1\nKöln 0".encode("cp1252"), "line 2 is not UTF-8"),
        ("gwt", "0 99999999999 a b", "the limit"),
        ("gwt", "0 2 a b\na b 1\nb a", "line 3 must hold two ids and a value"),
        ("gwt", "0 2 a b\na b 1\nb a 1.4E", "line 3 has '1.4E'"),
        ("gwt", "0 2 a b\na b 1\nb c 1", "'c' at line 3"),
    ],
)
def test_damage_is_named(kind, content, cause, saved):
    with pytest.raises(sg.InvalidInputError, match=f"Cannot read .*bad.{kind}: .*{cause}"):
        read_graph(saved(f"bad.{kind}", content))


@given(st.sampled_from([*TEXTS.items(), ("graph", P3)]), st.integers(0, 60), st.integers(0, 9), st.binary(max_size=3))
def test_any_damage_gives_a_graph_or_our_error(saved, sample, at, lost, noise):
    kind, content = sample
    data = content.encode() if isinstance(content, str) else content
    with suppress(sg.InvalidInputError):
        read_graph(saved(f"any.{kind}", data[:at] + noise + data[at + lost :]))


def test_a_file_that_unzips_beyond_the_memory_is_refused(saved, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**8)
    with pytest.raises(sg.TooLargeError):
        read_graph(saved("large.graph.gz", gzip.compress(b" " * 2**24, 1)))


def test_bad_arguments(saved, tmp_path):
    for path, options, cause in (
        (tmp_path / "absent.gal", {}, "No such file"),
        (saved("map.dat"), {}, "format="),
        (saved("map.dat"), {"format": "csv"}, "format must be"),
        (saved("map.gal"), {"weight": True}, "no weights"),
        (saved("map.graph"), {"ids": [1]}, "numbers its own nodes"),
        (saved("map.gwt", TEXTS["gwt"]), {"ids": [1, 2]}, "ids has 2"),
        (saved("map.gwt", TEXTS["gwt"]), {"ids": 4}, "sequence of ids"),
        (3, {}, "file's name"),
    ):
        with pytest.raises(sg.InvalidInputError, match=cause):
            read_graph(path, **options)
    assert len(read_graph(str(saved("map.dat", P3)), format="graph")) == 3


graphs = st.builds(nx.gnp_random_graph, st.integers(0, 12), st.sampled_from([0.1, 0.5]), st.integers(0, 99))
ids = st.lists(st.text(st.characters(categories="LNPS"), min_size=1, max_size=4), min_size=12, max_size=12, unique=True)


@given(graphs, st.integers(0, 1), st.booleans(), st.sampled_from(["a.graph", "a.adj", "a.GRAPH.GZ"]))
def test_a_graph_file_round_trips(saved, G, base, is_binary, name):
    G = nx.relabel_nodes(G, lambda k: k + base)
    write_graph(G, path := saved(name), binary=is_binary)
    assert_same(read_graph(path), G)


@given(graphs, ids, st.sampled_from(["a.gal", "a.gwt", "a.gwt.gz"]), st.floats(1e-300, 1e300))
def test_text_ids_and_weights_round_trip(saved, G, names, name, value):
    G, weight = nx.relabel_nodes(G, names.__getitem__), "w" if "gwt" in name else None
    nx.set_edge_attributes(G, value, "w")
    write_graph(G, path := saved(name), weight=weight)
    assert_same(back := read_graph(path, weight=weight), G)
    assert all(found == value for *_, found in back.edges(data="w", default=value))


def test_the_written_bytes_follow_the_formats(saved):
    write_graph(nx.path_graph([1, 2, 3]), path := saved("a.graph.gz"), binary=True)
    assert gzip.decompress(path.read_bytes()) == P3
    write_graph(read_graph(saved("a.gal", TEXTS["gal"])), path := saved("a.graph"))
    assert path.read_text() == TEXTS["graph"]


@pytest.mark.parametrize(
    ("G", "name", "options", "cause"),
    [
        (nx.path_graph([1, 2, 4]), "a.graph", {}, "can't hold 4"),
        (nx.path_graph(["01", "2"]), "a.graph", {}, "can't hold '01'"),
        (nx.path_graph([1, "1"]), "a.graph", {}, "can't hold '1'"),
        (nx.path_graph(["New York"]), "a.gal", {}, "'New York' is not"),
        (nx.path_graph(["a\nb"]), "a.gwt", {}, "without spaces"),
        (nx.path_graph([""]), "a.gal", {}, "'' is not"),
        (nx.path_graph([(0, 1)]), "a.gal", {}, r"\(0, 1\) is not"),
        (nx.path_graph([1, "1"]), "a.gwt", {}, "both be written as '1'"),
        ([[0, 2], [2, 0]], "a.gal", {}, "can't hold weights"),
        (nx.path_graph(2), "a.gal", {"binary": True}, "binary"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_the_old_file_stays(G, name, options, cause, tmp_path):
    (tmp_path / name).write_text("old")
    with pytest.raises(sg.InvalidInputError, match=cause):
        write_graph(G, tmp_path / name, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("kind", ["gal", "gwt"])
def test_libpysal_reads_our_files_and_we_read_its(kind, saved):
    G = nx.relabel_nodes(nx.random_regular_graph(3, 20, seed=0), lambda k: f"r{k:02}")
    write_graph(G, path := saved(f"ours.{kind}"))
    theirs = getattr(libpysal.graph, f"read_{kind}")(path)
    assert {node: set(others) for node, others in theirs.neighbors.items()} == {node: set(G[node]) for node in G}
    getattr(theirs, f"to_{kind}")(path := saved(f"graph.{kind}"))
    assert_same(read_graph(path), G)
    with closing(libpysal.io.open(str(path := saved(f"w.{kind}")), "w")) as file:
        file.write(theirs.to_W())
    assert edges(read_graph(path)) == edges(G)


@pytest.mark.reference
@pytest.mark.parametrize("name", ["germany", "scotland", "scotland_cut"])
def test_real_maps_have_the_spectra_that_spdep_finds(name):
    folder, maps = reference_case("icar_scaling")
    expected, G = maps[name], read_graph(folder / f"{name}.graph")
    assert list(G) == list(range(1, len(expected["marginal_variance"]) + 1))
    for component in expected["components"]:
        nodes = sorted(nx.node_connected_component(G, component["first_node"]))
        if len(nodes) > 1:
            variances = np.linalg.pinv(nx.laplacian_matrix(G, nodes).toarray(), rtol=1e-10).diagonal()
            assert variances == pytest.approx([expected["marginal_variance"][node - 1] for node in nodes], rel=1e-9)


@pytest.mark.parametrize("header", ["1 3 towns ID", "0 3 towns ID", '1 3 "old towns" ID', "1 3 towns", "3"])
@pytest.mark.parametrize("name", ["a.gwt", "a.kwt", "a.gal"])
def test_a_headers_flag_makes_no_difference(header, name, saved):
    body = "a 1\nb\nb 2\na c\nc 1\nb\n" if name == "a.gal" else "a b 1\nb a 1\nb c 1\nc b 1\n"
    assert_same(read_graph(saved(name, f"{header}\n{body}")), nx.path_graph("abc"))


def test_a_first_pair_is_not_taken_for_a_header(saved):
    with pytest.raises(sg.InvalidInputError, match="line 1 must be the header"):
        read_graph(saved("a.gwt", "1 3 1.0\n3 1 1.0\n2 3 1.0\n3 2 1.0\n"), union=True)


@pytest.mark.parametrize("name", ["a.graph", "a.gal", "a.gwt"])
def test_utf16_is_named_as_the_cause(name, saved):
    with pytest.raises(sg.InvalidInputError, match="Save the file as UTF-8"):
        read_graph(saved(name, TEXTS[name[2:]].encode("utf-16")))


@pytest.mark.parametrize("content", ["3 0 1 1 1 2 0 2 2 1 1", "3 1 1 2 2 2 1 3 3 1 2", P3])
@pytest.mark.parametrize("first_id", [0, 1])
def test_first_id_renumbers_a_graph_file_as_r_inla_does(content, first_id, saved):
    G = read_graph(saved("a.graph", content), first_id=first_id)
    assert_same(G, nx.path_graph(range(first_id, first_id + 3)))


@pytest.mark.parametrize(("kind", "first_id"), [("gal", 1), ("graph", 2), ("graph", 1.0)])
def test_a_first_id_that_cannot_apply_is_refused(kind, first_id, saved):
    with pytest.raises(sg.InvalidInputError, match="first_id"):
        read_graph(saved(f"a.{kind}", TEXTS[kind]), first_id=first_id)
