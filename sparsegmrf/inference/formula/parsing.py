"""Split a formula into its sides, and refuse what its notation would read otherwise than a reader does."""

from itertools import pairwise
from typing import Any

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize

from ..._base.warn import warn_ambiguous
from ..._tables.table import Table
from ...errors import InvalidInputError
from .spelling import advice_on


def sides_of(formula: Any, table: Table) -> tuple[SimpleFormula, SimpleFormula]:
    """The response, which is one term, and the fixed effects."""
    if not isinstance(formula, str):
        raise InvalidInputError(f'The formula must be text such as "y ~ x", not {formula!r}.')
    advice = f'The formula must be like "y ~ x + z", with random effects given in effects=, not {formula!r}.'
    try:
        tokens = list(tokenize(formula))
        _require_one_response(formula, tokens)
        _refuse_idle_powers(tokens)
        parsed = Formula(formula, _context={"__formulaic_variables_available__": list(map(str, table.names))})
    except (FormulaicError, SyntaxError) as error:
        raise InvalidInputError(f"{advice} {str(error).splitlines()[0]}{advice_on(formula)}") from None
    left = getattr(parsed, "lhs", None)
    right = getattr(parsed, "rhs", None)
    if not isinstance(left, SimpleFormula) or not isinstance(right, SimpleFormula) or len(left) != 1:
        raise InvalidInputError(advice)
    _warn_of_idle_removals(tokens, right)
    _warn_of_nesting(tokens)
    return left, right


def _is_operator(token: Any) -> bool:
    return token.kind.value == "operator"


def _require_one_response(formula: str, tokens: list[Any]) -> None:
    """On the left too, the notation takes post - pre for the set of post without pre."""
    tilde = next((k for k, token in enumerate(tokens) if _is_operator(token) and "~" in token.token), 0)
    if any(_is_operator(token) and token.token != ":" for token in tokens[:tilde]):
        left = formula[: formula.index("~", tokens[tilde].source_start)].strip()
        raise InvalidInputError(
            f'The formula must be like "y ~ x + z", with one response, but it has {left!r}. Outside I(), an operator '
            f"joins terms and does no arithmetic. To compute the response, write I({left.replace('^', '**')})."
        )


def _refuse_idle_powers(tokens: list[Any]) -> None:
    """A power crosses a sum's terms with each other, and so leaves a single variable as it is."""
    for base, operator, exponent in zip(tokens, tokens[1:], tokens[2:], strict=False):
        is_power = _is_operator(operator) and operator.token in ("^", "**") and exponent.token != "1"
        if is_power and base.kind.value in ("name", "python"):
            raise InvalidInputError(
                f"In a formula, {base}{operator}{exponent} is just {base}. For the power, write "
                f"I({_as_code(base)}**{exponent})."
            )


def _warn_of_idle_removals(tokens: list[Any], right: SimpleFormula) -> None:
    written = [token.token for token in tokens]
    if "." in written:
        return
    kept = {factor.expr for term in right for factor in term.factors}
    for operator, token in pairwise(tokens):
        is_removed = _is_operator(operator) and operator.token.endswith("-") and token.kind.value == "name"
        if is_removed and token.token not in kept and written.count(token.token) == 1:
            warn_ambiguous(
                f"In the formula, - {token} removes a term that isn't there, so the fit doesn't use {token}. "
                f"For a difference, write I(a - {_as_code(token)}). Otherwise leave it out."
            )


def _warn_of_nesting(tokens: list[Any]) -> None:
    if any(_is_operator(token) and token.token == "in" for token in tokens):
        warn_ambiguous(
            "In the formula, a %in% b is read as b + a:b, though R reads it as a:b. Write the one that you mean."
        )


def _as_code(token: Any) -> str:
    return f"`{token}`" if token.kind.value == "name" and not token.token.isidentifier() else token.token
