"""The parts of a picture: a tensor's levels, and its source with one program's share marked."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy

from ninetoothed._errors import UserError
from ninetoothed._layout.concrete import level_shapes
from ninetoothed._layout.tensor import Tensor
from ninetoothed._visualization.grid import Grid, Index
from ninetoothed._visualization.sheet import PAPER, UNUSED, Box, Cell, Sheet, tint

MAX_ELEMENTS = 2**22

LIGHT, MEDIUM, STRONG = 0.22, 0.45, 0.85
SPACING = 2.6

Subscripts = Sequence[int | slice]

_MOST_CELLS = (24, 16)
_IMAGE_SIZE = (14, 8)


def program_count(tensor: Tensor) -> int:
    return math.prod(tensor.shape)


def elements(tensor: Tensor, program: int, subscripts: Subscripts = ()) -> Any:
    """The numbers of the source elements that `tensor[subscripts]` is in one program."""
    if program >= program_count(tensor):
        return numpy.full(tensor.flatten().ravel()[:, *subscripts].shape[1:], -1)
    part = tensor.flatten().ravel()[program, *subscripts]
    _refuse_huge(part.shape, "One program's part of a tensor")
    return part.eval()


def source_size(tensor: Tensor) -> tuple[float, float]:
    """The width and height that `draw_source` takes."""
    grid = Grid([range(size) for size in tensor.source.shape])
    if _has_cells(grid):
        return grid.width, grid.height
    scale = min(_IMAGE_SIZE[0] / grid.width, _IMAGE_SIZE[1] / grid.height)
    return max(grid.width * scale, min(grid.width, 4)), max(
        grid.height * scale, min(grid.height, 4)
    )


def draw_source(
    sheet: Sheet, left: float, middle: float, tensor: Tensor, color: Any, *marked: Any
) -> Box:
    """`marked` holds the element numbers of a program's whole part, then of the part in view."""
    shape = tensor.source.shape
    _refuse_huge(shape, "A tensor")
    palette = [UNUSED, tint(color, LIGHT), tint(color, STRONG)]
    shades = numpy.zeros(math.prod(shape), numpy.uint8)
    for shade, numbers in enumerate(marked, start=1):
        shades[numbers[numbers >= 0]] = shade

    def cell(index: Index) -> Cell:
        number = _number(index, shape)
        return Cell(palette[shades[number]], str(number))

    grid = Grid([range(size) for size in shape])
    if _has_cells(grid):
        box = sheet.grid(grid, left, middle, cell)
    else:
        width, height = source_size(tensor)
        box = Box(left, middle - height / 2, width, height)
        colors = (255 * numpy.array([*palette, PAPER])).astype(numpy.uint8)
        sheet.image(colors[_unfolded(shades.reshape(shape), background=len(palette))], box)
    sheet.caption(box, f"source\n{shape}")
    return box


def draw_elements(sheet: Sheet, left: float, middle: float, numbers: Any, color: Any) -> Box:
    def cell(index: Index) -> Cell:
        return Cell(tint(color, STRONG) if numbers[index] >= 0 else None, str(numbers[index]))

    return sheet.grid(Grid.abridged(numbers.shape), left, middle, cell)


def draw_levels(
    sheet: Sheet, left: float, middle: float, tensor: Tensor, color: Any, path: Sequence[Index]
) -> None:
    """Each level is the cell of the one before it that `path` picks, magnified.

    The cells of the outermost level show program ids, and those of the innermost element numbers.
    """
    shapes = level_shapes(tensor)
    opened = None
    for depth, (shape, chosen) in enumerate(itertools.zip_longest(shapes, path)):
        is_innermost = depth == len(shapes) - 1
        if is_innermost and len(path) == depth:
            _refuse_huge(shape, "A block")
            numbers = tensor.ravel()[*itertools.chain(*path), ...].eval()
            box, row = draw_elements(sheet, left, middle, numbers, color), None
        else:
            box, row = _draw_level(sheet, left, middle, shape, color, chosen, depth == 0)
        role = "programs" if depth == 0 else "block" if is_innermost else f"level {depth}"
        sheet.caption(box, f"{role if len(shapes) > 1 else 'elements'}\n{shape}")
        if opened is not None:
            sheet.magnify(opened, box)
        opened, left = row, box.right + SPACING


def levels_height(tensor: Tensor, path: Sequence[Index]) -> float:
    pairs = itertools.zip_longest(level_shapes(tensor), path)
    return max(Grid.abridged(shape, kept).height for shape, kept in pairs)


def _draw_level(
    sheet: Sheet,
    left: float,
    middle: float,
    shape: Index,
    color: Any,
    chosen: Index | None,
    is_numbered: bool,
) -> tuple[Box, Box | None]:
    """The boxes of the level, and of the row that holds its chosen cell."""

    def cell(index: Index) -> Cell:
        label = str(_number(index, shape)) if is_numbered else ""
        if index == chosen:
            return Cell(tint(color, MEDIUM if is_numbered else STRONG), label)
        return Cell(UNUSED if is_numbered else tint(color, LIGHT), label)

    grid = Grid.abridged(shape, chosen)
    box = sheet.grid(grid, left, middle, cell)
    if chosen is None:
        return box, None
    across, down = grid.corner(chosen)
    sheet.outline(Box(box.left + across, box.top + down, 1, 1), 1.8)
    return box, Box(box.left, box.top + down, box.width, 1)


def _has_cells(grid: Grid) -> bool:
    is_small = grid.width <= _MOST_CELLS[0] and grid.height <= _MOST_CELLS[1]
    return is_small or not all(grid.shown)


def _unfolded(array: Any, background: int) -> Any:
    """The array as one image, laid out as its grid would be."""
    gap = max(array.shape[-2:]) // 16 + 1
    grid = Grid([range(size) for size in array.shape], gap)
    places = numpy.indices(array.shape, sparse=True)
    distances = [place * int(step) for place, step in zip(places, grid.steps, strict=True)]
    image = numpy.full((int(grid.height), int(grid.width)), background, array.dtype)
    image[sum(distances[-2::-2]), sum(distances[::-2])] = array
    return image


def _number(index: Index, shape: Sequence[int]) -> int:
    return int(numpy.ravel_multi_index(index, shape)) if index else 0


def _refuse_huge(shape: Sequence[int], subject: str) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        raise UserError(
            f"{subject} has the shape {tuple(shape)}, and a picture holds at most "
            f"{MAX_ELEMENTS:,} elements. Use smaller sizes."
        )
