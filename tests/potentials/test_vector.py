"""Terms on vector nodes against the dense sum of their formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import sparsegmrf as sg
from tests.dense import draw_covariance
from tests.matrices import seeds
from tests.vector_fields import NAMINGS, definite, entries_of, some_sizes

kinds = st.lists(st.sampled_from(["nodes", "edges", "differences", "factors", "linear"]), min_size=1, max_size=4)


class Sum:
    """The same random terms, added to a `Potentials` and to a dense J and h."""

    def __init__(self, sizes, naming, seed):
        self.rng = np.random.default_rng(seed)
        self.terms = sg.Potentials([naming(i) for i in range(len(sizes))], size=sizes)
        self.identity = np.eye(sum(sizes))
        # Each label that a call may use, with its node and the rows that pick its entries.
        self.choices = [(naming(i), i, self.identity[entries]) for i, entries in enumerate(entries_of(sizes))]
        self.choices += [((name, len(rows) - 1), i, rows[-1:]) for name, i, rows in self.choices]
        self.J = 0 * self.identity
        self.h = np.zeros(sum(sizes))

    def pick(self, arity, of_one_size=False):
        """The labels on each side, and each term's picking rows, of which none overlap."""
        drawn = [[self.choices[k] for k in self.rng.integers(len(self.choices), size=arity)] for _ in range(12)]
        drawn = [term for term in drawn if np.vstack([rows for *_, rows in term]).sum(axis=0).max() == 1]
        drawn = [term for term in drawn if not of_one_size or len({len(rows) for *_, rows in term}) == 1]
        return [[term[a][0] for term in drawn] for a in range(arity)], [[rows for *_, rows in term] for term in drawn]

    def semidefinite(self, size):
        root = self.rng.standard_normal((self.rng.integers(size + 2), size))
        return root.T @ root

    def square(self, A, z, W):
        self.J += A.T @ W @ A
        self.h += A.T @ W @ z

    def nodes(self):
        (nodes,), picks = self.pick(1)
        P = [self.semidefinite(len(E)) - np.eye(len(E)) for (E,) in picks]
        b = [self.rng.standard_normal(len(E)) for (E,) in picks]
        self.terms.add_nodes(nodes, P, b)
        for (E,), block, vector in zip(picks, P, b, strict=True):
            self.J += E.T @ block @ E
            self.h += E.T @ vector

    def edges(self):
        (u, v), picks = self.pick(2)
        C = [self.rng.standard_normal((len(E), len(F))) for E, F in picks]
        self.terms.add_edges(u, v, C)
        for (E, F), block in zip(picks, C, strict=True):
            self.J += E.T @ block @ F + F.T @ block.T @ E

    def differences(self):
        (u, v), picks = self.pick(2, of_one_size=True)
        W = [self.semidefinite(len(E)) for E, _ in picks]
        z = [self.rng.standard_normal(len(E)) for E, _ in picks]
        self.terms.add_differences(u, v, W, z)
        for (E, F), offset, block in zip(picks, z, W, strict=True):
            self.square(E - F, offset, block)

    def factors(self):
        arity, k = self.rng.integers(1, 4, size=2)
        nodes, picks = self.pick(arity)
        H = [[self.rng.standard_normal((k, len(term[a]))) for term in picks] for a in range(arity)]
        z = self.rng.standard_normal((len(picks), k))
        W = [self.semidefinite(k) for _ in picks]
        self.terms.add_factors(nodes, H, z, W)
        for e, term in enumerate(picks):
            self.square(sum(H[a][e] @ term[a] for a in range(arity)), z[e], W[e])

    def linear(self):
        A = self.rng.standard_normal((3, len(self.h))) * (self.rng.random((3, len(self.h))) < 0.3)
        y, w = self.rng.random((2, 3))
        self.terms.add_linear(A, y, w)
        self.square(A, y, np.diag(w))


