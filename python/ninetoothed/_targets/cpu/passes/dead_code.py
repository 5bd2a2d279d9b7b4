"""Removes operations whose results nothing needs."""

from __future__ import annotations

from ninetoothed._targets.cpu.ir import Block, Operation, Value


def remove_dead_code(block: Block, used: set[Value] | None = None) -> Block:
    """In place."""
    used = set() if used is None else used
    kept = []
    for operation in reversed(block.operations):
        if operation.name == "yield" or used.intersection(operation.results) or _acts(operation):
            for region in operation.regions:
                remove_dead_code(region, used)
            used.update(operation.operands)
            kept.append(operation)
    block.operations = kept[::-1]
    return block


def _acts(operation: Operation) -> bool:
    return operation.writes or any(
        each.name in ("print", "overlap") or (each.name == "call" and not each.attributes["pure"])
        for each in operation.walk()
    )
