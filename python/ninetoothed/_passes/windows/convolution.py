"""Recognises a convolution: one loop that multiplies windows of an image by filters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ninetoothed._ir import table
from ninetoothed._ir.nodes import Access, Lanes, Operation, Value, producers_in, walk
from ninetoothed._launch.launch import Size, size_of
from ninetoothed._layout.axes import Affine, Axis
from ninetoothed._passes.addressing import Addressing
from ninetoothed._passes.assumptions import Assumptions, Reordering
from ninetoothed._passes.variables import lanes_of
from ninetoothed._passes.windows.geometry import feeding, is_plain_matrix
from ninetoothed._passes.windows.order import indices_of
from ninetoothed._symbolic.expression import Expression, substitute, variable
from ninetoothed._symbolic.symbol import Symbol

if TYPE_CHECKING:
    from ninetoothed._passes.program import Program


@dataclass(frozen=True)
class Convolution:
    image: int
    filters: int
    """These two are parameters."""
    sides: tuple[Symbol, ...]
    """The meta symbols for a tile's pixels, its filters and its depth, or none."""
    may_pad: bool
    """Whether more channels, which are zeros in both parameters, would change nothing."""
    grid_axes: tuple[int, ...]
    """Those that count tiles of pixels and tiles of filters, if no result depends on the cut.

    A tile may then have any size, and two launches may have different ones.
    """


def convolution_in(program: Program) -> Convolution | None:
    """None too if the body could tell that its arrays had been copied to another layout."""
    if not program.images or len(program.dots) != 1 or len(program.loops) != 1:
        return None
    reordering = program.reordering
    if reordering is None or program.sees_source or program.sees_long_level:
        return None
    (dot,), (loop,), producers = program.dots, program.loops, producers_in(program.body)
    reads = [_read_behind(each, producers) for each in dot.operands[:2]]
    accesses = {each.access.parameter: each.access for each in reads if each}
    if sorted(accesses) != [parameter for parameter, _, _ in reordering.splits]:
        return None
    if len(accesses) != 2 or dot not in walk([loop]) or not set(accesses) <= program.images:
        return None
    if any(x in program.written or program.accesses(x) != [y] for x, y in accesses.items()):
        return None

    addressing = Addressing(program, Assumptions("reordered", reordering=reordering))
    operands = [_Operand(program, addressing, each) for each in accesses.values()]
    image, filters = sorted(operands, key=lambda each: each.is_filters)
    if image.is_filters or not filters.is_filters or not (image.axes and filters.axes):
        return None
    sizes = image.axes[0].size, filters.axes[0].size, image.axes[1].size
    by_name = {str(each): each for each in program.kernel.meta_symbols}
    sides = tuple({str(x): by_name[str(x)] for x in sizes if str(x) in by_name}.values())
    sides = sides if len(sides) == len(sizes) else ()
    return Convolution(
        image.parameter,
        filters.parameter,
        sides,
        _may_pad(program, reordering, loop, [image, filters]),
        _grid_axes(program, sides[:2]),
    )


def _read_behind(value: Value, producers: dict[Value, Operation]) -> Operation | None:
    operation = producers.get(value)
    if operation is not None and operation.name in ("cast", "trans"):
        return _read_behind(operation.operands[0], producers)
    is_read = operation is not None and operation.name == "read"
    return operation if operation and is_read and is_plain_matrix(operation.access) else None


class _Operand:
    def __init__(self, program: Program, addressing: Addressing, access: Access) -> None:
        self.parameter, self.layout = access.parameter, program.layouts[access.parameter]
        self.indices = addressing.trace(access).indices
        subscripts = zip(self.layout.inner_axes, access.subscripts, strict=True)
        by_lanes = {y.axis: x for x, y in subscripts if isinstance(y, Lanes)}
        *outer, self.channels = program.channels_last[self.parameter]
        first, *others, depth = (
            lanes_of(self.indices[self.layout.source[each]]) for each in (*outer, self.channels)
        )
        self.is_filters = bool(set(first) - set(depth)) and all(
            set(each) <= set(depth) for each in others
        )
        self.axes: tuple[Axis, ...] = ()
        """Of the block: that of its pixels or filters, and that of its depth."""
        if len(depth) == 1:
            self.axes = by_lanes[1 - depth[0].axis], by_lanes[depth[0].axis]


