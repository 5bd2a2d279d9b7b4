"""Moves the arithmetic that unpacks bytes to after their widening.

`((w >> 4) - 8).to(float32)` fills a vector with floats, so its bytes would fill only a quarter of
one, and x86 cannot shift them at all. In 32 bits each step is one instruction.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from ninetoothed._targets.cpu.ir import Block, Cloner, Operation, Type, Value, constant
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code

_RINGS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_ARITHMETIC = (*_RINGS, "and", "or", "xor", "shl", "lshr", "ashr", "select")
_DEEPEST_EXPRESSION = 8
_ANY = -(1 << 31), 1 << 31


def widen_bytes(kernel: Block) -> Block:
    return remove_dead_code(_Widener().clone(kernel))


@dataclass(frozen=True)
class _Wide:
    value: Value
    low: int
    high: int


def _is_computed(value: Value) -> bool:
    while value.source and value.source.name in ("view", "take"):
        value = value.source.operands[0]
    return bool(value.shape and value.source and value.source.name in _ARITHMETIC)


class _Widener(Cloner):
    def rewrite(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        is_widening = operation.name.startswith("convert") and operands[0].element == "i8"
        if not is_widening or not _is_computed(operands[0]):
            return super().rewrite(operation, operands)
        wide = self.read(operands[0], operation.name == "convert", 0).value
        return [self.builder.apply("convert", wide, to=operation.result.element)]

    def read(self, value: Value, is_signed: bool, depth: int) -> _Wide:
        """The number that a byte stands for, with or without a sign."""
        builder, source = self.builder, value.source
        low, high = (-128, 127) if is_signed else (0, 255)
        if value.number is not None:
            number = value.number if is_signed else value.number % 256
            return _Wide(builder.repeat(constant(number, "i32"), value.shape), number, number)
        if source is None or not _is_computed(value) or depth > _DEEPEST_EXPRESSION:
            name = "convert" if is_signed else "convert_unsigned"
            return _Wide(builder.apply(name, value, to="i32"), low, high)
        found = self.compute(source, is_signed, depth + 1)
        if low <= found.low and found.high <= high:
            return found
        if is_signed:
            return _Wide(
                builder.apply("ashr", builder.apply("shl", found.value, 24), 24), low, high
            )
        return _Wide(builder.apply("and", found.value, 255), low, high)

    def compute(self, operation: Operation, is_signed: bool, depth: int) -> _Wide:
        """A number whose lowest byte is the operation's result."""
        builder, name, operands = self.builder, operation.name, operation.operands
        shape = operation.result.shape
        if name in ("view", "take"):
            a = self.read(operands[0], is_signed, depth)
            if name == "view":
                value = builder.view(a.value, shape, operation.attributes["axes"])
            else:
                type = Type("i32", shape)
                value = builder.pure(name, [a.value, operands[1]], type, **operation.attributes)
            return _Wide(value, a.low, a.high)
        is_shift = name in ("shl", "lshr", "ashr")
        is_signed = name == "ashr" or (is_signed and name not in ("lshr", "and"))
        a = self.read(operands[-2], is_signed, depth)
        b = self.read(operands[-1], is_signed and not is_shift, depth)
        value = builder.apply(name, *operands[:-2], a.value, b.value)
        if name in _RINGS:
            corners = [_RINGS[name](x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
            return _Wide(value, min(corners), max(corners))
        if name in ("lshr", "ashr"):
            return _Wide(value, min(a.low >> b.low, 0), max(a.high >> b.low, 0))
        if name == "and":
            return _Wide(value, 0, min(a.high, b.high))
        if name == "select":
            return _Wide(value, min(a.low, b.low), max(a.high, b.high))
        if name != "shl" and min(a.low, b.low) >= 0:
            return _Wide(value, 0, (1 << max(a.high, b.high).bit_length()) - 1)
        return _Wide(value, *_ANY)
