"""Which variants a kernel gets for its rows: by their length, their number and their layout.

`gpu` and `cpu` have each device's choices, and `parts` makes a shortcut of those that need several
launches. The package `_passes.rows` writes the code.
"""

from __future__ import annotations

from collections.abc import Iterator

from ninetoothed._launch.launch import Device
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.program import Program
from ninetoothed._passes.rows.geometry import row_of
from ninetoothed._variants.rows.cpu import cpu_variants
from ninetoothed._variants.rows.gpu import gpu_variants


def row_variants(program: Program, device: Device, *, on_demand: bool) -> Iterator[Assumptions]:
    """Short rows first, since a row takes the first variant that has room for it."""
    if (row := row_of(program)) is not None:
        yield from (gpu_variants if device == "cuda" else cpu_variants)(program, row, on_demand)


def takes_any_length(program: Program) -> bool:
    """Whether the row variants leave no contiguous row, however long, to a plainer variant."""
    row = row_of(program)
    return bool(row and row.analysis.turns and row.analysis.merges_turns and row.rounds)
