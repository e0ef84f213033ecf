"""The latent vector's posterior, as a mixture of its posteriors at weighted points of the hyperparameters."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, offsets
from ..._runtime.accuracy import collect_accuracy_warnings
from ..._runtime.locks import Once
from ...gmrf.precision import Precision
from ...solvers.workspace import Workspace
from ..conditional.balance import balanced_mean
from ..conditional.component import Component, Conditionals
from ..conditional.newton import Mode
from ..conditional.skewness import blended_skewness, standardised, third_cumulants
from .marginals import Marginals
from .rows import Rows

# Marginals come in pieces with this many numbers in each array.
_AT_ONCE = 2**22
# The whole sum for the skewness is taken if its solves touch at most this many entries, in a quarter of a second.
# On a map of 3,000 regions it would take longer than all the rest of the fit. So the sites and rows of a model of up to
# about two thousand rows get the whole sum, and in a larger one only the coefficients do.
_WHOLE_SUM_WORK = 1e8


class Mixture:
    """With one point, as in empirical Bayes, it is that point's posterior.

    Only the centre keeps its factor. Any other point is factored again when a question needs that.

    Parameters
    ----------
    centre : Component
        At the hyperparameters' mode. It needn't be one of the points.
    mode : Mode, optional
        The centre's, if it has been factored.
    """

    def __init__(
        self,
        conditionals: Conditionals,
        components: Sequence[Component],
        weights: Floats,
        centre: Component,
        mode: Mode | None = None,
    ) -> None:
        self.model = conditionals.model
        self.conditionals = conditionals
        self.components = components
        self.weights = weights / weights.sum()
        self.centre = centre
        self._centre_mode: Once[Mode] = Once(mode)
        self._balanced: Once[list[Floats]] = Once()
        self._part_starts = offsets(np.array([part.prior.n for part in self.model.parts.values()]))

    def mode(self, component: Component, workspace: Workspace) -> Mode:
        """A point's Gaussian. Its factor lasts until the workspace is used again."""
        return self.centre_mode() if component is self.centre else self._factored(component, workspace)

    def centre_mode(self) -> Mode:
        return self._centre_mode.get(lambda: self._factored(self.centre, Workspace()))

    def can_afford(self, quantities: int) -> bool:
        """Whether the whole sum for the skewness is cheap, for so many quantities."""
        gram = self.conditionals.gram
        return min(quantities, gram.A.shape[0]) * (len(gram.pattern.indices) + gram.A.nnz) <= _WHOLE_SUM_WORK

    def marginals(self, rows: Rows, *, balanced: bool = False) -> Iterator[Marginals]:
        """Those of consecutive pieces of the rows. `balanced` locates them for expectations of the responses."""
        means = self.balanced_means() if balanced else [component.sites.x for component in self.components]
        workspace = Workspace()
        step = max(_AT_ONCE // len(self.components), 1)
        for start in range(0, max(len(rows), 1), step):
            yield self._marginals(rows[start : start + step], means, workspace)

    def balanced_means(self) -> list[Floats]:
        """For each point, the latent vector's mean as `conditional.balance` moves it."""
        return self._balanced.get(self._balance)

    def _factored(self, component: Component, workspace: Workspace) -> Mode:
        mode = self.conditionals.mode(component, workspace)
        # The fit has given any warning already, and an outer point with few digits has little weight.
        with collect_accuracy_warnings():
            mode.precision.factor()
        return mode

    def _marginals(self, rows: Rows, means: list[Floats], workspace: Workspace) -> Marginals:
        shape = len(self.components), len(rows)
        locations = np.empty(shape)
        stds = np.empty(shape)
        skewness = None if self.centre.skew is None else np.empty(shape)
        missed = 0.0 if skewness is None else self._missed_skewness(rows)
        for k, component in enumerate(self.components):
            A = rows.at(component.values)
            variances = self._variances(rows, A, component, workspace)
            total = variances + rows.new_variances(component.values)
            locations[k] = A @ means[k]
            stds[k] = np.sqrt(total)
            if skewness is not None:
                skewness[k] = self._local_skewness(A, component) + missed
                if rows.new_levels:
                    skewness[k] *= standardised(variances**1.5, total)
        return Marginals(self.weights, locations, stds, skewness)

    def _variances(self, rows: Rows, A: sp.csr_array, component: Component, workspace: Workspace) -> Floats:
        """Rows with one entry cost nothing, and nor do the model's own rows and sites."""
        if rows.sites is not None:
            return component.site_variances[rows.sites]
        if rows.fitted is not None:
            variances = np.empty(len(self.model.seen))
            variances[self.model.seen] = component.predictor_variances
            variances[~self.model.seen] = component.unseen_variances
            return variances[rows.fitted]
        unknown = np.diff(A.indptr) > 1
        variances = np.zeros(len(rows)) if unknown.all() else A.power(2) @ component.node_variances
        if unknown.any():
            precision: Precision = self.mode(component, workspace).precision
            variances[unknown] = precision.linear_variances(A if unknown.all() else A[unknown])
        return variances

    def _local_skewness(self, A: sp.csr_array, component: Component) -> Floats:
        assert component.skew is not None
        return blended_skewness(A, np.sqrt(component.node_variances), component.skew.of_nodes, self._part_starts)

    def _missed_skewness(self, rows: Rows) -> Floats | float:
        """What the whole sum adds to the local one at the centre, which then serves at every point."""
        # The choice mustn't depend on a frame's length, or a row's answer would depend on the other rows.
        if not len(rows) or not self.can_afford(len(rows) if rows.is_short else len(self.model.seen)):
            return 0.0
        centre = self.centre
        mode = self.centre_mode()
        A = rows.at(centre.values)
        cumulants = third_cumulants(mode.precision, mode.data.A, centre.bends(), A)
        return standardised(cumulants, self._variances(rows, A, centre, Workspace())) - self._local_skewness(A, centre)

    def _balance(self) -> list[Floats]:
        if self.centre.skew is None:
            return [component.sites.x for component in self.components]
        fitted = self.model.design_matrix(self.centre.values)[self.model.seen]
        missed = self._missed_skewness(Rows(fitted, fitted=np.flatnonzero(self.model.seen)))
        workspace = Workspace()
        found = []
        for component in self.components:
            assert component.skew is not None
            mode = self.mode(component, workspace)
            mean = balanced_mean(
                mode,
                self.model.prior_precision(component.values).matrix,
                self.model.mean,
                self.model.log_likelihood(component.values),
                np.sqrt(component.predictor_variances),
                self._local_skewness(mode.data.A, component) + missed,
                component.skew.is_rough,
            )
            found.append(mean)
        return found
