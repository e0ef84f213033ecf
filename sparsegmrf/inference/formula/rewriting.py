"""Rewrite the Python code in a formula, so that it computes in wide types and remembers what it learnt in the fit."""

import ast
import re
from functools import reduce
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

from ..._tables.table import Table

_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
}
_METHODS = {"add": "add", "sub": "sub", "subtract": "sub", "mul": "mul", "multiply": "mul", "pow": "pow"}
# These attributes expose how a column is stored.
_STORAGE = {"cat", "astype", "values", "to_numpy", "array", "view"}
# Like ufuncs and stateful transforms, these are known to take each row by itself.
_ROW_BY_ROW = ("I", "C", "hashed", "abs", "exp10", "np.where")
_SCOPES = ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_PRECEDENCE = "& and | bind more tightly than a comparison. Put each condition in parentheses, as in (a > 0) & (b > 0)"


class Rewritten(ast.NodeTransformer):
    """The names that it puts in start with an underscore, and `Expression` supplies them.

    Attributes
    ----------
    source : str
    aliases : dict
        The name in `source` of each column that is used.
    states : int
        How many dicts `_states` must hold.
    row_by_row : bool
        Whether the code is known to give each row a value from that row alone. Otherwise it may or may not.
    uses_storage : bool
    """

    def __init__(self, code: str, formula: str, table: Table) -> None:
        self.aliases: dict[str, str] = {}
        self.states = 0
        self.row_by_row = True
        self.uses_storage = False
        self._formula = formula
        self._table = table
        self._in_scope = False
        tree = ast.parse(_QUOTED.sub(lambda found: found[1] or self._alias(found[2]), code).strip(), mode="eval")
        self.source = ast.unparse(self.visit(tree))

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, _SCOPES):
            return super().visit(node)
        # Such code runs once for each element, so what it gives is no summary of a column.
        outer = self._in_scope
        self._in_scope = True
        self.row_by_row = False
        self.generic_visit(node)
        self._in_scope = outer
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._table.names:
            node.id = self._alias(node.id)
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        if node.arg in self._table.names:
            node.arg = self._alias(node.arg)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if _known(node) is not None:
            return node
        # R's names often hold dots, as Sepal.Length does.
        if (name := ast.unparse(node)) in self._table.names and name.partition(".")[0] not in self._table.names:
            return ast.Name(self._alias(name))
        self.uses_storage |= node.attr in _STORAGE
        return self._kept(self.generic_visit(node))

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return self._kept(self.generic_visit(node))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.BitXor):
            return _call("_exclusive_or", node.left, node.right)
        if isinstance(node.op, ast.MatMult):
            return self._kept(node)
        if type(node.op) in _OPERATORS:
            return _calculation(_OPERATORS[type(node.op)], node.left, node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Invert):
            return _call("_negation", node.operand)
        return _calculation("neg", node.operand) if isinstance(node.op, ast.USub) else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self._require_parentheses(node)
        literals = [_literal(node.left), _literal(node.comparators[0])]
        self.generic_visit(node)
        node.left = self._compared(node.left, literals[1])
        node.comparators[0] = self._compared(node.comparators[0], literals[0])
        self.row_by_row &= not any(isinstance(operator, ast.In | ast.NotIn) for operator in node.ops)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = ast.unparse(node.func)
        function = _known(node.func)
        if name == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return ast.Name(self._alias(str(node.args[0].value)))
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        if isinstance(function, np.ufunc) and function.signature is None:
            return _ufunc_call(node, name, function)
        if getattr(function, "__is_stateful_transform__", False):
            node.args[:1] = [_call("_as_real", data, self._new_state()) for data in node.args[:1]]
            node.keywords.append(ast.keyword("_state", self._new_state()))
            return node
        if name in _ROW_BY_ROW:
            return node
        if function is None and isinstance(node.func, ast.Attribute):
            node.func.value = self.visit(node.func.value)
            self.uses_storage |= node.func.attr in _STORAGE
            if node.func.attr in _METHODS and len(node.args) == 1 and not node.keywords:
                return _calculation(_METHODS[node.func.attr], node.func.value, node.args[0])
        elif not isinstance(node.func, ast.Name | ast.Attribute):
            node.func = self.visit(node.func)
        return self._kept(node)

    def _alias(self, column: str) -> str:
        return self.aliases.setdefault(column, f"_column_{len(self.aliases)}_")

    def _new_state(self) -> ast.expr:
        self.states += 1
        return _code(f"_states[{self.states - 1}]")

    def _kept(self, node: Any) -> ast.expr:
        """For code of which nothing is known. If it proves to be a summary, such as x.mean(), the fit's is kept."""
        used = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        if used.isdisjoint(self.aliases.values()):
            return node
        self.row_by_row = False
        if self._in_scope:
            return node
        return _call("_kept", _code(f"lambda: ({ast.unparse(node)})"), self._new_state())

    def _compared(self, node: ast.expr, literal: Any) -> ast.expr:
        names = [name for name, alias in self.aliases.items() if isinstance(node, ast.Name) and node.id == alias]
        if not names or not isinstance(literal, float):
            return node
        kind = self._table.stored(names[0], "The formula").dtype
        kind = getattr(kind, "numpy_dtype", kind)
        if kind not in (np.float16, np.float32) or abs(literal) > float(np.finfo(kind).max):
            return node
        stored = kind.type(literal)
        if float(str(stored)) != literal:
            return node
        return _call("_as_printed", node, ast.Constant(float(stored)), ast.Constant(literal))

    def _require_parentheses(self, node: ast.Compare) -> None:
        """R reads a & b > 0 as a & (b > 0). formulaic drops needless parentheses, so they are sought in the formula."""
        for operand in (node.left, *node.comparators):
            if not (isinstance(operand, ast.BinOp) and isinstance(operand.op, ast.BitAnd | ast.BitOr)):
                continue
            tests_bits = operand is node.left and _literal(operand.right) is not None
            code = ast.unparse(operand)
            for name, alias in self.aliases.items():
                code = code.replace(alias, name)
            if not tests_bits and _squeezed(f"({code})") not in _squeezed(self._formula):
                raise ValueError(_PRECEDENCE)


def _ufunc_call(node: ast.Call, name: str, function: np.ufunc) -> ast.expr:
    # NumPy would write the result into a further argument.
    if len(node.args) > function.nin or (function is np.log and "base" in [word.arg for word in node.keywords]):
        advice = ". For another base, write log(x) / log(base)" if function is np.log else ""
        raise ValueError(f"{name} was given too many arguments{advice}")
    if f"{'d' * function.nin}->d" not in function.types:
        return node
    return ast.Call(ast.Name("_calculate"), [node.func, *node.args], node.keywords)


def _known(node: ast.expr) -> Any:
    """What a name such as center or np.log stands for, if it is formulaic's or NumPy's."""
    first, *rest = ast.unparse(node).split(".")
    if rest and first not in ("np", "contr"):
        return None
    return reduce(lambda owner, name: getattr(owner, name, None), rest, TRANSFORMS.get(first))


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError:
        return None


def _squeezed(code: str) -> str:
    return re.sub(r"""[\s`'"]""", "", code)


def _code(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body


def _call(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function), list(arguments), [])


def _calculation(operator: str, *operands: ast.expr) -> ast.expr:
    return _call("_calculate", _code(f"_operator.{operator}"), *operands)