@given(some_sizes(), NAMINGS, kinds, seeds)
def test_j_and_h_are_the_sums_of_the_terms(sizes, naming, kinds, seed):
    both = Sum(sizes, naming, seed)
    for kind in kinds:
        getattr(both, kind)()
    field = both.terms.build()
    J = field.precision
    assert_allclose(J.toarray(), both.J, rtol=0, atol=1e-11)
    assert_allclose(field.potential, both.h, rtol=0, atol=1e-11)
    assert_array_equal(J.toarray(), J.toarray().T)
    assert sp.csr_array((J.data, J.indices, J.indptr)).has_canonical_format
    assert field.labels == [(naming(i), k) for i, size in enumerate(sizes) for k in range(size)]


def same(first, second):
    first = first.build()
    second = second.build()
    assert_allclose(first.precision.toarray(), second.precision.toarray(), atol=1e-13)
    assert_allclose(first.potential, second.potential, atol=1e-13)


def three(size=2):
    return sg.Potentials(["a", "b", "c"], size=size)


def test_one_block_serves_all_terms_and_a_scalar_is_times_the_identity():
    W = np.array([[2.0, 1], [1, 3]])
    twice = np.stack([W, W])
    same(three().add_nodes(["a", "c"], W, [1, 2]), three().add_nodes([True, False, True], twice, [[1, 2], [1, 2]]))
    same(three().add_edges(["a"], ["b", "c"], 3), three().add_edges(["a", "a"], ["b", "c"], 3 * np.eye(2)[None]))
    same(three().add_differences(["a"], ["b", "c"], W, 1), three().add_factors([["a"], ["b", "c"]], [1, -1], 1, twice))
    assert_array_equal(three([1, 3, 2]).add_nodes(["a", "b", "c"], 2.0).build().precision.toarray(), 2 * np.eye(6))


@pytest.mark.parametrize("size", [None, 1])
def test_factors_on_nodes_of_one_entry_take_a_number_for_each_term(size):
    factors = three(size).add_factors([["a", "c"], ["b"]], [[1, 2], [3, 4]], z=[5, 6], precision=[7, 8])
    same(factors, three(None).add_linear([[1, 3, 0], [0, 4, 2]], [5, 6], [7, 8]))
    correlated = three(size).add_factors([["c"], ["a"]], [[[1], [0]], [[0], [1]]], [1, 1], [[2, 1], [1, 3]]).build()
    assert_array_equal(correlated.precision.toarray(), [[3, 0, 1], [0, 0, 0], [1, 0, 2]])
    assert_array_equal(correlated.potential, [4, 0, 3])


def test_the_arguments_are_copied_and_the_terms_pickle():
    u = np.array([0, 1])
    H = np.ones((2, 1, 2))
    W = np.ones((2, 1, 1))
    terms = sg.Potentials(3, size=2).add_factors([u, u + 1], [H, H], precision=W).add_edges(u, u + 1, H[:, 0])
    before = pickle.loads(pickle.dumps(terms))
    for array in u, H, W:
        array *= 0
    same(terms, before)
    assert repr(before) == "Potentials(3 nodes of size 2)"


