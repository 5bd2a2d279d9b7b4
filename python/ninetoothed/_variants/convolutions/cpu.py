"""A convolution on the CPU, which is fast in either layout if all its arrays have the same one.

Masked rows and columns cost `dot` nothing. So one large tile is compiled, and each call uses as
much of it as gives every thread an equal share.
"""

from __future__ import annotations

from collections.abc import Iterator

from ninetoothed._launch.launch import Specialization, size_of
from ninetoothed._launch.steps import Path, Processors
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.program import Program
from ninetoothed._passes.windows.convolution import Convolution
from ninetoothed._symbolic.expression import Expression, Operand, maximum, minimum, variable
from ninetoothed._variants.convolutions.copies import with_copies
from ninetoothed._variants.convolutions.paths import one_launch, with_tile
from ninetoothed._variants.images import suits_channels_first, with_channels_last
from ninetoothed._variants.render import render

# Pixels, filters and depth. In float32 the windows and the sums fill half of a 512 KiB L2 cache.
_TILE = 256, 128, 128
# With the channels first, `dot` copies the windows once more, so more filters should share them.
_TURNED_TILE = 256, 256, 128
# `dot` goes along its columns in whole vectors, and would waste the rest of one.
_COLUMNS, _ROWS = 32, 4
# With fewer pixels, copying the filters for each tile would cost more than the product.
_FEWEST_PIXELS = 48


def paths(program: Program, convolution: Convolution, whole: Specialization) -> Iterator[Path]:
    def path(tiled: Program, assumptions: Assumptions, pixels: int) -> list[Path]:
        tiled = _shared_out(tiled, convolution, pixels) if convolution.grid_axes else tiled
        return one_launch(tiled, whole, render(tiled, assumptions, "cpu", 1, 1))

    first = Assumptions("contiguous", unit_stride=True, gaps=0, shared_grid=True)
    if suits_channels_first(program):
        yield from path(with_tile(program, convolution, _TURNED_TILE), first, _COLUMNS)
    program = with_tile(program, convolution, _TILE)
    for last in path(program, with_channels_last(program, first), _ROWS):
        yield last
        yield with_copies(last, program, whole)


def _shared_out(program: Program, convolution: Convolution, multiple: int) -> Program:
    """With a tile that the launcher works out, whose pixels are a multiple of this."""
    names = [str(each) for each in convolution.sides[:2]]
    most_pixels, most_filters = (program.values[name] for name in names)
    threads = variable(Processors(), 1)
    filters = size_of(convolution.filters, program.channels_last[convolution.filters][0])
    pixels = program.with_sizes(dict.fromkeys(names, 1)).count // filters
    most_rows = _parts(pixels, _FEWEST_PIXELS)
    columns = maximum(_parts(filters, most_filters), _parts(threads, most_rows))
    width = _side(filters, columns, _COLUMNS, most_filters)
    columns = _parts(filters, width)
    tiles = _parts(_parts(pixels, most_pixels) * columns, threads) * threads
    height = _side(pixels, minimum(_parts(tiles, columns), most_rows), multiple, most_pixels)
    return program.with_sizes(dict(zip(names, (height, width), strict=True)))


def _side(size: Expression, count: Expression, multiple: int, most: int) -> Expression:
    return minimum(maximum(_parts(size, count * multiple), 1) * multiple, most)


def _parts(whole: Expression, part: Operand) -> Expression:
    return (whole + part - 1) // part
