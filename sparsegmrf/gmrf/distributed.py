"""The methods of a field whose rows are spread over MPI ranks, which take the place of `GMRF`'s own."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import Floats, Integers, Seed, as_count, as_floats, as_generator, read_only, require
from .._base.labels import Labels, as_labels
from .._base.matrix import as_csr, require_finite
from ..errors import InvalidInputError, UnsupportedQueryError
from ..solvers.choice import as_solver
from ..solvers.interface import Solver
from ..solvers.iterative.estimates import Estimate, quadrature, rao_blackwellised
from ..solvers.petsc.matrix import DistributedMatrix
from ..solvers.petsc.ranks import abort_on_uncaught_errors, libraries, own_generator, together
from ..solvers.petsc.solver import Petsc
from ..solvers.petsc.system import System
from .observations import LOG_TWO_PI


def communicator(comm: Any) -> Any:
    """Check an argument `comm`, and return it as mpi4py's communicator."""
    petsc, mpi = libraries()
    if comm is None:
        comm = mpi.COMM_WORLD
    elif isinstance(comm, petsc.Comm):
        comm = comm.tompi4py()
    if not isinstance(comm, mpi.Intracomm):
        raise InvalidInputError(f"comm must be an MPI communicator, such as MPI.COMM_WORLD, not {comm!r}.")
    if comm.size > 1:
        abort_on_uncaught_errors()
    return comm


def spread_rows(J_rows: Any, comm: Any, start: int | None, solver: str | Solver) -> tuple[DistributedMatrix, Petsc]:
    """Check that the ranks' rows make up one symmetric J, and that the solver can work on it."""
    with together(comm):
        if not isinstance(method := as_solver(solver), Petsc):
            raise InvalidInputError(f'A distributed field needs solver="petsc" or a solvers.Petsc, not {solver!r}.')
        rows = as_csr(J_rows, "J_rows")
        start = None if start is None else as_count(start, "start")
    claims = comm.allgather((start, *rows.shape))
    end = 0
    for rank, (claimed, count, n) in enumerate(claims):
        if n != claims[0][2]:
            raise InvalidInputError(f"J_rows has {claims[0][2]} columns on rank 0, but {n} on rank {rank}.")
        if claimed not in (None, end):
            fault = "overlap" if claimed < end else "leave a gap"
            raise InvalidInputError(
                f"The rows {fault}: rank {rank}'s start at {claimed}, and those before end at {end}."
            )
        end += count
    if end != n or not n:
        fault = "overlap" if end > n else "leave a gap"
        raise InvalidInputError(f"The rows {fault}: the ranks have {[claim[1] for claim in claims]} of J's {n}.")
    with together(comm):
        if max(n, rows.nnz) > np.iinfo(libraries()[0].IntType).max:
            raise InvalidInputError("J is too large for this PETSc's 32-bit indices.")
        first = sum(claim[1] for claim in claims[: comm.rank])
        require_finite(rows, "J", str, first)
    return DistributedMatrix(rows, comm).symmetric(), method


