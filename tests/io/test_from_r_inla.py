"""What docs/from-r.md says of our side, where it differs from R-INLA."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import sparsegmrf as sg


def structure(model):
    return model.field(precision=1.0).precision.toarray()


def test_first_id_sends_r_inlas_ids_to_their_regions(saved):
    path = saved("star.graph", "3\n0 2 1 2\n1 1 0\n2 1 0\n")
    model = sg.models.ICAR(sg.io.read_graph(path, first_id=1), scaled=False)
    assert_allclose(model.projector([1, 2]) @ structure(model).diagonal(), [2, 1])


def test_every_node_counts_equally_in_an_uneven_walks_scaling():
    variances = np.linalg.pinv(structure(sg.models.RandomWalk([0, 1, 2, 3, 20, 80])), rtol=1e-10).diagonal()
    assert_allclose(np.log(variances).mean(), 0, atol=1e-9)


def test_seasonal_and_lattice_are_not_scaled():
    assert_allclose(structure(sg.models.Seasonal(12, 4))[5, 5], 4)
    assert_allclose(structure(sg.models.Lattice((5, 5), order=2))[12, 12], 20)


def test_the_predictor_leaves_out_the_offset():
    data = pd.DataFrame({"y": [11.0, 22.0, 33.0], "known": [10.0, 20.0, 30.0]})
    assert_allclose(sg.fit("y ~ 1", data, offset="known").predictor["mean"], 2)
