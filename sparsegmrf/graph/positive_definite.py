"""Whether J is positive definite, with a witness and an explanation if it is not."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from .._base.arrays import Floats
from ..solvers.definiteness import decide
from .precision import MatrixOrField, precision_of


@dataclass(frozen=True, eq=False)
class Definiteness:
    """The answer of `definiteness`.

    It is true only if J is definite. `str` of it says what is wrong and what would mend it.

    Attributes
    ----------
    kind : {"definite", "semidefinite", "indefinite"}
        "semidefinite" means singular to working precision.
    witness : ndarray, shape (n,), or None
        A vector v, in node order, with vᵀJv < 0 (indefinite) or Jv ≈ 0 (semidefinite).
    nodes : list
        The nodes where the witness isn't zero. For vector nodes, they are the entries (node, k).
    """

    kind: str
    witness: Floats | None = field(repr=False)
    nodes: list[Hashable] = field(repr=False)
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text

    def __bool__(self) -> bool:
        return self.kind == "definite"


def definiteness(J: MatrixOrField) -> Definiteness:
    """Tell whether a matrix or a field is definite, semidefinite or indefinite, whatever the nodes' units.

    Diagonal dominance settles the components where it holds, in a pass or two over J. The others are factored.
    The explanation is that of `NotPositiveDefiniteError`.

    Parameters
    ----------
    J : GMRF, sparse matrix or array_like
        A field, whose nodes are its labels, or a symmetric matrix, whose nodes are its positions.

    Returns
    -------
    Definiteness
        The kind, and unless J is definite, a witness with its nodes and an explanation.

    Notes
    -----
    Fields and factors draw the line by the same rules. Let Ĵ be J scaled to a unit diagonal, and ε be 2.2e-16.

    - J is "indefinite" if Ĵ has an eigenvalue below −1e-12.
    - Otherwise it is "semidefinite" if a pivot isn't positive, or if some v has vᵀJv ≤ 8ε · |v|ᵀ|J||v|.
    - A definite J gives its queries an `IllConditionedWarning` if their estimated relative error exceeds 1e-4. The
      estimate is ε over Ĵ's least eigenvalue, and once the variances are known, ε Σᵢ JᵢᵢΣᵢᵢ.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> p = sg.Potentials(list("abcd")).add_differences(["a", "c"], ["b", "d"]).add_nodes(["a"], precision=1)
    >>> result = sg.graph.definiteness(p.build())
    >>> result.kind, result.nodes, result.witness
    ('semidefinite', ['c', 'd'], array([0., 0., 1., 1.]))
    """
    precision = precision_of(J)
    method, error = decide(precision.matrix)
    if error is None:
        return Definiteness("definite", None, [], f"J is positive definite, as {method} shows.")
    error = precision.labelled(error)
    return Definiteness(error.kind, error.witness, error.nodes, str(error))


def is_positive_definite(J: MatrixOrField) -> bool:
    """Whether `definiteness` finds a matrix or a field definite.

    Parameters
    ----------
    J : GMRF, sparse matrix or array_like
        A field, whose nodes are its labels, or a symmetric matrix, whose nodes are its positions.

    Returns
    -------
    bool
        False if J is indefinite, or singular to working precision.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.graph.is_positive_definite([[1, -1], [-1, 1]])
    False
    """
    return decide(precision_of(J, names_nodes=False).matrix)[1] is None
