import numpy as np
import pytest
import scipy.sparse as sp

import sparsegmrf as sg
from sparsegmrf._runtime import memory
from sparsegmrf.cli import check

from ..matrices import C4, T, equicorrelated, frustrated


def report(run, J):
    sg.io.write_matrix(J, "J.mtx")
    status, out, err = run("check J.mtx")
    assert not err
    return status, {name: value.strip() for name, _, value in (line.partition(":") for line in out.splitlines())}


def test_the_report_on_a_path_and_a_lone_node(run):
    status, found = report(run, sp.block_diag([sp.csr_array(T), [[1.0]]]))
    assert status == 0
    assert (found["nodes"], found["edges"]) == ("4", "2")
    assert found["components"] == "2 (nodes in the largest: 3; lone nodes: 1)"
    assert found["walk radius"] == "0.707107 (walk-summable)"
    assert found["predicted cost"].startswith("6 entries")
    assert found["definiteness"].startswith("definite.")


@pytest.mark.parametrize(
    ("J", "status", "kind", "radius"),
    [
        (equicorrelated(0.6), 0, "definite", "1.20000 (not walk-summable)"),
        (equicorrelated(-0.6), 1, "indefinite", "1.20000 (not walk-summable)"),
        (C4, 1, "semidefinite", "1.00000 (too near 1"),
        (np.diag([1.0, 0.0]), 1, "semidefinite", "undefined"),
    ],
)
def test_the_status_says_whether_J_is_definite(J, status, kind, radius, run):
    found_status, found = report(run, J)
    assert found_status == status
    assert found["definiteness"].startswith(kind)
    assert found["walk radius"].startswith(radius)


def test_a_large_matrix_gets_only_the_digits_that_hold(run, monkeypatch):
    monkeypatch.setattr(check, "_MANY_ENTRIES", 100)
    assert report(run, frustrated(60, 0.87612))[1]["walk radius"] == "0.876 (walk-summable)"


def test_a_short_file_that_claims_many_nodes_is_refused(run, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**8)
    sg.io.write_matrix(sp.coo_array((10**6, 10**6)), "J.mtx")
    status, _, err = run("check J.mtx")
    assert status == 2
    assert "1,000,000 nodes needs" in err
