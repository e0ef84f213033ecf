"""Weighted sums of the responses' means, over groups of rows.

A Poisson total has an exact Gamma posterior. Beside that, for 15 to 3,000 counts with sigma from 1 to 2.5 and under
each method, the largest errors were 0.3% in the mean and 0.8% at the interval's ends.
"""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import ndtri

from ...._base.arrays import Floats, Integers, Seed, as_count, as_generator
from ...._runtime.memory import require_memory
from ...._tables.guard import using_pandas
from ...._tables.table import Table, rows_named
from ....errors import InvalidInputError
from ...likelihoods.column import Column
from ...likelihoods.links import IDENTITY
from ...likelihoods.responses import Responses
from ...posterior.draws import Batch, draws
from ...posterior.mixture import Mixture
from ...posterior.rows import NewLevels, Rows
from ..grouping import is_a_name, labels_by_position
from ..tables import as_frame, summaries
from .heavy_tails import may_diverge
from .hooks import mean_of, mean_shifts, unit_rows
from .moments import Moments
from .scales import Question, product_moments

# Work is counted in about nanoseconds of one core, from the sizes alone. The mean and the draws may each take this.
_BUDGET = 1.5e10
_FEWEST_DRAWS = 1000
_MOST_DRAWS = 20_000
# All the groups' draws are kept for their quantiles. With very many groups there are fewer, down to a floor.
_KEPT_NUMBERS = 2**24
_FLOOR = 200
# A batch of draws in one piece of the rows stays near the cache.
_ROWS_AT_ONCE = 2**12
# Noise with up to so many columns is stratified.
_NARROW = 64


class _Piece(NamedTuple):
    parts: list[Rows]
    data: Responses
    groups: Integers  # those that have a row here
    weights: sp.csr_array  # a row for each of those


class _Stratified(np.random.Generator):
    """Its narrow arrays of normal numbers are Latin hypercubes, and each of their rows is still standard normal.

    The steps in the overall level and in the coefficients take such arrays, and make up most of a large total's spread.
    """

    def standard_normal(self, size: Any = None, *others: Any, **options: Any) -> Any:
        if not isinstance(size, tuple) or len(size) != 2 or size[1] > _NARROW or others or options:
            return super().standard_normal(size, *others, **options)
        strata = self.permuted(np.broadcast_to(np.arange(size[0])[:, None], size), axis=0)
        return ndtri(np.clip((strata + self.random(size)) / size[0], 1e-16, 1 - 1e-16))


def totals(question: Question, weights: Any, by: Any, rng: Seed, size: int | None) -> pd.DataFrame:
    generator = _Stratified(as_generator(rng).bit_generator)
    if size is not None:
        size = as_count(size, "size", least=2)
    sums, index = _summing(question, weights, by)
    mixture = question.solution.corrected()
    level = question.solution.level
    if _is_normal(question, mixture):
        rows = _summed(question.rows[0], sums.tocsr())
        return as_frame((summaries(piece, level) for piece in mixture.marginals(rows)), index)

    if size is None:
        size = _number_of_draws(question, mixture, len(index))
    needed = (24 * size + 40 * len(mixture.weights)) * len(index)
    require_memory(needed, f"Keeping {size:,} draws of {len(index):,} totals", "Give a smaller size=.")
    with np.errstate(all="ignore"):
        found = _drawn(question, mixture, sums, size, generator)
        if _can_afford_the_mean(question, mixture):
            moments = _moments(question, mixture, sums)
        else:
            moments = Moments(np.full(size, 1 / size), found.T, np.zeros((1, len(index))))
        mean = moments.mean()
        std = found.std(axis=1, ddof=1)
        if may_diverge(question.views, mixture.weights):
            for moment, is_unsound in zip((mean, std), moments.are_unsound(std**2), strict=True):
                moment[is_unsound] = np.nan
        ends = np.quantile(found, [0.5 - level / 2, 0.5 + level / 2], axis=1, method="hazen", overwrite_input=True)
    return as_frame([np.column_stack([mean, std, *ends])], index)


@using_pandas()
def _summing(question: Question, weights: Any, by: Any) -> tuple[sp.csc_array, pd.Index]:
    """The matrix that takes the rows to the groups' totals, and the groups."""
    table = question.views[-1].table() if question.table is None else question.table
    count = len(table)
    is_number = isinstance(weights, Real) and not isinstance(weights, bool)
    if is_number and weights in table.names:
        raise InvalidInputError(
            f"weights={weights!r} could be that number or the column of that name. Give an array for either."
        )
    if weights is None:
        factors = np.ones(count)
    elif not is_number and (np.isscalar(weights) or (isinstance(weights, tuple) and weights in table.names)):
        column = Column(table.column(weights, "weights"), "The weight")
        column.require(~np.isnan(column.values), "given")
        factors = column.values
    else:
        factors = question.for_each_row(weights, "weights")
    codes, index = (np.zeros(count, np.intp), pd.Index(["total"])) if by is None else _groups(table, by)
    sums = sp.csc_array((factors, codes, np.arange(count + 1)), shape=(len(index), count), copy=True)
    sums.eliminate_zeros()
    return sums, index


