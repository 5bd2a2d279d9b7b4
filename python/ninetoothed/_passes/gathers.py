"""Marks the indices that count up from lane to lane, so that their arrays get wide loads."""

from __future__ import annotations

from dataclasses import replace

from ninetoothed._ir.nodes import Block, Index, Operation, Value, producers_in, walk
from ninetoothed._ir.types import is_integer


def mark_consecutive_indices(body: Block) -> Block:
    """It only chooses which layouts a variant asks for, so a wrong guess changes no result."""
    producers = producers_in(body)

    def counts_up(value: Value | int) -> bool:
        """Along its last axis."""
        if not isinstance(value, Value) or value not in producers or not _has_row(value):
            return False
        operation = producers[value]
        match operation.name, operation.operands:
            case ("arange", _) | ("offsets", [int()]):
                return True
            case ("expand_dims" | "broadcast_to", [Value() as source, _]):
                return source.shape[-1:] == value.shape[-1:] and counts_up(source)
            case ("cast", [Value() as source, _]):
                return is_integer(source.dtype) and counts_up(source)
            case ("add" | "subtract", [rising, level]) if not _has_row(level):
                return counts_up(rising)
            case ("add", [level, rising]) if not _has_row(level):
                return counts_up(rising)
        return False

    def mark(operation: Operation) -> None:
        subscripts = tuple(
            replace(x, is_consecutive=counts_up(operation.indices[x.number]))
            if isinstance(x, Index)
            else x
            for x in operation.access.subscripts
        )
        operation.options = {
            **operation.options,
            "access": replace(operation.access, subscripts=subscripts),
        }

    for operation in walk(body.operations):
        if operation.options.get("indices"):
            mark(operation)
    return body


def _has_row(operand: Value | int) -> bool:
    return isinstance(operand, Value) and operand.shape[-1:] not in ((), (1,))
