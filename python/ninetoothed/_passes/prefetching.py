"""Fetches a product's small operands into the GPU's L2 cache, before anything else.

A launch may start while the one before it still runs, but may then only prefetch. The weights of a
small layer are then in the cache by the time that its input is. Any program may fetch any part, so
each takes an equal share of the memory, whatever the arrangement.
"""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

from ninetoothed._ir.nodes import Block
from ninetoothed._ir.types import INT32, Type
from ninetoothed._launch.launch import size_of, stride_of
from ninetoothed._passes.depth import count_of_parts
from ninetoothed._symbolic.expression import Expression, add, at_most, maximum, minimum, multiply

if TYPE_CHECKING:
    from ninetoothed._passes.lowering import Lowering
    from ninetoothed._passes.program import Program

# A larger array keeps the memory busy anyway, and measured slower.
MOST_BYTES = 6 * 2**20
_LINE_BYTES = 128
_MOST_LINES = 512
_LEAST_READS_FOR_A_WRITE = 64
_PREFETCH = "{\n.reg .pred wanted;\nsetp.ne.s32 wanted, $2, 0;\n@wanted prefetch.global.L2 [$1];\n}"


def matrices_by_vectors(program: Program) -> list[int]:
    """The matrices of a kernel that multiplies some of their rows by a vector, with no `dot`."""
    if program.dots or program.jagged or not program.written:
        return []

    def block(parameter: int) -> int:
        return max((math.prod(x.shape) for x in program.accesses(parameter)), default=0)

    def height(parameter: int) -> int:
        return max(math.prod(x.shape[:-1]) for x in program.accesses(parameter))

    least = _LEAST_READS_FOR_A_WRITE * max(map(block, program.written))
    long = [x for x in sorted(program.read - program.written) if block(x) >= least > 0]
    if not any(height(x) == 1 for x in long) or all(x.name != "sum" for x in program.operations):
        return []
    return [x for x in long if height(x) > 1 and _is_whole_matrix(program, x)]


def _is_whole_matrix(program: Program, parameter: int) -> bool:
    """Of an array that is indexed, such as a table, only a little may be needed."""
    is_indexed = any(each.in_source for each in program.accesses(parameter))
    return len(program.layouts[parameter].source) > 1 and not is_indexed


def prefetch(body: Block, lowering: Lowering) -> Block:
    builder = lowering.builder
    with builder.inside() as block:
        builder.origin = None
        for parameter in lowering.assumptions.prefetched:
            lines = _lines_of(lowering.program, parameter)
            is_small = lowering.indices.typed(lines, INT32) > 0
            builder.branch(is_small, functools.partial(_fetch_share, lowering, parameter, lines))
    block.operations += body.operations
    return block


def _lines_of(program: Program, parameter: int) -> Expression:
    """How many cache lines to fetch from the array's address on: none, unless it is small."""
    step = _LINE_BYTES // program.element_type(parameter).size
    dimensions = range(len(program.layouts[parameter].source))
    sizes, strides = ([of(parameter, x) for x in dimensions] for of in (size_of, stride_of))
    last = add(*((size - 1) * stride for size, stride in zip(sizes, strides, strict=True)))
    is_ascending = multiply(*(at_most(0, each) for each in strides))
    # Much of an array with wide gaps would be fetched for nothing.
    most = minimum(MOST_BYTES // _LINE_BYTES * step, multiply(2, *sizes))
    return maximum(last // step, 0) * is_ascending * at_most(last, most)


def _fetch_share(lowering: Lowering, parameter: int, lines: Expression) -> None:
    program, builder, indices = lowering.program, lowering.builder, lowering.indices
    number, count = builder.program_id(), maximum(program.count, 1)
    if lowering.assumptions.depth:
        number += builder.call("program_id", 1) * builder.call("num_programs", 0)
        count *= count_of_parts(program)
    lanes = builder.call("arange", 0, _MOST_LINES)
    share = indices.typed((lines + count - 1) // count, INT32)
    line = number * share + lanes
    is_wanted = (lanes < share) & (line < indices.typed(lines, INT32))
    offset = line * (_LINE_BYTES // program.element_type(parameter).size)
    operands = lowering.pointer(parameter) + offset, is_wanted.to(INT32)
    arguments = _PREFETCH, "=r,l,r", operands, INT32, False, 1
    builder.emit("inline_asm_elementwise", arguments, [Type(INT32, lanes.shape)])
