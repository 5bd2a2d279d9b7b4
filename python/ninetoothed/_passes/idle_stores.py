"""Removes a store that puts back what was just read, as `x = x.to(ntl.float32)` does.

The array then counts as an input: it may be read-only, and autograd sees no change to it.
"""

from __future__ import annotations

from ninetoothed._dtypes import DataType
from ninetoothed._ir import table
from ninetoothed._ir.nodes import Block, Operation, Value, walk
from ninetoothed._ir.types import FLOAT32, FLOAT64


def remove_idle_stores(body: Block) -> Block:
    # The values that hold what a `read` gave, with no write since.
    unchanged: dict[Value, Operation] = {}
    kept = []
    for operation in body.operations:
        source = (
            unchanged.get(operation.operands[0]) if operation.name in ("cast", "write") else None
        )
        if operation.name == "write" and source and source.options == operation.options:
            continue
        kept.append(operation)
        if operation.name == "read":
            unchanged[operation.result] = operation
        elif operation.name == "cast" and source and _keeps_values(operation, source):
            unchanged[operation.result] = source
        elif any(table.WRITES in each.definition.effects for each in walk([operation])):
            unchanged.clear()
    return Block(body.parameters, kept, body.yields)


def _keeps_values(cast: Operation, read: Operation) -> bool:
    own, other = read.result.dtype, cast.result.dtype
    assert isinstance(own, DataType)
    is_wider = own.is_float and (other == FLOAT64 or (other == FLOAT32 and own.size <= 4))
    return not cast.options and (is_wider or other == own)
