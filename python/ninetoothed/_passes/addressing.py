"""The offset and the mask of an access, under a variant's assumptions.

Whatever is assumed here is turned into a guard in the same place, so none can be forgotten.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Container
from dataclasses import dataclass, replace

from ninetoothed._ir.nodes import Access, Index, Lanes
from ninetoothed._ir.types import broadcast_shapes
from ninetoothed._launch.launch import (
    Group,
    GroupRank,
    GroupSize,
    GroupStride,
    Guard,
    size_of,
    stride_of,
)
from ninetoothed._layout.axes import Affine, Axis, Definition
from ninetoothed._layout.layout import Layout, Trace, inside, unravel
from ninetoothed._passes.arguments import Arguments
from ninetoothed._passes.assumptions import Assumptions, InapplicableError, Reordering
from ninetoothed._passes.variables import (
    GroupOffset,
    JaggedStart,
    Lane,
    ProgramId,
    Subscript,
    at_longest,
    is_uniform,
    lanes_of,
    shape_of,
)
from ninetoothed._symbolic.expression import (
    Expression,
    add,
    at_most,
    constant,
    equal,
    less,
    maximum,
    minimum,
    multiply,
    substitute,
    variable,
)

PROGRAM_ID = variable(ProgramId(), 0)

# With sizes up to this, an index that runs past its axis is still too small to overflow 32 bits.
_LARGEST_NARROW_SIZE = 2**30


@dataclass(frozen=True)
class Place:
    offset: Expression
    """In elements, from the array's address."""
    conditions: tuple[Expression, ...]


