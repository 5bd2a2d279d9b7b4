"""`sum`, as one launch, or as two where one would leave most of the device idle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._functions import elementwise, views
from ninetoothed._functions.conditions import all_of, negation
from ninetoothed._functions.data_types import BY_NAME, triton_dtype
from ninetoothed._functions.sizes import integer
from ninetoothed._functions.trace import Shortcut, current
from ninetoothed._functions.views import Place
from ninetoothed._launch.steps import Step
from ninetoothed._symbolic.expression import (
    Expression,
    constant,
    divide_up,
    less,
    maximum,
    minimum,
    multiply,
)

# A program's tile: how much of the summed dimension, by how much of the kept one.
_COLUMN_TILES = {"cuda": (64, 32), "cpu": (1, 128)}
_ROW_TILES = {"cuda": (2048, 1), "cpu": (128, 1)}
_SHORT_ROW_TILE = (64, 32)
_LONGEST_SHORT_ROW = {"cuda": 256, "cpu": -1}
# Not the device's own counts, so that every machine adds in the same order.
_ENOUGH_PROGRAMS = {"cuda": 1024, "cpu": 64}
_LEAST_ELEMENTS_IN_A_PART = 2**14


def total(place: Place, axes: Sequence[int], keeps_rank: bool, result: DataType | None) -> Place:
    if result is None:
        result = place.dtype if place.dtype.is_float else BY_NAME["int64"]
    elif not (result.is_float and result.size > place.dtype.size) and result != place.dtype:
        place = elementwise.cloned(place, result, None)
    sizes = list(enumerate(place.shape))
    shape = tuple(constant(1) if x in axes else n for x, n in sizes if keeps_rank or x not in axes)
    output = views.allocate(shape, result)

    before = [x for x, _ in sizes if x not in axes and x < max(axes, default=0)]
    after = [x for x, _ in sizes if x not in axes and x not in before]
    groups = (before, sorted(axes), after)
    merged = tuple(multiply(*(place.shape[x] for x in group)) for group in groups)
    source = elementwise.reshape(views.permute(place, [x for each in groups for x in each]), merged)

    trace = current()
    start, device = len(trace.steps), trace.setting.device
    if merged[2] != 1:
        launches = _in_parts(source, output, _COLUMN_TILES[device], constant(1))
    else:
        is_short = less(merged[1], _LONGEST_SHORT_ROW[device] + 1 if before else 0)
        rows = views.permute(source, (2, 1, 0))
        launches = [
            _Launch(rows, output, constant(1), _SHORT_ROW_TILE, is_short),
            *_in_parts(source, output, _ROW_TILES[device], negation(is_short)),
        ]
    for launch in launches:
        trace.steps += launch.steps()
    trace.latest_sum = _Sum(output, launches, slice(start, len(trace.steps)))
    return output


def offer_to_divide(dividend: Place, divisor: Any, quotient: Place) -> None:
    """After the step that divides. A mean needs none, if the sum's last launch does that too."""
    trace = current()
    latest: _Sum | None = trace.latest_sum
    if (
        latest is None
        or latest.steps.stop != len(trace.steps) - 1
        or dividend != latest.output
        or replace(quotient, base=dividend.base) != dividend
        or _total_type(quotient).name != "float32"
    ):
        return
    instead: list[Step] = []
    for launch in latest.launches:
        is_last = launch.output == dividend
        instead += (
            replace(launch, output=quotient, divisor=divisor) if is_last else launch
        ).steps()
    steps = slice(latest.steps.start, len(trace.steps))
    trace.shortcuts.append(Shortcut(steps, instead, dividend.base))


def _total_type(output: Place) -> DataType:
    if output.dtype.is_float:
        return BY_NAME["float64" if output.dtype.size == 8 else "float32"]
    return BY_NAME["int64"]


def _in_parts(
    source: Place, output: Place, tile: tuple[int, int], condition: Expression
) -> list[_Launch]:
    outer, length, kept = source.shape
    programs = maximum(outer * divide_up(kept, tile[1]), 1)
    wanted = constant(_ENOUGH_PROGRAMS[current().setting.device]) // programs
    parts = maximum(minimum(wanted, length * tile[1] // _LEAST_ELEMENTS_IN_A_PART), 1)
    is_split = all_of([condition, less(1, parts)])
    whole = _Launch(source, output, constant(1), tile, all_of([condition, less(parts, 2)]))
    if not current().facts.bounds(is_split)[1]:
        return [whole]
    partial = views.allocate((outer, parts, kept), _total_type(output), only_if=is_split)
    return [
        whole,
        _Launch(source, partial, parts, tile, is_split),
        _Launch(partial, output, constant(1), tile, is_split),
    ]


@dataclass(frozen=True)
class _Launch:
    source: Place
    output: Place
    parts: Expression
    tile: tuple[int, int]
    condition: Expression
    divisor: Any = None

    def steps(self) -> list[Step]:
        from ninetoothed._functions import arrays, launches
        from ninetoothed._functions.sum_kernel import sum_kernel

        if current().facts.bounds(self.condition)[1] == 0:
            return []
        outer, length, kept = self.source.shape
        part_tiles = divide_up(divide_up(length, self.tile[0]), self.parts)
        numbers = map(integer, (length, kept, part_tiles, self.parts, *self.source.strides))
        places = map(arrays.wrap, (self.source, self.output))
        arguments = (*places, *numbers, self.divisor, *self.tile)
        grid = (integer(outer * self.parts * divide_up(kept, self.tile[1])),)
        keywords = {"TOTAL": triton_dtype(_total_type(self.output))}
        condition = None if self.condition == 1 else self.condition
        return [
            replace(step, name="sum", condition=condition)
            for step in launches.steps_of(sum_kernel, grid, arguments, keywords)
        ]


@dataclass(frozen=True)
class _Sum:
    output: Place
    launches: Sequence[_Launch]
    steps: slice
    """Of the trace."""
