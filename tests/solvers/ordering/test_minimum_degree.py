import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_array_equal

import sparsegmrf as sg
from benchmarks import workloads
from sparsegmrf.solvers.ordering import minimum_degree as module
from tests.solvers.ordering.graphs import expander, medleys, preferential


@settings(max_examples=25)
@given(medleys())
def test_returning_to_python_changes_nothing(J):
    whole = sg.solvers.analyze(J, "amd").permutation
    assert_array_equal(np.sort(whole), np.arange(J.shape[0]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_VISITS_IN_A_CALL", 100)
        assert_array_equal(sg.solvers.analyze(J, "amd").permutation, whole)


def test_crossed_effects_fill_only_the_block_of_the_fewer_levels():
    J = workloads.crossed(40_000, 4000, 300)
    between = J[:4000, 4000:].nnz
    assert sg.solvers.analyze(J, "amd").nnz <= 4000 + between + 300 * 301 // 2


@pytest.mark.parametrize("build", [expander, preferential])
def test_giving_up_on_a_dense_core_costs_little(monkeypatch, build):
    J = build(20_000)
    thorough = sg.solvers.analyze(J, "amd")
    monkeypatch.setattr(module, "_VISITS_IN_A_CALL", 10_000)
    monkeypatch.setattr(module, "_FREE_WIDE_VISITS", 0)
    monkeypatch.setattr(module, "_WIDE_VISITS_PER_ENTRY", 3)
    hasty = sg.solvers.analyze(J, "amd")
    assert_array_equal(np.sort(hasty.permutation), np.arange(20_000))
    assert thorough.flops < hasty.flops < 1.3 * thorough.flops


@pytest.mark.slow
def test_the_work_on_an_expander_is_proportional_to_its_size(monkeypatch):
    visits = {}
    eliminate = module._eliminate

    def counted(work, order, budget):
        done = eliminate(work, order, budget)
        visits[len(order)] = int(work.progress["visits"][0])
        return done

    monkeypatch.setattr(module, "_eliminate", counted)
    for n in 100_000, 300_000:
        sg.solvers.analyze(expander(n), "amd")
    assert visits[300_000] < 3.5 * visits[100_000]
