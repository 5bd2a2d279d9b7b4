"""Ways to share the planner's walk among programs. Position 0 is the output's fastest axis."""

from __future__ import annotations

from collections.abc import Callable

from ninetoothed._specialize.elementwise.application import Application, Operand
from ninetoothed._specialize.elementwise.writer import (
    COUNT,
    MAX_RANK,
    Writer,
    address,
    count_of,
    divides,
    size,
    step,
    stride,
    vector_length,
)
from ninetoothed._specialize.launch import Device, Variant
from ninetoothed._symbolic.expression import (
    Expression,
    add,
    at_most,
    constant,
    equal,
    less,
    maximum,
    multiply,
)

_RANK = 4
"""The most axes that `transposed` and `rows` walk."""

_CPU_FLAT_LANES = 2048
_CPU_LANES = 256
# Across fewer columns than this, a linear walk finds the rest of each cache line in its own block.
_FEWEST_COLUMNS, _FEWEST_ROWS = 32, 8
_SHORTEST_ROW = 16


def contiguous(application: Application) -> Variant:
    """For the CPU: all the arrays are one run of elements."""
    writer = Writer(application)
    writer.require_flat()
    writer.line(f"index = tl.program_id(0) * {_CPU_FLAT_LANES} + tl.arange(0, {_CPU_FLAT_LANES})")
    writer.elementwise("index", _CPU_FLAT_LANES, 0)
    return writer.variant("flat", "cpu", count_of(COUNT, _CPU_FLAT_LANES), 1)


