"""Pictures of fields with vector nodes."""

import pytest
from matplotlib.figure import Figure

import sparsegmrf as sg


def test_a_diagram_has_one_vertex_for_each_node_and_a_map_asks_for_one_component():
    ax = sg.plot.graph(sg.Potentials(3, size=100).add_edges([0], [1, 2], 1.0).build(), ax=Figure().subplots())
    assert [text.get_text() for text in ax.texts] == ["0", "1", "2"]
    assert [edge.get_linestyle() for edge in ax.patches] == ["-", "-"]
    with pytest.raises(sg.InvalidInputError, match="by_node"):
        sg.plot.mean(sg.Potentials(3, size=2).build(), sg.models.Grid(3), ax=Figure().subplots())