def _may_pad(
    program: Program, reordering: Reordering, loop: Operation, operands: list[_Operand]
) -> bool:
    """The number of channels must decide nothing but how far the loop goes."""
    channels = [size_of(each.parameter, each.channels) for each in operands]
    digits = {parameter: new.defined[-1] for parameter, _, new in reordering.splits}
    for each in operands:
        channel, digit = each.layout.source[each.channels], digits[each.parameter]
        sizes = (program.sizes(each.parameter, axis.size) for axis in (channel, digit))
        is_plain = each.indices[channel] == each.indices[digit]
        if each.layout.other or not is_plain or not all(size in channels for size in sizes):
            return False
    others = [program.count]
    for parameter in program.touched:
        others += _amounts(program, parameter, apart_from_channels=parameter in digits)
    for size in (each for each in program.operations if each.name == "size"):
        users = [each for each in program.operations if size.result in each.inputs()]
        if users != [loop] or size.result in loop.operands[3:]:
            others.append(size.operands[0])
    keys = {Size(each.parameter, each.channels) for each in operands}
    return all(keys.isdisjoint(each.variables) for each in others)


def _amounts(program: Program, parameter: int, apart_from_channels: bool) -> Iterator[Expression]:
    """The sizes, steps and offsets of a layout, perhaps less those that lead to its channels."""
    layout = program.layouts[parameter]
    skipped = set()
    if apart_from_channels:
        skipped = feeding(layout, layout.source[program.channels_last[parameter][-1]])
    axes = [axis for level in layout.levels for axis in level]
    axes += (axis for definition in layout.definitions for axis in definition.defined)
    amounts = [axis.size for axis in axes if axis not in skipped]
    for definition in layout.definitions:
        if isinstance(definition, Affine) and definition.axis not in skipped:
            amounts += definition.offset, *(step for _, step in definition.terms)
    return (program.sizes(parameter, each) for each in amounts)


def _grid_axes(program: Program, sides: tuple[Symbol, ...]) -> tuple[int, ...]:
    """None unless no lane knows its place or meets its neighbours."""
    plain = ("dot", "read", "write", "size", "trans", "expand_dims")
    for operation in program.operations:
        is_each = operation.definition.lanes in (table.EACH, table.FILLS)
        if not is_each and operation.name not in plain:
            return ()
    rank, axes = len(program.outer_shape(program.arrays[0])), []
    for name in map(str, sides):
        programs = program, program.with_sizes({name: 3 * program.values[name]})
        for axis in range(rank):
            first, second = (_without_tiles(each, name, axis, rank) for each in programs)
            if first is not None and first == second:
                axes.append(axis)
    return tuple(axes) if len(set(axes)) == len(axes) == len(sides) else ()


def _without_tiles(program: Program, side: str, axis: int, rank: int) -> list[object] | None:
    """All indices and inner sizes, with `tile * side + lane` as one variable. None if it is not."""
    found: list[object] = []
    for parameter in program.touched:
        layout, lanes = program.layouts[parameter], {}
        if len(layout.levels[0]) != rank:
            return None
        for number, inner in enumerate(layout.inner_axes, rank):
            size = program.sizes(parameter, inner.size)
            if str(inner.size) == side:
                lanes[number] = variable("place", 0) - variable(axis, 0) * size
            else:
                found.append(size)
        for access in program.accesses(parameter):
            is_gathered = access.in_source or any(index.shape for index in access.indices)
            if is_gathered or not all(
                isinstance(access.subscripts[x - rank], Lanes) for x in lanes
            ):
                return None
        indices = indices_of(program, parameter)
        own = [substitute(indices[each], lanes) for each in layout.source]
        if len(lanes) > 1 or any(axis in each.variables for each in own):
            return None
        found += own
    return found
