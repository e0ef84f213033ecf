"""The left-hand side of a formula."""

from typing import Any

import numpy as np
import pandas as pd
from formulaic import SimpleFormula

from ..._tables.numbers import as_numbers
from ..._tables.table import Table, rows_named
from ..._tables.widening import unboxed, widened
from ...errors import InvalidInputError
from .expression import Declared, explained
from .terms import expressions_in


def response_of(left: SimpleFormula, formula: str, table: Table) -> pd.Series:
    """The response, with NaN in each row that lacks one of the columns that it is computed from."""
    expressions = expressions_in(left, formula, table)
    if len(left[0].factors) == 1 and expressions and expressions[0].is_column:
        return table.column(expressions[0].name, "The formula")
    given = {name: table.column(name, "The formula") for expression in expressions for name in expression.columns}
    present = np.ones(len(table), bool)
    for column in given.values():
        present &= column.notna().to_numpy()
    response = np.full(len(table), np.nan)
    if present.any():
        # A comparison would take a gap for False, so it sees only the rows without one.
        columns = {name: _operand(column[present]) for name, column in given.items()}
        index = table.index[present]
        with explained(str(left)):
            constants = [float(factor.expr) for factor in left[0].factors if factor.eval_method.value == "literal"]
        response[present] = np.prod(constants)
        for expression in expressions:
            response[present] *= _numbers(expression(columns, len(index)), expression.name, index)
    if (lost := np.isnan(response) & present).any():
        raise InvalidInputError(f"The response {left} is undefined in {rows_named(table.index, lost)}.")
    return pd.Series(response, table.index, name=str(left))


def _operand(column: pd.Series) -> pd.Series:
    numbers = unboxed(column)
    return widened(column if numbers is None else numbers).reset_index(drop=True)


def _numbers(found: Any, name: str, index: pd.Index) -> np.ndarray:
    if isinstance(found, Declared | dict) or np.shape(found) not in ((len(index),), (len(index), 1)):
        raise InvalidInputError(
            f"The response {name} must be one column of numbers. For the binomial family, give trials=, or compare, "
            "as in I(answer == 'yes')."
        )
    column = pd.Series(np.asarray(found).ravel(), index)
    return as_numbers(column, f"The response {name}").to_numpy(np.float64)
