"""What is known on one path: a range for each expression that a condition has spoken of.

It may fail to see that a branch cannot happen, which only costs a path that no call takes.
"""

from __future__ import annotations

import functools
import math

from ninetoothed._functions.conditions import Rounded
from ninetoothed._functions.real_ranges import Range, range_of
from ninetoothed._launch.steps import FromReal
from ninetoothed._symbolic.expression import Expression, add, multiply

_ANY: Range = (-math.inf, math.inf)


class Facts:
    def __init__(self) -> None:
        self.is_impossible = False
        self._ranges: dict[Expression, Range] = {}
        self._excluded: frozenset[tuple[Expression, float]] = frozenset()
        self._extended: dict[Expression, Facts] = {}
        self._remembered: dict[Expression, Range] = {}

    def allow(self, condition: Expression) -> bool:
        """Whether the condition may hold."""
        return not self.given(condition).is_impossible

    def given(self, condition: Expression) -> Facts:
        """These facts, and one more. Runs share their facts, so none is ever changed."""
        if condition not in self._extended:
            more = self._extended[condition] = Facts()
            more._ranges, more._excluded = dict(self._ranges), self._excluded
            more._assume(condition)
        return self._extended[condition]

    def prove(self, condition: Expression) -> bool:
        return self.bounds(condition)[0] >= 1

    def _assume(self, condition: Expression) -> None:
        self._narrow(condition, 1, 1)
        if self.is_impossible:
            return
        # What is new may say more about the parts of what was known: `m` of `m <= n`, say.
        for known, limits in list(self._ranges.items()):
            if known.operands or isinstance(known.value, Rounded):
                self._narrow_parts(known, *limits)
                self.is_impossible |= self.bounds(known)[0] > self.bounds(known)[1]
        self.is_impossible |= any(self.bounds(x) == (y, y) for x, y in self._excluded)

    def bounds(self, expression: Expression) -> Range:
        if expression.is_constant:
            return expression.value, expression.value
        if (found := self._remembered.get(expression)) is None:
            scale, term, offset = _linear(expression)
            if term is expression:
                ranges = (self._from_parts(term), self._ranges.get(term, _ANY), _own(term))
                found = max(x[0] for x in ranges), min(x[1] for x in ranges)
            else:
                ends = [scale * x + offset for x in self.bounds(term)]
                found = (ends[0], ends[1]) if scale > 0 else (ends[1], ends[0])
            self._remembered[expression] = found
        return found

    def _from_parts(self, expression: Expression) -> Range:
        if isinstance(key := expression.value, Rounded):
            low, high = self.bounds(key.operand)
            return key.at(low), key.at(high)
        if isinstance(key, FromReal):
            return range_of(key, self.bounds)
        if expression.operation in ("less", "equal"):
            gap = _gap(expression)
            low, high = self.bounds(gap)
            if expression.operation == "less":
                return int(low > 0), int(high > 0)
            may_hold = low <= 0 <= high and _root(gap) not in self._excluded
            return int(low == high == 0), int(may_hold)
        parts = [self.bounds(each) for each in expression.operands]
        match expression.operation, parts:
            case "add", _:
                return sum(x[0] for x in parts), sum(x[1] for x in parts)
            case "multiply", _:
                return functools.reduce(_product, parts)
            case "minimum", [a, b]:
                return min(a[0], b[0]), min(a[1], b[1])
            case "maximum", [a, b]:
                return max(a[0], b[0]), max(a[1], b[1])
            case "floor_divide", [a, b] if b[0] > 0:
                corners = [_floor(x, y) for x in a for y in b]
                return min(corners), max(corners)
            case "modulo", [a, b] if b[0] > 0:
                if b[0] == b[1] and _floor(a[0], b[0]) == _floor(a[1], b[0]):
                    return a[0] % b[0], a[1] % b[0]
                return 0, b[1] - 1
        return _ANY

    def _narrow(self, expression: Expression, low: float, high: float) -> None:
        old = self.bounds(expression)
        low, high = max(low, old[0]), min(high, old[1])
        if low > high or low == math.inf or high == -math.inf:
            self.is_impossible = True
        if self.is_impossible or (low, high) == old:
            return
        scale, term, offset = _linear(expression)
        if term is not expression:
            low, high = (
                (low - offset, high - offset) if scale > 0 else (offset - high, offset - low)
            )
            self._narrow(term, -_floor(-low, abs(scale)), _floor(high, abs(scale)))
            return
        while (term, low) in self._excluded:
            low += 1
        while (term, high) in self._excluded:
            high -= 1
        self.is_impossible |= low > high
        self._remembered.clear()
        self._narrow_parts(term, low, high)
        # A comparison's whole meaning is now in its parts, and a path may have hundreds of them.
        if term.operation not in ("less", "equal"):
            self._ranges[term] = low, high
            self._remembered.clear()

    def _narrow_parts(self, expression: Expression, low: float, high: float) -> None:
        operands = expression.operands
        match expression.operation:
            case "variable" if isinstance(key := expression.value, Rounded):
                self._narrow(
                    key.operand, key.largest_operand(low - 1) + 1, key.largest_operand(high)
                )
            case "less":
                self._narrow(_gap(expression), *((1, math.inf) if low else (-math.inf, 0)))
            case "equal" if low:
                self._narrow(_gap(expression), 0, 0)
            case "equal":
                term, value = _root(_gap(expression))
                self._excluded |= {(term, value)}
                self._remembered.clear()
                first, last = self.bounds(term)
                self._narrow(term, first + (first == value), last - (last == value))
            case "add":
                for part in operands:
                    rest = [self.bounds(each) for each in operands if each is not part]
                    self._narrow(
                        part, low - sum(x[1] for x in rest), high - sum(x[0] for x in rest)
                    )
            case "multiply" if all(self.bounds(each)[0] >= 0 for each in operands):
                for index, part in enumerate(operands):
                    others = (*operands[:index], *operands[index + 1 :])
                    least, most = functools.reduce(_product, map(self.bounds, others))
                    first = max(-_floor(-low, most), 1) if low > 0 and most > 0 else 0
                    self._narrow(part, first, _floor(high, least) if least > 0 else math.inf)
            case "floor_divide":
                divisor, largest = self.bounds(operands[1])
                if 0 < divisor == largest:
                    self._narrow(operands[0], low * divisor, (high + 1) * divisor - 1)
            case "minimum":
                for part, other in (operands, operands[::-1]):
                    self._narrow(part, low, high if self.bounds(other)[0] > high else math.inf)
            case "maximum":
                for part, other in (operands, operands[::-1]):
                    self._narrow(part, low if self.bounds(other)[1] < low else -math.inf, high)


