"""From a Symbol, as the user wrote it, to an Expression that we can reason about."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable

from ninetoothed._errors import KernelError
from ninetoothed._symbolic import expression
from ninetoothed._symbolic.expression import Expression, constant
from ninetoothed._symbolic.symbol import Amount, Symbol

_OPERATORS: dict[type[ast.AST], Callable[[Expression, Expression], Expression]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Lt: expression.less,
    ast.LtE: expression.at_most,
    ast.Gt: lambda left, right: expression.less(right, left),
    ast.GtE: lambda left, right: expression.at_most(right, left),
}
_FUNCTIONS = {"min": expression.minimum, "max": expression.maximum}
_CONSTANT_OPERATORS: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.BitAnd: operator.and_,
    ast.LShift: operator.lshift,
    ast.Pow: pow,
}


class Converter:
    """Converts amounts, asking `lookup` for the value of each name."""

    def __init__(self, lookup: Callable[[str], Expression]) -> None:
        self._lookup = lookup
        # Nodes hash by identity, and the sizes of an arrangement share most of theirs.
        self._converted: dict[ast.expr, Expression] = {}

    def define(self, symbol: Symbol, value: Expression) -> None:
        """Give this very symbol a value, even if it is compound."""
        self._converted[symbol.node] = value

    def __call__(self, amount: Amount) -> Expression:
        return self._convert(amount.node) if isinstance(amount, Symbol) else constant(amount)

    def _convert(self, node: ast.expr) -> Expression:
        if node not in self._converted:
            self._converted[node] = self._convert_anew(node)
        return self._converted[node]

    def _convert_anew(self, node: ast.expr) -> Expression:
        match node:
            case ast.Name(name):
                return self._lookup(name)
            case ast.Constant(int(value)):
                return constant(value)
            case ast.UnaryOp(ast.USub(), operand):
                return -self._convert(operand)
            case ast.Call(ast.Name(function), [left, right]) if function in _FUNCTIONS:
                return _FUNCTIONS[function](self._convert(left), self._convert(right))
            case ast.BinOp(left, operation, right) | ast.Compare(left, [operation], [right]):
                a, b, kind = self._convert(left), self._convert(right), type(operation)
                if kind in _OPERATORS:
                    return _OPERATORS[kind](a, b)
                if kind in _CONSTANT_OPERATORS and a.is_constant and b.is_constant:
                    return constant(_CONSTANT_OPERATORS[kind](a.value, b.value))
                if kind is ast.BitAnd and all(0 <= x.lower <= x.upper <= 1 for x in (a, b)):
                    return a * b
        raise KernelError(
            f"`{ast.unparse(node)}` cannot be a size or an index: "
            "use integers with +, -, *, //, %, min and max"
        )
