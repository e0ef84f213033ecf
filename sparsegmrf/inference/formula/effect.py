"""A model with the columns through which it enters a fit."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import InvalidInputError
from ...models import Model


@dataclass(frozen=True)
class Effect:
    """A model together with the columns through which it enters a fit, as the long form of one of `fit`'s effects.

    Parameters
    ----------
    model : sparsegmrf.models.Model
        The prior of the effect.
    on : column, list of columns, or dict, optional
        The column whose ids pick the model's sites. By default it is the effect's own name. For a model whose projector
        takes points, a list names the coordinates. For a model with parts, a dict gives each part's `on`, which by
        default is the part's name, and a list gives them in the parts' order.
    weights : column or list, optional
        The column that multiplies the effect in each row, which makes it a varying slope. For a `Correlated` model, or
        a product with one, a list has a column or a number for each component, as in ``[1, "days"]``.

    Notes
    -----
    For several diseases on one map, take ``Kronecker(disease=Correlated.between(names), region=ICAR(G))`` and a long
    table, with a row for each disease and region. With ``weights=[1, "x"]`` in place of the column of diseases, two
    such fields are an intercept and a slope that vary over the map.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.Effect(sg.models.IID(["a", "b"]), on="subject", weights="days")
    Effect(model=IID(2 nodes; precision), on='subject', weights='days')

    In the animal model, R is the inverse of the additive relationship matrix, and 1 / precision is the additive genetic
    variance. A calf without records gets its value from its parents:

    >>> R = [[1.5, 0.5, -1.0], [0.5, 1.5, -1.0], [-1.0, -1.0, 2.0]]
    >>> genes = sg.Effect(sg.models.Structure(R, labels=["sire", "dam", "calf"]), on="animal")
    >>> records = {"animal": ["sire", "dam"], "gain": [4.0, 2.0]}
    >>> fit = sg.fit("gain ~ 0", records, effects={"genes": genes}, hold={"genes.precision": 1, "noise.variance": 1})
    >>> fit.effects["genes"]["mean"].round(3).to_dict()
    {'sire': 2.0, 'dam': 1.0, 'calf': 1.5}
    """

    model: Model
    on: Hashable | Sequence[Any] | Mapping[str, Any] | None = None
    weights: Hashable | Sequence[Hashable] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise InvalidInputError(
                f"An effect must be a model from sparsegmrf.models, such as IID(ids), not {self.model!r}."
            )
