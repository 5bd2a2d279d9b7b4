"""Buffers, nests, and the scalar code for one element of a block."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ninetoothed._targets.cpu.ir import SIZES, TRUE, Cloner, Operation, Type, Value, constant
from ninetoothed._targets.cpu.passes.fusion import Plan
from ninetoothed._targets.cpu.passes.limits import Limits

Index = tuple[Value, ...]


@dataclass(frozen=True)
class Buffer:
    """A block in scratch. A boolean takes a byte."""

    address: Value
    type: Type
    strides: tuple[int, ...]
    """In elements."""
    corner: tuple[Value, ...] | None = None
    """The extents that matter, if the rest may hold anything."""

    @property
    def is_row_major(self) -> bool:
        return self.strides == _strides(self.type.shape, None)


def _strides(shape: tuple[int, ...], fastest: int | None) -> tuple[int, ...]:
    strides, stride = [0] * len(shape), 1
    for axis in sorted(range(len(shape)), key=lambda axis: (axis != fastest, -axis)):
        strides[axis], stride = stride, stride * shape[axis]
    return tuple(strides)


class Elements(Cloner):
    """Scalars are copied as they are. A block is either in `buffers`, or computed on demand."""

    def __init__(self, plan: Plan, limits: dict[Operation, Limits]) -> None:
        super().__init__()
        self.plan = plan
        self.limits = limits
        self.buffers: dict[Value, Buffer] = {}
        self.chains: dict[Operation, Value] = {}
        """For a `dot` that waits for the end of its loop, what collects its turns."""
        self.corners: dict[Value | Operation, tuple[Value, ...]] = {}
        """The extents that matter of some blocks, and of the stores that they go to."""
        self.first_turns: dict[Operation, tuple[Value, Value]] = {}
        """For a `dot` whose total starts with its loop's first turn: the counter, and its start."""
        self._accesses: dict[Operation, int] = {}
        self._computed: dict[tuple[Value, Index], Value] = {}

    def allocate(self, type: Type, fastest: int | None = None) -> Buffer:
        size = type.count * SIZES[type.element]
        address = self.builder.emit("allocate", [], [Type("i64")], size=size).result
        return Buffer(address, type, _strides(type.shape, fastest))

    def allocate_for(self, value: Value) -> Buffer:
        home = self.plan.homes.get(value)
        if home:
            return self.buffers[home]
        return replace(self.allocate(value.type), corner=self.corners.get(value))

    def locate(self, buffer: Buffer, index: Sequence[Value]) -> Value:
        address = buffer.address
        for part, stride in zip(index, buffer.strides, strict=True):
            offset = self.builder.apply("mul", part, stride * SIZES[buffer.type.element])
            address = self.builder.apply("add", address, offset)
        return address

    def read(self, buffer: Buffer, index: Sequence[Value]) -> Value:
        is_boolean = buffer.type.element == "bool"
        zero = constant(0, "i8" if is_boolean else buffer.type.element)
        operands = [self.locate(buffer, index), TRUE, zero]
        value = self.builder.emit("load", operands, [zero.type], scratch=True).result
        return self.builder.apply("ne", value, 0) if is_boolean else value

    def write(self, buffer: Buffer, index: Sequence[Value], value: Value) -> None:
        value = self.as_stored(value)
        self.builder.emit("store", [self.locate(buffer, index), value, TRUE], scratch=True)

    def as_stored(self, value: Value) -> Value:
        """A boolean as a byte. In a vector its lanes are wider, so it cannot be stored as it is."""
        if value.element != "bool":
            return value
        return self.builder.apply("select", value, constant(1, "i8"), 0)

    @contextlib.contextmanager
    def nest(
        self,
        extents: Sequence[int | Value],
        *,
        serial: bool = False,
        name: str = "nest",
        **attributes: str,
    ) -> Iterator[Index]:
        operands = [each if isinstance(each, Value) else constant(each) for each in extents]
        self._computed = {}
        with self.builder.region(operand.type for operand in operands) as body:
            yield tuple(body.arguments)
        self._computed = {}
        types = [Type("bool")] if name == "probe" else []
        self.builder.emit(name, operands, types, [body], serial=serial, **attributes)

    @contextlib.contextmanager
    def nest_for(
        self, operation: Operation, shape: tuple[int, ...], **options: Any
    ) -> Iterator[Index]:
        """A nest that ends at the operation's corner, or at its limits, which then hold in it."""
        builder, limits = self.builder, self.limits.get(operation, ())
        corner = self.corners.get(operation.results[0] if operation.results else operation)
        extents = list(corner or map(constant, shape))
        for limit in limits:
            end = self[limit.end]
            first = self[limit.first] if limit.first else constant(0, end.element)
            count = builder.apply("umin", builder.apply("sub", end, first), shape[limit.axis])
            count = builder.apply("select", builder.apply("lt", first, end), count, 0)
            count = builder.apply("convert", count, to="i64")
            extents[limit.axis] = builder.apply("smin", extents[limit.axis], count)
        # Runs are found in the first row, so there must be none if there is no row.
        for limit in limits if len(shape) > 1 else ():
            is_empty = builder.apply("eq", extents[limit.axis], 0)
            extents = [builder.apply("select", is_empty, constant(0), each) for each in extents]
        with self.nest(extents, **options) as index:
            self._computed |= {(x.comparison, (index[x.axis],)): TRUE for x in limits}
            yield index
        if not corner:
            builder.block.operations[-1].attributes["sizes"] = shape

    def fill(self, buffer: Buffer, value: Value) -> Buffer:
        """Compute a block, or repeat a scalar, into a buffer."""
        if self.buffers.get(value) != buffer:
            with self.nest(buffer.corner or buffer.type.shape) as index:
                self.write(buffer, index, self.element(value, index))
        return buffer

    def copy_of(self, value: Value) -> Buffer:
        return self.fill(self.allocate(value.type), value)

    def transposed(self, matrix: Buffer) -> Buffer:
        """A copy with the other axis as the fastest."""
        copy = self.allocate(matrix.type, 0 if matrix.is_row_major else 1)
        rows, columns = matrix.type.shape[:: 1 if matrix.is_row_major else -1]
        function = f"transpose<{matrix.type.element}, {rows}, {columns}>"
        self.builder.call(function, "transpose", [matrix.address, copy.address])
        return copy

    def access_number(self, access: Operation) -> int:
        return self._accesses.setdefault(access, len(self._accesses))

    def define(self, value: Value, buffer: Buffer) -> None:
        if value.shape:
            self.buffers[value] = buffer
        else:
            self.values[value] = self.read(buffer, ())

    def element(self, value: Value, index: Index) -> Value:
        if not value.shape:
            return self[value]
        if (value, index) not in self._computed:
            if value in self.buffers:
                self._computed[value, index] = self.read(self.buffers[value], index)
            else:
                assert value.source is not None
                results = self.compute(value.source, index)
                for result, scalar in zip(value.source.results, results, strict=True):
                    self._computed[result, index] = scalar
        return self._computed[value, index]

    def compute(self, operation: Operation, index: Index) -> list[Value]:
        """One element of each result of an operation, from those of its operands."""
        name = operation.name
        if name == "iota":
            return [self.builder.apply("convert", index[0], to=operation.result.element)]
        if name == "view":
            inner = tuple(index[axis] for axis in operation.attributes["axes"])
            return [self.element(operation.operands[0], inner)]
        if name == "take":
            block, position = operation.operands
            return [self.take(block, self.element(position, index))]
        if name == "reduce":
            return [self.unrolled(operation, index)]
        operands = [self.element(operand, index) for operand in operation.operands]
        self.builder.lines = operation.lines
        if name == "map":
            return self.inline(operation.regions[0], operands)
        types = [Type(result.element) for result in operation.results]
        if name in ("load", "store", "atomic", "print"):
            attributes = {**operation.attributes, "access": self.access_number(operation)}
            return self.builder.emit(name, operands, types, **attributes).results
        return [self.builder.apply(name, *operands, to=types[0].element, **operation.attributes)]

    def unrolled(self, reduction: Operation, index: Index) -> Value:
        """One element of a short reduction inside a fold."""
        (block,), axis = reduction.operands, reduction.attributes["axis"]
        places = ((*index[:axis], constant(i), *index[axis:]) for i in range(block.shape[axis]))
        first, *others = (self.element(block, place) for place in places)
        for other in others:
            (first,) = self.inline(reduction.regions[0], [first, other])
        return first

    def take(self, block: Value, position: Value) -> Value:
        position = self.builder.apply("convert", position, to="i64")
        buffer = self.buffers.get(block)
        if buffer and buffer.is_row_major:
            return self.read(Buffer(buffer.address, buffer.type, (1,)), [position])
        index = []
        for size in reversed(block.shape[1:]):
            index.append(self.builder.apply("urem", position, size))
            position = self.builder.apply("udiv", position, size)
        return self.element(block, (position, *reversed(index)))
