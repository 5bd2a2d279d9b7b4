"""Walks a flattened axis with its channel as the fastest digit, so that it follows NHWC memory.

`flatten` numbers (channel, y, x) in that order. Any other numbering reaches the same elements, and
gives the same result if all arrays change alike and the body cannot tell the lanes apart. There
are two such cases. In a pooling, programs share the axis out, and each lane is on its own. In a
convolution, a loop sums products over all of it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ninetoothed._ir import table
from ninetoothed._layout.axes import Axis, Split
from ninetoothed._passes.assumptions import InapplicableError, Reordering
from ninetoothed._passes.windows.geometry import channel_dimension, digits_of, feeding, splits_of
from ninetoothed._passes.windows.roles import Cut, check_roles
from ninetoothed._symbolic.expression import Expression, constant, equal, multiply, variable

if TYPE_CHECKING:
    from ninetoothed._passes.program import Program


@dataclass(frozen=True)
class _Flattening:
    """A flattened axis that is cut into blocks, with nothing left out."""

    split: Split
    digits: list[Axis]
    sizes: list[Expression]
    blocks: Axis
    lanes: Axis


def channels_to_the_end(program: Program) -> Reordering | None:
    """None if no flattening has the channel, or if the body would notice where it is."""
    for image in sorted(program.images):
        layout = program.layouts[image]
        channel = feeding(layout, layout.source[channel_dimension(program)])
        for model in _flattenings(program, image):
            places = [place for place, axis in enumerate(model.digits) if axis in channel]
            if len(places) == 1:
                try:
                    return _reorder_like(program, image, model, places[0])
                except InapplicableError:
                    return None
    return None


def orders_with_channels_last(program: Program) -> dict[int, tuple[int, ...]]:
    """For each image, how its dimensions should nest in memory, outermost first."""
    orders = {}
    splits = {x: new for x, _, new in program.reordering.splits} if program.reordering else {}
    for image in sorted(program.images):
        source = program.layouts[image].source
        inner: Sequence[Axis] = [source[channel_dimension(program)]]
        if image in splits and set(splits[image].defined) <= set(source):
            inner = splits[image].defined
        orders[image] = tuple(map(source.index, (*(x for x in source if x not in inner), *inner)))
    return orders


def _reorder_like(program: Program, image: int, model: _Flattening, place: int) -> Reordering:
    sees_order = {table.SEES_GRID, table.VISIBLE}
    if program.pointers or any(x.definition.effects & sees_order for x in program.operations):
        raise InapplicableError
    is_summed = model.blocks not in program.layouts[image].levels[0]
    width = program.sizes(image, model.lanes.size)
    splits, cuts = [], {}
    conditions: list[Expression] = []
    for parameter in program.touched:
        outermost = program.layouts[parameter].levels[0]
        alike = [
            each
            for each in _flattenings(program, parameter)
            if len(each.digits) == len(model.digits)
            and (each.blocks not in outermost) == is_summed
            and program.sizes(parameter, each.lanes.size) == width
        ]
        if len(alike) != 1:
            # Its elements stay with their programs, while those of the others move.
            if not is_summed and (parameter in program.written or _is_spread(program, parameter)):
                raise InapplicableError
            continue
        (own,) = alike
        moved = own.digits[place]
        order = (*(axis for axis in own.split.defined if axis is not moved), moved)
        splits.append((parameter, own.split, Split(order, own.split.flat)))
        cuts[parameter] = Cut(own.blocks, own.lanes)
        conditions += map(equal, own.sizes, model.sizes)
        if not is_summed:
            ours, theirs = _grid(program, parameter, own), _grid(program, image, model)
            if [x is None for x in ours] != [x is None for x in theirs]:
                raise InapplicableError
            conditions += (equal(x, y) for x, y in zip(ours, theirs, strict=True) if x and y)
    if not is_summed:
        # Every block has a program.
        conditions.append(equal(program.count, multiply(*program.outer_shape(image))))
    turns = check_roles(program, cuts, is_summed)
    conditions += (equal(each, program.sizes(image, model.blocks.size)) for each in turns)
    return Reordering(tuple(splits), tuple(conditions))


def _flattenings(program: Program, parameter: int) -> Iterator[_Flattening]:
    layout = program.layouts[parameter]
    if not layout.block_rank:
        return
    axes = [axis for level in layout.levels for axis in level]
    indices = indices_of(program, parameter)
    for split in splits_of(layout):
        digits, flat = digits_of(program, parameter, split), indices[split.flat]
        numbers = sorted(key for key in flat.variables if isinstance(key, int))
        if len(digits) < 2 or len(numbers) != 2:
            continue
        first, last = numbers
        blocks, lanes = axes[first], axes[last]
        width, count = (program.sizes(parameter, x.size) for x in (lanes, blocks))
        total = program.sizes(parameter, split.flat.size)
        if (
            lanes in layout.levels[-1]
            and blocks not in layout.levels[-1]
            and flat == variable(first, 0) * width + variable(last, 0)
            and count == (total + width - 1) // width
        ):
            sizes = [program.sizes(parameter, axis.size) for axis in digits]
            yield _Flattening(split, digits, sizes, blocks, lanes)


def indices_of(program: Program, parameter: int) -> dict[Axis, Expression]:
    """Each axis's index. The variables are the numbers of the levels' axes, outermost first."""
    layout = program.layouts[parameter]
    position = {
        axis: constant(0) if program.sizes(parameter, axis.size) == 1 else variable(number, 0)
        for number, axis in enumerate(axis for level in layout.levels for axis in level)
    }
    return dict(layout.trace(position, lambda x: program.sizes(parameter, x)).indices)


def _is_spread(program: Program, parameter: int) -> bool:
    """Whether programs differ in which of its elements they get."""
    layout, indices = program.layouts[parameter], indices_of(program, parameter)
    outermost = range(len(layout.levels[0]))
    return any(not indices[axis].variables.isdisjoint(outermost) for axis in layout.source)


def _grid(program: Program, parameter: int, own: _Flattening) -> list[Expression | None]:
    """The outermost sizes that are not 1, with None for that of the flattening's blocks."""
    pairs = zip(program.layouts[parameter].levels[0], program.outer_shape(parameter), strict=True)
    return [None if axis is own.blocks else size for axis, size in pairs if size != 1]
