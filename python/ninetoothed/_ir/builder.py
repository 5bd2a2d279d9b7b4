"""Adds operations to blocks, and works out the types of their results."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError, Origin
from ninetoothed._ir import table, types
from ninetoothed._ir.nodes import Block, Operation, Value
from ninetoothed._ir.probe import ask_triton
from ninetoothed._ir.types import BOOL, FLOAT32, INT32, INT64, Element, Shape, Type

Operand = Value | int
"""Index arithmetic keeps its constants as Python integers."""


def result_types(
    definition: table.Definition, operands: tuple[Any, ...], options: Mapping[str, Any]
) -> tuple[Type, ...]:
    found = None
    if definition.rule is not None:
        # Arguments that the rule does not name are Triton's to judge.
        with contextlib.suppress(TypeError):
            found = definition.rule(*operands, **options)
    if found is None:
        return ask_triton(definition, operands, options)
    return found if isinstance(found, tuple) else (found,)


class Builder:
    def __init__(self) -> None:
        self.origin: Origin | None = None
        """The user's line that new operations come from."""
        self.open_blocks: list[Block] = []
        """Outermost first. Operations go at the end of the last."""

    @contextlib.contextmanager
    def inside(self, block: Block | None = None) -> Iterator[Block]:
        """Add operations to this block, or to a new one."""
        block, origin = block or Block(), self.origin
        self.open_blocks.append(block)
        try:
            yield block
        finally:
            self.open_blocks.pop()
        # After an error the origin stays, for whoever reports it.
        self.origin = origin

    def value(self, type: Type, name: str = "") -> Value:
        """One that no operation defines, such as the parameter of a block."""
        return Value(type, self, name)

    def emit(
        self,
        name: str,
        operands: Sequence[Any],
        results: Sequence[Type] | None = None,
        options: Mapping[str, Any] | None = None,
        blocks: Sequence[Block] = (),
    ) -> tuple[Value, ...]:
        """Add an operation. Without `results`, the table gives their types."""
        definition, operands, options = table.find(name), tuple(operands), options or {}
        if results is None:
            try:
                results = result_types(definition, operands, options)
            except KernelError as error:
                raise KernelError(error.message, error.origin or self.origin) from None
        values = tuple([Value(each, self) for each in results])
        operation = Operation(definition, operands, options, values, tuple(blocks), self.origin)
        self.open_blocks[-1].operations.append(operation)
        return values

    def call(self, name: str, *operands: Any, **options: Any) -> Value:
        """Add an operation that has one result."""
        return self.emit(name, operands, None, options)[0]

    def constant(self, number: float, dtype: Element, shape: Shape = ()) -> Value:
        """The number in exactly this dtype, without passing through float32 or int32."""
        if not isinstance(dtype, DataType):
            return self.constant(number, INT64, shape).to(dtype)
        if types.is_narrow_float(dtype):
            return self.broadcast(self.constant(number, FLOAT32).to(dtype), shape)
        return self.call("full", shape, _converted(number, dtype), dtype)

    def typed(self, operand: Operand, dtype: DataType) -> Value:
        return operand.to(dtype) if isinstance(operand, Value) else self.constant(operand, dtype)

    def broadcast(self, value: Value, shape: Shape) -> Value:
        if value.shape and len(value.shape) < len(shape):
            value = self.call("expand_dims", value, tuple(range(len(shape) - len(value.shape))))
        return value if value.shape == shape else self.call("broadcast_to", value, shape)

    def along(self, vector: Value, axis: int, rank: int) -> Value:
        """A vector as a block of this rank, in which it runs along `axis`."""
        others = tuple(each for each in range(rank) if each != axis)
        return self.call("expand_dims", vector, others) if others else vector

    def program_id(self) -> Value:
        return self.call("program_id", 0)

    def load(self, address: Value, **options: Any) -> Value:
        assert isinstance(address.dtype, types.Pointer)
        loaded = Type(address.dtype.element, address.shape)
        return self.emit("load", [address], [loaded], _given(options))[0]

    def store(self, address: Value, value: Value, mask: Value | None = None) -> None:
        address = self.broadcast(address, types.broadcast_shapes(address.shape, value.shape))
        self.emit("store", [address, value], (), _given({"mask": mask}))

    def branch(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value] | None],
        otherwise: Callable[[], Sequence[Value] | None] = lambda: (),
    ) -> tuple[Value, ...]:
        """An `if`. Each function adds the operations of one side, and returns its results."""
        blocks = []
        for side in then, otherwise:
            with self.inside() as block:
                block.yields = list(side() or ())
            blocks.append(block)
        return self.emit("if", [condition], [x.type for x in blocks[0].yields], blocks=blocks)

    def loop(
        self,
        bounds: tuple[Operand, Operand, Operand],
        carried: Sequence[Value],
        turn: Callable[..., Sequence[Value] | None],
    ) -> tuple[Value, ...]:
        """A `for`. `turn` takes the counter and the carried values, and returns the next ones."""
        with self.inside() as block:
            block.parameters = [self.value(Type(counter_type(bounds)), "turn")]
            block.parameters += (self.value(each.type, each.name) for each in carried)
            block.yields = list(turn(*block.parameters) or ())
        return self.emit("for", [*bounds, *carried], [x.type for x in carried], blocks=[block])


def counter_type(bounds: Sequence[Operand]) -> DataType:
    dtypes = [each.dtype if isinstance(each, Value) else INT32 for each in bounds]
    result = BOOL
    for dtype in dtypes:
        assert isinstance(dtype, DataType)
        result = types.promote(result, dtype)
    return result


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _converted(number: float, dtype: DataType) -> float:
    if dtype.is_float:
        return float(number)
    if dtype == BOOL:
        return bool(number)
    least, greatest = types.limits_of(dtype)
    # A float saturates, so that `other=-inf` means the least integer. An integer wraps.
    if isinstance(number, float):
        return 0 if math.isnan(number) else int(min(max(number, least), greatest))
    return (number - least) % (greatest - least + 1) + least
