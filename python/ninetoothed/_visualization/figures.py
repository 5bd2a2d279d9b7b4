"""Whole pictures."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy
from matplotlib.figure import Figure

from ninetoothed._files import write_atomically
from ninetoothed._layout.concrete import level_shapes
from ninetoothed._layout.tensor import Tensor
from ninetoothed._visualization import panels
from ninetoothed._visualization.grid import Grid, Index
from ninetoothed._visualization.sheet import Sheet, tint

_DOTS_PER_INCH = 120
_ROW_SPACING = 2.2


def of_levels(tensor: Tensor, color: Any, figure: Any = None) -> Any:
    """Each level opens its upper right cell, which is nearest to the next, and shows any masks."""
    figure = figure or Figure()
    sheet = Sheet(figure.add_axes((0, 0, 1, 1)))
    panels.draw_levels(sheet, 0, 0, tensor, color, _path(tensor, None))
    sheet.fit_figure()
    return figure


def of_program(arranged: Mapping[str, Tensor], program: int) -> Any:
    """One row for each tensor: what the program gets of its source, and its levels."""
    figure = Figure()
    sheet = Sheet(figure.add_axes((0, 0, 1, 1)))
    source_width = max(panels.source_size(tensor)[0] for tensor in arranged.values())
    top = 0.0
    for position, (name, tensor) in enumerate(arranged.items()):
        color, path = f"C{position}", _path(tensor, program)
        width, height = panels.source_size(tensor)
        height = max(height, panels.levels_height(tensor, path))
        middle = top + height / 2
        sheet.heading(-0.7, middle, name, tint(color, 1))
        subscripts = [index for level in path[1:] for index in level]
        parts = (panels.elements(tensor, program, each) for each in ((), subscripts))
        panels.draw_source(sheet, (source_width - width) / 2, middle, tensor, color, *parts)
        sheet.arrow(source_width + 0.5, source_width + panels.SPACING - 0.5, middle)
        panels.draw_levels(sheet, source_width + panels.SPACING, middle, tensor, color, path)
        top += height + _ROW_SPACING
    sheet.fit_figure()
    return figure


def save(figure: Any, path: str | os.PathLike[str]) -> None:
    """The suffix chooses the format."""
    content = io.BytesIO()
    figure.savefig(content, format=Path(path).suffix[1:].lower() or "png", dpi=_DOTS_PER_INCH)
    write_atomically(Path(path), content.getvalue())


def _path(tensor: Tensor, program: int | None) -> list[Index]:
    """The cell to open on each level above the innermost, for as long as there is one."""
    path: list[Index] = []
    for shape in level_shapes(tensor)[:-1]:
        if 0 in shape or (program or 0) >= panels.program_count(tensor):
            break
        if path or program is None:
            path.append(Grid.abridged(shape).upper_right())
        else:
            path.append(tuple(map(int, numpy.unravel_index(program, shape))))
    return path
