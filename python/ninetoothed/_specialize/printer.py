"""Prints index expressions as Triton code.

What is uniform across a launch is left to the launcher, and arrives as one argument. So the text
does not show how a size was made, and kernels that differ only in rank come out identical.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ninetoothed._frontend.builder import Builder
from ninetoothed._specialize.launch import GroupRank, GroupSize, GroupStride, Stride
from ninetoothed._specialize.variables import (
    GroupOffset,
    Lane,
    Subscript,
    is_per_program,
    is_uniform,
    lanes_of,
)
from ninetoothed._symbolic.expression import Expression, add, multiply, variable

_SYMBOLS = {"add": " + ", "multiply": " * ", "floor_divide": " // ", "modulo": " % "}

# A flattened array of any rank up to one of these shares its general kernel with the others.
_GROUP_CAPACITIES = (8, 16)


def parts_of(expression: Expression) -> list[Expression]:
    """The operands as they are printed: the uniform ones of a sum or product are merged."""
    if expression.operation not in ("add", "multiply"):
        return list(expression.operands)
    is_sum = expression.operation == "add"
    # A constant factor stays in the text, where Triton can see what it is divisible by.
    uniform = [x for x in expression.operands if is_uniform(x) and (is_sum or not x.is_constant)]
    varying = [x for x in expression.operands if x not in uniform]
    merged = [(add if is_sum else multiply)(*uniform)] if uniform else []
    return sorted((*varying, *merged), key=_variability) if is_sum else [*varying, *merged]


def sides_of(condition: Expression) -> tuple[Expression, str, Expression]:
    """A comparison with its varying side on the left, the form that Triton can vectorise."""
    left, right = condition.operands
    if is_uniform(left) and not is_uniform(right):
        return right - 1, ">=", left
    return left, "<", right


class Printer:
    def __init__(
        self,
        builder: Builder,
        bits: int,
        arguments: dict[Expression, str],
        define: Callable[[Any, Printer], str],
    ) -> None:
        """`define` gives the code for the variables that the kernel's prologue must set."""
        self._builder = builder
        self._arguments = arguments
        self._define = define
        self._named: dict[Expression, str] = {}
        self._is_wide = bits == 64
        self.index_type = f"tl.int{bits}"
        self.prologue: list[str] = []

    def value(self, expression: Expression) -> str:
        if expression.is_constant:
            return str(expression.value) if expression.value >= 0 else f"({expression.value})"
        if is_uniform(expression):
            return self._argument(expression)
        if expression in self._named:
            return self._named[expression]
        if expression.operation == "variable":
            return self._variable(expression)
        if expression.operation in _SYMBOLS:
            text = f"({_SYMBOLS[expression.operation].join(map(self.value, parts_of(expression)))})"
        elif expression.operation == "less":
            text = f"({self.condition(expression)}).to({self.index_type})"
        else:
            text = f"tl.{expression.operation}({', '.join(map(self.value, expression.operands))})"
        if expression.operation in ("floor_divide", "modulo") and is_per_program(expression):
            return self._name(expression, "tile", text[1:-1])
        return text

    def condition(self, condition: Expression) -> str:
        if condition.is_constant:
            return f"tl.full((), {condition.value}, tl.int1)"
        if is_uniform(condition):
            return f"{self._argument(condition)} != 0"
        left, symbol, right = sides_of(condition)
        return f"{self.value(left)} {symbol} {self.value(right)}"

    def conjunction(self, conditions: Iterable[Expression]) -> str:
        conditions = list(conditions)
        uniform = [x for x in conditions if is_uniform(x)]
        merged = [multiply(*uniform)] if uniform else []
        ordered = merged + sorted((x for x in conditions if x not in uniform), key=_variability)
        texts = list(dict.fromkeys(map(self.condition, ordered)))
        return texts[0] if len(texts) == 1 else " & ".join(f"({text})" for text in texts)

    def _argument(self, expression: Expression) -> str:
        if expression not in self._arguments:
            is_stride = any(isinstance(key, Stride | GroupStride) for key in expression.variables)
            self._arguments[expression] = self._builder.names.fresh(
                "stride" if is_stride else "size"
            )
        return self._arguments[expression]

    def _name(self, expression: Expression, wish: str, text: str) -> str:
        name = self._named[expression] = self._builder.names.fresh(wish)
        self.prologue.append(f"{name} = {text}")
        return name

    def _variable(self, expression: Expression) -> str:
        match key := expression.value:
            case Lane(axis, rank, count):
                text = f"tl.arange(0, {count})" + (".to(tl.int64)" if self._is_wide else "")
                if rank > 1:
                    text += f"[{', '.join(':' if i == axis else 'None' for i in range(rank))}]"
                return self._name(expression, "lanes", text)
            case Subscript(name, _, in_64_bits):
                return f"tl.cast({name}, {'tl.int64' if in_64_bits else self.index_type})"
            case GroupOffset():
                return self._group_offset(key)
        wish = "".join(f"_{x.lower()}" if x.isupper() else x for x in type(key).__name__)
        return self._name(expression, wish, self._define(key, self))

    def _group_offset(self, key: GroupOffset) -> str:
        group = key.group
        capacity = next(x for x in _GROUP_CAPACITIES if x >= len(group.dimensions))
        values = [
            key.index,
            variable(GroupRank(group), 1),
            *(variable(GroupSize(group, position), 0) for position in range(capacity - 1)),
            *(variable(GroupStride(group, position)) for position in range(capacity)),
        ]
        function = _group_offset_function(self._builder, capacity)
        return f"{function}({', '.join(map(self.value, values))})"


def _variability(expression: Expression) -> int:
    """Orders terms so that scalars are summed first, and what changes in a loop comes last."""
    if any(isinstance(key, Subscript) for key in expression.variables):
        return 2
    return int(bool(lanes_of(expression)))


def _group_offset_function(builder: Builder, capacity: int) -> str:
    """A loop over the collapsed dimensions, so that a call pays only for those it has."""
    sizes = [f"size_{position}" for position in range(capacity - 1)]
    strides = [f"stride_{position}" for position in range(capacity)]
    return builder.helper(
        f"unflatten_{capacity}",
        ", ".join(("index", "rank", *sizes, *strides)),
        "index = tl.cast(index, rank.dtype)",
        "offset = index * 0",
        "for _ in range(1, rank):",
        "    quotient = index // size_0",
        "    offset += (index - quotient * size_0) * stride_0",
        "    index = quotient",
        f"    {', '.join(sizes[:-1])} = {', '.join(sizes[1:])}",
        f"    {', '.join(strides[:-1])} = {', '.join(strides[1:])}",
        "return offset + index * stride_0",
    )
