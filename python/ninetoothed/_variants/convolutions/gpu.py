"""A convolution on a GPU, whose tensor cores are fed with aligned vectors of channels."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import replace

from ninetoothed._launch.launch import Guard, Specialization, Variant, size_of
from ninetoothed._launch.steps import Path
from ninetoothed._layout.layout import unravel
from ninetoothed._passes.addressing import PROGRAM_ID
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.depth import product_loops
from ninetoothed._passes.program import Program
from ninetoothed._passes.windows.convolution import Convolution
from ninetoothed._symbolic.expression import at_most, constant, equal
from ninetoothed._symbolic.symbol import Symbol
from ninetoothed._variants.convolutions.copies import with_copies
from ninetoothed._variants.convolutions.gpu_tiles import Choice, choices_for, is_fastest
from ninetoothed._variants.convolutions.paths import one_launch, with_tile
from ninetoothed._variants.images import (
    has_aligned_windows,
    suits_channels_first,
    with_channels_last,
)
from ninetoothed._variants.render import render
from ninetoothed._variants.split_depth import split_paths

_SLICE_ROWS = 16
_FIRST = Assumptions(
    "aligned", unit_stride=True, gaps=0, aligned=True, in_range=True, shared_grid=True, bits=32
)


def paths(
    program: Program,
    convolution: Convolution,
    whole: Specialization,
    num_warps: int | None,
    num_stages: int | None,
) -> Iterator[Path]:
    """Those that copy nothing come first. A call passes over any that its strides do not suit."""
    choices = choices_for(program, convolution, num_warps, num_stages)

    def last(choice: Choice, but_for: Container[int] = ()) -> Assumptions:
        return with_channels_last(choice.program, _FIRST, but_for)

    def path(choice: Choice, assumptions: Assumptions, *guards: Guard) -> list[Path]:
        variant = render(choice.program, assumptions, "cuda", *choice.options)
        return one_launch(choice.program, whole, variant, guards)

    direct: list[Path] = []
    for position, each in enumerate(choices):
        # If a GPU has no code for the best, the call thus takes the best of those that follow.
        guard = is_fastest(each, choices[position:])
        if each.parts == 1:
            direct += path(each, last(each), guard)
        else:
            second = _sum_in_slices(each.program, convolution)
            ladder, parts = [last(each)], each.parts
            direct += split_paths(
                each.program, whole, ladder, parts, [guard], *each.options, second
            )
    yield from direct

    # Calls with little work copy their output back, so the smallest tile needs no such variants.
    larges = choices[:2] if suits_channels_first(program) else []
    for position, each in enumerate(larges):
        if found := _with_aligned_windows(each.program, convolution):
            aligned, guards = found
            best = is_fastest(each.whole(), [x.whole() for x in larges[position:]])
            yield from path(replace(each, program=aligned), _FIRST, *guards, best)
    for each in larges if program.element_type(convolution.image).size <= 2 else ():
        mixed = replace(last(each, program.written), name="aligned, inputs with channels last")
        is_whole = Guard(at_most(each.parts, 1), "there are enough tiles")
        for one in path(each, mixed, is_whole, is_fastest(each, choices)):
            yield with_copies(one, program, whole, outputs=False)
    yield from (with_copies(each, program, whole) for each in direct)

    others = frozenset(program.touched) - {convolution.image, convolution.filters}
    odd = replace(last(choices[-1], program.written), name="aligned operands", odd=others)
    for one in path(choices[-1], odd):
        yield with_copies(one, program, whole, outputs=False)


def _sum_in_slices(program: Program, convolution: Convolution) -> Variant | None:
    """Adds up parts with a program for each few rows of a tile, since the tiles are too few."""
    sums = [each.shape for loop in product_loops(program.body) for each in loop.results]
    for position, axis in enumerate(convolution.grid_axes if len(sums) == 1 else ()):
        sides = [program.values[str(each)] for each in convolution.sides]
        sides[position] = _SLICE_ROWS
        sliced, (rows, columns) = with_tile(program, convolution, sides), sums[0]
        own_rows, own_columns = sliced.dots[0].result.shape
        is_whole = sliced.values[str(convolution.sides[position])] == own_rows
        is_whole &= program.values[str(convolution.sides[position])] == rows
        if not is_whole or own_rows >= rows or own_columns != columns:
            continue
        digits = unravel(PROGRAM_ID, sliced.outer_shape(sliced.arrays[0]))
        digits[axis], place = digits[axis] // (rows // own_rows), digits[axis] % (rows // own_rows)
        tile = constant(0)
        for digit, size in zip(digits, program.outer_shape(program.arrays[0]), strict=True):
            tile = tile * size + digit
        sums_at = (tile * rows + place * own_rows) * columns, rows * columns
        assumptions = with_channels_last(sliced, _FIRST)
        assumptions = replace(assumptions, name="sum of parts", depth="total", sums_at=sums_at)
        variant = render(sliced, assumptions, "cuda", num_stages=1)
        return variant and replace(variant, programs=sliced.count)
    return None


def _with_aligned_windows(
    program: Program, convolution: Convolution
) -> tuple[Program, list[Guard]] | None:
    """For an image with its channels first. Most windows are aligned only if they are one pixel."""
    if has_aligned_windows(program, _FIRST):
        return program, []
    source = program.layouts[convolution.filters].source
    sizes = [source[each].size for each in program.channels_last[convolution.filters][1:-1]]
    names = [str(x) for x in sizes if Symbol.is_name(x) and str(x) not in program.values]
    program = program.with_sizes(dict.fromkeys(names, 1))
    if not has_aligned_windows(program, _FIRST):
        return None
    places = (place for name in names for place in program.sizes.places[name])
    return program, [Guard(equal(size_of(*each), 1), "a window is one pixel") for each in places]
