"""The posterior of some continuous nodes, for each configuration of the discrete nodes that switch them.

Each Gaussian node is one row of a regression, (own − weights · inputs − intercept) / σ ~ N(0, 1). With the
observed values moved to the right that reads A x − b ~ N(0, I), so J = AᵀA and h = Aᵀb.

The configurations share one analysis. A badly conditioned system of up to about 4,000 nodes is solved by dense QR,
which loses half as many digits. A larger one warns or raises as a field does.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._base.arrays import EPSILON, Floats, Integers, inner, ranges
from .._base.labels import describe
from .._base.matrix import Symmetric, as_symmetric
from .._native.limits import DENSE_LIMIT
from .._native.symmetry import embedded
from .._runtime.accuracy import warn_if_inaccurate
from .._runtime.memory import require_memory
from ..errors import NotPositiveDefiniteError
from ..gmrf.observations import LOG_TWO_PI
from ..solvers.dense import DenseDecomposition
from ..solvers.diagnostics.dominance import is_safely_dominant
from ..solvers.diagnostics.witness import decompose_definite
from ..solvers.supernodal.decomposition import Supernodal
from ..solvers.supernodal.factor import Analysis
from .compiled import CompiledNetwork
from .least_squares import solve_whitened
from .nodes import Gaussian, ValueOf

# Up to these sizes all configurations are solved at once, by dense QR: unknowns, and numbers in one A.
_DENSE_UNKNOWNS = 32
_DENSE_NUMBERS = 2**14
# Forming AᵀA squares the condition number. Past this estimate of the error, QR takes over if A is small enough.
CHOLESKY_ERROR = 1e-9
MOST_NUMBERS_FOR_QR = 2**24


class Posteriors(NamedTuple):
    """The Gaussian posteriors of a system's unknowns. Each array's first axis runs over the configurations."""

    log_evidence: Floats
    mean: Floats
    variance: Floats
    gains: Floats  # each unknown's covariance with a standard normal vector that determines the asked ones
    unexplained: Floats  # each unknown's variance given that vector
    point_masses: Any = 0  # how many observed nodes the earlier ones determine


def from_root(log_evidence: Floats, mean: Floats, root: Floats, asked: Integers) -> Posteriors:
    """The posteriors whose covariances are root @ root.T."""
    directions = np.linalg.qr(root[:, asked].mT)[0]
    gains = root @ directions
    variance = np.square(root).sum(axis=2)
    # A difference of variances would swamp what is left of a node that a link pins down.
    unexplained = np.square(root - gains @ directions.mT).sum(axis=2) if len(asked) else variance
    unexplained[:, asked] = 0.0
    return Posteriors(log_evidence, mean, variance, gains, unexplained)


class System:
    """The least-squares system of some Gaussian nodes, with a row for each.

    The nodes without evidence are the unknowns. They must include every input of these nodes that has no evidence.
    """

    def __init__(self, model: CompiledNetwork, nodes: Integers, evidence: Floats) -> None:
        self._model = model
        self._nodes = nodes
        # One analysis and one factor serve all configurations.
        self._engine: tuple[Symmetric, Supernodal | DenseDecomposition] | None = None
        self.unknowns = nodes[np.isnan(evidence[nodes])]
        B = model.B
        own = np.arange(len(nodes))
        lengths = B.indptr[nodes + 1] - B.indptr[nodes]
        entries = ranges(B.indptr[nodes], lengths)
        self._starts = np.cumsum(lengths) - lengths
        self._data = np.append(-B.data[entries], np.ones(len(nodes)))
        rows = np.append(np.repeat(own, lengths), own)
        columns = np.append(B.indices[entries], nodes)
        values = evidence[columns]
        self._free = np.isnan(values)
        self._rows = rows[self._free]
        self._columns = np.searchsorted(self.unknowns, columns[self._free])
        given = np.flatnonzero(~self._free)
        self._known = sp.csr_array((values[given], (rows[given], given)), shape=(len(nodes), len(values)))
        self._switched = [(int(row), model.special[nodes[row]]) for row in np.flatnonzero(~model.linear[nodes])]
        size = len(self.unknowns)
        self._is_dense = (size <= _DENSE_UNKNOWNS and size * len(nodes) <= _DENSE_NUMBERS) or size == 0
        self._step = 256 if self._is_dense else 1
        # The deterministic nodes that the evidence contradicts, in any configuration that was solved.
        self.contradicted = np.zeros(len(nodes), bool)

    def regression(self) -> tuple[sp.csr_array, Floats]:
        """A and b, for a system in which no node has a discrete parent."""
        values, b, _ = self._entries(lambda position: 0, 1, slice(0, 1))
        return self._matrix(values[0]), b[0]

    def solve(self, value_of: ValueOf, count: int, asked: Integers, variances: bool) -> Posteriors:
        """Solve the `count` configurations that `value_of` lists. `asked` are positions among the unknowns."""
        size = len(self.unknowns)
        what = f"A mixture of {count:,} fields of {size:,} nodes"
        require_memory(8 * count * size * (3 + len(asked)), what, 'Ask for fewer nodes, or use method="sampling".')
        shapes = (count,), (count, size), (count, size), (count, size, len(asked)), (count, size), (count,)
        result = Posteriors(*(np.zeros(shape) for shape in shapes))
        for start in range(0, count, self._step):
            batch = slice(start, min(start + self._step, count))
            for whole, part in zip(result, self._solve_batch(value_of, count, batch, asked, variances), strict=True):
                whole[batch] = part
        return result

    def deviations(self, value_of: ValueOf, size: int, rng: np.random.Generator) -> Floats:
        """Draws of the unknowns less their mean, in the one configuration that `value_of` gives, a column for each."""
        values = self._entries(value_of, 1, slice(0, 1))[0]
        return self._coloured(self._matrix(values[0]), rng.standard_normal((len(self.unknowns), size)))

    def _coloured(self, A: sp.csr_array, noise: Floats) -> Floats:
        b = np.zeros(A.shape[0])
        if self._is_dense or not self._by_cholesky(A, b, np.empty(0, np.int64), True, bool(self._switched)):
            return solve_whitened(A.toarray()[None], b[None, :, None])[2][0] @ noise
        assert self._engine is not None
        return self._engine[1].apply(noise, lower=False)

    def _solve_batch(self, value_of: ValueOf, count: int, batch: slice, asked: Integers, variances: bool) -> Posteriors:
        values, b, log_variances = self._entries(value_of, count, batch)
        found = None
        if not self._is_dense:
            found = self._by_cholesky(self._matrix(values[0]), b[0], asked, variances, count > 1)
        found = found or self._by_qr(self._dense(values), b, asked)
        constant = 0.5 * (log_variances + (len(self._nodes) - len(self.unknowns)) * LOG_TWO_PI)
        return found._replace(log_evidence=found.log_evidence - constant)

    @staticmethod
    def _by_qr(A: Floats, b: Floats, asked: Integers) -> Posteriors:
        """Solve several configurations by dense QR. The log evidence still lacks the noise's normalising constants."""
        logs, mean, root = solve_whitened(A, b[..., None])
        return from_root(logs[:, 0], mean[..., 0], root, asked)

    def _by_cholesky(self, A: sp.csr_array, b: Floats, asked: Integers, variances: bool, shared: bool) -> Any:
        """Solve one configuration as `_by_qr` does, but by Cholesky. Returns None if it needs QR's accuracy."""
        matrix = as_symmetric(A.T.tocsr() @ A)
        small = A.shape[0] * A.shape[1] <= MOST_NUMBERS_FOR_QR
        is_dense = matrix.n <= DENSE_LIMIT
        if self._engine is None:
            ones = self._matrix(np.ones(len(self._rows))) if shared else None
            pattern = matrix if ones is None else as_symmetric(ones.T.tocsr() @ ones)
            self._engine = pattern, DenseDecomposition(pattern) if is_dense else Analysis(pattern)._allocate_fronts()
        matrix = embedded(matrix, self._engine[0])
        factor = self._engine[1]
        try:
            error = decompose_definite(matrix, factor, lambda J: not is_dense and is_safely_dominant(J))
        except NotPositiveDefiniteError as failure:
            if small:
                return None
            nodes = self._model.labels.at(self.unknowns[failure.witness != 0])
            message = (
                f"The network is too ill-conditioned for a field of its size: {describe(nodes)} vary by many "
                'powers of ten more than their own noise. Ask for fewer nodes, or use method="sampling".'
            )
            witness = np.bincount(self.unknowns, failure.witness, self._model.n)
            raise NotPositiveDefiniteError(message, failure.kind, witness, nodes) from None
        variance = factor.variances() if variances else np.zeros(matrix.n)
        error = max(error, EPSILON * inner(matrix.diagonal(), variance))
        if small and error > CHOLESKY_ERROR:
            return None
        warn_if_inaccurate(error)
        mean = factor.apply(A.T @ b)
        units = np.equal.outer(np.arange(matrix.n), asked).astype(float)
        gains = factor.apply(np.linalg.qr(factor.apply(units, upper=False))[0], lower=False)
        residual = A @ mean - b
        unexplained = np.maximum(variance - np.square(gains).sum(axis=1), 0.0)
        unexplained[asked] = 0.0
        log_evidence = -0.5 * inner(residual, residual) - np.log(factor.pivots()).sum()
        return Posteriors(log_evidence, mean, variance, gains, unexplained)

    def _entries(self, value_of: ValueOf, count: int, batch: slice) -> tuple[Floats, Floats, Floats]:
        """A's entries, b, and the sum of the logarithms of the noise variances."""
        data, intercept, variance = self._parameters(value_of, count, batch)
        std = np.sqrt(variance)
        b = (intercept - (self._known @ data.T).T) / std
        return data[:, self._free] / std[:, self._rows], b, np.log(variance).sum(axis=1)

    def _parameters(self, value_of: ValueOf, count: int, batch: slice) -> tuple[Floats, Floats, Floats]:
        """For each configuration, the entries of I − B, the intercepts and the variances."""
        own = self._data, self._model.intercept[self._nodes], self._model.variance[self._nodes]
        data, intercept, variance = (np.tile(array, (batch.stop - batch.start, 1)) for array in own)
        for row, node in self._switched:
            assert isinstance(node, Gaussian)
            case = np.broadcast_to(node.case(value_of), count)[batch]
            data[:, self._starts[row] : self._starts[row] + len(node.inputs)] = -node.weights[case, 0]
            intercept[:, row] = node.intercept[case, 0]
            variance[:, row] = node.variance[case]
        return data, intercept, variance

    def _dense(self, values: Floats) -> Floats:
        A = np.zeros((len(values), len(self._nodes), len(self.unknowns)))
        A[:, self._rows, self._columns] = values
        return A

    def _matrix(self, values: Floats) -> sp.csr_array:
        places = self._rows.astype(np.int32), self._columns.astype(np.int32)
        return sp.csr_array((values, places), shape=(len(self._nodes), len(self.unknowns)))
