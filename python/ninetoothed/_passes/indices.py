"""Turns index expressions into operations.

What is uniform across a launch is left to the launcher, and arrives as one argument. So the code
does not show how a size was made, and kernels that differ only in rank come out identical.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._ir.builder import Builder, Operand
from ninetoothed._ir.nodes import Block, Function, Value
from ninetoothed._ir.rules import shape_of
from ninetoothed._ir.types import BOOL, INT32, INT64, UINT64, Shape, Type, can_hold
from ninetoothed._launch.launch import GroupRank, GroupSize, GroupStride, Stride
from ninetoothed._passes.assumptions import InapplicableError
from ninetoothed._passes.variables import (
    GroupOffset,
    Lane,
    Subscript,
    is_per_program,
    is_uniform,
    lanes_of,
)
from ninetoothed._symbolic.expression import Expression, add, at_most, multiply, variable

# A flattened array of any rank up to one of these shares its general kernel with the others.
_GROUP_CAPACITIES = (8, 16)

Subscripts = tuple[Value, ...]
"""The values of an access's run-time indices."""


def parts_of(expression: Expression) -> list[Expression]:
    """The operands as they are computed: the uniform ones of a sum or product are merged."""
    if expression.operation not in ("add", "multiply"):
        return list(expression.operands)
    is_sum = expression.operation == "add"
    # A constant factor stays in the code, where Triton can see what it is divisible by.
    uniform = [x for x in expression.operands if is_uniform(x) and (is_sum or not x.is_constant)]
    varying = [x for x in expression.operands if x not in uniform]
    merged = [(add if is_sum else multiply)(*uniform)] if uniform else []
    return sorted((*varying, *merged), key=_variability) if is_sum else [*varying, *merged]


def sides_of(condition: Expression) -> tuple[Expression, str, Expression]:
    """A comparison with its varying side on the left, the form that Triton can vectorise."""
    left, right = condition.operands
    if is_uniform(left) and not is_uniform(right):
        return right - 1, "greater_equal", left
    return left, "less", right


class Indices:
    def __init__(self, builder: Builder, dtype: DataType, define: Callable[[Any], Value]) -> None:
        """`define` computes the variables that are the same for a whole program, such as its id."""
        self.dtype = dtype
        self.arguments: dict[Expression, Value] = {}
        self.reciprocals: set[Expression] = set()
        """The arguments that fit in 32 bits with no guard, and are never part of a sum."""
        self.prologue = Block()
        """What is computed once, at the start, since Triton moves no division out of a loop."""
        self.hoists_lanes = False
        """Whether that includes the divisions of lanes, which would otherwise be in a loop."""
        self._builder = builder
        self._define = define
        self._known: dict[tuple[Expression, Subscripts], tuple[Operand, Block]] = {}
        self._functions: dict[tuple[int, Shape], Function] = {}

    def value(self, expression: Expression, subscripts: Subscripts = ()) -> Operand:
        if expression.is_constant:
            return int(expression.value)
        if is_uniform(expression):
            return self._argument(expression)
        is_lane = isinstance(expression.value, Lane)
        divides = expression.operation in ("variable", "floor_divide", "modulo")
        is_invariant = is_per_program(expression, *[Lane] * self.hoists_lanes)
        is_early = is_lane or (divides and is_invariant)
        key = expression, () if is_early else subscripts
        if key in self._known and self._known[key][1] in (self.prologue, *self._visible_blocks()):
            return self._known[key][0]
        with self._builder.inside(
            self.prologue if is_early else self._builder.open_blocks[-1]
        ) as block:
            self._builder.origin = None if is_early else self._builder.origin
            value = self._compute(*key)
        self._known[key] = value, block
        return value.named("lanes" if value.shape else "tile") if is_early else value

    def address(self, pointer: Value, offset: Expression, subscripts: Subscripts = ()) -> Value:
        return pointer + self.value(offset, subscripts)

    def typed(self, expression: Expression, dtype: DataType, subscripts: Subscripts = ()) -> Value:
        return self._builder.typed(self.value(expression, subscripts), dtype)

    def conjunction(
        self, conditions: Iterable[Expression], subscripts: Subscripts = ()
    ) -> Value | None:
        """None if there are no conditions."""
        conditions = list(dict.fromkeys(conditions))
        uniform = [x for x in conditions if is_uniform(x)]
        merged = [multiply(*uniform)] if uniform else []
        ordered = merged + sorted((x for x in conditions if x not in uniform), key=_variability)
        # Only a GPU has 32-bit indices. A CPU gains more from seeing where a mask begins and ends.
        ranges = _ranges_among(ordered) if self.dtype == INT32 else {}
        tests = [
            self._is_in_range(each, subscripts)
            if each in ranges
            else self._condition(each, subscripts)
            for each in ordered
            if each not in ranges.values()
        ]
        return functools.reduce(operator.and_, tests) if tests else None

    def _is_in_range(self, below_end: Expression, subscripts: Subscripts) -> Value:
        """Without its sign a negative index is past the end, so one comparison checks both."""
        index, end = (self.typed(side, INT64, subscripts).to(UINT64) for side in below_end.operands)
        return index < end

    def _visible_blocks(self) -> list[Block]:
        """The prologue comes before the body, and so can use none of its values."""
        blocks = self._builder.open_blocks
        return [] if blocks[-1] is self.prologue else blocks

    def _condition(self, condition: Expression, subscripts: Subscripts) -> Value:
        if condition.is_constant:
            return self._builder.constant(condition.value, BOOL)
        if is_uniform(condition):
            return self._argument(condition).differs_from(0)
        left, name, right = sides_of(condition)
        return self._combine(name, self.value(left, subscripts), self.value(right, subscripts))

    def _combine(self, name: str, *operands: Operand) -> Value:
        is_narrow = any(isinstance(x, Value) and x.dtype == INT32 for x in operands)
        if is_narrow and any(isinstance(x, int) and not can_hold(INT32, x) for x in operands):
            raise InapplicableError("a fixed size is too large for 32-bit indices")
        return self._builder.call(name, *operands)

    def _argument(self, expression: Expression) -> Value:
        if expression not in self.arguments:
            is_stride = any(isinstance(key, Stride | GroupStride) for key in expression.variables)
            name = "stride" if is_stride else "size"
            self.arguments[expression] = self._builder.value(Type(self.dtype), name)
        return self.arguments[expression]

    def _compute(self, expression: Expression, subscripts: Subscripts) -> Value:
        builder = self._builder
        match expression.operation, expression.value:
            case "variable", Lane(axis, rank, count):
                return builder.along(builder.call("arange", 0, count).to(self.dtype), axis, rank)
            case "variable", Subscript(number, in_64_bits):
                return subscripts[number].to(INT64 if in_64_bits else self.dtype)
            case "variable", GroupOffset() as key:
                return self._group_offset(key, subscripts)
            case "variable", key:
                return self._define(key).to(self.dtype)
            case "less", _:
                return self._condition(expression, subscripts).to(self.dtype)
        first, *others = (self.value(part, subscripts) for part in parts_of(expression))
        for other in others:
            first = self._combine(expression.operation, first, other)
        return builder.typed(first, self.dtype) if isinstance(first, int) else first

    def _group_offset(self, key: GroupOffset, subscripts: Subscripts) -> Value:
        group = key.group
        capacity = next(x for x in _GROUP_CAPACITIES if x >= len(group.dimensions))
        expressions = [
            key.index,
            variable(GroupRank(group), 1),
            *(variable(GroupSize(group, position), 0) for position in range(capacity - 1)),
            *(variable(GroupStride(group, position)) for position in range(capacity)),
        ]
        values = [self.typed(each, self.dtype, subscripts) for each in expressions]
        kind = capacity, shape_of(values[0])
        if kind not in self._functions:
            self._functions[kind] = _unflatten(self._builder, capacity, values[0].type)
        return self._builder.emit("call", [self._functions[kind], *values], [values[0].type])[0]


