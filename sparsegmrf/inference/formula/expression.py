"""Evaluate the Python code in a formula, on the fitted rows and then in the same way on others."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from ..._tables.table import Table
from ...errors import GMRFError, InvalidInputError
from . import arithmetic
from .rewriting import Rewritten
from .spelling import advice_on

_ARRAYS = np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray


class Declared(NamedTuple):
    """What C() gives here. Its levels are settled before formulaic codes it, which would only warn of a new one."""

    data: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


class Expression:
    """One of formulaic's factors: a column's name, or code. Its first evaluation is the fit's.

    Attributes
    ----------
    name : str
        As it stands in the coefficients' names.
    columns : list of str
    row_by_row, uses_storage : bool
        As in `Rewritten`.
    """

    def __init__(self, factor: Any, formula: str, table: Table) -> None:
        self.name = factor.expr
        self.is_column = factor.eval_method.value == "lookup"
        with explained(self.name):
            code = Rewritten(f"Q({self.name!r})" if self.is_column else self.name, formula, table)
        self.columns = list(code.aliases)
        self.row_by_row = code.row_by_row
        self.uses_storage = code.uses_storage
        self._source = code.source
        self._aliases = code.aliases
        self._states: list[dict[str, Any]] = [{} for _ in range(code.states)]

    def __call__(self, columns: Mapping[str, pd.Series], count: int) -> Any:
        """Its value for `count` rows. The columns have a default index."""
        names = {
            **TRANSFORMS,
            "C": Declared,
            "_as_printed": arithmetic.as_printed,
            "_as_real": arithmetic.as_real,
            "_calculate": arithmetic.calculate,
            "_exclusive_or": arithmetic.exclusive_or,
            "_negation": arithmetic.negation,
            "_kept": partial(_kept, count=count),
            "_operator": operator,
            "_states": self._states,
            **{alias: columns[name] for name, alias in self._aliases.items()},
        }
        with explained(self.name), np.errstate(all="ignore"):
            return eval(self._source, names)


def _kept(evaluate: Callable[[], Any], state: dict[str, Any], count: int) -> Any:
    """What had fewer values than there were fitted rows is a summary of them, and holds for later rows too."""
    if "summary" in state:
        return state["summary"]
    value = evaluate()
    if not state:
        state["fitted"] = True
        if pd.api.types.is_scalar(value) or (isinstance(value, _ARRAYS) and value.size < count):
            state["summary"] = value
    return value


@contextmanager
def explained(code: str) -> Iterator[None]:
    """A formula is the caller's code, so whatever it raises is a fault of the input."""
    try:
        yield
    except (GMRFError, MemoryError, Warning):
        raise
    except Exception as error:
        cause = str(error).strip().rstrip(".")
        if "extrapolation" in cause:
            cause = "A value lies beyond the spline's bounds. To go on there, fit with bs(..., extrapolation='extend')"
        elif "truth value" in cause:
            cause = "Write conditions as in (a > 0) & (a < 1), a.isin([1, 2]) or np.maximum(a, 0)"
        raise InvalidInputError(f"The formula can't be evaluated at {code}: {cause}.{advice_on(code)}") from None