class Addressing:
    def __init__(self, program: Arguments, assumptions: Assumptions) -> None:
        self._program = program
        self._assumptions = assumptions
        self.programs = program.count
        """How many to launch."""
        self._places: dict[Access, Place] = {}
        self._guards: dict[Expression, str] = {}
        self._small: dict[Expression, None] = {}
        self._layouts: dict[int, Layout] = {}

    def place(self, access: Access) -> Place:
        if access not in self._places:
            trace = self.trace(access)
            self._places[access] = Place(self._offset(access, trace), trace.conditions)
        return self._places[access]

    def trace(self, access: Access, *, keep_single_lanes: bool = False) -> Trace:
        program, parameter = self._program, access.parameter
        layout = program.layouts[parameter] if access.in_source else self._layout(parameter)
        convert = functools.partial(program.sizes, parameter)
        position, conditions = ({}, []) if access.in_source else self.outer_position(parameter)
        axes = layout.source if access.in_source else layout.inner_axes
        for axis, subscript in zip(axes, access.subscripts, strict=True):
            size = convert(axis.size)
            if isinstance(subscript, Lanes):
                count = access.shape[subscript.axis]
                lane = Lane(subscript.axis, len(access.shape), count)
                position[axis] = variable(lane, 0, max(count - 1, keep_single_lanes))
                conditions += inside(position[axis], size)
            elif not isinstance(subscript, Index):
                position[axis] = constant(subscript)
                conditions += inside(position[axis], size)
            elif subscript.below is not None:
                counter = Subscript(subscript.number)
                position[axis] = variable(counter, 0, max(subscript.below.upper - 1, 0))
                fits = at_most(subscript.below, size)
                if not self._assume(fits, f"loops stay inside {self._name(parameter)}"):
                    conditions += inside(position[axis], size)
            else:
                position[axis] = variable(Subscript(subscript.number))
                conditions += inside(variable(Subscript(subscript.number, in_64_bits=True)), size)
        if access.in_source:
            return Trace(position, tuple(conditions))
        trace = layout.trace(position, convert)
        remaining = (
            condition
            for condition in dict.fromkeys((*conditions, *trace.conditions))
            if not self._assume(condition, f"{self._name(parameter)} has the tiles that are used")
        )
        return Trace(trace.indices, tuple(remaining))

    def offsets(self, access: Access, dimension: int | None) -> tuple[Expression, list[Expression]]:
        """What `x.offsets(dimension)` gives, and the conditions that mask its lanes."""
        trace = self.trace(access, keep_single_lanes=dimension is not None)
        if dimension is None:
            offset = self.place(access).offset
        else:
            axis = self._program.layouts[access.parameter].source[dimension]
            offset = self._past_the_end_if_added(access, trace.indices[axis], axis)
        lanes, shape = lanes_of(offset), shape_of(offset, access)
        conditions = [
            condition
            for condition in trace.conditions
            if set(lanes_of(condition)) <= set(lanes)
            and broadcast_shapes(shape_of(condition, access), shape) == shape
        ]
        if dimension is None or len(lanes) != 1:
            return offset, conditions
        # The language gives a vector, whatever the rank of the block.
        vector = variable(replace(lanes[0], axis=0, rank=1), 0, max(lanes[0].count - 1, 1))
        offset, *conditions = (substitute(x, {lanes[0]: vector}) for x in (offset, *conditions))
        return offset, conditions

    def _past_the_end_if_added(self, access: Access, index: Expression, axis: Axis) -> Expression:
        """A lane that only rounds a block up to a power of two must not pass for an element."""
        program, parameter = self._program, access.parameter
        layout = program.layouts[parameter]
        axes = layout.source if access.in_source else layout.inner_axes
        sides = [x for x, y in zip(axes, access.subscripts, strict=True) if isinstance(y, Lanes)]
        is_added = constant(0)
        for lane in lanes_of(index):
            side = program.sizes(parameter, sides[lane.axis].size)
            is_added = maximum(is_added, at_most(side, variable(lane, 0, lane.count - 1)))
        return index + is_added * maximum(program.sizes(parameter, axis.size) - index, 0)

    def outer_position(self, parameter: int) -> tuple[dict[Axis, Expression], list[Expression]]:
        """Where this program is in a parameter's outermost level, and whether it is inside it."""
        program = self._program
        shape = self._grid_shape(parameter)
        count = multiply(*shape)
        first = self._grid_shape(program.arrays[0])
        flat, digits = _position_in_bands(first, self._assumptions.band)
        if shape != first:
            digits = _digits(flat, shape)
        description = f"{self._name(parameter)} has a tile for each program"
        is_inside = count == multiply(*first) or self._assume(
            at_most(program.count, count), description
        )
        conditions = [] if is_inside else inside(flat, count)
        position = dict(zip(program.layouts[parameter].levels[0], digits, strict=True))
        for axis, digit in position.items():
            if (size := program.sizes(parameter, axis.size)) != at_longest(size):
                conditions += inside(digit, size)
        return position, conditions

    def order_in_memory(self, parameter: int) -> list[int]:
        """The dimensions as flattenings expect them to nest, outermost first."""
        row_major = range(len(self._program.layouts[parameter].source))
        return list(dict(self._assumptions.orders).get(parameter, row_major))

    def contiguous_dimension(self, parameter: int) -> int:
        is_transposed = parameter in self._assumptions.transposed
        return self.order_in_memory(parameter)[-2 if is_transposed else -1]

    def require(self, condition: Expression, description: str) -> None:
        if condition == 0:
            raise InapplicableError(description)
        if condition != 1:
            self._guards.setdefault(condition, description)

    def require_small(self, value: Expression) -> None:
        self._small[value] = None

    def guards(self) -> tuple[Guard, ...]:
        """The launcher tests these on every call, so the limits on small values share one."""
        small = [x for x in self._small if not _is_bounded_by(x, self._small)]
        largest = functools.reduce(maximum, map(_magnitude, small), constant(0))
        self.require(at_most(largest, _LARGEST_NARROW_SIZE), "sizes and strides are at most 2^30")
        return tuple(Guard(*item) for item in self._guards.items())

    def require_32_bits(self, parameter: int) -> None:
        """No index or offset of a valid position of this parameter wraps."""
        program, layout = self._program, self._program.layouts[parameter]
        name = program.kernel.parameters[parameter]
        span = add(
            *(
                _magnitude(stride_of(parameter, dimension)) * size_of(parameter, dimension)
                for dimension in range(len(layout.source))
            )
        )
        self.require(less(span, 2**31), f"the offsets of {name} fit in 32 bits")
        amounts = [axis.size for level in layout.levels for axis in level]
        for definition in layout.definitions:
            amounts += [axis.size for axis in definition.defined]
            if isinstance(definition, Affine):
                amounts += [definition.offset, *(step for _, step in definition.terms)]
        for amount in amounts:
            self.require_small(at_longest(program.sizes(parameter, amount)))

    def _name(self, parameter: int) -> str:
        return self._program.kernel.parameters[parameter]

    def _assume(self, condition: Expression, description: str) -> bool:
        """Whether a range check can be left out, because it always holds or is now a guard."""
        if self._assumptions.in_range and condition != 0 and is_uniform(condition):
            self.require(condition, description)
            return True
        return condition == 1

    def _layout(self, parameter: int) -> Layout:
        if parameter not in self._layouts:
            layout = self._program.layouts[parameter]
            if reordering := self._assumptions.reordering:
                layout = self._reordered(parameter, layout, reordering)
            if self._assumptions.whole_tiles:
                definitions = (self._made_whole(parameter, x) for x in layout.definitions)
                layout = replace(layout, definitions=tuple(definitions))
            self._layouts[parameter] = layout
        return self._layouts[parameter]

    def _reordered(self, parameter: int, layout: Layout, reordering: Reordering) -> Layout:
        for condition in reordering.conditions:
            self.require(condition, "the images are flattened alike")
        changes: dict[Definition, Definition] = {
            old: new for owner, old, new in reordering.splits if owner == parameter
        }
        return replace(layout, definitions=tuple(changes.get(x, x) for x in layout.definitions))

    def _made_whole(self, parameter: int, definition: Definition) -> Definition:
        """Trade the mask of a tiling for a guard on where its last tile ends."""
        if not isinstance(definition, Affine) or definition.stays_inside or definition.offset != 0:
            return definition
        convert = functools.partial(self._program.sizes, parameter)
        terms = [(convert(axis.size), convert(step)) for axis, step in definition.terms]
        if any(step.lower < 0 for _, step in terms):
            return definition
        last = add(*((size - 1) * step for size, step in terms))
        description = f"{self._name(parameter)} divides into whole tiles"
        is_whole = self._assume(less(last, convert(definition.axis.size)), description)
        return replace(definition, stays_inside=is_whole)

    def _outer_shape(self, parameter: int) -> list[Expression]:
        shape = self._program.outer_shape(parameter)
        axis = self._assumptions.single_tile
        is_alike = len(shape) == len(self._program.outer_shape(self._program.arrays[0]))
        if axis is not None and is_alike and not shape[axis].is_constant:
            self.require(equal(shape[axis], 1), f"each row of {self._name(parameter)} is one tile")
            shape[axis] = constant(1)
        return shape

    def _grid_shape(self, parameter: int) -> list[Expression]:
        program = self._program
        own, first = self._outer_shape(parameter), self._outer_shape(program.arrays[0])
        if not self._assumptions.shared_grid or len(own) != len(first):
            return own
        # A constant size against a run-time one is more often a broadcast than a coincidence.
        if any(
            a != b and (a.is_constant or b.is_constant) for a, b in zip(own, first, strict=True)
        ):
            return own
        names = program.kernel.parameters
        for a, b in zip(own, first, strict=True):
            self.require(
                equal(a, b), f"{names[parameter]} has the tiles of {names[program.arrays[0]]}"
            )
        return first

    def _offset(self, access: Access, trace: Trace) -> Expression:
        program, parameter = self._program, access.parameter
        layout = program.layouts[parameter]
        groups = {} if access.in_source else program.groups(parameter, self._layout(parameter))
        grouped = {dimension for group in groups.values() for dimension in group.dimensions}
        terms = [
            self._group_offset(access, x, trace.indices[split.flat]) for split, x in groups.items()
        ]
        for dimension, axis in enumerate(layout.source):
            if dimension in grouped:
                continue
            index, stride = trace.indices[axis], stride_of(parameter, dimension)
            if self._assumes_unit_stride(access, dimension, index):
                self.require(
                    maximum(equal(stride, 1), less(size_of(parameter, dimension), 2)),
                    f"dimension {dimension} of {program.kernel.parameters[parameter]} has stride 1",
                )
                stride = constant(1)
            if dimension == layout.jagged_dimension:
                index += variable(JaggedStart(parameter), 0)
            terms.append(_distribute(index, stride))
        return add(*terms)

    def _group_offset(self, access: Access, group: Group, index: Expression) -> Expression:
        dimensions, gaps = group.dimensions, self._assumptions.gaps
        if not dimensions or index == 0:
            return constant(0)
        if gaps is None and len(dimensions) > 1:
            return variable(GroupOffset(group, index))
        name = self._program.kernel.parameters[group.parameter]
        places = map(self.order_in_memory(group.parameter).index, dimensions)
        runs = 1 + sum(b != a + 1 for a, b in itertools.pairwise(places))
        is_odd = group.parameter in self._assumptions.odd
        rank = len(dimensions) if is_odd else min(runs + (gaps or 0), len(dimensions))
        if rank < len(dimensions):
            self.require(
                at_most(variable(GroupRank(group), 1), rank),
                f"the flattened dimensions of {name} collapse to {rank}",
            )
        positions = range(rank - 1, -1, -1)
        sizes = [variable(GroupSize(group, position), 0) for position in positions]
        strides = [variable(GroupStride(group, position)) for position in positions]
        if self._assumes_unit_stride(access, dimensions[-1], index):
            self.require(equal(strides[-1], 1), f"the flattened dimensions of {name} have stride 1")
            strides[-1] = constant(1)
        return add(*map(_distribute, unravel(index, sizes), strides))

    def _assumes_unit_stride(self, access: Access, dimension: int, index: Expression) -> bool:
        """Only where the index varies with the lanes, since elsewhere it gains nothing."""
        contiguous = self.contiguous_dimension(access.parameter)
        has_lanes = bool(lanes_of(with_lanes_for_indices(index, access)))
        is_assumed = self._assumptions.unit_stride and access.parameter not in self._assumptions.odd
        return is_assumed and dimension == contiguous and has_lanes


