"""Let a new field share an earlier one's symbolic analysis."""

from typing import Any

import numpy as np

from .._base.labels import Labels
from .._base.matrix import Symmetric
from ..errors import InvalidInputError
from ..gmrf import GMRF
from ..gmrf.precision import Precision
from ..solvers import Solver


def precision_like(like: Any, labels: Labels) -> Precision:
    """The precision of the argument `like`, which must be a field over these nodes."""
    if not isinstance(like, GMRF):
        raise InvalidInputError(f"like must be a field that was built earlier, not a {type(like).__name__}.")
    theirs = like._precision.labels
    if type(theirs) is not type(labels) or theirs != labels:
        raise InvalidInputError(
            f"like must have the same nodes, of the same sizes, but its labels are {theirs!r} and these are "
            f"{labels!r}. Build without like."
        )
    return like._precision


def on_pattern(matrix: Symmetric, earlier: Precision) -> Symmetric:
    """J on the earlier field's pattern, which must hold its own."""
    pattern = earlier.matrix
    if pattern.has_pattern_of(matrix):
        return pattern.with_data(matrix.data)
    rows = matrix.rows()
    slots = pattern.find(rows, matrix.indices)
    if (slots < 0).any():
        k = np.argmax(slots < 0)
        labels = earlier.labels
        u, v = (labels.node_names.name(labels.node_of[entry]) for entry in (rows[k], matrix.indices[k]))
        raise InvalidInputError(
            f"The terms don't fit the pattern of like, in which nodes {u} and {v} aren't joined. Build without like, "
            "or keep room for that pair in the earlier field, by add_edges with a coupling of 0."
        )
    data = np.zeros(len(pattern.data))
    data[slots] = matrix.data
    return pattern.with_data(data)


def share_analysis(new: Precision, earlier: Precision, *, is_solver_given: bool) -> None:
    """Give a precision that is new, and on the earlier one's pattern, that one's solver and analysis."""
    if is_solver_given and not _is_same(new.solver, earlier.solver):
        raise InvalidInputError(
            "A field shares the solver of like together with its analysis, but solver differs from that one in its "
            "kind or its settings. Leave out solver, or like."
        )
    new.solver = earlier.solver
    new._analysis = earlier._analysis


def _is_same(first: Solver, second: Solver) -> bool:
    if type(first) is not type(second):
        return False
    settings = second._arguments()
    return all(np.array_equal(value, settings[name]) for name, value in first._arguments().items())