class Distributed:
    """Every method is collective, and takes and gives this rank's rows."""

    def _spread(self, J: DistributedMatrix, solver: Petsc, h: ArrayLike, system: list[System] | None = None) -> Any:
        self._J = J
        self._solver = solver
        # Fields that differ only in h share this list, which holds their system once it is made.
        self._shared_system = [] if system is None else system
        self._labels = as_labels(np.arange(J.first, J.first + len(J.diagonal)))
        with together(J.comm):
            self._h = self._labels.vector(h, "h")
        self._mean: Floats | None = None
        # A posterior keeps the field before it, and the nodes, values and noise variances that were then observed.
        self._last_update: tuple[Distributed, Integers, Floats, Floats] | None = None
        return self

    def _like(self, *arguments: Any) -> Any:
        return type(self).__new__(type(self))._spread(*arguments)

    def _system(self) -> System:
        if not self._shared_system:
            self._shared_system.append(System(self._J, self._solver._settings(self.n)))
        return self._shared_system[0]

    def __repr__(self) -> str:
        return f"GMRF({self.n} nodes on {self._J.comm.size} ranks, {len(self._h)} of them here)"

    @property
    def n(self) -> int:
        return self._J.rows.shape[1]

    @property
    def labels(self) -> Labels:
        return self._labels

    @property
    def precision(self) -> sp.csr_array:
        rows = self._J.rows
        return sp.csr_array(tuple(map(read_only, (rows.data, rows.indices, rows.indptr))), shape=rows.shape)

    def mean(self) -> Floats:
        if self._mean is None:
            self._mean = self._system().solve(self._h)
        return read_only(self._mean)

    def logdet(self) -> float:
        return self._system().logdet()

    def entropy(self) -> float:
        return 0.5 * (self.n * (1 + LOG_TWO_PI) - self.logdet())

    def logpdf(self, x: ArrayLike) -> Any:
        with together(self._J.comm):
            points = self._own(x)
            require(np.isfinite(points), points, "x", "finite")
        self._agreed(points.shape[:-1], "The number of points")
        constant = self.logdet() - self.n * LOG_TWO_PI
        residuals = np.atleast_2d(points) - self.mean()
        result = np.array([0.5 * (constant - self._J.dot(r, self._J @ r)) for r in residuals])
        return result.item() if points.ndim == 1 else result

    def sample(self, size: int | None = None, rng: Seed = None) -> Floats:
        count, generator = self._random(1 if size is None else size, "size", 0, rng)
        mean = self.mean()
        draws = np.empty((count, len(self._h)))
        for draw in draws:
            draw[:] = mean + self._system().draw(generator)
        return draws[0] if size is None else draws

    def estimate_var(self, samples: int = 100, rng: Seed = None) -> Estimate:
        count, generator = self._random(samples, "samples", 2, rng)
        system = self._system()
        return rao_blackwellised(self._J, self._J.diagonal, (system.draw(generator)[:, None] for _ in range(count)))

    def estimate_logdet(self, samples: int = 100, rng: Seed = None) -> Estimate:
        count, generator = self._random(samples, "samples", 2, rng)
        system = self._system()
        with system.explained():
            return quadrature(self._J.scaled(system.settings.max_iter), count, generator)

    def observe(
        self,
        y: ArrayLike,
        at: Any = None,
        *,
        A: Any = None,
        noise_variance: Any = None,
        noise_precision: Any = None,
        update: bool = False,
    ) -> Any:
        m = len(self._h)
        with together(self._J.comm):
            if A is not None:
                raise UnsupportedQueryError("A distributed field observes nodes only. Add AᵀA / variance to J's rows.")
            if noise_precision is not None:
                raise UnsupportedQueryError("A distributed field takes independent noise only, as noise_variance.")
            if noise_variance is None:
                raise InvalidInputError("Give noise_variance.")
            nodes = np.arange(m) if at is None else self._labels.positions(at, "at")
            values = self._labels.vector(y, "y", nodes, missing=True, beside={"at": at})
            variance = self._labels.vector(
                noise_variance, "noise_variance", nodes, missing=True, beside={"at": at, "y": y}
            )
            seen = ~np.isnan(values)
            require((variance > 0) | ~seen, variance, "noise_variance", "positive")
        nodes = nodes[seen]
        values = values[seen]
        variance = variance[seen]
        added = sp.csr_array((1 / variance, (nodes, nodes + self._J.first)), shape=self._J.rows.shape)
        J = DistributedMatrix(self._J.rows + added, self._J.comm)
        h = self._h + np.bincount(nodes, values / variance, m)
        posterior = self._like(J, self._solver, h)
        posterior._last_update = self, nodes, values, variance
        return posterior

    def log_evidence(self) -> float:
        x = self.mean()
        field = self
        total = 0.0
        while field._last_update:
            field, nodes, values, variance = field._last_update
            total -= 0.5 * self._J.dot(
                np.ones(len(nodes)), (values - x[nodes]) ** 2 / variance + np.log(variance) + LOG_TWO_PI
            )
        return 0.0 if field is self else total + field.logpdf(x) - self.logpdf(x)

    def with_potential(self, h: ArrayLike) -> Any:
        return self._like(self._J, self._solver, h, self._shared_system)

    def gather(self, x: ArrayLike, root: int | None = None) -> Any:
        comm = self._J.comm
        with together(comm):
            own = np.ascontiguousarray(self._own(x).T)
            if root is not None and as_count(root, "root") >= comm.size:
                raise InvalidInputError(f"root must be below the {comm.size} ranks, not {root}.")
        self._agreed((own.shape[1:], root), "The number of vectors, and root,")
        whole = np.empty((self.n, *own.shape[1:])) if root in (None, comm.rank) else None
        counts = comm.allgather(own.size)
        if root is None:
            comm.Allgatherv(own, (whole, counts))
        else:
            comm.Gatherv(own, None if whole is None else (whole, counts), root)
        return None if whole is None else whole.T

    def var(self) -> Floats:
        raise UnsupportedQueryError(
            'A distributed field has no exact variances. Use estimate_var(), or on one machine solver="cholesky".'
        )

    def _unsupported(self, *_: Any, **__: Any) -> Any:
        raise UnsupportedQueryError(
            "A distributed field gives mean, sample, estimate_var, estimate_logdet, observe, with_potential and "
            "gather, and under MUMPS the densities. For this, build the field in one process."
        )

    cov = linear_var = condition = constrain = marginal = expand = save = __reduce__ = _unsupported
    _precision = _history = property(_unsupported)

    def _own(self, x: ArrayLike) -> Floats:
        array = as_floats(x, "x")
        m = len(self._h)
        if array.ndim not in (1, 2) or array.shape[-1] != m:
            raise InvalidInputError(f"x must have shape ({m},) or (k, {m}), for this rank's rows, not {array.shape}.")
        self._labels.require_order(x, "x", axis=-1)
        return array

    def _agreed(self, value: Any, name: str) -> None:
        """Raise on every rank unless they all have the same value."""
        if len(set(values := self._J.comm.allgather(value))) > 1:
            raise InvalidInputError(f"{name} must be the same on every rank, not {values}.")

    def _random(self, count: int, name: str, least: int, rng: Seed) -> tuple[int, np.random.Generator]:
        with together(self._J.comm):
            count = as_count(count, name, least)
            generator = as_generator(rng)
        self._agreed(count, name)
        return count, own_generator(self._J.comm, generator)
