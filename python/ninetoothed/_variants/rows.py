"""Which lengths of row get a variant."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from ninetoothed._launch.launch import Device
from ninetoothed._passes.assumptions import Assumptions, Pieces
from ninetoothed._passes.program import Program
from ninetoothed._passes.rows.geometry import ROW_ASSUMPTIONS, Row, row_of
from ninetoothed._passes.variables import is_uniform

_SHORTEST_ROW = 129
_ROW_WIDTHS = (
    (256,),
    (512,),
    (1024,),
    (2048,),
    (2048, 1024),
    (4096,),
    (4096, 2048),
    (8192,),
    (8192, 4096),
    (16384,),
    (32768,),
)
_BUILT_WIDTHS = {
    False: ((512,), (2048,), (4096,), (8192,), (16384,)),
    True: ((1024,), (4096,), (8192,)),
}
"""Ahead of time, by whether rows are peeled."""


_CPU_WIDTHS = (256, 2048, 16384)
# For rows as short as this, starting a program takes longer than its work.
_LONGEST_PERSISTENT_ROW = 512


def row_variants(program: Program, device: Device, *, on_demand: bool) -> Iterator[Assumptions]:
    """Short rows first, since a row takes the first variant that has room for it."""
    row = row_of(program)
    if row is None or row.length.upper < _SHORTEST_ROW:
        return
    if device == "cuda":
        yield from _for_gpu(program, row, on_demand)
    elif row.analysis.turns and row.analysis.merges_turns:
        # The CPU already skips padding. What it gains is to be rid of the loops.
        for width in _CPU_WIDTHS:
            yield replace(ROW_ASSUMPTIONS, name=f"row of {width}", pieces=Pieces((width,)))
            if width >= row.length.upper:
                break


def _for_gpu(program: Program, row: Row, on_demand: bool) -> Iterator[Assumptions]:
    families = [("row", Pieces(())), ("peeled row", Pieces((), peeled=True))]
    own_rows = {x.parameter for x, span in row.spans.items() if not is_uniform(span.start)}
    if on_demand and len(own_rows - program.written) > 1:
        families.append(("peeled row, inputs out of step", Pieces((), True, inputs_in_step=False)))
    for name, pieces in families:
        slack = row.vector - 1 if pieces.peeled else 0
        for widths in _ROW_WIDTHS:
            width = sum(widths)
            is_last = width + slack >= row.length.upper
            # A block that holds the whole row was chosen for rows of about its size.
            is_likely = row.length.upper == math.inf or width * 4 > row.length.upper
            is_built = on_demand or widths in _BUILT_WIDTHS[pieces.peeled] or is_last
            if is_likely and is_built:
                yield replace(
                    ROW_ASSUMPTIONS,
                    name=f"{name} of {width}",
                    pieces=replace(pieces, widths=widths),
                    persistent=width <= _LONGEST_PERSISTENT_ROW and not program.sees_grid,
                )
            if is_last:
                break
