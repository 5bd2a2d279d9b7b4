"""Gives each buffer its place in a thread's scratch, reusing the places of dead ones."""

from __future__ import annotations

from ninetoothed._targets.cpu.ir import Block, Operation, Value

_ALIGNMENT = 64
_PAGE = 4096


def assign_scratch(kernel: Block) -> int:
    """Set the `offset` of each `allocate`, and return the bytes needed.

    Lowering derives each address afresh where it is used, so a buffer is alive from its
    `allocate` to the end of the last operation of that block that mentions it.
    """
    return _assign(kernel, {})


def _assign(block: Block, outer: dict[Value, range]) -> int:
    last_uses: dict[Value, Operation] = {}
    for operation in block.operations:
        last_uses.update((v, operation) for each in operation.walk() for v in each.operands)

    needed, alive = 0, dict(outer)
    for operation in block.operations:
        if operation.name == "allocate":
            place = _first_fit(operation.attributes["size"], list(alive.values()))
            operation.attributes["offset"] = place.start
            alive[operation.result] = place
            needed = max(needed, place.stop)
        needed = max([needed, *(_assign(region, alive) for region in operation.regions)])
        alive = {
            value: place
            for value, place in alive.items()
            if value in outer or last_uses.get(value, operation) is not operation
        }
    return needed


def _first_fit(size: int, taken: list[range]) -> range:
    size = -(-size // _ALIGNMENT) * _ALIGNMENT
    # Buffers that are a whole number of pages apart compete for the same cache sets.
    size += _ALIGNMENT * (size >= _PAGE)
    start = 0
    for place in sorted(taken, key=lambda place: place.start):
        if start + size <= place.start:
            break
        start = max(start, place.stop)
    return range(start, start + size)
