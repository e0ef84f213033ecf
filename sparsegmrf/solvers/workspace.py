"""Memory for a loop of factorisations, since fresh pages can cost more than the arithmetic."""

import weakref
from typing import Any

from .._runtime.locks import Once
from .interface import Factor, Factoring
from .supernodal.factor import CholeskyFactor


class Workspace:
    """Room for one Cholesky factor, which the matrices of a loop use one after another, on one thread.

    Each matrix overwrites the factor of the one before. That one's cached factor is cleared first, so if it is
    queried again it is factored again, and never gives another matrix's answers.
    """

    def __init__(self) -> None:
        self._factor: CholeskyFactor | None = None
        self._cache: weakref.ref[Once[Factor]] | None = None

    def reserve(self, cache: Once[Factor]) -> None:
        """Clear the cache that holds the present factor. `cache` will hold the next, or a factor that wraps it."""
        if self._cache is not None and (previous := self._cache()) is not None:
            previous.value = None
        self._cache = weakref.ref(cache)

    def factor(self, analysis: Factoring, J: Any) -> Factor:
        """Factor J, in place of the last factor if that came from the same symbolic analysis. Call `reserve` first."""
        if self._factor is not None and self._factor.analysis is analysis:
            self._factor.refactor(J)
            return self._factor
        # The old factor is freed before the new one is made.
        self._factor = None
        factor = analysis.factor(J)
        if isinstance(factor, CholeskyFactor) and factor.analysis is analysis:
            self._factor = factor
        return factor
