"""A convolution on a GPU, whose tensor cores are fed with aligned vectors of channels."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import replace
from typing import NamedTuple

from ninetoothed._launch.launch import Guard, Specialization, size_of
from ninetoothed._launch.steps import Path, Processors
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.program import Program
from ninetoothed._passes.windows.convolution import Convolution
from ninetoothed._symbolic.expression import at_most, equal, variable
from ninetoothed._symbolic.symbol import Symbol
from ninetoothed._variants.convolutions.copies import with_copies
from ninetoothed._variants.convolutions.paths import one_launch, with_tile
from ninetoothed._variants.images import (
    has_aligned_windows,
    suits_channels_first,
    with_channels_last,
)
from ninetoothed._variants.render import render


class _Tile(NamedTuple):
    sides: tuple[int, int, int]
    """Pixels, filters and depth."""
    warps: int
    stages: int


# Each fits the 99 KiB of sm_89 and sm_120, and leaves room for a second program on sm_80 and sm_90.
_LARGE = _Tile((128, 128, 64), 4, 3)
_NARROW = _Tile((128, 64, 64), 4, 3)
_SMALL = _Tile((64, 64, 64), 4, 4)
_FOR_WIDE_ELEMENTS = _Tile((128, 64, 16), 4, 3)
_SMALL_TILES_AT_ONCE = 3

_FIRST = Assumptions(
    "aligned", unit_stride=True, gaps=0, aligned=True, in_range=True, shared_grid=True, bits=32
)


class _Choice(NamedTuple):
    program: Program
    options: tuple[int | None, int | None]
    guards: tuple[Guard, ...] = ()


def paths(
    program: Program,
    convolution: Convolution,
    whole: Specialization,
    num_warps: int | None,
    num_stages: int | None,
) -> Iterator[Path]:
    def choice(tile: _Tile) -> _Choice:
        options = num_warps or tile.warps, tile.stages if num_stages is None else num_stages
        return _Choice(with_tile(program, convolution, tile.sides), options)

    def path(choice: _Choice, assumptions: Assumptions) -> list[Path]:
        variant = render(choice.program, assumptions, "cuda", *choice.options)
        return one_launch(choice.program, whole, variant, choice.guards)

    def last(choice: _Choice, but_for: Container[int] = ()) -> Assumptions:
        return with_channels_last(choice.program, _FIRST, but_for)

    smalls: list[_Choice] = []
    is_narrow = program.element_type(convolution.image).size <= 2
    if not convolution.sides:
        larges = [_Choice(program, (num_warps, num_stages))]
    elif not is_narrow:
        larges = [choice(_FOR_WIDE_ELEMENTS)]
    else:
        small, narrow, large = map(choice, (_SMALL, _NARROW, _LARGE))
        at_once = variable(Processors(), 1) * _SMALL_TILES_AT_ONCE
        are_few = Guard(at_most(small.program.count, at_once), "all small tiles run at once")
        is_enough = at_most(narrow.program.count, large.program.count)
        smalls = [small._replace(guards=(are_few,))]
        larges = [narrow._replace(guards=(Guard(is_enough, "there are few filters"),)), large]

    direct = [x for each in (*smalls, *larges) for x in path(each, last(each))]
    yield from direct
    for each in larges if suits_channels_first(program) else ():
        if aligned := _with_aligned_windows(each, convolution):
            yield from path(aligned, _FIRST)

    # Where there is much work, an output that has its channels first is written as it is.
    are_many = [Guard(equal(x.guards[0].condition, 0), "there are many tiles") for x in smalls]
    for each in larges if is_narrow and suits_channels_first(program) else ():
        mixed = replace(last(each, program.written), name="aligned, inputs with channels last")
        for found in path(each._replace(guards=(*are_many, *each.guards)), mixed):
            yield with_copies(found, program, whole, outputs=False)
    yield from (with_copies(each, program, whole) for each in direct)

    each = (*smalls, *larges)[0]._replace(guards=())
    others = frozenset(program.touched) - {convolution.image, convolution.filters}
    odd = replace(last(each, program.written), name="aligned operands", odd=others)
    for found in path(each, odd):
        yield with_copies(found, program, whole, outputs=False)


def _with_aligned_windows(choice: _Choice, convolution: Convolution) -> _Choice | None:
    """For an image with its channels first. Most windows are aligned only if they are one pixel."""
    program, filters = choice.program, convolution.filters
    if has_aligned_windows(program, _FIRST):
        return choice
    sizes = [program.layouts[filters].source[x].size for x in program.channels_last[filters][1:-1]]
    names = [str(size) for size in sizes if Symbol.is_name(size)]
    places = [place for name in names for place in program.sizes.places[name]]
    program = program.with_sizes({name: 1 for name in names if name not in program.values})
    if not has_aligned_windows(program, _FIRST):
        return None
    guards = (Guard(equal(size_of(*each), 1), "a window is one pixel") for each in places)
    return _Choice(program, choice.options, (*guards, *choice.guards))
