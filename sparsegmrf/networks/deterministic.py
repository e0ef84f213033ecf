"""The posterior of continuous nodes of which some have variance 0.

No small variance stands in for the 0. A system of up to 320 unknowns substitutes those nodes out. A larger one imposes
them as constraints on a sparse field, since substitution would make a running total dense.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from .._base.arrays import Floats, Integers, inner
from .._native.limits import DENSE_LIMIT
from ..gmrf import GMRF
from ..gmrf.observations import LOG_TWO_PI
from .compiled import CompiledNetwork
from .least_squares import Equations, Solutions, solve_equations
from .linear import MOST_NUMBERS_FOR_QR, Posteriors, System, from_root
from .nodes import ValueOf
from .redundancy import redundant_rows

# The numbers in the dense systems that are solved together.
_BATCH_NUMBERS = 2**20
# Eigenvalues of a correlation matrix below this are rounding.
_DEGENERATE = 1e-13


class _Split(NamedTuple):
    """One configuration, as A x − b ~ N(0, I) under the independent constraints C x = values."""

    A: sp.csr_array
    b: Floats
    C: sp.csr_array
    values: Floats
    log_constant: float  # −∞ if the evidence contradicts a node
    point_masses: int


def system_of(model: CompiledNetwork, nodes: Integers, evidence: Floats) -> System:
    return (DeterministicSystem if model.deterministic[nodes].any() else System)(model, nodes, evidence)


class DeterministicSystem(System):
    """A system in which some nodes have variance 0, in some configurations or in all."""

    def __init__(self, model: CompiledNetwork, nodes: Integers, evidence: Floats) -> None:
        super().__init__(model, nodes, evidence)
        size = len(self.unknowns)
        self._numbers = (len(nodes) + size) * (size + 1)
        self._is_dense = 0 < size <= DENSE_LIMIT and self._numbers <= MOST_NUMBERS_FOR_QR
        self._step = max(_BATCH_NUMBERS // self._numbers, 1) if self._is_dense else 1
        self._parents_first = np.argsort(model.rank[nodes])
        self._own = np.where(np.isnan(evidence[nodes]), np.searchsorted(self.unknowns, nodes), -1)

    def deviations(self, value_of: ValueOf, size: int, rng: np.random.Generator) -> Floats:
        equations = self._equations(value_of, 1, slice(0, 1))
        if self._is_dense:
            return self._by_substitution(*equations).root[0] @ rng.standard_normal((len(self.unknowns), size))
        split = self._split(*equations)
        if not split.C.shape[0]:
            return self._coloured(split.A, rng.standard_normal((len(self.unknowns), size)))
        return GMRF(split.A.T.tocsr() @ split.A).constrain(split.C).sample(size, rng).T

    def _solve_batch(self, value_of: ValueOf, count: int, batch: slice, asked: Integers, variances: bool) -> Posteriors:
        equations = self._equations(value_of, count, batch)
        if self._is_dense:
            solved = self._by_substitution(*equations)
            found = from_root(solved.log_evidence[:, 0], solved.mean[..., 0], solved.root, asked)
            return found._replace(point_masses=solved.point_masses)
        split = self._split(*equations)
        if split.C.shape[0]:
            found = _by_constraints(split, asked, variances)
        else:
            direct = self._by_cholesky(split.A, split.b, asked, variances, count > 1) if len(self.unknowns) else None
            found = direct or self._by_qr(split.A.toarray()[None], split.b[None], asked)
        return found._replace(log_evidence=found.log_evidence + split.log_constant, point_masses=split.point_masses)

    def _equations(self, value_of: ValueOf, count: int, batch: slice) -> tuple[Floats, Floats, Floats, Floats]:
        """For each configuration: the unknowns' coefficients, the targets, their magnitudes, and the variances."""
        data, intercept, variance = self._parameters(value_of, count, batch)
        targets = intercept - (self._known @ data.T).T
        magnitudes = np.abs(intercept) + (abs(self._known) @ np.abs(data.T)).T
        return data[:, self._free], targets, magnitudes, variance

    def _by_substitution(self, entries: Floats, targets: Floats, magnitudes: Floats, variance: Floats) -> Solutions:
        order = self._parents_first
        equations = Equations(
            self._dense(entries)[:, order],
            targets[:, order, None],
            magnitudes[:, order, None],
            variance[:, order],
            np.tile(self._own[order], (len(entries), 1)),
        )
        solved = solve_equations(equations)
        self.contradicted[order] |= solved.contradicted.any(axis=(0, 2))
        return solved

    def _split(self, entries: Floats, targets: Floats, magnitudes: Floats, variances: Floats) -> _Split:
        noisy = variances[0] > 0
        variance = np.where(noisy, variances[0], 1.0)
        weights = noisy / np.sqrt(variance)
        rows = self._parents_first[~noisy[self._parents_first]]
        C = self._matrix(entries[0])[rows]
        C.eliminate_zeros()
        ordered = C[:, np.argsort(self._model.rank[self.unknowns])].sorted_indices()
        redundant, contradicted = redundant_rows(ordered, targets[0, rows], magnitudes[0, rows])
        self.contradicted[rows] |= contradicted
        point_masses = int(redundant.sum())
        densities = len(self._nodes) - len(self.unknowns) - point_masses
        constant = -np.inf if contradicted.any() else -0.5 * (np.log(variance).sum() + densities * LOG_TWO_PI)
        A = self._matrix(entries[0] * weights[self._rows])
        kept = np.flatnonzero(~redundant)
        return _Split(A, weights * targets[0], C[kept], targets[0, rows[kept]], constant, point_masses)


def _by_constraints(split: _Split, asked: Integers, variances: bool) -> Posteriors:
    """Solve one configuration on the sparse engine. The log evidence still lacks `log_constant`."""
    field = GMRF(split.A.T.tocsr() @ split.A, split.A.T @ split.b).constrain(split.C, split.values)
    mean = field.mean()
    variance = field.var() if variances else np.zeros(field.n)
    residual = split.A @ mean - split.b
    # The field's determinant is for lengths within the subspace, and the constraints' own turns those into values.
    log_evidence: Any = -0.5 * (inner(residual, residual) + field.logdet() + _gram_logdet(split.C))
    gains = np.zeros((field.n, len(asked)))
    if len(asked):
        columns = field._precision.covariance_columns(asked)
        own = columns[asked].diagonal()
        std = np.sqrt(np.where(own > 0, own, np.inf))
        values, vectors = np.linalg.eigh(columns[asked] / np.outer(std, std))
        gains = columns / std @ vectors / np.sqrt(np.where(values > _DEGENERATE, values, np.inf))
    unexplained = np.maximum(variance - np.square(gains).sum(axis=1), 0.0)
    unexplained[asked] = 0.0
    return Posteriors(log_evidence, mean, variance, gains, unexplained)


def _gram_logdet(C: sp.csr_array) -> float:
    """ln det CCᵀ, from the saddle-point matrix, since CCᵀ is dense where many constraints share a node."""
    lengths = np.sqrt(C.multiply(C).sum(axis=1))
    rows = sp.diags_array(1 / lengths) @ C
    saddle = sp.block_array([[sp.eye_array(C.shape[1]), rows.T], [rows, None]], format="csc")
    pivots = splu(saddle, diag_pivot_thresh=0.01).U.diagonal()
    return float(np.log(np.abs(pivots)).sum() + 2 * np.log(lengths).sum())
