"""The dense kernels, on blocks inside a frame of numbers that must not change."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from sparsegmrf._native.block import block
from sparsegmrf.solvers.supernodal.gemm import OVERWRITE, TRANSPOSE, subtract_product
from sparsegmrf.solvers.supernodal.trsm import divide, divide_transposed

FRAME = 9
sides = st.integers(0, 110)


class Framed:
    def __init__(self, matrix):
        self.whole = np.asfortranarray(np.pad(matrix, FRAME, constant_values=np.inf))
        self.inner = self.whole[FRAME:-FRAME, FRAME:-FRAME]

    def result(self):
        assert_array_equal(self.whole, Framed(self.inner).whole)
        return self.inner


@njit
def inside(whole):
    return block(whole, FRAME * (whole.shape[0] + 1), whole.shape[0])


@njit
def run(kind, x, a, b, rows, columns, depth, flags):
    if kind == 0:
        subtract_product(inside(x), inside(a), inside(b), rows, columns, depth, flags)
    elif kind == 1:
        divide(inside(x), rows, inside(a), columns)
    else:
        divide_transposed(inside(x), rows, inside(a), columns)


@given(sides, sides, sides, st.integers(0, 3))
@example(400, 70, 90, 0)
@example(400, 70, 90, TRANSPOSE)
@example(400, 70, 90, TRANSPOSE | OVERWRITE)
def test_products_match_numpy(rows, columns, depth, flags):
    rng = np.random.default_rng(0)
    c, a, b = (rng.standard_normal(shape) for shape in ((rows, columns), (rows, depth), (depth, columns)))
    expected, target = (0 if flags & OVERWRITE else c) - a @ b, Framed(c * np.nan if flags & OVERWRITE else c)
    run(0, target.whole, Framed(a).whole, Framed(b.T if flags & TRANSPOSE else b).whole, rows, columns, depth, flags)
    assert_allclose(target.result(), expected, atol=1e-12)


@given(sides, sides, st.sampled_from([1, 2]))
@example(500, 200, 1)
@example(500, 200, 2)
def test_divisions_ignore_the_upper_triangle(rows, columns, kind):
    rng = np.random.default_rng(0)
    lower = np.tril(rng.standard_normal((columns, columns))) / 20 + np.eye(columns)
    answer, poison = rng.standard_normal((rows, columns)), np.triu(np.full((columns, columns), np.nan), 1)
    x, triangle = Framed(answer @ (lower if kind == 1 else lower.T)), Framed(lower + poison)
    run(kind, x.whole, triangle.whole, triangle.whole, rows, columns, 0, 0)
    assert_allclose(x.result(), answer, atol=1e-11)
