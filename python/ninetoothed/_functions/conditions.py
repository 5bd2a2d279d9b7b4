"""Conditions, and roundings to powers of two, built from the launcher's few operations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from ninetoothed._launch.launch import ScalarValue
from ninetoothed._launch.steps import FromReal, Real
from ninetoothed._symbolic.expression import (
    Expression,
    Operand,
    add,
    as_expression,
    constant,
    equal,
    less,
    maximum,
    minimum,
    multiply,
    substitute,
    variable,
)

_LARGEST_EXPONENT = 62


def all_of(conditions: Iterable[Expression]) -> Expression:
    return functools.reduce(minimum, conditions, constant(1))


def any_of(*conditions: Expression) -> Expression:
    return functools.reduce(maximum, conditions, constant(0))


def negation(condition: Expression) -> Expression:
    if condition.operation == "less":
        return less(condition.operands[1], condition.operands[0] + 1)
    if condition.operation == "equal" and condition.operands[1] == 0:
        inner = condition.operands[0]
        if inner.lower >= 0 and inner.upper <= 1:
            return inner
    return equal(condition, 0)


def is_nonzero(value: Expression) -> Expression:
    return value if value.lower >= 0 and value.upper <= 1 else negation(equal(value, 0))


def select(condition: Expression, if_true: Operand, if_false: Operand) -> Expression:
    if if_true == if_false:
        return as_expression(if_true)
    return condition * if_true + negation(condition) * if_false


def exact_quotient(dividend: Expression, divisor: Expression) -> Expression | None:
    """The quotient, if the divisor's factors are among the dividend's."""
    left, right = (
        list(x.operands) if x.operation == "multiply" else [x] for x in (dividend, divisor)
    )
    above, below = (math.prod(x.value for x in side if x.is_constant) for side in (left, right))
    for factor in right:
        if not factor.is_constant:
            if factor not in left:
                return None
            left.remove(factor)
    if below == 0 or above % below:
        return None
    return multiply(above // below, *(x for x in left if not x.is_constant))


@dataclass(frozen=True)
class Rounded:
    """A variable: the least power of two that is at least the operand, or that power's exponent.

    The launcher has no such operation, so `without_roundings` writes it out.
    """

    kind: Literal["power", "exponent"]
    operand: Expression

    def at(self, value: float) -> float:
        if value == math.inf:
            return value
        exponent = (int(max(value, 1)) - 1).bit_length()
        return 1 << exponent if self.kind == "power" else exponent

    def largest_operand(self, most: float) -> float:
        """The largest operand whose result is at most this."""
        if most < self.at(1):
            return -math.inf
        if most == math.inf:
            return most
        return 1 << (int(most).bit_length() - 1 if self.kind == "power" else min(int(most), 64))


@dataclass(frozen=True)
class Smeared:
    """A variable, after part of `n |= n >> 1; n |= n >> 2; ...`, which rounds up to 2^k - 1."""

    operand: Expression
    width: int


def rounded(kind: Literal["power", "exponent"], operand: Expression) -> Expression:
    if kind == "power" and isinstance(operand.value, Rounded) and operand.value.kind == kind:
        return operand
    key = Rounded(kind, operand)
    return variable(key, key.at(operand.lower), key.at(operand.upper))


def without_roundings(
    expression: Expression, bounds: Callable[[Expression], tuple[float, float]]
) -> Expression:
    """Each rounding becomes a sum, with a term for each power of two that it may pass."""
    values: dict[object, Expression] = {}

    def written_out(real: Real) -> Real:
        if isinstance(real.value, Expression):
            return replace(real, value=without_roundings(real.value, bounds))
        return replace(real, operands=tuple(map(written_out, real.operands)))

    for key in expression.variables:
        if isinstance(key, FromReal):
            limits = () if key.operation == "floor" else (0, 1)
            operands = tuple(map(written_out, key.operands))
            values[key] = variable(replace(key, operands=operands), *limits)
        if isinstance(key, Rounded):
            first, last = map(Rounded("exponent", key.operand).at, bounds(key.operand))
            operand = without_roundings(key.operand, bounds)
            passed = [1 << x for x in range(int(first), int(min(last, _LARGEST_EXPONENT)))]
            terms = (less(x, operand) * (x if key.kind == "power" else 1) for x in passed)
            values[key] = add(int(key.at(1 << int(first))), *terms)
    return substitute(expression, values)


def variables_of(expression: Expression) -> set[object]:
    """The sizes, strides and scalars that it comes from, through roundings and floats too."""
    return {each for key in expression.variables for each in _sources(key)}


def _sources(key: object) -> set[object]:
    match key:
        case Rounded(operand=inner) | Real(value=Expression() as inner):
            return variables_of(inner)
        case Real("scalar", _, int(position)):
            return {ScalarValue(position)}
        case FromReal(operands=operands) | Real(operands=operands):
            return {each for operand in operands for each in _sources(operand)}
    return {key}
