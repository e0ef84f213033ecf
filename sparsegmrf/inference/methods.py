"""The methods of fitting a latent model: empirical Bayes, maximum likelihood and the whole posterior."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ..models.pc import PC, Density, Prior
from .conditional.component import Conditionals
from .conditional.identification import require_identified
from .conditional.marginal_likelihood import MarginalLikelihood
from .conditional.profile_likelihood import ProfileLikelihood
from .hyper.bfgs import Maximum
from .hyper.centring import about_the_centring, centrings
from .hyper.convex_rows import safe_start
from .hyper.couplings import Coupling, coupled_priors, couplings_among, unrolled
from .hyper.default_priors import default_priors
from .hyper.edges import edges_among
from .hyper.integration import CorrectedPosterior
from .hyper.marginals import integrated_posterior
from .hyper.maximum_likelihood import maximum_likelihood
from .hyper.posterior import HyperPosterior
from .hyper.priors import describe_prior, log_prior
from .hyper.search import Estimate, estimate_at, find_mode
from .hyper.signs import with_best_signs
from .hyper.starting import starting_values, valid_values
from .hyper.tails import Tails
from .latent import LatentModel
from .posterior import doubts
from .posterior.mixture import Mixture
from .posterior.undetermined import about_the_estimate
from .progress import Progress
from .results.hyperparameters import HyperMarginals
from .results.solution import Solution
from .settings import Method, Settings

# A point with less weight than this changes no moment, however widely the latent vector spreads there.
_NEGLIGIBLE = 1e-7


def solve(model: LatentModel, method: Method, settings: Settings, progress: Progress) -> Solution:
    held = settings.held
    require_identified(model, valid_values(model, held))
    settled = {*settings.priors, *held, *settings.ties}
    defaulted = [name for name in model.hyperparameters if name not in settled and method.name == "inla"]
    priors = {**settings.priors, **default_priors(model, defaulted, held)}
    start = starting_values(model, held)
    model.measure_scales_by(start)
    likelihood = ProfileLikelihood(model, held) if method.name == "ml" else MarginalLikelihood(model)
    couplings = couplings_among(model.hyperparameters, held, settings.priors, settings.ties)
    if method.name == "inla":
        uncoupled = {name: prior for name, prior in settings.priors.items() if name not in couplings}
        edges = edges_among(model.hyperparameters, uncoupled, start | settings.start)
        start |= {name: edge.inside(start[name]) for name, edge in edges.items()}
        couplings |= {**edges, **centrings(model.hyperparameters, defaulted)}
    start |= settings.start
    posterior_of = partial(HyperPosterior, held=held, ties=settings.ties, couplings=couplings)
    rounded = _densities(model, priors, couplings, True)
    searched = partial(posterior_of, priors=rounded, report=progress.searching)
    posterior = searched(likelihood)
    start = safe_start(posterior, searched, start, settings.start)
    estimate = with_best_signs(posterior, find_mode(posterior, start), start)
    kinds = model.hyperparameters
    words = {
        name: describe_prior(priors[name], name, kinds[name], model.pc_distance) for name in kinds if name in priors
    }
    solution = partial(Solution, model=model, method=method.name, level=method.level, priors=words, ties=settings.ties)
    if method.name != "inla":
        return _at_the_mode(posterior, estimate, solution)

    posterior = searched(likelihood, priors=unrolled(rounded, couplings, estimate.values))
    # A search that an improper prior has drawn to a boundary has ended where no tail can be measured.
    inner = estimate.values | {name: start[name] for name in estimate.at_boundary}
    tails = Tails(posterior, posterior.coordinates.free(inner))
    tails.require_proper([name for name, prior in priors.items() if not isinstance(prior, PC | Density)])
    unrounded = _densities(model, priors, couplings, False)
    exact = posterior_of(likelihood, priors=unrolled(unrounded, couplings, estimate.values))
    found = _whole_posterior(posterior, estimate, exact if method.integrate else None, tails, progress, solution)
    found.doubts += tuple(about_the_centring(kinds, defaulted))
    return found


def _densities(
    model: LatentModel, priors: Mapping[str, Prior], couplings: Mapping[str, Coupling], rounded: bool
) -> dict[str, Callable[[Any], float]]:
    kinds = model.hyperparameters
    single = {name: log_prior(prior, name, kinds[name], model.pc_distance, rounded) for name, prior in priors.items()}
    return single | coupled_priors(couplings, priors)


def _at_the_mode(posterior: HyperPosterior, estimate: Estimate, solution: Callable[..., Solution]) -> Solution:
    likelihood = posterior.marginal_likelihood
    model = likelihood.model
    # It is part of a result, so it warns if J is ill-conditioned there.
    conditional = likelihood(estimate.values)
    conditionals = Conditionals(model, estimate.values, likelihood._newton)
    component = conditionals.component(conditional)
    mixture = Mixture(conditionals, [component], np.ones(1), component, conditional.mode)
    found = solution(
        estimate=estimate,
        reported=mixture,
        hyper=HyperMarginals(model.hyperparameters, estimate, posterior.ties),
        log_marginal_likelihood=conditional.value,
        doubts=(*doubts.about_the_data(mixture), *about_the_estimate(model, estimate, posterior._priors)),
    )
    if isinstance(likelihood, ProfileLikelihood):
        found.parameter_count, _, found.coefficient_variances = maximum_likelihood(likelihood, posterior, estimate)
    return found


def _whole_posterior(
    posterior: HyperPosterior,
    laplace: Estimate,
    exact: HyperPosterior | None,
    tails: Tails,
    progress: Progress,
    solution: Callable[..., Solution],
) -> Solution:
    """`exact` is the posterior to integrate, if any. That of the search has the corners of its priors rounded."""
    model = posterior.marginal_likelihood.model
    conditionals = Conditionals(model, laplace.values, posterior.marginal_likelihood._newton)
    place = posterior.coordinates.free(laplace.values)
    corrected = CorrectedPosterior(posterior, conditionals, place, laplace.curvature, progress)
    estimate = laplace
    if not np.array_equal(corrected.mode.place, place):
        maximum = Maximum(corrected.mode, corrected.curvature, np.zeros(len(place)), laplace.converged)
        estimate = estimate_at(posterior, place, maximum)
    centre = corrected.centre
    if exact is None or not len(place):
        mixture = Mixture(conditionals, [centre], np.ones(1), centre)
        return solution(
            estimate=estimate,
            reported=mixture,
            hyper=HyperMarginals(model.hyperparameters, estimate, posterior.ties),
            log_marginal_likelihood=centre.log_marginal_likelihood,
            doubts=(*doubts.about_the_data(mixture), *doubts.about_the_correction(mixture)),
        )

    integral = corrected.integrate(exact)
    kept = np.flatnonzero(integral.weights > _NEGLIGIBLE)
    nodes = integral.design.nodes
    mixture = Mixture(conditionals, [nodes[k].component for k in kept], integral.weights[kept], centre)
    free = integrated_posterior(integral)
    found = doubts.about_the_data(mixture) + doubts.about_the_correction(mixture) + doubts.about_the_integral(integral)
    return solution(
        estimate=estimate,
        reported=mixture,
        hyper=HyperMarginals(model.hyperparameters, estimate, posterior.ties, free, tails.falls_faster_than),
        log_marginal_likelihood=integral.log_evidence,
        doubts=tuple(found),
        integration=f"{integral.design.name} of {len(nodes):,} points",
    )
