"""How each integer of a nest changes from one chunk to the next, and within a chunk.

A *chunk* is a few vectors' worth of neighbouring elements. An index is `first + step * chunk`, plus
a table with a constant for each element of a chunk. Unlike an affine index, it keeps that form
when it is divided by a small number, so `k // 2`, `k % 8` and `k // 32` cost nothing at run time.

Masks are not computed. The analysis counts the leading chunks in which they are all true.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ninetoothed._targets.cpu.ir import (
    ELEMENTWISE,
    FALSE,
    SIZES,
    TRUE,
    Builder,
    Cloner,
    Operation,
    Value,
    constant,
)
from ninetoothed._targets.cpu.passes.layouts import DIVISIONS

LONGEST_CHUNK = 128
ACCESSES = ("load", "store", "accumulate")
REMAINDERS = ("srem", "urem", "and")

_ORDERINGS = ("lt", "le", "ult", "ule")
_LARGEST_INDEX = 1 << 60
"""Sums and differences of a few such numbers cannot overflow."""


class NotPeriodicError(Exception):
    """An address or a mask has no such form."""


@dataclass(frozen=True)
class Periodic:
    """In wrapping arithmetic."""

    first: Value
    step: int
    table: tuple[int, ...]

    @property
    def is_flat(self) -> bool:
        """Whether all elements of a chunk are equal."""
        return len(set(self.table)) == 1


def divisor_of(operation: Operation) -> int | None:
    """The constant that it divides by, in any of the spellings of a quotient or a remainder."""
    name, number = operation.name, operation.operands[-1].literal if operation.operands else None
    if type(number) is not int or number <= 0:
        return None
    if name in ("ashr", "lshr"):
        return 1 << number if number < 8 * SIZES[operation.result.element] - 1 else None
    if name == "and":
        return number + 1 if number & (number + 1) == 0 else None
    return number if name in DIVISIONS else None


def goes_one_at_a_time(operation: Operation) -> bool:
    """Chunks would not make such a loop faster, and would keep it from being reported."""
    is_division = operation.name in DIVISIONS and operation.operands[1].literal is None
    return is_division or operation.name == "external"


def leading_to(values: Iterable[Value], operations: Sequence[Operation]) -> set[Value]:
    """These values, and all that the operations make them from."""
    found = set(values)
    for operation in reversed(operations):
        if not found.isdisjoint(operation.results):
            found.update(operation.operands)
    return found


class Chunks:
    """Emits the scalar code that `count` chunks share, and collects the operations left for lanes.

    With `inside` it describes the chunks before a mask turns false, and without, those after.
    `most` is a bound on `count`.
    """

    def __init__(
        self, builder: Builder, size: int, count: Value, most: int, *, inside: bool = True
    ) -> None:
        self.builder, self.size, self.inside = builder, size, inside
        self.count, self.most = count, most
        self.forms: dict[Value, Periodic] = {}
        self.scalars = Cloner(builder)
        self.varying: list[Operation] = []
        self.lane_values: set[Value] = set()
        self.is_regular = TRUE
        """Whether no index wraps, and all else that the forms assume is so."""
        self.bound = count if inside else constant(0)
        """The chunk at which those that it describes end, or without `inside`, begin."""
        self.numbers: dict[Value, Value] = {}
        """From the start of a lone chunk, which is known to be in range, to its number."""

    def uniform(self, value: Value) -> Value | None:
        return None if value in self.forms or value in self.lane_values else self.scalars[value]

    def form(self, value: Value) -> Periodic | None:
        scalar = self.uniform(value)
        if scalar is None:
            return self.forms.get(value)
        # With its constant in the table, neighbouring addresses share their `first`.
        offset = 0
        while (terms := scalar.operands_if("add")) and terms[1].literal is not None:
            scalar, offset = terms[0], offset + terms[1].literal
        if scalar.literal is not None:
            scalar, offset = constant(0, scalar.element), offset + scalar.literal
        return Periodic(scalar, 0, (offset,) * self.size)

    def address_of(self, access: Operation) -> Periodic:
        if form := self.form(access.operands[0]):
            return form
        raise NotPeriodicError

    def analyse(self, operations: Sequence[Operation]) -> None:
        accesses = [each for each in operations if each.name in ACCESSES]
        masks = set(map(_mask_of, accesses))
        indices = leading_to([*masks, *(each.operands[0] for each in accesses)], operations)
        for operation in reversed(operations):
            if operation.name == "and" and operation.result in masks:
                masks.update(operation.operands)

        for operation in operations:
            self.builder.lines, name = operation.lines, operation.name
            if name in ACCESSES:
                self.access(operation, is_index=not indices.isdisjoint(operation.results))
            elif name not in ELEMENTWISE:
                raise NotPeriodicError
            elif all(map(self.uniform, operation.operands)):
                self.scalars.visit(operation)
            elif name in _ORDERINGS and (answer := self.compare(operation, masks)):
                self.scalars.values[operation.result] = answer
            elif form := self.derive(operation):
                self.define(operation.result, form)
            elif goes_one_at_a_time(operation):
                raise NotPeriodicError
            else:
                self.leave_to_lanes(operation)
        if self.is_regular is FALSE:
            raise NotPeriodicError

    def define(self, value: Value, form: Periodic) -> None:
        if form.step == 0 and form.is_flat:
            self.scalars.values[value] = self.builder.apply("add", form.first, form.table[0])
        else:
            self.forms[value] = form

    def leave_to_lanes(self, operation: Operation) -> None:
        self.varying.append(operation)
        self.lane_values.update(operation.results)

    def require(self, condition: Value) -> None:
        self.is_regular = self.builder.apply("and", self.is_regular, condition)

    def access(self, operation: Operation, *, is_index: bool) -> None:
        apply, mask = self.builder.apply, self.uniform(_mask_of(operation))
        if mask is None:
            raise NotPeriodicError
        scalars = [scalar for each in operation.operands if (scalar := self.uniform(each))]
        if is_index and len(scalars) == len(operation.operands):
            # Its address and its mask rest on what was assumed, and so the load must too.
            ends = (constant(0), self.bound) if self.inside else (self.bound, self.count)
            scalars[1] = apply("and", apply("and", mask, self.is_regular), apply("lt", *ends))
            (self.scalars.values[operation.result],) = self.scalars.rewrite(operation, scalars)
        elif mask is not FALSE:
            self.address_of(operation)
            self.require(mask)
            self.leave_to_lanes(operation)
        elif operation.name == "load":
            other = self.uniform(operation.operands[2])
            if other is None:
                raise NotPeriodicError
            self.scalars.values[operation.result] = other

    def compare(self, operation: Operation, masks: set[Value]) -> Value | None:
        """The answer of `a < b`, if that turns from true to false, or a mask needs it true."""
        if not operation.operands[0].type.is_integer:
            return None
        apply, (a, b) = self.builder.apply, map(self.form, operation.operands)
        if not a or not b or (a.step <= b.step and operation.result not in masks):
            return None
        for side in a, b:
            self.require_in_range(side, is_natural=operation.name.startswith("u"))
        gaps = list(map(operator.sub, a.table, b.table))
        room = apply("sub", *(apply("convert", side.first, to="i64") for side in (b, a)))
        room = apply("add", room, int(operation.name.endswith("le")))
        closing = a.step - b.step
        if closing <= 0:
            self.require(apply("lt", max(gaps), room))
            return TRUE
        room = apply("add", room, closing - 1 - (max(gaps) if self.inside else min(gaps)))
        below = apply("udiv", apply("smax", room, 0), closing)
        self.bound = apply("smin" if self.inside else "smax", self.bound, below)
        return TRUE if self.inside else FALSE

    def require_in_range(self, form: Periodic, *, is_natural: bool) -> None:
        """That its elements are what they would be if integers did not wrap."""
        apply, travel = self.builder.apply, form.step * (self.most - 1)
        largest = min((1 << 8 * SIZES[form.first.element] - 1) - 1, _LARGEST_INDEX)
        below, above = min(form.table) + min(travel, 0), max(form.table) + max(travel, 0)
        low, high = (0 if is_natural else ~largest) - below, largest - above
        if max(-below, above) > _LARGEST_INDEX or low > high:
            raise NotPeriodicError
        if form.first.literal is not None:
            self.require(constant(low <= form.first.literal <= high, "bool"))
        elif below or above or is_natural or largest == _LARGEST_INDEX:
            first = apply("convert", form.first, to="i64")
            self.require(apply("ule", apply("sub", first, low), high - low))

    def derive(self, operation: Operation) -> Periodic | None:
        name, apply, element = operation.name, self.builder.apply, operation.result.element
        operands = operation.operands[name == "select" :]
        if not all(value.element in ("i32", "i64") for value in (operation.result, *operands)):
            return None
        forms = [form for operand in operands if (form := self.form(operand))]
        if len(forms) < len(operands):
            return None
        a, b = forms[0], forms[-1]
        if name in ("add", "sub"):
            function = operator.add if name == "add" else operator.sub
            table = tuple(map(function, a.table, b.table))
            return Periodic(apply(name, a.first, b.first), function(a.step, b.step), table)
        if name in ("mul", "shl"):
            return self.scaled(operation, a, b)
        if name in ("convert", "convert_unsigned"):
            if element == "i64":
                self.require_in_range(a, is_natural=name != "convert")
            return Periodic(apply("convert", a.first, to=element), a.step, a.table)
        if name == "select":
            return self.selected(self.uniform(operation.operands[0]), a, b)
        return self.divided(operation, a)

    def scaled(self, operation: Operation, a: Periodic, b: Periodic) -> Periodic | None:
        left, right = (getattr(self.uniform(x), "literal", None) for x in operation.operands)
        if operation.name == "shl":
            factor = 1 << right if right is not None and 0 <= right < 31 else None
        else:
            a, factor = (a, right) if left is None else (b, left)
        if factor is None:
            return None
        table = tuple(each * factor for each in a.table)
        return Periodic(self.builder.apply("mul", a.first, factor), a.step * factor, table)

    def selected(self, condition: Value | None, a: Periodic, b: Periodic) -> Periodic | None:
        if condition and condition.literal is not None:
            return a if condition.literal else b
        if not condition or a.step != b.step or len(set(map(operator.sub, a.table, b.table))) > 1:
            return None
        other = self.builder.apply("add", b.first, b.table[0] - a.table[0])
        return Periodic(self.builder.apply("select", condition, a.first, other), a.step, a.table)

    def divided(self, operation: Operation, a: Periodic) -> Periodic | None:
        apply, divisor, low = self.builder.apply, divisor_of(operation), min(a.table)
        zero, is_remainder = constant(0, a.first.element), operation.name in REMAINDERS
        if divisor and divisor >= 1 << 31:
            return None
        if divisor == self.size and a.first in self.numbers and a.table == tuple(range(self.size)):
            number = Periodic(self.numbers[a.first], 0, (0,) * self.size)
            return Periodic(zero, 0, a.table) if is_remainder else number
        if divisor and a.step % divisor == 0 and (a.step or divisor <= max(a.table) - low + 1):
            self.require_in_range(a, is_natural=True)
            self.require(apply("le", 0, a.first))
            self.require(apply("eq", apply("urem", a.first, divisor), 0))
            if is_remainder:
                return Periodic(zero, 0, tuple(each % divisor for each in a.table))
            table = tuple(each // divisor for each in a.table)
            return Periodic(apply("udiv", a.first, divisor), a.step // divisor, table)

        # By a large or unknown number, the elements of a lone chunk usually share their quotient.
        by = constant(divisor, zero.element) if divisor else self.uniform(operation.operands[-1])
        if a.step or by is None or not (divisor or operation.name in DIVISIONS):
            return None
        self.require_in_range(a, is_natural=True)
        least = apply("add", a.first, low)
        rest = apply("urem", least, by)
        self.require(apply("lt", 0, by))
        self.require(apply("lt", apply("add", rest, max(a.table) - low), by))
        if is_remainder:
            return Periodic(rest, 0, tuple(each - low for each in a.table))
        return Periodic(apply("udiv", least, by), 0, (0,) * self.size)


def _mask_of(access: Operation) -> Value:
    return TRUE if access.name == "accumulate" else access.operands[1 + (access.name == "store")]
