"""What the models on a grid or a mesh share."""

from abc import abstractmethod
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import as_count
from ...errors import InvalidInputError, UnsupportedQueryError
from ...gmrf import GMRF
from ...gmrf.distributed import communicator
from ...solvers.interface import Solver
from ...solvers.petsc.ranks import together
from ..domains.domain import Domain, coordinate_count
from ..domains.points import OutsideDomainError
from ..linear import BuiltIn

# No model's stencil reaches more cells than this along an axis.
_REACH = 4


class OnDomain(BuiltIn):
    _domain: Domain
    _constrained = False

    @property
    def domain(self) -> Domain:
        """The grid, mesh or other domain whose nodes these are."""
        return self._domain

    def precision_rows(self, start: int, stop: int, /, **hyperparameters: Any) -> sp.csr_array:
        """J[start:stop] on a grid, in time and memory for those rows and a few planes of cells around them."""
        values = self._checked(hyperparameters)
        if not as_count(start, "start") <= as_count(stop, "stop") <= self.n:
            raise InvalidInputError(f"The rows {start} to {stop} must lie in order within the {self.n} nodes.")
        if start == stop:
            return sp.csr_array((0, self.n))
        slab, nodes, first = self._domain._slab(start, stop, _REACH)
        rows = self._on(slab).precision(**values)[first : first + stop - start]
        result = sp.csr_array((rows.data, nodes[rows.indices], rows.indptr), shape=(stop - start, self.n))
        result.sum_duplicates()
        return result

    def local_field(self, comm: Any = None, *, solver: str | Solver = "petsc", **hyperparameters: Any) -> GMRF:
        """The prior on a grid, spread evenly over MPI ranks that each build only their own rows.

        It is a field as `GMRF.from_local_rows` gives one, so it has no constraints and no null space.
        """
        comm = communicator(comm)
        with together(comm):
            if self._constrained:
                raise UnsupportedQueryError("A distributed field has no constraints. Use constrained=False.")
            start, stop = (self.n * rank // comm.size for rank in (comm.rank, comm.rank + 1))
            rows = self.precision_rows(start, stop, **hyperparameters)
        return GMRF.from_local_rows(rows, comm=comm, start=start, solver=solver)

    @abstractmethod
    def _on(self, slab: Any) -> "OnDomain":
        """The same model on a part of its domain."""

    def _projector(self, at: Any, what: str) -> sp.csr_array:
        """Points are interpolated. Where they have several coordinates, a single column holds nodes."""
        if coordinate_count(self._domain) > 1 and np.ndim(at) == 1:
            return super()._projector(at, what)
        try:
            return self.domain._checked_projector(at)
        except OutsideDomainError as error:
            advice = "Leave such points out, or build the model on a domain that covers them."
            raise OutsideDomainError.advising(advice, error.fault, error.outside) from None
