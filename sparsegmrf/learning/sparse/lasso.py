"""The graphical lasso, as users call it."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd

from ..._base.arrays import Floats
from ..._runtime.accuracy import collect_accuracy_warnings
from ..._runtime.blas_threads import single_threaded_blas
from ..._tables.guard import using_pandas
from ..._tables.table import Frame
from ...errors import InvalidInputError
from ...gmrf import GMRF
from .columns import read_columns
from .ebic import best_of, try_penalties
from .penalised import solve_penalised

_TOL_PER_NODE = 1e-8


@dataclass(frozen=True, eq=False, repr=False)
class GraphicalLassoResult:
    """What `graphical_lasso` found.

    Attributes
    ----------
    field : GMRF
        The estimate, labelled by the columns, in the data's own units and with their means.
    penalty : float
        The penalty that was given or chosen.
    objective : float
        The value of −ln det J + tr(SJ) + penalty · Σ |Jᵢⱼ|, for the standardised columns.
    gap : float or None
        The duality gap, which bounds how far `objective` is above its minimum. It is None if more than 4,096
        connected nodes were solved without a dense matrix. The optimality conditions then show that it is within `tol`.
    edges : int
        The number of pairs with Jᵢⱼ ≠ 0.
    path : pandas.DataFrame or None
        Under "ebic", the columns "penalty", "edges" and "ebic" for each penalty tried, from the largest down. A graph
        on which the likelihood has no maximum scores infinity.
    """

    field: GMRF
    penalty: float
    objective: float
    gap: float | None
    edges: int
    path: pd.DataFrame | None

    def __repr__(self) -> str:
        return f"GraphicalLassoResult({self.field.n} nodes, {self.edges} edges, penalty={self.penalty:.3g})"


def graphical_lasso(
    frame: Frame | Floats, penalty: float | Literal["ebic"] = "ebic", tol: float | None = None, *, gamma: float = 0.5
) -> GraphicalLassoResult:
    """Estimate a sparse precision matrix, and so a Markov graph, from independent rows of data.

    For the columns' correlation matrix S, it minimises −ln det J + tr(SJ) + penalty · Σ |Jᵢⱼ| over positive definite J.
    The sum leaves out the diagonal, and counts each pair twice. The penalty shrinks the entries that it keeps, and
    `fit_precision` on the graph undoes that.

    Reading S costs O(np²) for n rows and p columns. Each connected component then takes some dozens of sparse
    factorisations and a few solves for each node, or O(p³) if its factor fills in. No dense matrix is formed for more
    than 8,000 nodes, unless the penalty is 0.

    Parameters
    ----------
    frame : DataFrame, mapping of columns or ndarray, shape (n, p)
        A row for each case, and a column of numbers for each node. There may be fewer rows than columns.
    penalty : float or "ebic", default "ebic"
        A number from 0 up, on the scale of a correlation. "ebic" tries a path of penalties, and takes the one whose
        graph has the least −2ℓ + edges · (ln n + 4 · gamma · ln p), for the greatest log likelihood ℓ on that graph.
    tol : float, optional
        The largest duality gap to accept. The default is 10⁻⁸ p.
    gamma : float, default 0.5
        The weight in the extended BIC. More gives fewer edges, and 0 gives the ordinary BIC.

    Returns
    -------
    GraphicalLassoResult
        The `field`, with the `penalty`, the `objective` and the `gap`.

    Raises
    ------
    InvalidInputError
        If a column is constant, duplicates another, or has a value that is missing or no finite number, if the table
        is a symmetric matrix, if the penalty is 0 and S is singular, or if "ebic" can score no graph with edges.
    ConvergenceError
        If the gap can't be brought down to `tol`.

    Warns
    -----
    ConvergenceWarning
        If nearly collinear columns leave some scores of "ebic" as upper bounds.

    Notes
    -----
    The duality gap is objective − ln det(S + U) − p, where U is J⁻¹ − S clipped to ±penalty, with a zero diagonal.

    The path of "ebic", which is Foygel and Drton's extended BIC, starts at the largest correlation and falls by 15% a
    step. It ends once the score is above its best and the penalty is below the correlation that would pay for a lone
    edge. Otherwise it ends at a hundredth of its start, or at that correlation if it is lower. Four more penalties are
    then tried near the best. A graph whose score is infinite, or only an upper bound, ends the path too. If that leaves
    only the empty graph, penalties nearer the start are tried.

    The pairs with |Sᵢⱼ| above the penalty split the nodes into components, which are solved apart. One whose Cholesky
    factor stays sparse, or that has over 8,000 nodes, gets Newton's method, which forms no dense matrix above 4,096
    nodes. One whose factor fills in gets coordinate descent on four dense matrices, and Newton's method if that is
    slow. Components of up to 320 nodes use dense algebra, and compile nothing unless their correlations are so strong
    beside the penalty that they need coordinate descent. Up to 8,000 nodes, it also takes over if Newton stalls.

    Examples
    --------
    >>> import numpy as np, sparsegmrf as sg
    >>> a, b, c = np.random.default_rng(0).standard_normal((3, 500)).cumsum(axis=0)
    >>> result = sg.learning.graphical_lasso({"a": a, "b": b, "c": c})
    >>> list(sg.graph.markov_graph(result.field).edges)
    [('a', 'b'), ('b', 'c')]
    """
    is_chosen = isinstance(penalty, str) and penalty == "ebic"
    if not is_chosen and not _is_size(penalty):
        raise InvalidInputError(f'penalty must be "ebic" or a finite number that is not negative, not {penalty!r}.')
    if tol is not None and not (_is_size(tol) and tol > 0):
        raise InvalidInputError(f"tol must be a finite positive number or None, not {tol!r}.")
    if not _is_size(gamma):
        raise InvalidInputError(f"gamma must be a finite number that is not negative, not {gamma!r}.")
    columns = read_columns(frame)
    n = len(columns.labels)
    tol = _TOL_PER_NODE * n if tol is None else float(tol)
    path = None
    with single_threaded_blas(), collect_accuracy_warnings():
        columns.correlations.keep_if_small()
        if is_chosen:
            trials = try_penalties(columns, tol, float(gamma))
            best = best_of(trials)
            penalty = best.penalty
            solution = best.solution
            with using_pandas():
                path = pd.DataFrame([trial[:3] for trial in trials], columns=["penalty", "edges", "ebic"])
        else:
            solution = solve_penalised(columns, float(penalty), tol)
    edges = (solution.J.nnz - n) // 2
    return GraphicalLassoResult(
        columns.field(solution.J), float(penalty), solution.objective, solution.gap, edges, path
    )


def _is_size(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < np.inf
