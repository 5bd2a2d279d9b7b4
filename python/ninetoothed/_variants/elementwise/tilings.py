"""Ways to share the planner's walk among programs. Position 0 is the output's fastest axis."""

from __future__ import annotations

from collections.abc import Sequence

from ninetoothed._ir.nodes import Value
from ninetoothed._ir.types import INT32, INT64, UINT32
from ninetoothed._launch.launch import Device, Variant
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
from ninetoothed._variants.elementwise.application import Application, Operand
from ninetoothed._variants.elementwise.tiling import (
    COUNT,
    MAX_RANK,
    Tiling,
    address,
    count_of,
    divides,
    size,
    step,
    stride,
    vector_length,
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
    tiling = Tiling(application)
    tiling.require_flat()
    tiling.elementwise(_index(tiling, _CPU_FLAT_LANES), 0)
    return tiling.variant("flat", "cpu", count_of(COUNT, _CPU_FLAT_LANES), 1)


def transposed(application: Application, device: Device, *, aligned: bool) -> Variant:
    """Square tiles, where some input runs down the columns and the outputs run along the rows."""
    length = vector_length(application) if aligned else 1
    # A tile's edge is a cache line or two, and on the GPU a thread holds little.
    side = 64 if vector_length(application) >= 4 or device == "cpu" else 32
    warps = 4 if side == 32 and len(application.inputs) <= 2 else 8
    tiling = Tiling(application)
    tiling.require(at_most(_FEWEST_ROWS, size(1)), f"there are at least {_FEWEST_ROWS} rows")
    tiling.require(at_most(_FEWEST_COLUMNS, size(0)), f"rows have {_FEWEST_COLUMNS} elements")
    crossings = (_runs_down(x) * less(0, stride(x, 0) * stride(x, 0)) for x in application.inputs)
    tiling.require(add(*crossings), "an input is transposed")
    tiling.require_rank(_RANK)
    for position in (0, 1):
        tiling.require(divides(length, size(position)), f"the sizes are multiples of {length}")

    for operand in application.operands:
        layouts = _runs(operand, 0, length)
        if not operand.is_stored:
            layouts += _runs(operand, 1, length) + _is_uniform(operand)
        runs = f"aligned runs of {length}" if aligned else "runs of"
        tiling.require(layouts, f"{tiling.name_of(operand)} lies in {runs} elements")

    tile_counts = count_of(size(0), side), count_of(size(1), side)
    across, down = (tiling.argument(tiles, "tiles", UINT32) for tiles in tile_counts)
    builder = tiling.builder
    program = builder.program_id().to(UINT32)
    band = (program // across).named("band")
    matrix, depth = (band // down).named("matrix"), tiling.argument(size(2), "size_2", UINT32)
    places = program % across * side, band % down * side, matrix % depth, matrix // depth
    corner = [each.to(INT32) for each in places]
    room = [tiling.argument(size(i), f"size_{i}", multiple=length) - corner[i] for i in (0, 1)]
    slow, fast = (builder.along(tiling.lanes(side), axis, 2) for axis in (0, 1))

    def pitch(elements: Expression, unit: int = length) -> Value:
        return tiling.argument(elements // unit * unit, "stride", multiple=unit)

    def start(operand: Operand, unit: int = length) -> Value:
        return corner[2] * pitch(stride(operand, 2), unit) + corner[3] * pitch(
            stride(operand, 3), unit
        )

    def tile_of(operand: Operand) -> tuple[Value, Value]:
        """Its offsets and its mask, in the order of the operand's memory."""
        turns = constant(0) if operand.is_stored else _runs_down(operand)

        def in_order(pair: Sequence[Value]) -> Sequence[Value]:
            if turns == 0:
                return pair
            return [
                builder.call("where", tiling.flag(turns, "down"), pair[1 - i], pair[i])
                for i in (0, 1)
            ]

        (left, top), (width, height) = in_order(corner[:2]), in_order(room)
        gap = pitch(turns * stride(operand, 0) + equal(turns, 0) * stride(operand, 1))
        if not operand.is_stored:
            height *= tiling.argument(equal(_is_uniform(operand), 0), "varies")
        offsets = start(operand) + top * gap + left + fast + slow * gap
        return offsets, ((fast < width) & (slow < height)).named("inside")

    def upright(operand: Operand, loaded: Value) -> Value:
        def uniform() -> Value:
            return builder.broadcast(tiling.load(operand, start(operand, 1)), (side, side))

        # In this order, Triton works in the layout of the loads, and moves only what is turned.
        is_turned = tiling.flag(_runs_down(operand), "down")
        block = tiling.either(is_turned, lambda: builder.call("trans", loaded), lambda: loaded)
        return tiling.either(tiling.flag(_is_uniform(operand), "uniform"), uniform, lambda: block)

    # All loads are in flight before any branch waits for one.
    inputs = {x: tiling.load(x, *tile_of(x), length) for x in application.inputs}
    inputs |= {x: upright(x, value) for x, value in inputs.items() if not x.is_stored}
    for operand, value in tiling.apply((side, side), inputs).items():
        offsets, inside = tile_of(operand)
        tiling.store(operand, offsets, value, inside, length)
    programs = multiply(*tile_counts, size(2), size(3))
    return tiling.variant(
        "aligned transposed" if aligned else "transposed", device, programs, warps
    )


def rows(application: Application) -> Variant:
    """For the CPU: a loop over rows, in which each operand is a run or one value.

    Masks stand in for branches, so that the back end can fuse the whole row into one loop.
    """
    lanes = _CPU_FLAT_LANES
    tiling = Tiling(application)
    tiling.require(at_most(_SHORTEST_ROW, size(0)), f"rows have {_SHORTEST_ROW} elements")
    tiling.require_rank(_RANK)
    for operand in application.operands:
        layouts = equal(stride(operand, 0), 1) + equal(stride(operand, 0), 0)
        tiling.require(layouts, f"each row of {tiling.name_of(operand)} is a run or one value")

    # A program takes several short rows, or one part of a long one. Masked lanes cost nothing.
    parts, height = count_of(size(0), lanes), maximum(constant(lanes) // size(0), 1)
    row_count = multiply(*(size(position) for position in range(1, _RANK)))
    across, down = tiling.argument(parts, "parts"), tiling.argument(height, "height")
    builder = tiling.builder
    top = (builder.program_id() // across * down).named("top")
    bottom = builder.call("minimum", top + down, tiling.argument(row_count, "rows"))
    left = (builder.program_id() % across * lanes).to(INT64)
    column = (left + tiling.lanes(lanes).to(INT64)).named("column")
    length = tiling.argument(size(0), "size_0", INT64)

    def turn(row: Value) -> None:
        indices = [row.named("row").to(UINT32)]
        for position in range(1, _RANK - 1):
            indices.append(tiling.quotient(indices[-1], position))
        starts = {}
        for operand in application.operands:
            start = indices[0] * tiling.argument(
                stride(operand, 1), f"stride_{operand.parameter}_1", UINT32
            )
            for position in range(2, _RANK):
                start += indices[position - 1] * tiling.step(operand, position)
            starts[operand] = start.to(INT32).named("start")
        firsts = {x: tiling.load(x, starts[x]) for x in application.inputs if not x.is_stored}
        inputs = {}
        for operand in application.inputs:
            runs = tiling.flag(stride(operand, 0), "runs")
            value = tiling.load(operand, starts[operand] + column, (column < length) & runs)
            is_stretchable = operand in firsts
            inputs[operand] = (
                builder.call("where", runs, value, firsts[operand]) if is_stretchable else value
            )
        for operand, value in tiling.apply((lanes,), inputs).items():
            tiling.store(operand, starts[operand] + column, value, column < length)

    builder.loop((top, bottom, 1), [], turn)
    return tiling.variant("rows", "cpu", parts * ((row_count + height - 1) // height), 1)


def general(application: Application, device: Device) -> Variant:
    """Any walk, with an offset worked out for each element."""
    warps = 4
    lanes = 32 * warps * 4 if device == "cuda" else _CPU_LANES
    tiling = Tiling(application)
    index = _index(tiling, lanes)
    if device == "cuda":
        tiling.elementwise(index, MAX_RANK)
        return tiling.variant("general", device, count_of(COUNT, lanes), warps)

    inside = (index < tiling.argument(COUNT, "count")).named("inside")

    def transfer(operand: Operand, value: Value | None = None) -> tuple[Value, ...]:
        """Store a value, or with none, load one."""

        def move(offsets: Value) -> list[Value] | None:
            if value is None:
                return [tiling.load(operand, offsets, inside)]
            tiling.store(operand, offsets, value, inside)
            return None

        # Only the CPU needs to be told that neighbouring lanes are neighbours in memory.
        dense = multiply(*(equal(step(operand, i), int(i == 0)) for i in range(MAX_RANK)))
        return tiling.builder.branch(
            tiling.flag(dense, "dense"),
            lambda: move(index),
            lambda: move(tiling.offsets([operand], index, MAX_RANK)[operand]),
        )

    inputs = {operand: transfer(operand)[0] for operand in application.inputs}
    for operand, value in tiling.apply((lanes,), inputs).items():
        transfer(operand, value)
    return tiling.variant("general", device, count_of(COUNT, lanes), warps)


def _index(tiling: Tiling, lanes: int) -> Value:
    """Of each lane's element in the walk, if each program takes the next so many."""
    return (tiling.builder.program_id() * lanes + tiling.lanes(lanes)).named("index")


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