def with_lanes_for_indices(expression: Expression, access: Access) -> Expression:
    """With a lane in place of each index that counts up as a lane does, such as an `arange`."""
    rank = len(access.block_shape)
    lanes: dict[Subscript, Expression] = {}
    for index in (each for each in access.indices if each.is_consecutive):
        lane = variable(Lane(rank - 1, rank, index.shape[-1]))
        lanes |= {Subscript(index.number, in_64_bits): lane for in_64_bits in (False, True)}
    return substitute(expression, lanes)


def _digits(flat: Expression, shape: list[Expression]) -> list[Expression]:
    ones = len(list(itertools.takewhile(lambda size: size == 1, shape)))
    return [constant(0)] * ones + unravel(flat, shape[ones:])


def _position_in_bands(shape: list[Expression], band: int) -> tuple[Expression, list[Expression]]:
    """The tile that this program takes, as a row-major number and as digits.

    Programs that run together then cover a square of tiles and not a strip, so that between them
    they read fewer rows and columns, which stay in the cache.
    """
    if band == 1:
        return PROGRAM_ID, _digits(PROGRAM_ID, shape)
    *batches, rows, columns = shape
    batch, place = (constant(0), PROGRAM_ID)
    if batches:
        batch, place = unravel(PROGRAM_ID, [multiply(*batches), rows * columns])
    top, rest = place // (columns * band) * band, place % (columns * band)
    height = maximum(minimum(rows - top, band), 1)
    row, column = top + rest % height, rest // height
    return (batch * rows + row) * columns + column, [*_digits(batch, batches), row, column]


def _distribute(index: Expression, stride: Expression) -> Expression:
    """`index * stride` term by term, so that what a loop does not change can leave it."""
    terms = index.operands if index.operation == "add" else (index,)
    return add(*(term * stride for term in terms))


def _magnitude(value: Expression) -> Expression:
    return value if value.lower >= 0 else maximum(value, -value)


def _is_bounded_by(value: Expression, others: Container[Expression]) -> bool:
    """Whether this only counts the tiles of one of the others."""
    if value.operation != "floor_divide" or not value.operands[1].is_constant:
        return False
    dividend, divisor = value.operands
    return dividend.lower >= 0 and (dividend - (divisor.value - 1) in others or dividend in others)
