"""The factors of a stack of small matrices, and which of them can be trusted."""

import numpy as np

from ..._base.arrays import Floats, for_kernels
from ..diagnostics.decomposition import SAFE, fixed_noise
from .columns import Columns
from .kernels import WIDTH, factor_groups, invert_groups, solve_groups

# Entries of L and pairs, over all the matrices of one task. That is about a millisecond's work.
_STEPS_PER_TASK = 400_000


class Factors:
    """The factors of the symmetric matrices whose stored entries are the rows of `values`.

    `safe` says which pass the test of `Decomposition.probe`. The others' answers mean nothing, and whether those
    matrices are definite is for the ordinary solver to decide.
    """

    def __init__(self, columns: Columns, values: Floats) -> None:
        self._columns = columns
        count = len(values)
        n = len(columns.nodes)
        groups = -(-count // WIDTH)
        self._factors = _vectors(groups * len(columns.rows))
        self._pivots = np.empty((count, n))
        factor_groups(columns, for_kernels(values), self._factors, self._pivots)
        diagonal = values.take(columns.diagonal, axis=1)
        with np.errstate(all="ignore"):
            noise = np.sqrt(diagonal) * fixed_noise(n)
            trace = np.einsum("ij,ij->i", noise, self.solve(noise[:, :, None])[:, :, 0])
            self.safe = (trace < 1 / SAFE) & (self._pivots > SAFE * diagonal).all(axis=1)

    def logdet(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.log(self._pivots).sum(axis=1)

    def write_covariances(self, out: Floats) -> None:
        """Put each J⁻¹, at J's stored entries, into a row of a contiguous array."""
        invert_groups(self._columns, self._factors, _vectors(len(self._columns.rows)), out)

    def solve(self, b: Floats) -> Floats:
        """J⁻¹b for each matrix, where b has the shape (matrices, n, k)."""
        x = np.array(b, order="C")
        solve_groups(self._columns, self._factors, _vectors(len(self._columns.nodes)), x)
        return x


def task_spans(columns: Columns, count: int) -> list[slice]:
    """Cut a batch into whole groups for the threads."""
    steps = WIDTH * (len(columns.rows) + len(columns.targets))
    length = WIDTH * (_STEPS_PER_TASK // steps + 1)
    return [slice(start, start + length) for start in range(0, count, length)]


def _vectors(count: int) -> Floats:
    """Room for this many vectors, each of which is one cache line."""
    memory = np.empty((count + 1) * WIDTH)
    skipped = -memory.ctypes.data // 8 % WIDTH
    return memory[skipped : skipped + count * WIDTH]
