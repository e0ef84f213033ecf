"""A response with its table, its family and its effects, and the latent model that several of them make."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import Floats
from .._tables.guard import using_pandas
from .._tables.table import Frame, Table, as_table
from ..errors import InvalidInputError
from ..models import Model
from ..solvers.interface import Solver
from .coefficient_priors import Normal
from .formula.design_matrix import NOISE, Design
from .formula.effect import Effect
from .latent import Block, LatentModel, Part
from .likelihoods.column import Column
from .likelihoods.family import Family
from .likelihoods.from_table import family_and_responses, named_columns
from .likelihoods.likelihood import Likelihood
from .likelihoods.links import Link
from .results.view import View
from .settings import as_mapping


@dataclass(frozen=True)
class Shared:
    """Another response's effect, times a scale, as one of a `Response`'s effects.

    The scale is the hyperparameter "<response>.<effect>.scale", which is estimated unless it is held. Holding it at
    1 shares the effect as it is. The search tries both of its signs. A fit reports the effect as it enters the
    response, which is times the scale.

    The owner's model needs a node for every id of both frames. An effect enters each response once, and a shared effect
    can't be shared again, so name its owner.

    Parameters
    ----------
    effect : str
        The effect that is shared, as "<response>.<effect>".
    on : column, list of columns, or dict, optional
        As for `Effect`. By default it names the same columns as the other response does.
    weights : column, optional
        As for `Effect`. By default they are the other response's too, so a slope stays a slope. A column of ones makes
        it an intercept.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.Shared("wet.field", on=["x", "y"])
    Shared(effect='wet.field', on=['x', 'y'], weights=None)
    """

    effect: str
    on: Hashable | Sequence[Any] | Mapping[str, Any] | None = None
    weights: Hashable | Sequence[Hashable] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.effect, str):
            raise InvalidInputError(f'Shared takes an effect\'s name, such as "wet.field", not {self.effect!r}.')


@dataclass(frozen=True, eq=False)
class Response:
    """One of the responses of `sparsegmrf.fit_joint`. The arguments are those of `sparsegmrf.fit`.

    Parameters
    ----------
    formula : str
        The response and its terms.
    frame : DataFrame or dict of columns
        Its own table.
    family : str, Family, or subclass of Likelihood
        Its distribution.
    effects : mapping from name to a model, an `Effect` or a `Shared`, optional
        Its effects, beside those of the formula.
    exposure, trials, offset : column, optional
        Columns of the frame.
    link : str or Link, optional
        In place of the family's usual link function.
    weights, noise_variance : column, optional
        Columns of the frame.
    coefficient_priors : Normal or mapping, optional
        Priors for its coefficients.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.Response("count ~ 1", {"count": [0, 3]}, family="poisson")
    Response(formula='count ~ 1', family='poisson')
    """

    formula: str
    frame: Frame = field(repr=False)
    family: str | Family | Callable[..., Likelihood] = "gaussian"
    _: KW_ONLY
    effects: Mapping[str, Model | Effect | Shared] | None = field(default=None, repr=False)
    exposure: Hashable | None = field(default=None, repr=False)
    trials: Hashable | None = field(default=None, repr=False)
    offset: Hashable | None = field(default=None, repr=False)
    link: str | Link | None = field(default=None, repr=False)
    weights: Hashable | None = field(default=None, repr=False)
    noise_variance: Hashable | None = field(default=None, repr=False)
    coefficient_priors: Normal | Mapping[str, Normal] | None = field(default=None, repr=False)


# It changes a design's response to the one that a part of a delta family fits.
Recoding = Callable[[Design], None]


class _Reading(NamedTuple):
    table: Table
    design: Design
    shared: dict[str, Shared]


@using_pandas()
def latent_model(
    responses: Mapping[str, Response], solver: Solver, recodings: Mapping[str, Recoding] | None = None
) -> tuple[LatentModel, list[View]]:
    """A lone response has the name "", and then nothing gets a prefix."""
    readings = {}
    for name, response in responses.items():
        with _naming(name):
            readings[name] = _read(name, response)
            if recodings:
                recodings[name](readings[name].design)
    owned = {
        _within(name, own): (own, effect)
        for name, reading in readings.items()
        for own, effect in reading.design.effects.items()
    }
    parts: dict[str, Part] = {}
    blocks = {}
    names = {}
    for name, response in responses.items():
        with _naming(name):
            own_parts, blocks[_within(name, NOISE)], names[name] = _block(name, response, readings[name], owned)
        if twice := parts.keys() & own_parts.keys():
            raise InvalidInputError(f"Two effects would have the name {twice.pop()!r}. Rename one.")
        parts |= own_parts
    model = LatentModel(parts, blocks, solver)
    views = []
    for name, response in responses.items():
        table, design, _ = readings[name]
        roles = ("exposure", "trials", "offset", "weights", "noise_variance")
        columns = {role: column for role in roles if (column := getattr(response, role)) is not None}
        block = _within(name, NOISE)
        frame = table.snapshot()
        views.append(View(model, name, response.formula, design, block, names[name], table.index, columns, frame))
    return model, views


def _read(name: str, response: Response) -> _Reading:
    table = as_table(response.frame)
    effects = as_mapping(response.effects, "effects")
    shared = {own: effect for own, effect in effects.items() if isinstance(effect, Shared)}
    if shared and not name:
        raise InvalidInputError("A Shared effect belongs to another response, so it needs sparsegmrf.fit_joint.")
    design = Design(response.formula, table, {own: effect for own, effect in effects.items() if own not in shared})
    if not design.terms.names and not design.effects and not shared:
        raise InvalidInputError("There is nothing to fit: the formula has no term, and there is no effect.")
    return _Reading(table, design, shared)


def _block(
    name: str, response: Response, reading: _Reading, owned: Mapping[str, tuple[str, Effect]]
) -> tuple[dict[str, Part], Block, dict[str, str]]:
    """The response's own parts, its block, and the model's name for each part that it uses."""
    table, design, shared = reading
    columns = named_columns(
        table,
        exposure=response.exposure,
        trials=response.trials,
        weights=response.weights,
        noise_variance=response.noise_variance,
    )
    columns = design.with_trials(columns, response.family)
    family, data = family_and_responses(response.family, design.response, columns, response.link)
    seen = data._informative()
    if not seen.any():
        raise InvalidInputError(f"No row has a response in {design.response.name!r}.")
    offset = design.fitted_offset(seen, None if response.offset is None else _offset(table, response.offset, seen))
    parts = design.parts(seen, response.coefficient_priors)
    names = {own: _within(name, own) for own in parts}
    scales = {}
    for own, copy in shared.items():
        design.attach(own, _shared_effect(own, copy, owned, names), table)
        names[own] = copy.effect
        scales[copy.effect] = _within(name, f"{own}.scale")
    projectors = {names[own]: rows for own, rows in design.fitted_projectors.items()}
    return {names[own]: part for own, part in parts.items()}, Block(family, data, projectors, offset, scales), names


def _shared_effect(
    name: str, shared: Shared, owned: Mapping[str, tuple[str, Effect]], in_use: Mapping[str, str]
) -> Effect:
    if shared.effect not in owned:
        raise InvalidInputError(
            f"The effect {name!r} shares {shared.effect!r}, which doesn't exist. The effects that can be shared are "
            f"{list(owned)}."
        )
    if shared.effect in in_use.values():
        raise InvalidInputError(
            f"The effect {name!r} shares {shared.effect!r}, which this response has already. An effect can enter each "
            "response only once."
        )
    own_name, effect = owned[shared.effect]
    on = effect.on if shared.on is None else shared.on
    if on is None and not effect.model._named_parts:
        on = own_name
    return Effect(effect.model, on, effect.weights if shared.weights is None else shared.weights)


def _offset(table: Table, name: Hashable, seen: np.ndarray) -> Floats:
    column = Column(table.column(name, "offset"), "The offset")
    column.require(~np.isnan(column.values) | ~seen, "given")
    return column.values


def _within(response: str, name: str) -> str:
    return f"{response}.{name}" if response else name


@contextmanager
def _naming(response: str) -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        if response:
            error.args = (f"For the response {response!r}: {error}",)
        raise
