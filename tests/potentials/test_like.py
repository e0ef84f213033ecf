"""J's pattern follows from where the terms are, and fields of one pattern share one analysis."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg

U = np.arange(1, 40)


def tree(H, size=2, u=U):
    return sg.Potentials(40, size=size).add_nodes(range(40), 1.0, 1.0).add_factors([u, u // 2], [H, -H], 1.0)


class Counting(sg.solvers.Cholesky):
    analyses = 0

    def analyze(self, J):
        self.analyses += 1
        return super().analyze(J)


@pytest.mark.parametrize("size", [None, 1, 3])
def test_the_pattern_does_not_depend_on_the_values(size):
    d = size or 1
    full = tree(np.ones((d, d)), size).build().precision
    assert full.nnz == d * d * (40 + 2 * 39)
    for H in np.eye(d), np.zeros((d, d)):
        J = tree(H, size).build().precision
        assert_array_equal(J.indptr, full.indptr)
        assert_array_equal(J.indices, full.indices)


@pytest.mark.parametrize(("size", "count"), [(None, 4), (2, 2)])
@pytest.mark.parametrize(("values", "precision"), [([1, 1, 1, -1], 1), ([1, 0, 0, 1], 1), ([1, 2, 3, 4], 0)])
def test_linear_terms_join_their_nodes_even_where_they_cancel_or_vanish(size, count, values, precision):
    A = sp.csr_array((values, [0, 3, 0, 3], [0, 2, 4]))
    J = sg.Potentials(count, size=size).add_linear(A, precision=precision).build().precision
    assert J.nnz == (16 if size else 6)
    assert_array_equal(J.toarray(), precision * (A.T @ A).toarray())


@pytest.mark.parametrize("size", [None, 2])
def test_fields_that_are_built_alike_share_one_analysis_and_have_their_own_answers(size):
    solver = Counting()
    field = tree(0.0, size).build(solver).constrain(np.eye(1, 40 * (size or 1)))
    for terms in tree(2.0, size), tree(3.0, size, U[::2]), tree(0.5, size):
        field = terms.build(like=field)
        alone = terms.build()
        covariance = np.linalg.inv(alone.precision.toarray())
        assert_allclose(field.mean(), covariance @ alone.potential, atol=1e-12)
        assert_allclose(field.var(), covariance.diagonal())
        field = field.observe([1.0], at=[field.labels[0]], noise_variance=1.0)
    assert solver.analyses == 1


def test_the_solver_may_be_named_again_but_not_changed():
    first = tree(1.0).build(sg.solvers.Cholesky("amd"))
    again = tree(1.0).build(sg.solvers.Cholesky("amd"), like=first)
    assert again._precision.factor().analysis is first._precision.factor().analysis
    for solver in "cg", sg.solvers.Cholesky("natural"):
        with pytest.raises(sg.InvalidInputError, match="Leave out solver, or like"):
            tree(1.0).build(solver, like=first)


@pytest.mark.parametrize("size", [None, 2, [2] * 39 + [3]])
def test_a_term_outside_the_pattern_is_named_and_the_remedy_works(size):
    wider = tree(1.0, size, U[:-1]).add_edges([39], [7], 0.0)
    with pytest.raises(sg.InvalidInputError, match=r"nodes 7 and 39 aren't joined.*coupling of 0"):
        wider.build(like=tree(1.0, size, U[:-1]).build())
    with_room = tree(2.0, size, U[:-1]).add_edges([7], [39], 0).build()
    assert_allclose(wider.build(like=with_room).var(), wider.build().var())


@pytest.mark.parametrize(
    ("like", "message"),
    [
        (np.eye(4), "not a ndarray"),
        (sg.Potentials(4).build(), "same nodes"),
        (sg.Potentials(2, size=[1, 3]).build(), "same nodes"),
        (sg.Potentials([1, 0], size=2).build(), "same nodes"),
        (sg.Potentials(sg.Potentials(2, size=2).labels).build(), "same nodes"),
    ],
)
def test_like_must_be_a_field_over_the_same_nodes(like, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        sg.Potentials(2, size=2).build(like=like)


def test_an_updated_posterior_lends_its_analysis_too():
    solver = Counting()
    posterior = tree(1.0).build(solver).observe([1.0], at=[(3, 0)], noise_variance=1.0, update=True)
    assert_allclose(tree(2.0).build(like=posterior).var(), tree(2.0).build().var())
    assert solver.analyses == 1
