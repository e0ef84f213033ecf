"""The latent vector's posterior, as a mixture of its Gaussian posteriors at weighted points of the hyperparameters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Seed, as_count, as_generator
from ...gmrf import GMRF
from ..hyper.posterior import WeightedPoint
from ..latent import LatentModel


class Moments(NamedTuple):
    mean: Floats
    variance: Floats


class Mixture:
    """With one point, as in empirical Bayes, it is that point's Gaussian."""

    def __init__(self, points: Sequence[WeightedPoint]) -> None:
        self.points = points
        weights = np.array([point.weight for point in points])
        self._weights = weights / weights.sum()

    @property
    def heaviest(self) -> WeightedPoint:
        return self.points[int(np.argmax(self._weights))]

    def moments(self, A: sp.csr_array) -> Moments:
        """Those of Ax. Rows with one entry cost nothing."""
        several = np.diff(A.indptr) > 1
        found = []
        for point in self.points:
            variance = A.power(2) @ point.node_variances
            if several.any():
                variance[several] = point.mode.precision.linear_variances(A[several])
            found.append(Moments(A @ point.mode.x, variance))
        return self._mixed(found)

    def predictor_moments(self, model: LatentModel) -> Moments:
        """In all the model's own rows, of which the informative ones have their variances already."""
        found = []
        for point in self.points:
            A = model.design_matrix(point.values)
            variance = np.empty(len(model.seen))
            variance[model.seen] = point.predictor_variances
            if not model.seen.all():
                variance[~model.seen] = point.mode.precision.linear_variances(A[~model.seen])
            found.append(Moments(A @ point.mode.x, variance))
        return self._mixed(found)

    def sample(self, size: int, rng: Seed) -> Floats:
        """Draws of the latent vector, as rows."""
        fields = [GMRF._of(point.mode.precision, np.zeros(len(point.mode.x)), point.mode.x) for point in self.points]
        if len(fields) == 1:
            return np.atleast_2d(fields[0].sample(size, rng))
        generator = as_generator(rng)
        chosen = generator.choice(len(fields), as_count(size, "size"), p=self._weights)
        draws = np.empty((size, fields[0].n))
        for number, field in enumerate(fields):
            draws[chosen == number] = field.sample(int(np.count_nonzero(chosen == number)), generator)
        return draws

    def _mixed(self, found: list[Moments]) -> Moments:
        means = np.array([each.mean for each in found])
        variances = np.array([each.variance for each in found])
        mean = np.einsum("k,ki->i", self._weights, means)
        return Moments(mean, np.einsum("k,ki->i", self._weights, variances + (means - mean) ** 2))
