"""The tiles that a convolution may have on a GPU, and about how long a call takes with each.

Times are in nanoseconds, and were fitted on an H100. Only their order matters.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ninetoothed._launch.launch import Guard
from ninetoothed._launch.steps import Processors
from ninetoothed._passes.depth import MOST_PARTS, elements_of_sums, product_loops
from ninetoothed._passes.program import Program
from ninetoothed._passes.windows.convolution import Convolution
from ninetoothed._symbolic.expression import (
    Expression,
    at_most,
    constant,
    less,
    maximum,
    minimum,
    variable,
)
from ninetoothed._variants.convolutions.paths import with_tile
from ninetoothed._variants.product_costs import best_split


class _Tile(NamedTuple):
    sides: tuple[int, int, int]
    """Pixels, filters and depth."""
    stages: int
    lone_turn: int
    shared_turn: int
    """A turn of the loop, if a program has a multiprocessor to itself, and if it has not."""
    ends: int
    """All that comes before and after the loop."""
    splits: bool = True


# Each fits the 99 KiB of sm_89 and sm_120, and leaves room for a second program on sm_80 and sm_90.
_TILES = (
    _Tile((128, 128, 64), 3, 590, 480, 2000),
    _Tile((128, 64, 64), 3, 470, 320, 1100, splits=False),
    _Tile((64, 128, 64), 4, 385, 320, 1300),
)
_FOR_WIDE_ELEMENTS = 128, 64, 16
_WARPS = 4

_SECOND_LAUNCH = 1500
# Of the sums of parts, to memory and back in one nanosecond.
_MOVED_ELEMENTS = 1000

_PROCESSORS = variable(Processors(), 1)
_ONE = _NO_RIVAL = constant(1)


@dataclass(frozen=True)
class Choice:
    program: Program
    options: tuple[int | None, int | None]
    """Warps and stages."""
    parts: Expression
    """Into how many a call cuts the depth."""
    time: Expression = _NO_RIVAL
    unsplit_time: Expression = _NO_RIVAL

    def whole(self) -> Choice:
        return replace(self, parts=constant(1), time=self.unsplit_time)


def is_fastest(choice: Choice, among: Iterable[Choice]) -> Guard:
    least = functools.reduce(minimum, (each.time for each in among))
    return Guard(at_most(choice.time, least), "no other tile would be faster")


def choices_for(
    program: Program, convolution: Convolution, num_warps: int | None, num_stages: int | None
) -> list[Choice]:
    """Largest first."""
    if convolution.sides and program.element_type(convolution.image).size > 2:
        program = with_tile(program, convolution, _FOR_WIDE_ELEMENTS)
        num_warps = num_warps or _WARPS
    elif convolution.sides and product_loops(program.body):
        choices: dict[str, Choice] = {}
        for tile in _TILES:
            tiled = with_tile(program, convolution, tile.sides)
            options = num_warps or _WARPS, tile.stages if num_stages is None else num_stages
            choice = Choice(tiled, options, *_best_split(tiled, tile), _time(tiled, tile, _ONE))
            choices.setdefault(repr(tiled.values), choice)
        return list(choices.values())
    parts = best_split(program)[0] if product_loops(program.body) else _ONE
    return [Choice(program, (num_warps, num_stages), parts)]


def _best_split(program: Program, tile: _Tile) -> tuple[Expression, Expression]:
    """The parts and the time. It tries one, and one or two programs for each multiprocessor."""
    if not tile.splits:
        return _ONE, _time(program, tile, _ONE)
    most = minimum(_turns(program) // 2, MOST_PARTS)
    counts = (_PROCESSORS * each // maximum(program.count, 1) for each in (1, 2))
    tried = _ONE, *(maximum(minimum(each, most), 1) for each in counts)
    base = MOST_PARTS + 1
    best = functools.reduce(minimum, (_time(program, tile, each) * base + each for each in tried))
    return maximum(best % base, 1), best // base


def _time(program: Program, tile: _Tile, parts: Expression) -> Expression:
    programs, elements = program.count * parts, elements_of_sums(program.body)
    waves = (programs + _PROCESSORS - 1) // _PROCESSORS
    turn = maximum(waves * tile.shared_turn, tile.lone_turn)
    loop = (_turns(program) + parts - 1) // parts * turn
    adding = programs * (elements // _MOVED_ELEMENTS)
    return loop + waves * tile.ends + less(1, parts) * (adding + _SECOND_LAUNCH)


def _turns(program: Program) -> Expression:
    return functools.reduce(maximum, product_loops(program.body).values(), _ONE)
