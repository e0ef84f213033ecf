from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import sparsegmrf as sg
from benchmarks.workloads import lattice, matern
from sparsegmrf.solvers import definiteness as engine
from tests.matrices import C4, P3, T, check_witness, equicorrelated, frustrated, grid, seeds

R = lattice(100, 100)


def anchored(J, weight):
    return J + sp.coo_array(([weight], ([0], [0])), shape=J.shape)


def flipped(J):
    signs = sp.diags_array(np.random.default_rng(0).choice([-1.0, 1.0], J.shape[0]))
    return signs @ J @ signs


def checked_definiteness(J):
    """The result, and the sizes of the matrices that it took factoring."""
    with patch.object(engine, "decompose_definite", side_effect=engine.decompose_definite) as factoring:
        result = sg.graph.definiteness(J)
    assert sg.graph.is_positive_definite(J) is bool(result) is (result.kind == "definite")
    if result:
        assert (result.witness, result.nodes) == (None, [])
    else:
        check_witness(J, result)
    return result, [call.args[0].n for call in factoring.call_args_list]


@pytest.mark.parametrize(
    ("J", "kind", "factored"),
    [
        (grid(100, 100), "definite", []),
        (R + 1e-8 * sp.eye_array(10_000), "definite", []),
        (anchored(0.1 * R, 1.0), "definite", []),
        (0.1 * R, "semidefinite", []),
        (flipped(R), "semidefinite", []),
        (sp.block_diag([grid(9, 9), [[0.0]], P3]), "semidefinite", []),
        (anchored(R, 1e-11), "semidefinite", [10_000]),
        (matern(30), "definite", [900]),
        (frustrated(30, 1.1), "definite", [900]),
        (frustrated(30, 1.3), "indefinite", [900]),
        (sp.block_diag([R, equicorrelated(0.5)]), "semidefinite", [3]),
        (sp.block_diag([R, equicorrelated(-0.6), grid(5, 5)]), "indefinite", [3]),
        (sp.block_diag([grid(9, 9), [[-1.0]]]), "indefinite", [1]),
        (0.1 * C4, "semidefinite", [4]),
        (T * np.outer([1e-8, 1, 1e8], [1e-8, 1, 1e8]), "definite", [3]),
        (np.zeros((0, 0)), "definite", []),
    ],
)
def test_only_what_dominance_leaves_open_is_factored(J, kind, factored):
    result, sizes = checked_definiteness(J)
    assert (result.kind, sizes) == (kind, factored)


def test_a_link_too_weak_to_count_anchors_nothing():
    p = sg.Potentials(200).add_nodes([0], precision=1.0)
    p.add_differences(range(199), range(1, 200), precision=np.where(np.arange(199) == 99, 1e-20, 1.0))
    result = sg.graph.definiteness(p.build())
    assert (result.kind, result.nodes) == ("semidefinite", list(range(100, 200)))


def test_singular_parts_found_in_both_ways_are_all_named():
    assert checked_definiteness(sp.block_diag([P3, grid(9, 9), equicorrelated(1.0)]))[0].nodes == [0, 1, 2, 84, 85, 86]


@given(seeds, st.sampled_from([0.0, 0.02, 0.5]), st.sampled_from([0.0, 0.03]), st.booleans(), st.booleans())
def test_the_kinds_agree_with_eigenvalues_in_any_units(seed, anchors, deficits, signs, rescale):
    rng, n = np.random.default_rng(seed), 90
    upper = np.triu(rng.uniform(0.5, 2, (n, n)) * (rng.random((n, n)) < rng.uniform(0.02, 0.1)), 1)
    upper *= rng.choice([-1, 1], (n, n)) if signs else -1
    J = upper + upper.T
    J += np.diag(np.abs(J).sum(axis=1) * (1 - 0.3 * (rng.random(n) < deficits)) + (rng.random(n) < anchors))
    least = np.linalg.eigvalsh(J)[0]
    units = 10 ** rng.uniform(-6, 6, n) if rescale else np.ones(n)
    expected = "definite" if least > 1e-9 else "indefinite" if least < -1e-9 else "semidefinite"
    assert checked_definiteness(J * np.outer(units, units))[0].kind == expected


def test_the_text_is_that_of_the_engines_error():
    field = sg.Potentials(list("abcd")).add_differences(["a", "c"], ["b", "d"]).add_nodes(["a"], 1.0).build()
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        field.mean()
    result = sg.graph.definiteness(field)
    assert (str(result), result.nodes) == (str(caught.value), ["c", "d"])
    assert "nodes 'c' and 'd' are joined to each other but anchored by nothing" in str(result)
    assert "positive definite" in str(sg.graph.definiteness(field.observe([0.0], at=["d"], noise_variance=1)))
