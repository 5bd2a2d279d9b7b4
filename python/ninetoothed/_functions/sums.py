"""`sum`, as one launch, or as two where one would leave most of the device idle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ninetoothed._dtypes import DataType
from ninetoothed._functions import elementwise, views
from ninetoothed._functions.conditions import all_of, negation
from ninetoothed._functions.data_types import BY_NAME, triton_dtype
from ninetoothed._functions.sizes import integer
from ninetoothed._functions.trace import current
from ninetoothed._functions.views import Place
from ninetoothed._symbolic.expression import (
    Expression,
    constant,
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

    device = current().setting.device
    if merged[2] != 1:
        _in_parts(source, output, _COLUMN_TILES[device], constant(1))
        return output
    is_short = less(merged[1], _LONGEST_SHORT_ROW[device] + 1 if before else 0)
    _launch(views.permute(source, (2, 1, 0)), output, constant(1), _SHORT_ROW_TILE, is_short)
    _in_parts(source, output, _ROW_TILES[device], negation(is_short))
    return output


def _total_type(output: Place) -> DataType:
    if output.dtype.is_float:
        return BY_NAME["float64" if output.dtype.size == 8 else "float32"]
    return BY_NAME["int64"]


def _in_parts(source: Place, output: Place, tile: tuple[int, int], condition: Expression) -> None:
    outer, length, kept = source.shape
    programs = maximum(outer * _count(kept, tile[1]), 1)
    wanted = constant(_ENOUGH_PROGRAMS[current().setting.device]) // programs
    parts = maximum(minimum(wanted, length * tile[1] // _LEAST_ELEMENTS_IN_A_PART), 1)
    is_split = all_of([condition, less(1, parts)])
    _launch(source, output, constant(1), tile, all_of([condition, less(parts, 2)]))
    if current().facts.bounds(is_split)[1]:
        partial = views.allocate((outer, parts, kept), _total_type(output), only_if=is_split)
        _launch(source, partial, parts, tile, is_split)
        _launch(partial, output, constant(1), tile, is_split)


def _count(size: Expression, block: Expression | int) -> Expression:
    return (size + block - 1) // block


def _launch(
    source: Place, output: Place, parts: Expression, tile: tuple[int, int], condition: Expression
) -> None:
    from ninetoothed._functions import arrays, launches
    from ninetoothed._functions.sum_kernel import sum_kernel

    trace = current()
    if trace.facts.bounds(condition)[1] == 0:
        return
    outer, length, kept = source.shape
    part_tiles = _count(_count(length, tile[0]), parts)
    numbers = map(integer, (length, kept, part_tiles, parts, *source.strides))
    arguments = (arrays.wrap(source), arrays.wrap(output), *numbers, *tile)
    grid = (integer(outer * parts * _count(kept, tile[1])),)
    keywords = {"TOTAL": triton_dtype(_total_type(output))}
    for step in launches.steps_of(sum_kernel, grid, arguments, keywords):
        trace.add_step(replace(step, name="sum", condition=None if condition == 1 else condition))
