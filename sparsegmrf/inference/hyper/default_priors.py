"""The proper priors that hyperparameters get where the caller gives none, scaled so that units don't matter.

The notes of `sparsegmrf.fit` list them. Noise that is known, or held, counts in the spread with its median precision.
"""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsmr

from ..._base.labels import describe
from ...errors import InvalidInputError
from ...gmrf.observations import LOG_TWO_PI
from ...models.composite import own_names
from ...models.hyperparameter import Hyperparameter, Values, irregular_values, merged
from ...models.pc import Density, Prior, node_spread
from ..latent import Block, LatentModel
from ..likelihoods.likelihood import UNKNOWN_LINK
from .centring import centrings

# An effect should seldom have a standard deviation above this, in those of the response or on a scale without units.
_SPREAD = 3.0
_LINKS_WITHOUT_UNITS = ("log", "logit", "probit", "cloglog")
# A shared effect may be a small part of its own block's spread, and most of another's.
_WIDTH_OF_A_SCALE = 10.0


def default_priors(model: LatentModel, wanted: Collection[str], held: Values) -> dict[str, Prior]:
    """A prior for each of these hyperparameters, by its full name."""
    if not wanted:
        return {}
    spreads = {name: _spread(model, name, held) for name in model.blocks}
    found = {scale: _prior_of_scale(model, scale, spreads) for scale in model.scales if scale in wanted}
    for key, part in model.parts.items():
        if own_names(key, part.model, wanted):
            found |= merged({key: _priors_of_part(model, key, wanted, spreads[model.owner_of(key)])})
    for name, block in model.blocks.items():
        if any(f"{name}.{own}" in wanted for own in block.family.hyperparameters):
            found |= merged({name: block.family.default_priors(spreads[name])})

    kinds = {name: kind for name, kind in model.hyperparameters.items() if name in wanted}
    found = {name: _uniform(kind) for name, kind in kinds.items() if _is_bounded_number(kind)} | found
    if absent := [name for name in kinds if name not in found]:
        raise InvalidInputError(
            f"There is no default prior for the {describe(absent, 'hyperparameter')}. Give a proper one with priors=, "
            "or a value with hold=. A family of your own, or a model with hooks=True, may also define default_priors()."
        )
    return {name: found[name] for name in kinds}


def _priors_of_part(model: LatentModel, key: str, wanted: Collection[str], spread: float) -> Mapping[str, Prior]:
    hooks = model.parts[key].model._hooks
    rows = _rows(model.blocks[model.owner_of(key)], key)
    centring = centrings(model.hyperparameters, wanted).get(f"{key}.sigma")
    if centring is None:
        return hooks.default_priors(rows, spread)
    priors = hooks.default_priors(centring.centred_rows(rows), spread)
    return {
        name: Density(prior.function, f"{prior}, for centred covariates") if isinstance(prior, Density) else prior
        for name, prior in priors.items()
    }


def _spread(model: LatentModel, name: str, held: Values) -> float:
    """A standard deviation, on the scale of a block's η, that neither an effect nor the noise should often exceed."""
    block = model.blocks[name]
    family = block.family
    if family.link.name in _LINKS_WITHOUT_UNITS and not family.is_quadratic:
        return _SPREAD
    values = {own: held.get(f"{name}.{own}", start) for own, start in family.starting_values(1.0).items()}
    likelihood = block.log_likelihood(values)
    guess = likelihood.guess()
    least = 0.0
    if family.link is UNKNOWN_LINK:
        # The guess may be all zeros, so take a step towards the data. The scale may well be one without units.
        first, second, *_ = likelihood.derivatives(guess)
        guess = guess + first / (np.abs(second).mean() or 1.0)
        least = 1.0
    elif family.is_quadratic and all(f"{name}.{own}" in held for own in family.hyperparameters):
        # The noise is known. Responses may agree more closely than it by chance, which rules out no effect of its size.
        least = float(np.median(-likelihood.derivatives(guess)[1])) ** -0.5
    # Unlike the mean, one of the values leaves a constant response exactly zero.
    size = np.std(guess - guess[0]) if _has_level(model, block) else np.sqrt(np.mean(guess**2))
    return _SPREAD * float(max(size, least) or 1.0)


def _has_level(model: LatentModel, block: Block) -> bool:
    """Whether an intercept or a flat direction takes the response's mean. If not, the effects and the noise must."""
    parts = {key: model.parts[key] for key in block.projectors}
    if columns := [part.in_basis(_rows(block, key)) for key, part in parts.items() if part.terms]:
        X = sp.hstack(columns, format="csr")
        residual = lsmr(X, np.ones(X.shape[0]), maxiter=100)[3]
        if residual < 0.01 * np.sqrt(X.shape[0]):
            return True
    free = [part.model for part in parts.values() if not part.terms and part.model._subspace is None]
    return any(each.null_space(**irregular_values(each.hyperparameters)) is not None for each in free)


def _rows(block: Block, key: str) -> sp.csr_array:
    return block.projectors[key][block.seen]


def _prior_of_scale(model: LatentModel, scale: str, spreads: dict[str, float]) -> Prior:
    name, key = next(
        (name, key) for name, block in model.blocks.items() for key, own in block.scales.items() if own == scale
    )
    here, there = (node_spread(_rows(model.blocks[each], key), spreads[each]) for each in (name, model.owner_of(key)))
    sigma = _WIDTH_OF_A_SCALE * here / there
    return Density(partial(_normal_log_density, sigma), f"Normal(0, sigma={sigma:.3g})")


def _normal_log_density(sigma: float, value: float) -> float:
    return -0.5 * (LOG_TWO_PI + (value / sigma) ** 2) - np.log(sigma)


def _is_bounded_number(kind: Hyperparameter) -> bool:
    return kind.size is None and bool(np.isfinite(kind.upper - kind.lower))


def _uniform(kind: Hyperparameter) -> Prior:
    return Density(partial(_uniform_log_density, kind.upper - kind.lower), f"uniform on {kind}")


def _uniform_log_density(width: float, value: float) -> float:
    return -np.log(width)
