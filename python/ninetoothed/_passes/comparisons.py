"""Settles the masks that applications make for themselves: `x.offsets(d) < x.source.shape[d]`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ninetoothed._ir.nodes import Block, Operation, Value, producers_in
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._ir.types import BOOL
from ninetoothed._passes.dead_code import remove_dead_code
from ninetoothed._symbolic.expression import Expression, constant

if TYPE_CHECKING:
    from ninetoothed._passes.lowering import Lowering


def settle_comparisons(body: Block, lowering: Lowering) -> Block:
    """Such a comparison is true in every lane of a block that has no mask."""
    producers = producers_in(body)
    if not any(each.name == "offsets" for each in producers.values()):
        return body
    return remove_dead_code(_Settler(lowering, producers).run(body))


def known_size(operand: Any, producers: dict[Value, Operation]) -> Expression | None:
    """What an operand is, if it is a constant or the size of something."""
    producer = producers.get(operand) if isinstance(operand, Value) else None
    match producer.name if producer else None, producer.operands if producer else operand:
        case (None, int(number)) | ("full", [(), int(number), _]):
            return constant(number)
        case "size", [Expression() as size]:
            return size
    return None


class _Settler(Rewriter):
    def __init__(self, lowering: Lowering, producers: dict[Value, Operation]) -> None:
        super().__init__(lowering.builder)
        self._lowering, self._producers = lowering, producers

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        bound = self._bound(operation.operands[0]) if operation.name == "less" else None
        if bound is not None and bound == known_size(operation.operands[1], self._producers):
            return [self.builder.constant(True, BOOL, operation.result.shape)]
        return self.copy(operation)

    def _bound(self, operand: Any) -> Expression | None:
        """What it is below in every lane."""
        producer = self._producers.get(operand)
        if producer is not None and producer.name == "expand_dims":
            return self._bound(producer.operands[0])
        if producer is None or producer.name != "offsets" or producer.operands[0] is None:
            return None
        program, access = self._lowering.program, producer.access
        if self._lowering.addressing.trace(access).conditions:
            return None
        axis = program.layouts[access.parameter].source[producer.operands[0]]
        return program.sizes(access.parameter, axis.size)
