"""What the builder works out at once: integer constants, and operands that change nothing."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

from ninetoothed._targets.cpu.ir.nodes import Value, constant

_INTEGER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "widen_f16": lambda bits: struct.unpack("e", struct.pack("h", bits))[0],
    "widen_bf16": lambda bits: struct.unpack("f", struct.pack("i", bits << 16))[0],
}
_ON_NATURALS: dict[str, Callable[[int, int], int]] = {
    **dict.fromkeys(("sdiv", "udiv"), lambda a, b: a // b if b else 0),
    **dict.fromkeys(("srem", "urem"), lambda a, b: a % b if b else 0),
    **dict.fromkeys(("lshr", "ashr"), operator.rshift),
    "shl": lambda a, b: a << min(b, 64),
    "smin": min,
    "smax": max,
}
_RIGHT_IDENTITIES = {
    "add": 0,
    "sub": 0,
    "mul": 1,
    "or": 0,
    "xor": 0,
    "shl": 0,
    "sdiv": 1,
    "udiv": 1,
}
_COMMUTATIVE = ("add", "mul", "and", "or", "xor")


def fold(name: str, operands: Sequence[Value], element: str) -> Value | None:
    """An operand or a scalar constant that equals the result, if there is one."""
    numbers = [operand.number for operand in operands]
    first = operands[0]
    if name == "select":
        if operands[1] is operands[2]:
            return operands[1]
        return None if numbers[0] is None else operands[1 if numbers[0] else 2]
    if name in ("convert", "convert_unsigned", "bitcast") and first.element == element:
        return first
    if first.type.is_float:
        return None
    if None not in numbers:
        if name in _INTEGER_FUNCTIONS:
            return constant(_INTEGER_FUNCTIONS[name](*numbers), element)
        if name in _ON_NATURALS and min(numbers) >= 0:
            return constant(_ON_NATURALS[name](*numbers), element)
        is_plain = name == "convert" or (name == "convert_unsigned" and numbers[0] >= 0)
        if is_plain and element.startswith("i"):
            return constant(numbers[0], element)
    if len(operands) != 2:
        return None
    if name in ("and", "or") and first is operands[1]:
        return first
    return _fold_binary(name, first, numbers[1]) or (
        _fold_binary(name, operands[1], numbers[0]) if name in _COMMUTATIVE else None
    )


def _fold_binary(name: str, value: Value, number: Any) -> Value | None:
    if number is None:
        return None
    if _RIGHT_IDENTITIES.get(name) == number or (name == "and" and number is True):
        return value
    if (name in ("mul", "and") and number == 0) or (name == "or" and number is True):
        return constant(number, value.element)
    return None
