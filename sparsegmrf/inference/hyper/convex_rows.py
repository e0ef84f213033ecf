"""Where to start the search, and what to advise when it fails, if some rows' log density may be convex.

The Laplace approximation then has poles, which `flattening` describes, so the start matters.

It keeps each row's observed curvature, also where that is negative. Under constraints, the curvature must be definite
in the directions that they remove too. With outliers at nodes that have few rows it may not be, and the fit then warns
that it found no maximum.
"""

from collections.abc import Callable, Collection
from contextlib import suppress

import numpy as np

from ...errors import ConvergenceError, NotPositiveDefiniteError
from ...models.hyperparameter import Values
from ..conditional.marginal_likelihood import MarginalLikelihood
from ..conditional.profile_likelihood import ProfileLikelihood
from ..latent import LatentModel
from ..likelihoods.student_t import StudentT
from .posterior import HyperPosterior
from .search import find_mode
from .starting import starting_values

# Each gives the effects a narrower prior, whose curvature outweighs more convex rows.
_SMALLER_SHARES = (0.1, 0.01, 0.001)


def may_flatten(model: LatentModel) -> bool:
    families = [block.family for block in model.blocks.values()]
    is_concave = all(family._is_log_concave or family.is_quadratic for family in families)
    return not is_concave and not all(part.terms for part in model.parts.values())


def safe_start(
    posterior: HyperPosterior,
    posterior_of: Callable[[MarginalLikelihood], HyperPosterior],
    start: Values,
    given: Values,
) -> Values:
    """`start` is the usual one, and `given` the caller's share of it, which stays."""
    likelihood = posterior.marginal_likelihood
    model = likelihood.model
    if not posterior.coordinates.kinds or not may_flatten(model):
        return start
    posterior.require_prior_mass(start)
    if isinstance(likelihood, ProfileLikelihood):
        # Free coefficients climb a pole far more readily than integrated ones do.
        with suppress(ConvergenceError, NotPositiveDefiniteError):
            near = _estimate_of(posterior_of(MarginalLikelihood(model)), start, given) | given
            if _has_value(posterior, near):
                return near
    return _with_a_value(posterior, start, given)


def advice_on_flattening(model: LatentModel, held: Collection[str]) -> str:
    cause = (
        "Where rows whose log density is convex flatten the mode, the Laplace approximation rises without end, so "
        "don't rely on these estimates or on their likelihood."
    )
    free = [f"{name}.df" for name, block in model.blocks.items() if isinstance(block.family, StudentT)]
    if free := [name for name in free if name not in held]:
        entries = ", ".join(f'"{name}": 4' for name in free)
        return f"{cause} Try hold={{{entries}}}, which still discounts outliers."
    return f"{cause} Drop an effect that has only a few rows to a node, or keep it small with priors= or hold=."


def _estimate_of(posterior: HyperPosterior, start: Values, given: Values) -> Values:
    """What it leaves undetermined or at a boundary stays at the start."""
    found = find_mode(posterior, _with_a_value(posterior, start, given))
    if not found.converged:
        return start
    return start | {
        name: found.values[name] for name, error in found.standard_errors.items() if np.isfinite(error).all()
    }


def _with_a_value(posterior: HyperPosterior, start: Values, given: Values) -> Values:
    """If none has one, it is the usual start, whose failure the search then reports."""
    if _has_value(posterior, start):
        return start
    for share in _SMALLER_SHARES:
        narrower = starting_values(posterior.marginal_likelihood.model, posterior.held, share) | given
        if _has_value(posterior, narrower):
            return narrower
    return start


def _has_value(posterior: HyperPosterior, values: Values) -> bool:
    return posterior.attempt(posterior.coordinates.free(values)) is not None
