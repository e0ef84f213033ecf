"""The prior of a fit's latent vector: flat on the fixed effects, which come first, and then each effect's."""

from collections.abc import Iterator, Mapping

import numpy as np
import scipy.sparse as sp

from .._base.arrays import offsets
from .._base.labels import as_labels
from .._base.matrix import Symmetric, as_symmetric
from ..gmrf.null_space import as_basis
from ..gmrf.precision import Precision
from ..models import Model
from ..models.hyperparameter import Values
from ..solvers.constrained.subspace import Subspace
from ..solvers.interface import Solver


class LatentPrior:
    """
    Attributes
    ----------
    nodes, entries : dict of slices
        Each effect's part of the latent vector, and of the prior's stored entries.
    template : Precision
        The prior's pattern, with the constraints and the solver.
    """

    def __init__(self, fixed_count: int, models: Mapping[str, Model], solver: Solver) -> None:
        self.models = models
        self._fixed_count = fixed_count
        blocks = [sp.eye_array(fixed_count), *(model._pattern.csr() for model in models.values())]
        self.nodes = self._slices([block.shape[0] for block in blocks])
        self.entries = self._slices([block.nnz for block in blocks])
        pattern = as_symmetric(sp.block_diag(blocks))
        rows = [model._subspace.A if model._subspace else sp.csr_array((0, model.n)) for model in models.values()]
        C = sp.block_diag([sp.csr_array((0, fixed_count)), *rows], format="csr")
        unconstrained = Precision(pattern, as_labels(pattern.n), solver)
        self.template = unconstrained.within(Subspace(C, np.zeros(C.shape[0])) if C.shape[0] else None)

    def each(self, values: Values) -> Iterator[tuple[str, Model, Values]]:
        for name, model in self.models.items():
            yield name, model, {own: values[f"{name}.{own}"] for own in model.hyperparameters}

    def matrix(self, values: Values) -> Symmetric:
        parts = (model._precision(own).matrix.data for _, model, own in self.each(values))
        return self.template.matrix.with_data(np.concatenate([np.zeros(self._fixed_count), *parts]))

    def null_space(self, values: Values) -> sp.csc_array:
        """Its first columns are the fixed effects."""
        bases = [(as_basis(model.null_space(**own), model.n), model.n) for _, model, own in self.each(values)]
        blocks = (sp.csc_array((n, 0)) if basis is None else basis for basis, n in bases)
        return sp.block_diag([sp.eye_array(self._fixed_count), *blocks], format="csc")

    def _slices(self, sizes: list[int]) -> dict[str, slice]:
        starts = offsets(np.array(sizes)).tolist()
        return {name: slice(starts[k], starts[k + 1]) for k, name in enumerate(self.models, 1)}
