"""Unrolls the loops over the places of a small window, its *taps*.

On the CPU a loop keeps its blocks in memory, and each turn finds its windows again. Unrolled, all
the taps are one pass over the block, which takes a flattened index apart once. On a GPU, their
loads then overlap.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._ir import table
from ninetoothed._ir.nodes import Block, Operation
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._passes.lowering import Lowering

_MOST_READS = 25


def unroll_taps(body: Block, lowering: Lowering) -> Block:
    return _Unroller(lowering.builder).run(body)


class _Unroller(Rewriter):
    def rewrite(self, operation: Operation) -> Sequence[Any]:
        reads = _reads_in(operation) if operation.name == "for" else None
        if not reads or reads > _MOST_READS:
            return self.copy(operation)
        (body,), carried = operation.blocks, self.new(operation.operands[3:])
        dtype = body.parameters[0].dtype
        assert isinstance(dtype, DataType)
        for turn in range(*operation.operands[:3]):
            carried = self.inline(body, [self.builder.constant(turn, dtype), *carried])
        return list(carried)


def _reads_in(operation: Operation) -> int | None:
    """Over all turns. None unless the turns are known, and the rest is work on single lanes."""
    if operation.name in ("read", "inside", "scalar", "size"):
        return int(operation.name == "read")
    if operation.name != "for":
        is_plain = not operation.blocks and not operation.definition.effects
        return 0 if is_plain and operation.definition.lanes in (table.EACH, table.FILLS) else None
    bounds = operation.operands[:3]
    counts = [_reads_in(each) for each in operation.blocks[0].operations]
    if None in counts or not all(isinstance(each, int) for each in bounds):
        return None
    return len(range(*bounds)) * max(sum(filter(None, counts)), 1)
