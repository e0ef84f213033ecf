"""Two real pose graphs against GTSAM's answers, and against elimination in 50 digits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparsegmrf as sg
from tests.reference import reference_case


def check(found, expected, tolerance):
    assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.reference
@pytest.mark.parametrize(("name", "logdet_tolerance"), [("intel_pose_graph", 1e-6), ("mit_pose_graph", 1e-3)])
def test_a_pose_graphs_mean_and_covariances(name, logdet_tolerance):
    folder, expected = reference_case(name)
    with np.load(folder / "factors.npz") as file, np.load(folder / "expected.npz") as answers:
        u, v, Hu, Hv, z, W = (file[key] for key in ("u", "v", "Hu", "Hv", "z", "W"))
        start = file["prior_mean"]
        P = file["prior_precision"]
        their_mean = answers["mean"]
        their_blocks = answers["covariance"]
    terms = sg.Potentials(expected["poses"], size=3).add_nodes([0], precision=P, potential=P @ start)
    field = terms.add_factors([u, v], [Hu, Hv], z, precision=W).build()
    tolerance = expected["tolerance"]

    mean = field.by_node(field.mean())
    check(mean, their_mean, tolerance)
    errors = np.abs(field.cov_blocks() - their_blocks).max(axis=(1, 2))
    assert (errors <= tolerance * np.abs(their_blocks).max(axis=(1, 2))).all()
    joint = field.cov_blocks([record["poses"] for record in expected["joint"]])
    for block, record in zip(joint, expected["joint"], strict=True):
        check(block, record["covariance"], tolerance)
        check(field.cov(record["poses"]), record["covariance"], tolerance)
    r = np.einsum("eij,ej->ei", Hu, mean[u]) + np.einsum("eij,ej->ei", Hv, mean[v]) - z
    chi2 = (mean[0] - start) @ P @ (mean[0] - start) + np.einsum("ei,eij,ej->", r, W, r)
    assert chi2 == pytest.approx(expected["chi2"], rel=1e-6)
    assert field.logdet() == pytest.approx(expected["log_det_precision"], abs=logdet_tolerance)
