"""One response of a latent model, under the names that its caller knows."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..._tables.guard import using_pandas
from ..._tables.table import Frame, Table
from ...errors import InvalidInputError
from ...models import Model
from ...models.hyperparameter import Values
from ..formula.design_matrix import FIXED, Design
from ..latent import Block, LatentModel
from ..posterior.rows import NewLevels, Rows
from .site_index import site_index

# The name of an effect, or several.
Excluded = str | Iterable[str] | None


@dataclass(frozen=True)
class View:
    """
    Attributes
    ----------
    name : str
        The response's name in a joint fit, and otherwise empty.
    block_name : str
        Its block's name in the latent model.
    parts : mapping
        For the fixed effects and each effect, the name of its part in the latent model.
    index : pandas.Index
        Of the fitted rows.
    columns : mapping
        For "exposure", "trials", "offset", "weights" and "noise_variance", the column that the caller named, if any.
    frame : DataFrame
        The fitted one, as it was then.
    """

    model: LatentModel
    name: str
    formula: str
    design: Design
    block_name: str
    parts: Mapping[str, str]
    index: pd.Index
    columns: Mapping[str, Hashable]
    frame: Frame

    @property
    def block(self) -> Block:
        return self.model.blocks[self.block_name]

    def table(self) -> Table:
        return Table(self.frame)

    def family_values(self, values: Values) -> Values:
        """The family's hyperparameters, by its own names."""
        return {own: values[f"{self.block_name}.{own}"] for own in self.block.family.hyperparameters}

    def informative(self) -> np.ndarray:
        """For each fitted row, its position among the model's informative rows, or −1."""
        return np.where(self.model.seen, np.cumsum(self.model.seen) - 1, -1)[self._positions()]

    @using_pandas()
    def coefficients(self) -> tuple[Rows, pd.Index]:
        names = self.design.terms.names
        rows = self.model.to_nodes(self.parts[FIXED]) if names else sp.csr_array((0, self.model.prior.n))
        return Rows(rows, is_short=True), pd.Index(names)

    def sites(self, effect: str) -> tuple[Rows, pd.Index]:
        """A shared effect is reported times its scale, as it enters this response."""
        model = self.design.effects[effect].model
        return self._rows({self.parts[effect]: model._site_rows()}), site_index(model)

    @using_pandas()
    def predictor(
        self, table: Table | None, new_levels: str = "raise", exclude: Excluded = None
    ) -> tuple[Rows, pd.Index]:
        """In the fitted rows, for None."""
        if new_levels not in ("raise", "prior"):
            raise InvalidInputError(f'new_levels must be "raise" or "prior", not {new_levels!r}.')
        excluded = self._effects_named(exclude)
        if table is None and excluded:
            left_out = [self.parts[name] for name in excluded]
            kept = {part: rows for part, rows in self.block.projectors.items() if part not in left_out}
            return self._rows(kept, count=len(self.index)), self.index
        if table is None:
            return self._rows(self.block.projectors, self._positions()), self.index
        unseen: Mapping[str, tuple[Model, sp.csr_array]] = {}
        if new_levels == "raise":
            projectors = self.design.projectors(table, excluded)
        else:
            projectors, unseen = self.design.projectors_with_new_levels(table, excluded)
        new = tuple(
            NewLevels(self.parts[name], model, rows, self.block.scales.get(self.parts[name]))
            for name, (model, rows) in unseen.items()
        )
        by_part = {self.parts[name]: rows for name, rows in projectors.items()}
        return self._rows(by_part, None, new, len(table)), table.index

    def _effects_named(self, exclude: Excluded) -> list[str]:
        if exclude is None:
            return []
        names = list(exclude) if isinstance(exclude, Iterable) and not isinstance(exclude, str) else [exclude]
        for name in names:
            if not isinstance(name, str) or name not in self.design.effects:
                raise InvalidInputError(
                    f"exclude names {name!r}, which is no effect. There are {list(self.design.effects)}."
                )
        return names

    def _positions(self) -> np.ndarray:
        """Those of the fitted rows, among the rows of all the model's blocks."""
        names = list(self.model.blocks)
        before = sum(len(self.model.blocks[name].seen) for name in names[: names.index(self.block_name)])
        return before + np.arange(len(self.block.seen))

    def _rows(
        self,
        projectors: Mapping[str, sp.csr_array],
        fitted: np.ndarray | None = None,
        new_levels: tuple[NewLevels, ...] = (),
        count: int | None = None,
    ) -> Rows:
        """`count` is the number of rows, which is needed if there may be no projector."""
        scales = self.block.scales
        plain = {part: rows for part, rows in projectors.items() if part not in scales}
        if count is None:
            count = next(iter(projectors.values())).shape[0]
        return Rows(
            self.model.on_latent(plain) if plain else sp.csr_array((count, self.model.prior.n)),
            {scales[part]: self.model.on_latent({part: rows}) for part, rows in projectors.items() if part in scales},
            fitted,
            new_levels,
        )
