"""What J means: whether it is definite, and the Markov structure in its zeros.

Each function takes a matrix, whose nodes are its positions, or a field, whose nodes are its labels. In the Markov
graph, a vector node is one vertex. A DataFrame counts as a matrix, so a function that takes or gives nodes warns that
it ignores the table's names. To keep them, pass ``GMRF(table, labels=table.index)``.
"""

from .correlation import marginally_independent, partial_correlations, walk_radius
from .positive_definite import Definiteness, definiteness, is_positive_definite
from .separation import separated
from .structure import components, markov_blanket, markov_graph

__all__ = [
    "Definiteness",
    "components",
    "definiteness",
    "is_positive_definite",
    "marginally_independent",
    "markov_blanket",
    "markov_graph",
    "partial_correlations",
    "separated",
    "walk_radius",
]
