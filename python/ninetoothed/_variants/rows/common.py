"""What both devices' choices have in common."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ninetoothed._launch.launch import Guard
from ninetoothed._passes.assumptions import Assumptions, Parts, Pieces
from ninetoothed._passes.program import Program
from ninetoothed._passes.rows.geometry import Row
from ninetoothed._symbolic.expression import Expression


def variant(row: Row, name: str, pieces: Pieces, **changes: Any) -> Assumptions:
    # The columns of a batch of matrices have a gap between one matrix and the next.
    changes = {"gaps": int(bool(pieces.across)), **changes}
    return replace(row.assumptions, name=name, pieces=pieces, **changes)


def can_share_a_program(row: Row) -> bool:
    return row.analysis.is_plain and row.count.upper > 1


def can_stream(row: Row) -> bool:
    """A shortcut is passed over if arrays overlap so that the order matters. A variant is not."""
    return row.rounds is not None and not row.rounds.reads_after_storing


def in_parts(
    row: Row, name: str, pieces: Pieces, parts: Parts, is_wanted: Expression, **changes: Any
) -> Iterator[Assumptions]:
    if row.rounds is not None and is_wanted != 0:
        guards = (Guard(is_wanted, "the rows are few and long"),)
        pieces = replace(pieces, streamed=True, parts=parts, guards=guards)
        yield variant(row, f"{name} in parts", pieces, **changes)


def column_layouts(
    program: Program, row: Row, on_demand: bool
) -> Iterator[tuple[str, frozenset[int]]]:
    """Each choice of the parameters whose rows are the columns of a matrix, and its name."""
    own = frozenset(row.own)
    if own and can_share_a_program(row):
        yield "columns", own
        is_mixed = own & program.written and own - program.written
        if is_mixed and (on_demand or not program.flattens):
            yield "columns to rows", own - program.written
