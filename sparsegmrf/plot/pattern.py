"""The pattern of J beside that of its Cholesky factor."""

from typing import TYPE_CHECKING

import numpy as np

from .._base.arrays import Integers
from .._base.matrix import MatrixLike, Symmetric, as_symmetric
from .._native.jit import kernel
from ..errors import InvalidInputError
from ..gmrf import GMRF
from ..solvers import analyze
from ..solvers.ordering.select import Ordering
from .canvas import axes, matplotlib

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Fewer than a panel of a default figure has pixels, so that no thin line is lost on the screen.
_MOST_BINS = 250
# The space between the panels, as a share of the width of one.
_GAP = 0.08


def sparsity(J: GMRF | MatrixLike, *, ax: "Axes | None" = None, ordering: Ordering = "auto") -> "Axes":
    """Draw the stored entries of J, and beside them those of L, where `J[p][:, p]` = L Lᵀ.

    Above 250 nodes a pixel stands for a block, and is darker the more entries that holds. Nothing is factored, so J
    may be singular. It costs the ordering, and one step but no memory for each entry of L.

    Parameters
    ----------
    J : GMRF, sparse matrix or array_like
        A symmetric matrix, or a field whose precision matrix is drawn.
    ax : matplotlib.axes.Axes, optional
        The axes, which get both panels. The default is a new figure's.
    ordering : str or a permutation
        The fill-reducing ordering p, as for `sparsegmrf.solvers.analyze`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> from matplotlib.figure import Figure
    >>> ax = sg.plot.sparsity([[3, 1, 1], [1, 3, 0], [1, 0, 3]], ordering="natural", ax=Figure().subplots())
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['J: 7 entries', 'L: 6 entries (natural)']
    """
    colors = matplotlib("colors")
    matrix = as_symmetric(J.precision if isinstance(J, GMRF) else J)
    if not (n := matrix.n):
        raise InvalidInputError("J has no nodes to draw.")
    analysis = analyze(matrix, ordering)
    bins = min(n, _MOST_BINS)
    bin_of = np.arange(n) * bins // n
    in_J = np.bincount(bin_of[matrix.rows()] * bins + bin_of[matrix.indices], minlength=bins**2).reshape(bins, bins)
    in_L = factor_counts(matrix.principal(analysis.permutation), bin_of)

    ax = axes(ax)
    shades = colors.LinearSegmentedColormap.from_list("entries", ["#9db8d9", "#08204a"])
    most = max(in_J.max(), in_L.max())
    scale = colors.LogNorm(1 if bins < n else 0.5, max(most, 1))
    starts = 0.0, (1 + _GAP) * n
    for counts, start in zip((in_J, in_L), starts, strict=True):
        ax.imshow(np.ma.masked_equal(counts, 0), shades, scale, origin="upper", extent=(start, start + n, n, 0))
        ax.add_patch(matplotlib("patches").Rectangle((start, 0), n, n, fill=False, color="0.6", clip_on=False))
    names = f"J: {len(matrix.data):,} entries", f"L: {analysis.nnz:,} entries ({analysis.ordering})"
    ax.set_xticks([start + n / 2 for start in starts], names)
    ax.set(xlim=(0, starts[1] + n), ylim=(n, 0), yticks=[], ylabel=f"{n:,} nodes", frame_on=False)
    ax.tick_params(length=0)
    return ax


def factor_counts(matrix: Symmetric, bin_of: Integers) -> Integers:
    """The number of L's entries in each pair of bins, for the matrix in its own order."""
    counts = np.zeros((bin_of[-1] + 1, bin_of[-1] + 1), np.int64)
    _count_factor(matrix.indptr, matrix.indices, bin_of, np.full(matrix.n, -1), np.full(matrix.n, -1), counts)
    return counts


@kernel
def _count_factor(
    start: Integers, columns: Integers, bin_of: Integers, parent: Integers, marks: Integers, counts: Integers
) -> None:
    """Row i of L is the union of the paths from J's entries in that row up the elimination tree to i."""
    for row in range(len(bin_of)):
        marks[row] = row
        counts[bin_of[row], bin_of[row]] += 1
        for entry in range(start[row], start[row + 1]):
            column = columns[entry]
            while column < row and marks[column] != row:
                marks[column] = row
                counts[bin_of[row], bin_of[column]] += 1
                if parent[column] < 0:
                    parent[column] = row
                column = parent[column]
