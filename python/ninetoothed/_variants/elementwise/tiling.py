"""The kernel around an element-wise application: its arguments, its loads and its stores.

It runs on the *walk*: the launcher's order for the elements, with axes sorted and merged.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

from ninetoothed._dtypes import DataType
from ninetoothed._ir import verifier
from ninetoothed._ir.builder import Builder
from ninetoothed._ir.nodes import Block, Value
from ninetoothed._ir.types import INT32, UINT32, Element, Pointer, Shape, Type, broadcast_shapes
from ninetoothed._launch.launch import (
    Address,
    Device,
    Guard,
    ScalarValue,
    Variant,
    WalkAxis,
    WalkCount,
    WalkRank,
    WalkStride,
)
from ninetoothed._passes.alignment import VECTOR_BYTES
from ninetoothed._passes.lowering import Argument
from ninetoothed._symbolic.expression import Expression, at_most, equal, less, variable
from ninetoothed._variants.elementwise.application import Application, Operand
from ninetoothed._variants.render import print_kernel

COUNT = variable(WalkCount(), 1)
RANK = variable(WalkRank(), 1)

MAX_RANK = 16


def size(position: int) -> Expression:
    return variable(WalkAxis("size", position), 1)


def stride(operand: Operand, position: int) -> Expression:
    return variable(WalkStride(operand.parameter, position))


def step(operand: Operand, position: int) -> Expression:
    """An offset is the sum of the steps, each times the index divided by all faster sizes.

    So no remainders are needed, and an array that is dense across an axis has a step of 0 there.
    The terms may wrap in 32 bits, though their sum does not.
    """
    if position == 0:
        return stride(operand, 0)
    spanned = size(position - 1) * stride(operand, position - 1)
    return (stride(operand, position) - spanned) * less(position, RANK)


def address(operand: Operand) -> Expression:
    return variable(Address(operand.parameter))


def divides(divisor: Expression | int, value: Expression) -> Expression:
    return equal(value % divisor, 0)


def count_of(total: Expression, part: int) -> Expression:
    return (total + (part - 1)) // part


def vector_length(application: Application) -> int:
    """One length for all operands, so that their blocks are laid out alike over the threads."""
    return VECTOR_BYTES // max(x.size for each in application.operands for x in each.storages)


Blocks = dict[Operand, Value]


class Tiling:
    """Builds one variant."""

    def __init__(self, application: Application) -> None:
        self._application = application
        self.builder = Builder()
        self._body = Block()
        self.builder.open_blocks.append(self._body)
        self._arguments: dict[tuple[Expression, Element, int], Value] = {}
        self._guards: list[Guard] = []

    def require(self, condition: Expression, description: str) -> None:
        if condition != 1:
            self._guards.append(Guard(condition, description))

    def require_rank(self, most: int) -> None:
        self.require(at_most(RANK, most), f"the arrays merge to at most {most} axes")

    def require_flat(self) -> None:
        self.require(equal(RANK, 1), "the arrays merge to one axis")
        for operand in self._application.operands:
            self.require(equal(stride(operand, 0), 1), f"{self.name_of(operand)} is contiguous")

    def name_of(self, operand: Operand) -> str:
        """For a guard's description."""
        return self._application.parameters[operand.parameter].name

    def argument(
        self, passed: Expression, name: str, dtype: Element = INT32, multiple: int = 1
    ) -> Value:
        key = (passed, dtype, multiple)
        if key not in self._arguments:
            self._arguments[key] = self.builder.value(Type(dtype), name)
        return self._arguments[key]

    def flag(self, condition: Expression, name: str) -> Value:
        """A condition that the launcher works out."""
        return self.argument(condition, name).differs_from(0)

    def lanes(self, count: int) -> Value:
        return self.builder.call("arange", 0, count)

    def step(self, operand: Operand, position: int) -> Value:
        return self.argument(
            step(operand, position), f"step_{operand.parameter}_{position}", UINT32
        )

    def quotient(self, dividend: Value, position: int) -> Value:
        """An unsigned index divided by the size of an axis. Past the last axis it is 0."""
        multiplier, shift = (
            self.argument(variable(WalkAxis(name, position), 0), f"{name}_{position}", UINT32)
            for name in ("multiplier", "shift")
        )
        (high,) = self.builder.emit("umulhi", [dividend, multiplier], [dividend.type])
        return high >> shift

    def offsets(self, operands: Sequence[Operand], index: Value, rank: int) -> Blocks:
        """An offset for each element, for a walk of at most `rank` axes."""

        def add_axes(positions: range, quotient: Value, *offsets: Value) -> Sequence[Value]:
            for position in positions:
                quotient = self.quotient(quotient, position - 1).named("quotient")
                steps = (self.step(operand, position) for operand in operands)
                offsets = tuple(a + quotient * b for a, b in zip(offsets, steps, strict=True))
            return quotient, *offsets

        quotient = index.to(UINT32).named("quotient")
        state: Sequence[Value] = [quotient, *(quotient * self.step(x, 0) for x in operands)]
        # A call pays for about as many axes as it has.
        for first, end in itertools.pairwise((*(x for x in (1, 2, 3, 4, 6, 8) if x < rank), rank)):
            more = functools.partial(add_axes, range(first, end), *state)
            state = self.builder.branch(
                self.argument(RANK, "rank") > first, more, functools.partial(list, state)
            )
        return {x: offset.to(INT32) for x, offset in zip(operands, state[1:], strict=True)}

    def either(
        self, condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        return self.builder.branch(condition, lambda: [then()], lambda: [otherwise()])[0]

    def load(
        self,
        operand: Operand,
        offset: Value,
        mask: Value | None = None,
        length: int = 1,
        skipped: Expression | int = 0,
    ) -> Value:
        """The elements lie in aligned runs of `length`, at offsets that start after `skipped`."""

        def load(storage: DataType) -> list[Value]:
            address = self._pointer(operand, storage, length, skipped) + offset
            shape = broadcast_shapes(address.shape, mask.shape if mask else ())
            loaded = self.builder.load(self.builder.broadcast(address, shape), mask=mask)
            return [loaded.to(operand.dtype)]

        return self._by_storage(operand, operand.storages, load)[0].named(self.name_of(operand))

    def store(
        self,
        operand: Operand,
        offset: Value,
        value: Value,
        mask: Value | None = None,
        length: int = 1,
        skipped: Expression | int = 0,
    ) -> None:
        def store(storage: DataType) -> list[Value]:
            address = self._pointer(operand, storage, length, skipped) + offset
            self.builder.store(address, value.to(storage), mask)
            return []

        self._by_storage(operand, operand.storages, store)

    def apply(self, shape: Shape, inputs: Mapping[Operand, Value]) -> Blocks:
        """The outputs."""
        application = self._application
        values = [self.builder.broadcast(inputs[operand], shape) for operand in application.inputs]
        for index, dtype in application.scalars.items():
            values.append(self.argument(variable(ScalarValue(index)), f"scalar_{index}", dtype))
        function = application.function(shape)
        results = self.builder.emit(
            "call", [function, *values], [x.type for x in function.block.yields]
        )
        return {
            x: y.named(self.name_of(x)) for x, y in zip(application.outputs, results, strict=True)
        }

    def elementwise(self, index: Value, rank: int) -> None:
        """Load, apply and store, with a mask for each element. A rank of 0 is for flat arrays."""
        application = self._application
        inside = (index < self.argument(COUNT, "count")).named("inside")
        offsets = self.offsets(application.operands, index, rank) if rank else {}
        inputs = {x: self.load(x, offsets.get(x, index), inside) for x in application.inputs}
        for operand, value in self.apply(index.shape, inputs).items():
            self.store(operand, offsets.get(operand, index), value, inside)

    def variant(self, name: str, device: Device, programs: Expression, warps: int) -> Variant:
        arguments = [Argument(x, (key[0],), key[2]) for key, x in self._arguments.items()]
        self._body.parameters = list(self._arguments.values())
        verifier.verify_if_asked(self._body)
        source = print_kernel(
            f"{self._application.name}_{name}",
            self._body,
            arguments,
            num_warps=warps if device == "cuda" else 1,
            num_stages=1,
            exact_arithmetic=self._application.exact_arithmetic,
        )
        passed = tuple(value for value, _, _ in self._arguments)
        return Variant(name, device, source, passed, tuple(self._guards), programs=programs)

    def _pointer(
        self, operand: Operand, storage: DataType, length: int, skipped: Expression | int
    ) -> Value:
        """Rounded down to a vector, so that its hint is true even where it is not used."""
        alignment = length * storage.size if length > 1 else 1
        passed = (address(operand) + skipped * storage.size) // alignment * alignment
        name = f"{'aligned_' * (length > 1)}pointer_{operand.parameter}"
        return self.argument(passed, name, Pointer(storage), alignment)

    def _by_storage(
        self,
        operand: Operand,
        storages: Sequence[DataType],
        move: Callable[[DataType], list[Value]],
    ) -> Sequence[Value]:
        """A branch for each type that the operand may have in memory."""
        first, *others = storages
        if not others:
            return move(first)
        size = self.argument(operand.size, f"bytes_{operand.parameter}")
        rest = functools.partial(self._by_storage, operand, others, move)
        return self.builder.branch(size.equals(first.size), lambda: move(first), rest)