def second_is(block):
    return [np.eye(2), block]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.add_nodes(["a", "z"], 1), "unknown label 'z'. The nodes are"),
        (lambda p: p.add_nodes([("a", 2)], 1), r"unknown label \('a', 2\)"),
        (lambda p: p.add_nodes([True, False], 1), "4 nodes with 9 entries"),
        (lambda p: p.add_nodes(["b", "a"], np.eye(3)), r"shape \(2, 2\) for factor 0, on node 'b'.*not \(3, 3\)"),
        (lambda p: p.add_nodes(["a", "b"], [1, 2]), r"np\.diag"),
        (lambda p: p.add_nodes(["a", "d"], np.eye(2)), r"\(3, 3\) for factor 1, on node 'd'.*several sizes"),
        (lambda p: p.add_nodes(["a", "b"], second_is(np.eye(3))), r"factor 1, on node 'b', not \(3, 3\)"),
        (lambda p: p.add_nodes(["a", "b", "c"], second_is(np.eye(3))), "list of 2 items"),
        (lambda p: p.add_nodes(["a", "b"], second_is([[1, 1], [0, 1]])), r"symmetric.*factor 1, on node 'b'.*\[0, 1\]"),
        (lambda p: p.add_nodes(["a", "d"], 1, [[0, 0], [0, np.nan, 0]]), "potential must be finite.*node 'd'"),
        (lambda p: p.add_nodes(["a"], 1j), "real"),
        (lambda p: p.add_nodes(["a", "b"], 1, pd.DataFrame(np.eye(2), ["b", "a"])), "'b' in the place of node 'a'"),
        (lambda p: p.add_edges(["a", "b"], ["b", "b"], 1), "Factor 1 joins node 'b' to itself"),
        (lambda p: p.add_edges(["a"], [("a", 1)], 0), "'a' to itself"),
        (lambda p: p.add_edges(["a", "b"], ["b", "c", "a"], 1), "same length, not 2 and 3"),
        (lambda p: p.add_edges(["a"], ["d"], 1), r"shape \(2, 3\) for factor 0, on nodes 'a' and 'd'"),
        (lambda p: p.add_differences(["a"], ["b", "d"]), "factor 1, on nodes 'a' and 'd', has the sizes 2 and 3"),
        (lambda p: p.add_differences(["a"], ["b"], -1), "indefinite"),
        (lambda p: p.add_differences(["a"], ["b", "c"], second_is([[0, 1], [1, 0]])), "'a' and 'c', is indefinite"),
        (lambda p: p.add_differences(["a"], ["b"], np.diag([1e6, -1e-5])), "eigenvalue -1e-05"),
        (lambda p: p.add_factors([["a"], ["b"]], [1]), "they have 2 and 1"),
        (lambda p: p.add_factors([], []), r"such as \[u, v\]"),
        (lambda p: p.add_factors([["a"]], 1), r"such as \[Hu, Hv\]"),
        (lambda p: p.add_factors(["a", "b"], [1, 1]), r"nodes\[0\].*write \['a'\]"),
        (lambda p: p.add_factors([["a"], ["b"], ["a"]], [1, 1, 1]), "'a' to itself"),
        (lambda p: p.add_factors([["a"], ["d"]], [np.eye(2), np.eye(2)]), r"H\[1\] must have shape \(2, 3\).*'d'"),
        (lambda p: p.add_factors([["a"]], [np.ones((1, 2))], [1, 2]), r"z must have shape \(1,\).*node 'a'"),
        (lambda p: p.add_factors([["a", "b", "c"]], [np.ones((3, 2))], [1, 2, 3]), r"H\[:, None\]"),
        (lambda p: p.add_factors([["a", "b"]], [1], 0, second_is([[1, 0], [1e-6, 1]])), "symmetric.*factor 1.*'b'"),
        (lambda p: p.add_factors([["a", "d"]], [1], 0, [np.eye(2), -np.eye(3)]), "factor 1, on node 'd', is indef"),
    ],
)
def test_a_bad_call_names_its_factor_and_node_and_adds_nothing(call, message):
    terms = sg.Potentials(["a", "b", "c", "d"], size=[2, 2, 2, 3])
    with pytest.raises(sg.InvalidInputError, match=message):
        call(terms)
    field = terms.build()
    assert field.precision.nnz == 21
    assert not field.precision.data.any()
    assert not field.potential.any()


@pytest.mark.parametrize("size", [0, 1.5, True, "2", [1, 2], [1, 0, 2], [1, 2.5, 2], [1, np.nan, 2], np.ones((3, 1))])
def test_sizes_must_be_whole_and_positive(size):
    with pytest.raises(sg.InvalidInputError, match="size must be"):
        three(size)


