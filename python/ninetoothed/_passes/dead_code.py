"""Removes what has no effect and leads to none, such as a variable that is carried but not used."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ninetoothed._ir.nodes import Block, Operation, Value


def remove_dead_code(body: Block) -> Block:
    live: set[Value] = set(body.yields)
    count = -1
    # A loop's first operations may need what its last ones make.
    while count < (count := len(live)):
        _mark(body, live)
    return _sweep(body, live, body.parameters, body.yields)


def _is_needed(operation: Operation, live: set[Value]) -> bool:
    inner = (x for block in operation.blocks for x in block.operations)
    return (
        bool(operation.definition.effects)
        or not live.isdisjoint(operation.results)
        or any(_is_needed(each, live) for each in inner)
    )


def _mark(block: Block, live: set[Value]) -> None:
    for operation in reversed(block.operations):
        if not _is_needed(operation, live):
            continue
        if not operation.blocks:
            live.update(operation.inputs())
            continue
        live.update(operation.deciding())
        for tie in operation.ties():
            if tie.result in live or tie.parameter in live:
                live.update((tie.result, *tie.sources))
        for inner in operation.blocks:
            _mark(inner, live)


def _sweep(block: Block, live: set[Value], parameters: list[Value], yields: list[Value]) -> Block:
    operations = [x for x in block.operations if _is_needed(x, live)]
    return Block(parameters, [_trim(x, live) if x.blocks else x for x in operations], yields)


def _trim(operation: Operation, live: set[Value]) -> Operation:
    def kept(values: Sequence[Any]) -> list[Any]:
        """Of the last values, those that flow into a result that is used."""
        fixed = len(values) - len(operation.results)
        pairs = zip(values[fixed:], operation.results, strict=True)
        return [*values[:fixed], *(value for value, result in pairs if result in live)]

    is_loop = operation.name != "if"
    return replace(
        operation,
        operands=tuple(kept(operation.operands)) if is_loop else operation.operands,
        results=tuple(kept(operation.results)),
        blocks=tuple(
            _sweep(block, live, kept(block.parameters) if is_loop else [], kept(block.yields))
            for block in operation.blocks
        ),
    )
