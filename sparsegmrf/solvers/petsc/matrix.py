"""A symmetric matrix whose rows are spread over the ranks. Every method is collective."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ..._base.arrays import Floats
from ..._base.matrix import ASYMMETRY_TOLERANCE
from ...errors import InvalidInputError, NotPositiveDefiniteError
from ..definiteness import PROBE_STEPS
from ..diagnostics.decomposition import SAFE
from ..diagnostics.witness import INDEFINITE, SINGULAR
from ..iterative.functions import Scaled
from ..lanczos import lowest_direction
from .ranks import dot, libraries, together


class DistributedMatrix:
    """`rows` are canonical, and follow those of the rank before."""

    def __init__(self, rows: sp.csr_array, comm: Any) -> None:
        self.rows = rows
        self.comm = comm
        self.dot = partial(dot, comm)
        self.mat = self.shared(rows)
        self.first = int(self.mat.getOwnershipRange()[0])
        self.diagonal = rows.diagonal(self.first)

    def shared(self, rows: sp.csr_array) -> Any:
        """A PETSc matrix on the same columns."""
        petsc = libraries()[0]
        arrays = (
            rows.indptr.astype(petsc.IntType),
            rows.indices.astype(petsc.IntType),
            rows.data.astype(petsc.ScalarType),
        )
        sizes = (rows.shape[0], None), (self.rows.shape[0], rows.shape[1])
        return petsc.Mat().createAIJ(sizes, csr=arrays, comm=self.comm)

    def vector(self, values: Floats) -> Any:
        """It shares the array's memory."""
        return libraries()[0].Vec().createWithArray(values, (len(values), None), comm=self.comm)

    def apply(self, operation: Any, x: Floats) -> Floats:
        """Call a PETSc method that writes to its second vector, for x of shape (m,) or (m, k)."""
        if x.ndim == 2:
            return np.array([self.apply(operation, column) for column in x.T]).reshape(x.shape[1], len(self.diagonal)).T
        result = np.zeros(len(self.diagonal))
        given = self.vector(np.array(x))
        found = self.vector(result)
        operation(given, found)
        # Left to the garbage collector, they would wait for a time at which all ranks agree.
        given.destroy()
        found.destroy()
        return result

    def __matmul__(self, x: Floats) -> Floats:
        return self.apply(self.mat.mult, x)

    @property
    def lengths(self) -> Floats:
        return np.diff(self.rows.indptr).astype(np.float64)

    def residual_and_coupling(self, x: Floats, b: Floats) -> tuple[Floats, Floats]:
        return b - self @ x, self.apply(self._couplings.mult, np.abs(x))

    @cached_property
    def _couplings(self) -> Any:
        """|J| with zeros on its diagonal."""
        sizes = abs(self.rows)
        own = np.repeat(np.arange(len(self.diagonal)) + self.first, np.diff(sizes.indptr))
        sizes.data[sizes.indices == own] = 0.0
        return self.shared(sizes)

    def largest(self, value: float) -> float:
        return max(self.comm.allgather(float(value)))

    def everywhere(self, holds: Any) -> bool:
        return all(self.comm.allgather(bool(holds)))

    def symmetric(self) -> "DistributedMatrix":
        """This, or its average with its transpose where they differ by rounding. Any more is an error."""
        transposed = self.mat.transpose(libraries()[0].Mat())
        mirror = sp.csr_array(transposed.getValuesCSR()[::-1], shape=self.rows.shape)
        transposed.destroy()
        gap = (self.rows - mirror).tocoo()
        with together(self.comm):
            if (wrong := np.abs(gap.data) > ASYMMETRY_TOLERANCE * np.abs(self.diagonal[gap.row])).any():
                # One end's diagonal may be far smaller than the entry itself.
                i = gap.row[wrong]
                j = gap.col[wrong]
                ours = self.rows[i, j]
                theirs = mirror[i, j]
                for k in np.flatnonzero(np.abs(ours - theirs) > ASYMMETRY_TOLERANCE * np.abs(ours))[:1]:
                    row = i[k] + self.first
                    raise InvalidInputError(
                        f"J must be symmetric, but J[{row}, {j[k]}] is {ours[k]} and J[{j[k]}, {row}] is {theirs[k]}."
                    )
        return self if self.everywhere(not gap.nnz) else DistributedMatrix(0.5 * self.rows + 0.5 * mirror, self.comm)

    def scaled(self, most_steps: int) -> Scaled:
        return Scaled(self, np.sqrt(self.diagonal), most_steps, self.dot)

    def noise(self) -> Floats:
        return np.random.default_rng([0, self.first]).standard_normal(len(self.diagonal))

    def probe(self) -> bool:
        """Raise if J is plainly not definite. Returns whether dominance proves that it is."""
        if not self.everywhere((self.diagonal >= 0).all()):
            # One node is enough, and the couplings among several could outweigh them.
            raise self._error("indefinite", self._first_of(self.diagonal < 0))
        if not self.everywhere((self.diagonal > 0).all()):
            self._refuse_zero_diagonal()
        if self.everywhere((abs(self.rows) @ np.ones(self.rows.shape[1]) < (2 - SAFE) * self.diagonal).all()):
            return True
        self.require_definite_along(np.ones(len(self.diagonal)))
        self.search(self.noise(), PROBE_STEPS)
        return False

    def _first_of(self, chosen: NDArray[np.bool_]) -> Floats:
        """The unit vector of the first chosen node on any rank."""
        nodes = self.first + np.arange(len(chosen))
        return 1.0 * (nodes == min(self.comm.allgather(nodes[chosen].min(initial=self.rows.shape[1]))))

    def _refuse_zero_diagonal(self) -> None:
        coupled = (self.diagonal == 0) & (abs(self.rows).sum(axis=1) > 0)
        if self.everywhere(not coupled.any()):
            raise self._error("semidefinite", 1.0 * (self.diagonal == 0))
        # Moving such a node costs nothing, so a small move of its neighbours against it makes the energy negative.
        node = self._first_of(coupled)
        pull = self @ node
        pull /= self.largest(np.abs(pull).max(initial=0))
        gain = self.dot(pull, self @ node)
        raise self._error("indefinite", node - pull * gain / max(self.dot(pull, self @ pull), gain))

    def search(self, start: Floats, steps: int) -> None:
        scaled = self.scaled(steps)
        self.require_definite_along(lowest_direction(scaled, start, steps, self.dot) / scaled.root)

    def require_definite_along(self, direction: Floats) -> None:
        """Raise unless J curves upwards along this direction."""
        curvature = self.dot(direction, self @ direction)
        length = self.dot(direction, self.diagonal * direction)
        if length and curvature <= 2 * SINGULAR * length:
            raise self._error("indefinite" if curvature < -INDEFINITE * length else "semidefinite", direction)

    def _error(self, kind: str, witness: Floats) -> NotPositiveDefiniteError:
        size, node = max(
            self.comm.allgather(
                (np.abs(witness).max(initial=0), self.first + int(np.argmax(np.append(np.abs(witness), 0))))
            )
        )
        meaning = "indefinite" if kind == "indefinite" else "semidefinite, which means singular to working precision"
        message = (
            f"J is not positive definite: it is {meaning}. The witness, of which each rank has its own rows, is "
            f"largest at node {node}."
        )
        return NotPositiveDefiniteError(message, kind, witness / size, (np.flatnonzero(witness) + self.first).tolist())
