"""A rough measure of one program's work, from which the runtime decides whether threads pay."""

from __future__ import annotations

import sys

from ninetoothed._targets.cpu.ir import ELEMENTWISE, Block, Operation
from ninetoothed._targets.cpu.passes.limits import limits_of_reduction

_UNKNOWN_TRIP_COUNT = 8
_MULTIPLICATIONS_PER_ELEMENT = 8
_LANES_BEFORE_A_LIMIT = 2048


def estimate_cost(block: Block) -> int:
    """In elements of a plain copy, for a kernel that is still in terms of whole blocks."""
    return _cost_of_block(block, _LANES_BEFORE_A_LIMIT if _has_limits(block) else sys.maxsize)


def is_cost_a_guess(block: Block) -> bool:
    loops = (each for each in block.walk() if each.name in ("for", "while"))
    return any(_trip_count(loop) is None for loop in loops) or _has_limits(block)


def _has_limits(block: Block) -> bool:
    """If so, its loops end with the data, and a block may be far larger than that."""
    operations = list(block.walk())
    is_limited = any(each.name == "reduce" and limits_of_reduction(each) for each in operations)
    return is_limited and not any(each.name == "dot" for each in operations)


def _cost_of_block(block: Block, most_lanes: int) -> int:
    return sum(_cost(each, most_lanes) for each in block.operations)


def _cost(operation: Operation, most_lanes: int) -> int:
    name = operation.name
    count = max((value.type.count for value in operation.operands + operation.results), default=1)
    count = min(count, most_lanes)
    if name in ("for", "while", "if"):
        turns = _trip_count(operation)
        each_turn = sum(_cost_of_block(each, most_lanes) for each in operation.regions)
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
