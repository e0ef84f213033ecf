"""Random fields of vector nodes, and dense oracles for them."""

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg

NAMINGS = st.sampled_from([int, str, lambda i: (i, 0), lambda i: 50 - 3 * i])


def some_sizes(most=8):
    """Nodes of one size, or of several."""
    alike = st.builds(lambda count, size: [size] * count, st.integers(3, most), st.integers(1, 4))
    return alike | st.lists(st.integers(1, 4), min_size=3, max_size=most)


def entries_of(sizes):
    """Each node's positions."""
    return np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])


def definite(rng, size):
    root = rng.standard_normal((size, size))
    return root @ root.T + 0.5 * np.eye(size)


def random_terms(sizes, seed, names=None, loops=0):
    """A tree of factors with a prior on every node, and this many more factors that close loops."""
    rng = np.random.default_rng(seed)
    count = len(sizes)
    names = list(range(count)) if names is None else names
    u = np.concatenate([np.arange(1, count), rng.integers(1, count, loops)])
    v = rng.integers(np.maximum(u - 4, 0), u)
    terms = sg.Potentials(names, size=sizes)
    terms.add_nodes(names, [definite(rng, d) for d in sizes], [rng.standard_normal(d) for d in sizes])
    nodes = [[names[i] for i in side] for side in (u, v)]
    H = [[rng.standard_normal((2, sizes[i])) for i in side] for side in (u, v)]
    return terms.add_factors(nodes, H, rng.standard_normal((len(u), 2)), [definite(rng, 2) for _ in u])


def check_blocks(found, covariance, groups, tolerance=1e-10):
    """`groups` hold positions."""
    assert len(found) == len(groups)
    assert isinstance(found, list) == (len({len(group) for group in groups}) > 1)
    for block, group in zip(found, groups, strict=True):
        assert_allclose(block, covariance[np.ix_(group, group)], rtol=0, atol=tolerance * np.abs(covariance).max())
        assert_array_equal(block, block.T)