def transposed(application: Application, device: Device, *, aligned: bool) -> Variant:
    """Square tiles, where some input runs down the columns and the outputs run along the rows."""
    length = vector_length(application) if aligned else 1
    # On the GPU a tile's edge is a whole cache line, or near it, and a thread holds little.
    height = width = 64 if length > 4 or device == "cpu" else 32
    warps = 4 if len(application.inputs) <= 2 else 8
    writer = Writer(application)
    writer.require(at_most(_FEWEST_ROWS, size(1)), f"there are at least {_FEWEST_ROWS} rows")
    writer.require(at_most(_FEWEST_COLUMNS, size(0)), f"rows have {_FEWEST_COLUMNS} elements")
    crossings = (_runs_down(x) * less(0, stride(x, 0) * stride(x, 0)) for x in application.inputs)
    writer.require(add(*crossings), "an input is transposed")
    writer.require_rank(_RANK)
    for position in (0, 1):
        writer.require(divides(length, size(position)), f"the sizes are multiples of {length}")

    tile_counts = count_of(size(0), width), count_of(size(1), height)
    across, down = (writer.argument(tiles, "tiles") for tiles in tile_counts)
    columns, rows = (writer.argument(size(i), f"size_{i}", multiple=length) for i in (0, 1))
    writer.line(f"band = tl.program_id(0) // {across}")
    writer.line(f"matrix = band // {down}")
    writer.line(f"index_3 = matrix // {writer.argument(size(2), 'size_2')}")
    writer.line(f"index_2 = matrix % {writer.argument(size(2), 'size_2')}")
    writer.line(f"column = tl.program_id(0) % {across} * {width} + tl.arange(0, {width})[None, :]")
    writer.line(f"row = band % {down} * {height} + tl.arange(0, {height})[:, None]")
    writer.line(f"inside = (row < {rows}) & (column < {columns})")

    def offset(operand: Operand, slow: int | None, unit: int = length) -> str:
        """In the matrix, axis `slow` has a stride, and the other has unit stride."""
        terms = []
        for position in (3, 2) if slow is None else (3, 2, slow):
            wish = f"stride_{operand.parameter}_{position}"
            pitch = writer.argument(stride(operand, position) // unit * unit, wish, multiple=unit)
            terms.append(f"{('column', 'row', 'index_2', 'index_3')[position]} * {pitch}")
        return " + ".join(terms if slow is None else [*terms, ("row", "column")[slow]])

    for operand in application.operands:
        layouts = _runs(operand, 0, length)
        if not operand.is_stored:
            layouts += _runs(operand, 1, length) + _is_uniform(operand)
        runs = f"aligned runs of {length}" if aligned else "runs of"
        writer.require(layouts, f"{writer.name_of(operand)} lies in {runs} elements")

    # The loads are predicated, so that all are in flight before any branch waits for one.
    stretchable = [operand for operand in application.inputs if not operand.is_stored]
    for operand in application.inputs:
        along = writer.argument(equal(stride(operand, 0), 1), "along")
        writer.load(operand, offset(operand, 1), f"inside & ({along} != 0)", length)
        if operand in stretchable:
            mask = f"inside & ({writer.argument(_runs_down(operand), 'down')} != 0)"
            writer.load(
                operand, offset(operand, 0), mask, length, target=f"{writer.block(operand)}_t"
            )
    for operand in stretchable:
        block = writer.block(operand)
        with writer.suite(f"if {writer.argument(_runs_down(operand), 'down')} != 0"):
            writer.line(f"{block} = {block}_t")
        with writer.suite(f"elif {writer.argument(_is_uniform(operand), 'uniform')} != 0"):
            writer.load(operand, offset(operand, None, 1), target=f"{block}_one")
            writer.line(f"{block} = tl.broadcast({block}_one, {block})[0]")
    writer.apply((height, width))
    for operand in application.outputs:
        writer.store(operand, offset(operand, 1), "inside", length)
    programs = multiply(*tile_counts, size(2), size(3))
    return writer.variant(
        "aligned transposed" if aligned else "transposed", device, programs, warps
    )


def rows(application: Application) -> Variant:
    """For the CPU: a loop over rows, in which each operand is a run or one value.

    Masks stand in for branches, so that the back end can fuse the whole row into one loop.
    """
    lanes = _CPU_FLAT_LANES
    writer = Writer(application)
    writer.require(at_most(_SHORTEST_ROW, size(0)), f"rows have {_SHORTEST_ROW} elements")
    writer.require_rank(_RANK)
    for operand in application.operands:
        layouts = equal(stride(operand, 0), 1) + equal(stride(operand, 0), 0)
        writer.require(layouts, f"each row of {writer.name_of(operand)} is a run or one value")

    # A program takes several short rows, or one part of a long one. Masked lanes cost nothing.
    parts, height = count_of(size(0), lanes), maximum(constant(lanes) // size(0), 1)
    row_count = multiply(*(size(position) for position in range(1, _RANK)))
    across, down = writer.argument(parts, "parts"), writer.argument(height, "height")
    writer.line(f"top = tl.program_id(0) // {across} * {down}")
    writer.line(f"bottom = tl.minimum(top + {down}, {writer.argument(row_count, 'rows')})")
    writer.line(f"left = (tl.program_id(0) % {across} * {lanes}).to(tl.int64)")
    writer.line(f"column = left + tl.arange(0, {lanes}).to(tl.int64)")
    inside = f"(column < {writer.argument(size(0), 'size_0', 'i64')})"
    stretchable = [operand for operand in application.inputs if not operand.is_stored]
    with writer.suite("for row in range(top, bottom)"):
        writer.line("index_1 = row.to(tl.uint32)")
        for position in range(2, _RANK):
            quotient = writer.quotient(f"index_{position - 1}", position - 1)
            writer.line(f"index_{position} = {quotient}")
        starts = {operand: f"start_{operand.parameter}" for operand in application.operands}
        for operand, start in starts.items():
            pitch = writer.argument(stride(operand, 1), f"stride_{operand.parameter}_1", "u32")
            outer = (f"index_{i} * {writer.step(operand, i)}" for i in range(2, _RANK))
            writer.line(f"{start} = (index_1 * {pitch} + {' + '.join(outer)}).to(tl.int32)")
        for operand in stretchable:
            writer.load(operand, starts[operand], target=f"{writer.block(operand)}_one")
        for operand in application.inputs:
            block, runs = writer.block(operand), writer.argument(stride(operand, 0), "runs")
            writer.load(operand, f"{starts[operand]} + column", f"{inside} & ({runs} != 0)")
            if operand in stretchable:
                writer.line(f"{block} = tl.where({runs} != 0, {block}, {block}_one)")
        writer.apply((lanes,))
        for operand in application.outputs:
            writer.store(operand, f"{starts[operand]} + column", inside)
    return writer.variant("rows", "cpu", parts * ((row_count + height - 1) // height), 1)


def general(application: Application, device: Device) -> Variant:
    """Any walk, with an offset worked out for each element."""
    warps = 4
    lanes = 32 * warps * 4 if device == "cuda" else _CPU_LANES
    writer = Writer(application)
    writer.line(f"index = tl.program_id(0) * {lanes} + tl.arange(0, {lanes})")
    if device == "cuda":
        writer.elementwise("index", lanes, MAX_RANK)
        return writer.variant("general", device, count_of(COUNT, lanes), warps)

    writer.line(f"inside = index < {writer.argument(COUNT, 'count')}")

    def transfer(operand: Operand, move: Callable[[Operand, str, str], None]) -> None:
        # Only the CPU needs to be told that neighbouring lanes are neighbours in memory.
        dense = multiply(*(equal(step(operand, i), int(i == 0)) for i in range(MAX_RANK)))
        with writer.suite(f"if {writer.argument(dense, 'dense')} != 0"):
            move(operand, "index", "inside")
        with writer.suite("else"):
            move(operand, writer.offsets([operand], "index", MAX_RANK)[operand], "inside")

    for operand in application.inputs:
        transfer(operand, writer.load)
    writer.apply((lanes,))
    for operand in application.outputs:
        transfer(operand, writer.store)
    return writer.variant("general", device, count_of(COUNT, lanes), warps)


def _runs(operand: Operand, position: int, length: int) -> Expression:
    """Whether the operand lies along an axis in aligned vectors."""
    others = (divides(length, stride(operand, i)) for i in range(_RANK) if i != position)
    aligned = divides(operand.size * length, address(operand)) if length > 1 else 1
    is_fastest = _runs_down(operand) if position else equal(stride(operand, 0), 1)
    return multiply(is_fastest, aligned, *others)


def _runs_down(operand: Operand) -> Expression:
    return equal(stride(operand, 1), 1) * equal(equal(stride(operand, 0), 1), 0)


def _is_uniform(operand: Operand) -> Expression:
    return equal(stride(operand, 0), 0) * equal(stride(operand, 1), 0)
