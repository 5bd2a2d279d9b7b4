"""Immutable integer expressions that simplify as they are built.

Division floors, and a division or remainder by zero is zero. A condition is 1 or 0.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal

from ninetoothed._errors import KernelError

MAX_NODES = 100_000
"""Each slice of a slice repeats the size before it, so that a chain grows exponentially."""

TOO_INTRICATE = (
    f"the arrangement's indices are nested too deeply, or pass the limit of {MAX_NODES:,} terms: "
    "merge its repeated slices and paddings"
)

Operation = Literal[
    "constant",
    "variable",
    "add",
    "multiply",
    "floor_divide",
    "modulo",
    "minimum",
    "maximum",
    "less",
    "equal",
]


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """A node. `add` and `multiply` have two or more operands, the other operations exactly two."""

    operation: Operation
    operands: tuple[Expression, ...] = ()
    value: Any = None
    """The integer of a constant, or the key of a variable."""
    lower: float = field(default=-math.inf, kw_only=True)
    upper: float = field(default=math.inf, kw_only=True)
    nodes: int = field(default=1, kw_only=True)

    @cached_property
    def text(self) -> str:
        """A canonical spelling, which orders operands the same way in every process."""
        if self.is_constant:
            return repr(self.value)
        parts = self.operands or (self.value, self.lower, self.upper)
        return f"{self.operation}({', '.join(map(repr, parts))})"

    @cached_property
    def variables(self) -> frozenset[Hashable]:
        if self.operation == "variable":
            return frozenset((self.value,))
        return frozenset().union(*(operand.variables for operand in self.operands))

    @property
    def is_constant(self) -> bool:
        return self.operation == "constant"

    def walk(self) -> Iterator[Expression]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def __repr__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return self.is_constant and self.value == other
        return isinstance(other, Expression) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.value if self.is_constant else self.text)

    def __add__(self, other: Operand) -> Expression:
        return add(self, other)

    def __mul__(self, other: Operand) -> Expression:
        return multiply(self, other)

    def __neg__(self) -> Expression:
        return multiply(self, -1)

    def __sub__(self, other: Operand) -> Expression:
        return add(self, -other)

    def __floordiv__(self, other: Operand) -> Expression:
        return floor_divide(self, other)

    def __mod__(self, other: Operand) -> Expression:
        return modulo(self, other)


Operand = Expression | int

# The variants of a kernel, and the points of a grid, build the same expressions over and over.
_remembered = lru_cache(maxsize=2**13)


@_remembered
def constant(value: int) -> Expression:
    return Expression("constant", value=int(value), lower=int(value), upper=int(value))


def variable(key: Hashable, lower: float = -math.inf, upper: float = math.inf) -> Expression:
    """A value named by `key`, whose `repr` must identify it. The bounds are inclusive."""
    return _node("variable", (), lower, upper, key)


@_remembered
def add(*operands: Operand) -> Expression:
    coefficients: dict[Expression, int] = {}
    offset = 0
    for term in _flatten("add", operands):
        if term.is_constant:
            offset += term.value
        else:
            coefficient, rest = _split_coefficient(term)
            coefficients[rest] = coefficients.get(rest, 0) + coefficient
    terms = [
        multiply(rest, coefficients[rest]) for rest in _ordered(coefficients) if coefficients[rest]
    ]
    if offset or not terms:
        terms.append(constant(offset))
    if len(terms) == 1:
        return terms[0]
    return _node("add", terms, sum(t.lower for t in terms), sum(t.upper for t in terms))


@_remembered
def multiply(*operands: Operand) -> Expression:
    factors = list(_flatten("multiply", operands))
    coefficient = math.prod(factor.value for factor in factors if factor.is_constant)
    factors = _ordered(factor for factor in factors if not factor.is_constant)
    if coefficient == 0 or not factors:
        return constant(coefficient)
    if len(factors) == 1 and coefficient == 1:
        return factors[0]
    if len(factors) == 1 and factors[0].operation == "add":
        return add(*(multiply(term, coefficient) for term in factors[0].operands))
    if coefficient != 1:
        factors.append(constant(coefficient))
    lower: float = 1
    upper: float = 1
    for factor in factors:
        corners = [a * b if a and b else 0 for a in (lower, upper) for b in _bounds(factor)]
        lower, upper = min(corners), max(corners)
    return _node("multiply", factors, lower, upper)


@_remembered
def floor_divide(dividend: Operand, divisor: Operand) -> Expression:
    a, b = as_expression(dividend), as_expression(divisor)
    if a.is_constant and b.is_constant:
        return constant(a.value // b.value if b.value else 0)
    if a == 0 or b == 0 or (a.lower >= 0 and a.upper < b.lower):
        return constant(0)
    if b == 1:
        return a
    if b.is_constant and b.value > 0:
        quotient, rest = _split_multiples(a, b.value)
        if quotient != 0:
            return quotient + rest // b
        lower, upper = (x if math.isinf(x) else x // b.value for x in _bounds(a))
        return _node("floor_divide", (a, b), lower, upper)
    if a.lower >= 0 and b.lower >= 0:
        return _node("floor_divide", (a, b), 0, a.upper)
    return _node("floor_divide", (a, b), -math.inf, math.inf)


def divide_up(dividend: Operand, divisor: Operand) -> Expression:
    return floor_divide(add(dividend, divisor, -1), divisor)


@_remembered
def modulo(dividend: Operand, divisor: Operand) -> Expression:
    a, b = as_expression(dividend), as_expression(divisor)
    if a.is_constant and b.is_constant:
        return constant(a.value % b.value if b.value else 0)
    if a == 0 or b in (0, 1) or a == b:
        return constant(0)
    if a.lower >= 0 and a.upper < b.lower:
        return a
    if b.is_constant and b.value > 0:
        quotient, rest = _split_multiples(a, b.value)
        if quotient != 0:
            return rest % b
    return _node("modulo", (a, b), min(b.lower + 1, 0), max(b.upper - 1, 0))


@_remembered
def minimum(left: Operand, right: Operand) -> Expression:
    a, b = _ordered((as_expression(left), as_expression(right)))
    if at_most(a, b) == 1:
        return a
    if at_most(b, a) == 1:
        return b
    return _node("minimum", (a, b), min(a.lower, b.lower), min(a.upper, b.upper))


@_remembered
def maximum(left: Operand, right: Operand) -> Expression:
    a, b = _ordered((as_expression(left), as_expression(right)))
    if at_most(a, b) == 1:
        return b
    if at_most(b, a) == 1:
        return a
    return _node("maximum", (a, b), max(a.lower, b.lower), max(a.upper, b.upper))


@_remembered
def less(left: Operand, right: Operand) -> Expression:
    a, b = as_expression(left), as_expression(right)
    gap = b - a
    return _node("less", (a, b), int(gap.lower > 0), int(gap.upper > 0))


def at_most(left: Operand, right: Operand) -> Expression:
    return less(left, add(right, 1))


@_remembered
def equal(left: Operand, right: Operand) -> Expression:
    a, b = _ordered((as_expression(left), as_expression(right)))
    gap = b - a
    return _node("equal", (a, b), int(gap == 0), int(gap.lower <= 0 <= gap.upper))


def as_expression(value: Operand) -> Expression:
    return value if isinstance(value, Expression) else constant(operator.index(value))


_BUILDERS: Mapping[str, Callable[..., Expression]] = {
    builder.__name__: builder
    for builder in (add, multiply, floor_divide, modulo, minimum, maximum, less, equal)
}


def substitute(expression: Expression, values: Mapping[Any, Operand]) -> Expression:
    """Replace variables, given by key, and simplify again."""
    done: dict[Expression, Expression] = {}

    # A part that occurs many times is worked out once.
    def replaced(node: Expression) -> Expression:
        if node.variables.isdisjoint(values):
            return node
        if node.operation == "variable":
            return as_expression(values[node.value])
        if node not in done:
            done[node] = _BUILDERS[node.operation](*map(replaced, node.operands))
        return done[node]

    return replaced(expression)


def _node(
    operation: Operation,
    operands: Iterable[Expression],
    lower: float,
    upper: float,
    value: Hashable = None,
) -> Expression:
    if lower == upper:
        return constant(int(lower))
    operands = tuple(operands)
    if (nodes := 1 + sum(operand.nodes for operand in operands)) > MAX_NODES:
        raise KernelError(TOO_INTRICATE)
    return Expression(operation, operands, value, lower=lower, upper=upper, nodes=nodes)


def _bounds(expression: Expression) -> tuple[float, float]:
    return expression.lower, expression.upper


def _ordered(expressions: Iterable[Expression]) -> list[Expression]:
    return sorted(expressions, key=lambda expression: (expression.is_constant, expression.text))


def _flatten(operation: Operation, operands: Iterable[Operand]) -> Iterator[Expression]:
    for operand in map(as_expression, operands):
        yield from operand.operands if operand.operation == operation else (operand,)


def _split_coefficient(term: Expression) -> tuple[int, Expression]:
    if term.operation == "multiply" and term.operands[-1].is_constant:
        return term.operands[-1].value, multiply(*term.operands[:-1])
    return 1, term


def _split_multiples(dividend: Expression, divisor: int) -> tuple[Expression, Expression]:
    """Write `dividend` as `quotient * divisor + rest`.

    Devices truncate where we floor, so the split is made only if `rest` cannot be negative.
    """
    quotients: list[Operand] = []
    rests: list[Operand] = []
    for term in _flatten("add", (dividend,)):
        coefficient, factor = _split_coefficient(term)
        if term.is_constant:
            quotients.append(term.value // divisor)
            rests.append(term.value % divisor)
        elif coefficient % divisor == 0:
            quotients.append(factor * (coefficient // divisor))
        else:
            rests.append(term)
    rest = add(*rests)
    return (add(*quotients), rest) if rest.lower >= 0 else (constant(0), dividend)