def _own(expression: Expression) -> Range:
    return expression.lower, expression.upper


def _gap(comparison: Expression) -> Expression:
    return comparison.operands[1] - comparison.operands[0]


def _root(expression: Expression) -> tuple[Expression, float]:
    """The expression is 0 where this term has this value."""
    scale, term, offset = _linear(expression)
    return term, -offset / scale if offset % scale else -offset // scale


def _linear(expression: Expression) -> tuple[int, Expression, int]:
    """As `scale * term + offset`, with one term for `m - n` and `2 * n - 2 * m + 1`."""
    split = _split(expression) if expression.operation in ("add", "multiply") else None
    return split or (1, expression, 0)


@functools.lru_cache(maxsize=2**12)
def _split(expression: Expression) -> tuple[int, Expression, int] | None:
    parts = expression.operands if expression.operation == "add" else (expression,)
    offset = sum(part.value for part in parts if part.is_constant)
    terms = [
        (x.operands[-1].value, multiply(*x.operands[:-1]))
        if x.operation == "multiply" and x.operands[-1].is_constant
        else (1, x)
        for x in parts
        if not x.is_constant
    ]
    scale = math.gcd(*(x for x, _ in terms)) * (1 if terms[0][0] > 0 else -1)
    if (scale, offset) == (1, 0):
        return None
    return scale, add(*(term * (x // scale) for x, term in terms)), offset


def _product(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _floor(dividend: float, divisor: float) -> float:
    """For a positive divisor. Either may be infinite."""
    if dividend in _ANY:
        return dividend
    return -int(dividend < 0) if divisor == math.inf else dividend // divisor
