"""A rough measure of one program's work, from which the runtime decides whether threads pay."""

from __future__ import annotations

from ninetoothed._targets.cpu.ir import ELEMENTWISE, Block, Operation

_UNKNOWN_TRIP_COUNT = 8
_MULTIPLICATIONS_PER_ELEMENT = 8


def estimate_cost(block: Block) -> int:
    """In elements of a plain copy, for a kernel that is still in terms of whole blocks."""
    return sum(map(_cost, block.operations))


def is_cost_a_guess(block: Block) -> bool:
    loops = (each for each in block.walk() if each.name in ("for", "while"))
    return any(_trip_count(loop) is None for loop in loops)


def _cost(operation: Operation) -> int:
    name = operation.name
    count = max((value.type.count for value in operation.operands + operation.results), default=1)
    if name in ("for", "while", "if"):
        turns = _trip_count(operation)
        each_turn = sum(map(estimate_cost, operation.regions))
        return (_UNKNOWN_TRIP_COUNT if turns is None else turns) * each_turn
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


def _trip_count(operation: Operation) -> int | None:
    if operation.name == "if":
        return 1
    bounds = [operand.literal for operand in operation.operands[:3]]
    if operation.name == "while" or None in bounds or bounds[2] <= 0:
        return None
    return max(0, int(-((bounds[0] - bounds[1]) // bounds[2])))