def _ranges_among(conditions: Sequence[Expression]) -> dict[Expression, Expression]:
    """For each `index < size` of a run-time index, the `index >= 0` that goes with it."""
    ranges = {}
    for condition in (each for each in conditions if each.operation == "less"):
        index, end = condition.operands
        is_upper = isinstance(index.value, Subscript) and is_uniform(end) and end.lower >= 0
        if is_upper and at_most(0, index) in conditions:
            ranges[condition] = at_most(0, index)
    return ranges


def _variability(expression: Expression) -> int:
    """Orders terms so that scalars are summed first, and what changes in a loop comes last."""
    if any(isinstance(key, Subscript) for key in expression.variables):
        return 2
    return int(bool(lanes_of(expression)))


def _unflatten(builder: Builder, capacity: int, type: Type) -> Function:
    """The offset of an element of a flattened array. A call pays only for the dimensions it has."""
    count = capacity - 1

    def turn(_: Value, index: Value, offset: Value, *rest: Value) -> Sequence[Value]:
        # Each turn uses the first size and stride, and moves the others up.
        own_sizes, own_strides = (*rest[: count - 1], sizes[-1]), (*rest[count - 1 :], strides[-1])
        quotient = (index // own_sizes[0]).named("quotient")
        offset += (index - quotient * own_sizes[0]) * own_strides[0]
        return quotient, offset, *own_sizes[1:], *own_strides[1:]

    with builder.inside() as block:
        builder.origin = None
        index, rank = builder.value(type, "index"), builder.value(Type(type.dtype), "rank")
        sizes = [builder.value(rank.type, "size") for _ in range(count)]
        strides = [builder.value(rank.type, "stride") for _ in range(capacity)]
        block.parameters = [index, rank, *sizes, *strides]
        carried = [index, (index * 0).named("offset"), *sizes[:-1], *strides[:-1]]
        index, offset, *rest = builder.loop((1, rank, 1), carried, turn)
        block.yields = [offset + index * rest[count - 1]]
    return Function(f"unflatten_{capacity}", block)