def test_a_name_must_not_be_another_nodes_entry():
    with pytest.raises(sg.InvalidInputError, match="both a node and an entry of node 'a'"):
        sg.Potentials(["a", ("a", 1)], size=2)
    assert sg.Potentials(["a", ("a", 2)], size=2).build().nodes == ["a", ("a", 2)]


def test_an_overflow_names_its_entry():
    with pytest.raises(sg.InvalidInputError, match=r"J\[\('b', 0\), \('b', 0\)\] is inf"):
        three().add_factors([["b"]], [1e200]).build()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_noise_precision_may_be_asymmetric_or_singular_by_rounding(dtype):
    rng = np.random.default_rng(0)
    inverses = np.linalg.inv([definite(rng, 3) for _ in range(50)]).astype(dtype)
    normals = rng.standard_normal((50, 3, 1))
    if dtype is np.float64:
        normals *= [[1], [1e-9], [1e-4]]
    projectors = (np.eye(3) - normals @ normals.mT / (normals.mT @ normals)).astype(dtype)
    for W in inverses * (1 + np.triu(np.full((3, 3), np.finfo(dtype).eps, dtype))), projectors:
        J = sg.Potentials(1, size=3).add_factors([[0] * 50], [1], precision=W).build().precision.toarray()
        assert_allclose(J, W.sum(axis=0), atol=1e-4)
        assert_array_equal(J, J.T)


def trend(steps, **options):
    """A level and a slope, whose J is too ill-conditioned to factor if there are many steps."""
    t = np.arange(steps - 1)
    W = np.array([[12.0, -6], [-6, 4]])
    terms = sg.Potentials(steps, size=2).add_nodes([0], precision=W, potential=W @ [1, 2])
    return terms.add_factors([t + 1, t], [1, -np.array([[1, 1], [0, 1]])], precision=W).build(**options)


def test_a_given_logdet_brings_the_density_of_the_terms_themselves():
    steps = 30_000
    line = np.column_stack([1 + 2 * np.arange(steps), np.full(steps, 2)]).ravel()
    found = trend(steps, logdet=steps * np.log(12)).logpdf(line)
    assert found == pytest.approx(0.5 * steps * np.log(12) - steps * np.log(2 * np.pi), rel=1e-9)


@pytest.mark.parametrize("last", ["squares", "edge", "indefinite node"])
def test_the_density_with_a_given_logdet_is_right_for_singular_blocks_and_for_terms_that_are_no_squares(last):
    terms = three().add_nodes(["a", "b", "c"], 2.0, [1, 0]).add_differences(["a"], ["b", "c"], np.ones((2, 2)), [1, 2])
    if last == "edge":
        terms.add_edges(["b"], ["c"], 0.5)
    if last == "indefinite node":
        terms.add_nodes(["b"], np.diag([1, -1]))
    plain = terms.build()
    J = plain.precision.toarray()
    x = np.arange(6.0)
    expected = multivariate_normal(np.linalg.solve(J, plain.potential), np.linalg.inv(J)).logpdf(x)
    assert terms.build(logdet=np.linalg.slogdet(J)[1]).logpdf(x) == pytest.approx(expected)


def test_an_iterative_solver_draws_by_perturbing_the_factors():
    field = trend(4, solver=sg.solvers.ConjugateGradient(1e-12))
    assert field._precision.factor()._root is not None
    assert_allclose(draw_covariance(field), np.linalg.inv(field.precision.toarray()), rtol=1e-7)


def test_no_nodes_and_no_terms_make_an_empty_field():
    assert sg.Potentials(0, size=3).add_nodes([], np.empty((0, 3, 3))).build().cov_blocks().shape[0] == 0


def test_a_transposed_block_is_blamed_where_z_and_an_identity_agree():
    with pytest.raises(sg.InvalidInputError, match=r"H\[1\] must have shape \(2, 3\)"):
        sg.Potentials(2, size=[3, 2]).add_factors([[1], [0]], [1.0, np.eye(3, 2)], z=[1, 2])
