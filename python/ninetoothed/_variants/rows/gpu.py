"""The row variants of the GPU."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ninetoothed._ir.types import round_up_to_power_of_two
from ninetoothed._launch.steps import Processors
from ninetoothed._passes.assumptions import Assumptions, Parts, Pieces
from ninetoothed._passes.program import Program
from ninetoothed._passes.rows.geometry import Row
from ninetoothed._symbolic.expression import Expression, divide_up, less, maximum, minimum, variable
from ninetoothed._variants.rows import common
from ninetoothed._variants.rows.common import variant

_PROCESSORS = variable(Processors(), 1)
_WHOLE_VECTORS = Pieces(())


@dataclass(frozen=True)
class _Family:
    """Variants that hold whole rows in registers, and differ only in width."""

    name: str
    built: tuple[int, ...]
    on_demand: tuple[int, ...]
    """The widths that are added where a variant costs nothing until a call needs it."""
    pieces: Pieces = _WHOLE_VECTORS
    has_several_rows: bool = False
    gaps: int = 0


_SHORT = _Family("rows", (16, 64, 128, 256, 512), (8, 32), has_several_rows=True)
_SHORT_WITH_GAPS = replace(_SHORT, name="rows with gaps", built=(128,), on_demand=(16, 256), gaps=1)
_UNALIGNED = _Family(
    "unaligned rows",
    (32, 128, 256, 512),
    (8, 16, 64),
    Pieces((), aligned=False),
    has_several_rows=True,
)
_SHORT_ALONE = _Family("row", (512,), (256,))
_ALIGNED = _Family("row", (1024, 2048, 4096, 8192, 16384), (3072, 6144, 12288, 32768))
_PEELED = _Family(
    "peeled row",
    (1024, 4096, 8192),
    (512, 2048, 3072, 6144, 12288, 16384, 32768),
    Pieces((), peeled=True),
)
_OUT_OF_STEP = _Family(
    "peeled row, inputs out of step",
    (),
    (1024, 2048, 4096, 8192, 16384),
    Pieces((), peeled=True, inputs_in_step=False),
)

_LONG_ROW = Pieces((8192,), peeled=True, streamed=True, warps=16)
_PART_OF_A_ROW = Pieces((2048,), peeled=True, warps=4)
_COLUMNS = Pieces((32,), aligned=False, rows=128, warps=4)
_PART_OF_COLUMNS = Pieces((64,), aligned=False, rows=32, warps=4)
# Up to these lengths, a second launch would cost more than sharing a row gains.
_LONGEST_UNSHARED_ROW, _LONGEST_UNSHARED_COLUMN = 16384, 64
_PROGRAMS_PER_PROCESSOR = 8
# Each program of a later round reads the results of all the parts.
_MOST_PARTS, _PARTS_MERGED_AT_ONCE = 128, 64
_WARP_SIZE = 32
# For a program with no more lanes than this, starting takes longer than its work.
_LEAST_LANES = 512


def gpu_variants(program: Program, row: Row, on_demand: bool) -> Iterator[Assumptions]:
    families = [_SHORT_ALONE]
    if common.can_share_a_program(row):
        families = [_SHORT, *[_SHORT_WITH_GAPS] * program.flattens, _UNALIGNED]
    families += [_ALIGNED, _PEELED, *[_OUT_OF_STEP] * (on_demand and len(row.spans) > 2)]
    for family in families:
        yield from _held(program, row, family, on_demand)

    streams = common.can_stream(row)
    is_wanted = less(_LONGEST_UNSHARED_ROW, row.length)
    is_wanted *= less(row.count, _PROCESSORS) if streams else 1
    yield from _in_parts(row, "long row", _PART_OF_A_ROW, is_wanted)
    if streams and row.length.upper > _PEELED.built[-1]:
        yield variant(row, "long row", _LONG_ROW)
    for name, across in common.column_layouts(program, row, on_demand):
        yield from _columns(row, name, across, on_demand)


def _columns(row: Row, name: str, across: frozenset[int], on_demand: bool) -> Iterator[Assumptions]:
    """Ahead of time, what is rare goes in parts at any length, and gaps only in one launch."""
    streams = common.can_stream(row) and (on_demand or across == set(row.own))
    (width,), pieces = _COLUMNS.widths, replace(_COLUMNS, across=across)
    if on_demand:
        yield variant(row, f"{name} of {width}", pieces, bits=32)
    is_wanted = less(width if on_demand else 0, row.length)
    if streams:
        is_wanted = less(_LONGEST_UNSHARED_COLUMN, row.length)
        is_wanted *= less(row.count, _PROCESSORS * 2 * pieces.rows)
    part, gaps = replace(_PART_OF_COLUMNS, across=across), int(on_demand or not streams)
    yield from _in_parts(row, name, part, is_wanted, bits=32, gaps=gaps)
    if streams:
        yield variant(row, name, replace(pieces, streamed=True), bits=32)


def _held(program: Program, row: Row, family: _Family, on_demand: bool) -> Iterator[Assumptions]:
    longest, slack = row.length.upper, row.vector - 1 if family.pieces.peeled else 0
    for width in sorted((*family.built, *family.on_demand)):
        is_last = width + slack >= longest
        # A block that holds the whole row was chosen for rows of about its size.
        is_likely = longest == math.inf or width * 4 > longest
        if on_demand or (is_likely and (width in family.built or is_last)):
            pieces = _cut(family, width)
            yield variant(
                row,
                f"{family.name} of {width}",
                pieces,
                gaps=family.gaps,
                # Only where each element has an address of its own do 64 bits cost anything.
                bits=64 if pieces.aligned else 32,
                persistent=pieces.rows * width <= _LEAST_LANES and not program.sees_grid,
            )
        if is_last:
            break


def _cut(family: _Family, width: int) -> Pieces:
    if not family.pieces.aligned:
        # A piece gives each thread one element, so narrow pieces leave fewer threads to combine.
        piece = 8 if width <= 32 else 16 if width <= 128 else 32
        widths = (piece,) * (width // piece)
        return replace(family.pieces, widths=widths, rows=max(1024 // width, 4), warps=4)
    if family.has_several_rows:
        return replace(family.pieces, widths=(width,), rows=2048 // width, warps=4)
    whole = round_up_to_power_of_two(width)
    per_thread = 16 if whole <= (1024 if family.pieces.peeled else 8192) else 32
    return replace(
        family.pieces,
        widths=(whole,) if width == whole else (whole // 2, whole // 4),
        warps=max(whole // (per_thread * _WARP_SIZE), 1),
    )


def _in_parts(
    row: Row, name: str, pieces: Pieces, is_wanted: Expression, **changes: Any
) -> Iterator[Assumptions]:
    """As many parts as fill the GPU, each of whole pieces."""
    total = maximum(divide_up(row.length, pieces.widths[0]), 1)
    groups = maximum(divide_up(row.count, pieces.rows), 1)
    most = maximum(minimum(_PROCESSORS * _PROGRAMS_PER_PROCESSOR // groups, _MOST_PARTS), 1)
    turns = maximum(divide_up(total, most), 1)
    parts = Parts(0, maximum(divide_up(total, turns), 1), turns, _PARTS_MERGED_AT_ONCE)
    return common.in_parts(row, name, pieces, parts, is_wanted, **changes)
