"""A rough measure of one program's work, from which the runtime decides whether threads pay."""

from __future__ import annotations

from ninetoothed._targets.cpu.ir import ELEMENTWISE, Block, Operation

_UNKNOWN_TRIP_COUNT = 8
_MULTIPLICATIONS_PER_ELEMENT = 8


def estimate_cost(block: Block) -> int:
    """In elements of a plain copy, for a kernel that is still in terms of whole blocks."""
    return sum(map(_cost, block.operations))


def _cost(operation: Operation) -> int:
    name = operation.name
    count = max((value.type.count for value in operation.operands + operation.results), default=1)
    if name in ("for", "while", "if"):
        return _trip_count(operation) * sum(map(estimate_cost, operation.regions))
    if name == "dot":
        batch, m, n, k = operation.attributes["sizes"]
        return int(batch * m * n * k // _MULTIPLICATIONS_PER_ELEMENT)
    if name in ELEMENTWISE:
        return count * ELEMENTWISE[name].cost // 16 if operation.result.type.is_float else 0
    if (
        name in ("sort", "scan", "atomic", "histogram", "map")
        and "indexing" not in operation.attributes
    ):
        return count * 8
    return -(-count // 2) if name in ("load", "store", "reduce") else 0


def _trip_count(operation: Operation) -> int:
    if operation.name == "if":
        return 1
    bounds = [operand.literal for operand in operation.operands[:3]]
    if operation.name == "while" or None in bounds or bounds[2] <= 0:
        return _UNKNOWN_TRIP_COUNT
    return max(0, int(-((bounds[0] - bounds[1]) // bounds[2])))
