"""Cheaper arithmetic for the 32-bit indices of windows, on a GPU.

Spelled plainly, finding a tile of windows takes longer than multiplying it. A division is some 25
instructions there, and each term of a mask is two more for every row that a thread loads.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ninetoothed._ir.builder import Builder
from ninetoothed._ir.nodes import Value
from ninetoothed._ir.types import INT32, INT64, UINT32, UINT64
from ninetoothed._passes.indices import Indices, Subscripts, parts_of
from ninetoothed._passes.variables import Lane, is_per_program, is_uniform
from ninetoothed._symbolic.expression import Expression, at_most, constant

_FRACTION_BITS = 31


class WindowIndices(Indices):
    def __init__(
        self, builder: Builder, define: Callable[[Any], Value], factors: Mapping[Expression, int]
    ) -> None:
        """`factors` holds what some arguments are guarded to be multiples of."""
        super().__init__(builder, INT32, define)
        self._factors = factors

    def address(self, pointer: Value, offset: Expression, subscripts: Subscripts = ()) -> Value:
        """The rows' pointers stay out of a loop, which adds what it changes to them.

        Only the whole offset is known to fit in 32 bits, so its two parts get 64.
        """
        parts = parts_of(offset) if offset.operation == "add" else []
        groups = [x for x in parts if _is_fixed(x)], [x for x in parts if not _is_fixed(x)]
        if not all(groups):
            return super().address(pointer, offset, subscripts)

        def wide(term: Expression) -> Value:
            factors = parts_of(term) if term.operation == "multiply" else [term]
            return functools.reduce(
                operator.mul, (self.typed(x, INT64, subscripts) for x in factors)
            )

        for group in groups:
            pointer += functools.reduce(operator.add, map(wide, group))
        return pointer

    def conjunction(
        self, conditions: Iterable[Expression], subscripts: Subscripts = ()
    ) -> Value | None:
        """`0 <= index < size` is one unsigned comparison, and `size` can stand for other terms."""
        others = dict.fromkeys(conditions)
        ranges = [x for x in others if _is_upper_bound(x) and at_most(0, x.operands[0]) in others]
        for each in ranges:
            del others[each]
            others.pop(at_most(0, each.operands[0]), None)
        if not ranges:
            return super().conjunction(others, subscripts)
        fixed = [x for x in others if _is_fixed(x)]
        groups = fixed, [x for x in others if x not in fixed]
        terms = [Indices.conjunction(self, each, subscripts) for each in groups]
        tests = []
        for index, size in (each.operands for each in ranges):
            bound = self.typed(size, INT32)
            if terms and (term := terms.pop(0)) is not None:
                bound = self._builder.call("where", term, bound, 0)
            tests.append(self.typed(index, INT32, subscripts).to(UINT32) < bound.to(UINT32))
        return functools.reduce(operator.and_, [*tests, *filter(None, terms)])

    def _compute(self, expression: Expression, subscripts: Subscripts) -> Value:
        def value(part: Expression) -> Value:
            return self.typed(part, INT32, subscripts)

        if expression.operation not in ("floor_divide", "modulo"):
            return super()._compute(expression, subscripts)
        dividend, divisor = expression.operands
        is_fixed_divisor = is_uniform(divisor) and not divisor.is_constant and divisor.lower >= 0
        if not is_fixed_divisor or dividend.lower < 0 or is_per_program(dividend):
            return super()._compute(expression, subscripts)
        if expression.operation == "modulo":
            return value(dividend) - value(dividend // divisor) * value(divisor)
        # Dividing by a constant first lets Triton see that a vector's lanes share their quotient.
        value(divisor)
        factor = self._factors.get(divisor, 1)
        vectors = value(dividend) // factor if factor > 1 else value(dividend)
        return self._quotient(vectors, divisor // factor)

    def _quotient(self, dividend: Value, divisor: Expression) -> Value:
        """Multiply by a reciprocal from the launcher. That is at most 1 too little."""
        reciprocal = constant(2**_FRACTION_BITS - 1) // divisor
        self.reciprocals.add(reciprocal)
        # Unsigned, the product is one instruction.
        product = dividend.to(UINT32).to(UINT64) * self.typed(reciprocal, UINT32).to(UINT64)
        guess, whole = (product >> _FRACTION_BITS).to(INT32), self.typed(divisor, INT32)
        return guess + (dividend - guess * whole >= whole).to(INT32)


def _is_fixed(expression: Expression) -> bool:
    """Whether every turn of a loop sees the same."""
    return is_per_program(expression, Lane)


def _is_upper_bound(condition: Expression) -> bool:
    if condition.operation != "less" or is_uniform(condition):
        return False
    return is_uniform(condition.operands[1]) and condition.operands[1].lower >= 0