def _groups(table: Table, by: Any) -> tuple[Integers, pd.Index]:
    names = by if isinstance(by, list) or (isinstance(by, tuple) and by not in table.names) else [by]
    if not names:
        raise InvalidInputError("by must name at least one column. Leave it out for the total of all the rows.")
    everywhere = np.ones(len(table), bool)
    columns = [
        table.stored(name, "by") if is_a_name(name) else labels_by_position(name, table.index, everywhere, "by")
        for name in names
    ]
    for column in columns:
        if (missing := column.isna().to_numpy()).any():
            subject = "by" if column.name is None else f"by names the column {column.name!r}, which"
            raise InvalidInputError(
                f"{subject} has no value in {rows_named(table.index, missing)}. Every row needs a group."
            )
    keys = [column.reset_index(drop=True) for column in columns]
    try:
        grouped = keys[0].groupby(keys, observed=True)
        return grouped.ngroup().to_numpy(), grouped.size().index
    except TypeError as error:
        raise InvalidInputError(f"by must name columns with a single value in each row: {error}.") from None


def _is_normal(question: Question, mixture: Mixture) -> bool:
    """Whether a total is a linear function of a latent vector that is normal at each point."""
    view = question.views[-1]
    if view.block.family.link != IDENTITY or mixture.centre.skew is not None:
        return False
    shifts = mean_shifts(view.block.family, [view.family_values(each.values) for each in mixture.components])
    return shifts is not None and not shifts.any()


def _summed(rows: Rows, sums: sp.csr_array) -> Rows:
    def summed(matrix: sp.csr_array) -> sp.csr_array:
        return (sums @ matrix).sorted_indices()

    return Rows(
        summed(rows.plain),
        {name: summed(matrix) for name, matrix in rows.scaled.items()},
        new_levels=tuple(NewLevels(new.part, new.model, summed(new.projector), new.scale) for new in rows.new_levels),
    )


def _number_of_draws(question: Question, mixture: Mixture, groups: int) -> int:
    gram = mixture.conditionals.gram
    work = 10 * len(gram.pattern.indices) + sum(10 * len(rows) + rows.plain.nnz for rows in question.rows)
    if mixture.centre.skew is not None:
        work += 10 * len(gram.pattern.indices) + 100 * gram.A.shape[0] + 3 * gram.A.nnz
    affordable = np.clip(_BUDGET // work, _FEWEST_DRAWS, _MOST_DRAWS)
    return int(min(affordable, max(_KEPT_NUMBERS // groups, _FLOOR)))


def _can_afford_the_mean(question: Question, mixture: Mixture) -> bool:
    work = sum(400 * len(rows) + 30 * rows.plain.nnz for rows in question.rows) * len(mixture.components)
    fitted = len(mixture.model.seen)
    if mixture.centre.skew is not None and mixture.can_afford(fitted):
        work += fitted * sum(4 * len(rows) + rows.plain.nnz for rows in question.rows)
    # For as many rows as were fitted, the work is less than the fit's own.
    return work <= _BUDGET or len(question.index) <= fitted


def _moments(question: Question, mixture: Mixture, sums: sp.csc_array) -> Moments:
    """The totals' at each point. The variances leave out the rows' covariances, and serve only to show a heavy tail."""
    means = np.zeros((sums.shape[0], len(mixture.weights)))
    variances = np.zeros(means.shape)
    for parts in question.pieces(mixture):
        of_rows = product_moments(parts)
        own = sums[:, parts[0].place].tocsr()
        groups = np.flatnonzero(np.diff(own.indptr))
        means[groups] += own[groups] @ of_rows.means.T
        variances[groups] += own[groups].power(2) @ of_rows.variances.T
    return Moments(mixture.weights, means.T, variances.T)


def _drawn(question: Question, mixture: Mixture, sums: sp.csc_array, size: int, rng: np.random.Generator) -> Floats:
    """A row for each group, and a column for each draw."""
    pieces = []
    units: dict[int, Responses] = {}
    for start in range(0, sums.shape[1], _ROWS_AT_ONCE):
        own = slice(start, start + _ROWS_AT_ONCE)
        weights = sums[:, own]
        groups, codes = np.unique(weights.indices, return_inverse=True)
        count = weights.shape[1]
        weights = sp.csc_array((weights.data, codes, weights.indptr), shape=(len(groups), count)).tocsr()
        if count not in units:
            units[count] = unit_rows(count)
        pieces.append(_Piece([rows[own] for rows in question.rows], units[count], groups, weights))
    new_nodes = sum(new.model.n for rows in question.rows for new in rows.new_levels)
    found = np.empty((sums.shape[0], size))
    width = max(min(sums.shape[1], _ROWS_AT_ONCE), sums.shape[0], new_nodes)
    for batch in draws(mixture, size, rng, width):
        found[:, batch.places] = _of_batch(question, pieces, batch, len(found), rng)
    return found


def _of_batch(question: Question, pieces: list[_Piece], batch: Batch, groups: int, rng: np.random.Generator) -> Floats:
    count = len(batch.x)
    x = np.ascontiguousarray(batch.x.T)
    # The rows of one new id share its draw, in whichever pieces they lie.
    unseen = [
        [new.prior(batch.values).sample(count, rng).T.copy() for new in rows.new_levels] for rows in question.rows
    ]
    found = np.zeros((groups, count))
    for piece in pieces:
        means = []
        for view, rows, levels in zip(question.views, piece.parts, unseen, strict=True):
            eta = rows.at(batch.values) @ x
            for new, level in zip(rows.new_levels, levels, strict=True):
                eta += new.at(batch.values) @ level
            means.append(mean_of(view.block.family, piece.data, eta.T, view.family_values(batch.values)))
        found[piece.groups] += piece.weights @ (means[0] if len(means) == 1 else means[0] * means[1]).T
    return found
