"""The tiles that a product may have on the GPU, and about how long a call takes with each.

Times are in nanoseconds, and were fitted on an H100 and an H200. Only their order matters.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from ninetoothed._ir.nodes import walk
from ninetoothed._launch.launch import size_of
from ninetoothed._launch.steps import Processors
from ninetoothed._passes import effects
from ninetoothed._passes.depth import MOST_PARTS, elements_of_sums, product_loops
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.expression import (
    Expression,
    add,
    at_most,
    constant,
    less,
    maximum,
    minimum,
    multiply,
    variable,
)


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int
    stages: int
    splits: bool = True
    """The parts of a large tile take too long to add."""
    is_lean: bool = False
    """It has few loads in flight, for the calls that `_lean_cost` describes."""


# The depths are for 16-bit operands. Others get as many bytes.
TENSOR_CORE_TILES = (
    # It comes first, since the last tile also takes the calls that no other can.
    Tile(32, 64, 128, 4, 3, is_lean=True),
    Tile(128, 256, 64, 8, 3, splits=False),
    Tile(128, 128, 64, 8, 5, splits=False),
    Tile(64, 128, 64, 4, 4),
    Tile(64, 64, 128, 4, 4),
    Tile(32, 64, 128, 4, 4),
    Tile(16, 64, 128, 4, 5),
)
EXACT_TILES = Tile(64, 64, 32, 4, 3), Tile(32, 64, 32, 4, 3), Tile(16, 32, 64, 4, 3)

LARGEST_SPLIT_TILE = 128 * 128
"""Of a kernel that has only the one."""

_PROCESSORS = variable(Processors(), 1)

# In one nanosecond.
_MEMORY_BYTES = 4300
_BYTES_INTO_A_PROCESSOR = 118
_TENSOR_CORE_PRODUCTS = 13_300
_EXACT_PRODUCTS = 200
_EXACT_OPERANDS = 25
_STORED_ELEMENTS = 18
_ADDED_ELEMENTS = 10

_TURN = 80
_SECOND_LAUNCH = 1100


def tiles_for(program: Program) -> tuple[Tile, ...]:
    if not _uses_tensor_cores(program):
        return EXACT_TILES
    size = max(program.element_type(x).size for x in _streamed(program))
    return tuple(each._replace(depth=each.depth * 2 // size) for each in TENSOR_CORE_TILES)


def parts_and_cost(program: Program, tile: Tile) -> tuple[Expression, Expression]:
    if tile.is_lean:
        return constant(1), _lean_cost(program)
    return best_split(program) if tile.splits else (constant(1), _cost(program, constant(1)))


def best_split(program: Program) -> tuple[Expression, Expression]:
    """Into how many parts to cut the depth, and how long the call then takes."""
    turns = functools.reduce(maximum, product_loops(program.body).values())
    most = minimum(turns // 2, MOST_PARTS)
    # Without tensor cores, a multiprocessor needs several programs to be busy.
    fillings = (1, 2) if _uses_tensor_cores(program) else (2, 4)
    counts = (_PROCESSORS * each // maximum(program.count, 1) for each in fillings)
    choices = constant(1), *(maximum(minimum(each, most), 1) for each in counts)
    base = MOST_PARTS + 1
    best = functools.reduce(minimum, (_cost(program, each) * base + each for each in choices))
    return maximum(best % base, 1), best // base


def _lean_cost(program: Program) -> Expression:
    """It gains where one row of tiles has somewhat more programs than there are multiprocessors.

    A memory that is kept full serves all multiprocessors alike, so one with two programs ends late.
    With few loads in flight each program sets its own pace, and all end together.
    """
    count, rows = program.count, program.outer_shape(program.arrays[0])[-2]
    suits = less(rows, 2) * less(_PROCESSORS, count) * at_most(count * 2, _PROCESSORS * 3)
    eighths = constant(16) - suits * 9
    return _cost(program, constant(1)) * eighths // 8


def _cost(program: Program, parts: Expression) -> Expression:
    waves = (program.count * parts + _PROCESSORS - 1) // _PROCESSORS
    elements = elements_of_sums(program.body)
    busy = waves * (elements // _STORED_ELEMENTS)
    for loop, turns in product_loops(program.body).items():
        operations = list(walk([loop]))
        reads = [x.access for x in operations if x.name == "read"]
        dots = [x for x in operations if x.name == "dot"]
        products = sum(math.prod(x.result.shape) * x.operands[0].shape[-1] for x in dots)
        if _uses_tensor_cores(program):
            read = sum(math.prod(x.shape) * program.element_type(x.parameter).size for x in reads)
            turn, delay = read // _BYTES_INTO_A_PROCESSOR + products // _TENSOR_CORE_PRODUCTS, _TURN
        else:
            read = sum(math.prod(x.shape) for x in reads)
            turn = delay = read // _EXACT_OPERANDS + products // _EXACT_PRODUCTS
        busy += (turns + parts - 1) // parts * (waves * turn + delay)
    memory = add(*(_bytes_of(program, each) for each in _streamed(program))) // _MEMORY_BYTES
    adding = less(1, parts) * (parts * (elements // _ADDED_ELEMENTS) + _SECOND_LAUNCH)
    # Even where memory is the limit, less other work is a little faster.
    return maximum(busy, memory + busy // 4) + adding


def _streamed(program: Program) -> list[int]:
    return sorted(effects.parameters_in(walk(product_loops(program.body)), "read"))


def _bytes_of(program: Program, parameter: int) -> Expression:
    sizes = (size_of(parameter, x) for x in range(len(program.layouts[parameter].source)))
    return multiply(program.element_type(parameter).size, *sizes)


def _uses_tensor_cores(program: Program) -> bool:
    return all(
        dot.operands[0].dtype.size < 4
        or (dot.options.get("input_precision") != "ieee" and dot.options.get("allow_tf32", True))
        for dot in program.dots
    )
