"""The base of the passes: it copies a block, and a subclass changes what it needs to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._ir.builder import Builder
from ninetoothed._ir.nodes import Block, Operation, Value
from ninetoothed._ir.rules import shape_of
from ninetoothed._ir.table import FILLS
from ninetoothed._ir.types import Shape, Type


class Rewriter:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.copies: dict[Value, Any] = {}
        """What stands for each value of the old block."""

    def rewrite(self, operation: Operation) -> Sequence[Any]:
        """Add what replaces an operation of the old block, and return its results."""
        return self.copy(operation)

    def new(self, operand: Any) -> Any:
        """An operand of the old block, in terms of the new one."""
        if isinstance(operand, Value):
            return self.copies.get(operand, operand)
        return tuple(map(self.new, operand)) if type(operand) is tuple else operand

    def run(self, block: Block) -> Block:
        with self.builder.inside() as copy:
            copy.parameters = [self.builder.value(x.type, x.name) for x in block.parameters]
            copy.yields = self.inline(block, copy.parameters)
        return copy

    def inline(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        """Rewrite a block's operations into the one that is open, and return what it yields."""
        self.copies.update(zip(block.parameters, arguments, strict=True))
        for operation in block.operations:
            self.builder.origin = operation.origin
            try:
                results = self.rewrite(operation)
            except KernelError as error:
                raise KernelError(error.message, error.origin or operation.origin) from None
            for old, new in zip(operation.results, results, strict=True):
                self.copies[old] = new.named(old.name) if isinstance(new, Value) else new
        return [self.new(each) for each in block.yields]

    def copy(self, operation: Operation) -> tuple[Value, ...]:
        operands, options = self.new(operation.operands), self.new_options(operation)
        blocks = [self.run(block) for block in operation.blocks]
        types = [result.type for result in operation.results]
        return self.builder.emit(operation.name, operands, types, options, blocks)

    def new_options(self, operation: Operation) -> dict[str, Any]:
        return {name: self.new(value) for name, value in operation.options.items()}

    def copy_with_shape(self, operation: Operation, shape: Shape) -> tuple[Value, ...]:
        """Copy an operation that works on each lane, or fills a block, onto other lanes.

        One that fills gets `shape`. The shapes of the others follow from their new operands.
        """
        operands, options = self.new(operation.operands), self.new_options(operation)
        if operation.name == "full":
            return (self.builder.call("full", shape, *operands[1:]),)
        if operation.definition.lanes is FILLS:
            return (self.builder.broadcast(operands[0], shape),)
        inputs = shape_of(*map(self.new, operation.inputs()))
        types = [Type(result.dtype, inputs) for result in operation.results]
        return self.builder.emit(operation.name, operands, types, options)
