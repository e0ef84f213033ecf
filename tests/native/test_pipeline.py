"""A kernel computes what its source says, although our pipeline compiles it."""

import itertools
from typing import NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparsegmrf._native.jit import kernel, routine
from tests.jobs import in_new_process


class Pair(NamedTuple):
    source: np.ndarray
    target: np.ndarray


def uncached(function):
    compiled = kernel(function)
    compiled._cache.disable()
    return compiled


@uncached
def move(pair, places):
    for k in range(len(places)):
        pair.target[places[k]] += pair.source[places[len(places) - 1 - k]]
    pair.target[-1] = pair.source[-2]


@pytest.mark.parametrize("stride", [1, -2])
@pytest.mark.parametrize(
    ("source", "target", "index"),
    [("f8", "f8", "i8"), ("u1", "f4", "i4"), ("?", "i4", "u4"), ("i1", "i8", "u8"), ("?", "?", "i1")],
)
@given(places=st.lists(st.integers(-9, 8), max_size=20))
def test_indexing_agrees_with_numpy(source, target, index, stride, places):
    places = (np.array(places, int) % 9 if index.startswith("u") else np.array(places)).astype(index)
    values = np.arange(-8, 10).astype(source)[::stride][:9]
    expected = np.zeros(18, target)
    found = expected.copy()
    move.py_func(Pair(values, expected[::stride][:9]), places)
    move(Pair(values, found[::stride][:9]), places)
    assert np.array_equal(found, expected)


@routine
def scaled(value, factor=3):
    return value * factor


@routine
def twice_scaled(value):
    return scaled(scaled(value), factor=5)


@uncached
def alternate(first, second, rounds):
    fixed = first[0]
    total = 0.0
    for _ in range(rounds):
        first, second = second, first
        first[0] = twice_scaled(second[0]) - scaled(fixed, 0.5)
        total += scaled(rounds) * first[0]
        rounds -= 1
    return total


@given(st.floats(-9, 9), st.integers(0, 6))
def test_routines_take_defaults_and_several_types_and_arguments_may_be_assigned_to(start, rounds):
    expected = np.array([[start], [1.0]])
    found = expected.copy()
    assert alternate(*found, rounds) == alternate.py_func(*expected, rounds)
    assert np.array_equal(found, expected)


@routine
def entry(values, place):
    return values[place]


def test_bounds_are_checked_on_request(monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)

    @uncached
    def copy(values, source, target):
        values[target] = entry(values, source)

    values = np.arange(9.0)[3:6]
    copy(values, -1, 0)
    assert values.tolist() == [5, 4, 5]
    for places in itertools.chain(itertools.permutations((0, 3)), itertools.permutations((0, -4))):
        with pytest.raises(IndexError):
            copy(values, *places)


def test_a_routine_that_cannot_be_typed_is_named():
    @uncached
    def misuse(number):
        return entry(number, 0)

    with pytest.raises(numba.TypingError, match="entry"):
        misuse(1.0)


UNDER_A_NEWER_NUMBA = """
import sys, numba
numba.version_info = numba.version_info._replace(short=(99, 0))
from tests import jobs
jobs.queries(40)
jobs.factors(40)
jobs.graphs(40)
assert "sparsegmrf._native.pipeline" not in sys.modules
"""


@pytest.mark.slow
def test_an_untried_numba_compiles_the_core_with_its_own_pipeline(tmp_path):
    in_new_process(["-c", UNDER_A_NEWER_NUMBA], tmp_path)
    assert list(tmp_path.rglob("numeric.*.nbc"))
