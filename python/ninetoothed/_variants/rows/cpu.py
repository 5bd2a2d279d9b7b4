"""The row variants of the CPU.

A loop there ends with the row, so a wide variant is as fast for a short row as a narrow one. No
choice depends on the number of threads, since it decides the order of a sum.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ninetoothed._ir.types import MAX_BLOCK_SIZE, round_up_to_power_of_two
from ninetoothed._passes.assumptions import Assumptions, Parts, Pieces
from ninetoothed._passes.program import Program
from ninetoothed._passes.rows.geometry import Row
from ninetoothed._symbolic.expression import constant, divide_up, less, maximum
from ninetoothed._variants.rows import common
from ninetoothed._variants.rows.common import variant

_SHORT_ROWS = Pieces((128,), aligned=False, rows=32)
_LONGEST_HELD_ROW = 262144
_HELD_COLUMNS = 64
_STREAMED_COLUMNS = Pieces((32,), aligned=False, rows=128, streamed=True)
_PART, _PARTS_MERGED_AT_ONCE = 16384, 1024
# Each round starts again from the arrays, so in parts a softmax works out its powers twice.
_FEW_ROWS, _FEW_ROWS_OF_POWERS = 16, 4


def cpu_variants(program: Program, row: Row, on_demand: bool) -> Iterator[Assumptions]:
    def fitted(width: int) -> tuple[int]:
        return (round_up_to_power_of_two(max(int(min(width, row.length.upper)), 2)),)

    if common.can_share_a_program(row):
        pieces = replace(_SHORT_ROWS, widths=fitted(*_SHORT_ROWS.widths))
        yield variant(row, f"rows of {pieces.widths[0]}", pieces)
    if row.analysis.turns and row.analysis.merges_turns:
        pieces = Pieces(fitted(_LONGEST_HELD_ROW), aligned=False)
        yield variant(row, f"row of {pieces.widths[0]}", pieces)

    has_powers = bool(row.rounds and row.rounds.exponentials)
    # A softmax reads a piece twice, so it must fit the first cache.
    piece, few = (_PART // 4, _FEW_ROWS_OF_POWERS) if has_powers else (_PART, _FEW_ROWS)
    parts = Parts(0, divide_up(row.length, _PART), constant(_PART // piece), _PARTS_MERGED_AT_ONCE)
    are_few = less(row.count, few) * less(2 * _PART, row.length)
    is_wanted = maximum(are_few, less(_LONGEST_HELD_ROW, row.length))
    yield from common.in_parts(row, "long row", Pieces((piece,), aligned=False), parts, is_wanted)

    longest = MAX_BLOCK_SIZE // _HELD_COLUMNS
    for name, across in common.column_layouts(program, row, on_demand):
        is_streamed = common.can_stream(row)
        # Holding them spares a softmax its second `exp`. Ahead of time, only the usual case does.
        is_built = on_demand or (across == set(row.own) and not program.flattens)
        if not is_streamed or (is_built and has_powers):
            held = Pieces(fitted(longest), aligned=False, rows=_HELD_COLUMNS, across=across)
            yield variant(row, f"{name} of {held.widths[0]}", held)
            is_streamed &= row.length.upper > longest
        if is_streamed:
            yield variant(row, name, replace(_STREAMED_COLUMNS, across=across))
