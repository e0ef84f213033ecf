"""How a field came about: its prior, the data since then, and the posteriors that the prior is a marginal of.

The evidence needs all of that, and so does a constraint, which belongs to the first prior. A history is a chain of
links, each of which is a prior, some data and their posterior:

    prior ─ observe, condition → posterior ─ marginal → prior ─ observe, condition → posterior

The links lie side by side in a tuple and don't refer to each other, so a long chain pickles without recursion.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers
from ..errors import NotPositiveDefiniteError
from .information_form import InformationForm
from .observations import LOG_TWO_PI, Observations
from .precision import Precision


class Data(NamedTuple):
    """All that was observed or conditioned on since a prior, over that prior's nodes."""

    # The positions of the nodes that were not conditioned on, which are the posterior's.
    free: Integers
    # The value of each node that was conditioned on, and zero at the others.
    values: Floats
    observations: tuple[Observations, ...] = ()

    def observed(self, observations: Observations) -> "Data":
        """These data and more, whose A is over the free nodes."""
        if len(self.free) < len(self.values):
            observations = observations._replace(A=_lifted(observations.A, self.free, len(self.values)))
        return self._replace(observations=(*self.observations, observations))

    def conditioned(self, fixed: Integers, values: Floats, others: Integers) -> "Data":
        """These data and x[fixed] = values. `fixed` and `others` are positions among the free nodes."""
        known = self.values.copy()
        known[self.free[fixed]] = values
        return self._replace(free=self.free[others], values=known)

    def expand(self, x: Floats, fill: float | None = None) -> Floats:
        """Put x, which is over the free nodes, on the prior's nodes. The others get their values, or `fill`."""
        result = np.empty((*x.shape[:-1], len(self.values)))
        result[...] = self.values if fill is None else fill
        result[..., self.free] = x
        return result


class Link(NamedTuple):
    """A prior, some data, and their posterior. Without data, the posterior is the prior itself."""

    prior: InformationForm
    posterior: InformationForm
    data: Data | None = None
    # The positions, among the posterior's nodes, of the next link's prior. The last link has none.
    kept: Integers | None = None
    # The log evidence, where a fit has found it in coordinates that keep more digits than the nodes do.
    known_evidence: float | None = None

    def log_evidence(self) -> float:
        """ln p(data) = ln p(x) + ln p(data | x) − ln p(x | data), which is Bayes' rule and holds at any x."""
        if self.known_evidence is not None:
            return self.known_evidence
        prior, posterior, data, *_ = self
        if data is None:
            return 0.0
        # At the posterior mean, no large terms cancel.
        x = data.expand(posterior.mean())
        try:
            total = float(prior.log_density(x))
        except NotPositiveDefiniteError as error:
            error.args = (f"The evidence needs the prior's density. {error}",)
            raise
        total += sum(observations.log_likelihood(x) for observations in data.observations)
        if posterior.n < prior.n and (whole := prior.precision.subspace) and (part := posterior.precision.subspace):
            total -= whole.log_stretch(data.free, part)
        return total - 0.5 * (posterior.logdet_and_rank().logdet - posterior.precision.dimension * LOG_TWO_PI)

    def constrained(self, A: sp.csr_array, e: Floats) -> tuple["Link", sp.csr_array]:
        """The link given Ax = e, for A over the posterior's nodes, and the same A over the prior's nodes."""
        posterior = self.posterior.constrained(A, e)
        if self.data is None:
            return self._replace(prior=posterior, posterior=posterior), A
        on_prior = _lifted(A, self.data.free, self.prior.n)
        prior = self.prior.constrained(on_prior, e)
        return self._replace(prior=prior, posterior=posterior, known_evidence=None), on_prior


class History(NamedTuple):
    """A chain of links, in which the last posterior is the field itself. Each earlier link has data."""

    last: Link
    # The oldest comes first.
    earlier: tuple[Link, ...] = ()

    @classmethod
    def of_prior(cls, prior: InformationForm, earlier: tuple[Link, ...] = ()) -> "History":
        return cls(Link(prior, prior), earlier)

    @property
    def links(self) -> tuple[Link, ...]:
        return *self.earlier, self.last

    @property
    def prior(self) -> InformationForm:
        """The latest prior, which has the field's nodes and those that were conditioned on."""
        return self.last.prior

    @property
    def data(self) -> Data:
        """The data since the latest prior, which may be empty."""
        return self.last.data or Data(np.arange(self.prior.n), np.zeros(self.prior.n))

    def log_evidence(self) -> float:
        return sum((link.log_evidence() for link in self.links), 0.0)

    def observed(self, observations: Observations, precision: Precision, mode: Floats | None = None) -> "History":
        """The history of the posterior given these observations, whose J is in `precision`."""
        posterior = self.last.posterior.observed(observations, precision, mode)
        return History(Link(self.prior, posterior, self.data.observed(observations)), self.earlier)

    def conditioned(self, fixed: Integers, values: Floats) -> "History":
        """The history of the other nodes' field, given x[fixed] = values."""
        others = np.delete(np.arange(self.last.posterior.n), fixed)
        posterior = self.last.posterior.conditioned(fixed, values, others)
        return History(Link(self.prior, posterior, self.data.conditioned(fixed, values, others)), self.earlier)

    def constrained(self, A: sp.csr_array, e: Floats) -> "History":
        """The history that the field would have if its first prior had been given Ax = e."""
        last, A = self.last.constrained(A, e)
        earlier = []
        for link in reversed(self.earlier):
            assert link.kept is not None
            constrained, A = link.constrained(_lifted(A, link.kept, link.posterior.n), e)
            earlier.append(constrained)
        return History(last, tuple(reversed(earlier)))

    def marginal(self, kept: Integers) -> "History":
        """The history of the marginal on these nodes. That is a new prior, which inherits the evidence so far."""
        prior = self.last.posterior.marginal(kept)
        if self.last.data is not None:
            return History.of_prior(prior, (*self.earlier, self.last._replace(kept=kept)))
        if not self.earlier:
            return History.of_prior(prior)
        # A marginal of a marginal is a marginal of the same posterior.
        *older, source = self.earlier
        assert source.kept is not None
        return History.of_prior(prior, (*older, source._replace(kept=source.kept[kept])))


def _lifted(A: sp.csr_array, positions: Integers, n: int) -> sp.csr_array:
    """A as a matrix over n nodes, among which its own columns have these positions."""
    return sp.csr_array((A.data, positions[A.indices], A.indptr), shape=(A.shape[0], n))
