"""Is J positive definite, and if not, why?"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from .._base.arrays import Floats
from ..solvers.definiteness import decide
from .subject import precision_of


@dataclass(frozen=True, eq=False)
class Definiteness:
    """The verdict of `definiteness`. `str` of it says what is wrong and what would mend it.

    It is true only if J is definite.

    Attributes
    ----------
    kind : {"definite", "semidefinite", "indefinite"}
        "semidefinite" means singular to working precision.
    witness : ndarray, shape (n,), or None
        A vector v, in node order, with vᵀJv < 0 (indefinite) or Jv ≈ 0 (semidefinite).
    nodes : list
        Where the witness isn't zero.
    """

    kind: str
    witness: Floats | None = field(repr=False)
    nodes: list[Hashable] = field(repr=False)
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text

    def __bool__(self) -> bool:
        return self.kind == "definite"


def definiteness(J: Any) -> Definiteness:
    """Tell whether a matrix or a field is definite, semidefinite or indefinite, whatever the nodes' units.

    Diagonal dominance settles the components where it holds, in a pass or two over J. The others are factored.
    The tolerances and the explanation are those of `NotPositiveDefiniteError`.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> p = sg.Potentials(list("abcd")).add_differences(["a", "c"], ["b", "d"]).add_nodes(["a"], precision=1)
    >>> verdict = sg.graph.definiteness(p.build())
    >>> verdict.kind, verdict.nodes, verdict.witness
    ('semidefinite', ['c', 'd'], array([0., 0., 1., 1.]))
    """
    precision = precision_of(J)
    means, error = decide(precision.matrix)
    if error is None:
        return Definiteness("definite", None, [], f"J is positive definite, as {means} shows.")
    error = precision.labelled(error)
    return Definiteness(error.kind, error.witness, error.nodes, str(error))


def is_positive_definite(J: Any) -> bool:
    """Whether `definiteness` finds a matrix or a field definite.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.graph.is_positive_definite([[1, -1], [-1, 1]])
    False
    """
    return decide(precision_of(J, names_nodes=False).matrix)[1] is None
