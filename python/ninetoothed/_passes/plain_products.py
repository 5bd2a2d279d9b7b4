"""Finds the matrix products whose body cannot tell how the result is cut into tiles.

Each element of such a result comes from one row, one column and addends at its own place. So a
variant may set the arrangement's tiles aside, and take others that suit the call: see `retile`.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ninetoothed._dtypes import find_data_type
from ninetoothed._ir import table
from ninetoothed._ir.nodes import Access, Block, Lanes, Operation, Value, producers_in
from ninetoothed._ir.types import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT32, Shape
from ninetoothed._layout.axes import Axis
from ninetoothed._layout.layout import Trace
from ninetoothed._passes.addressing import Addressing
from ninetoothed._passes.assumptions import Assumptions, InapplicableError
from ninetoothed._passes.comparisons import known_size
from ninetoothed._passes.variables import Lane, is_uniform
from ninetoothed._symbolic.expression import (
    Expression,
    add,
    constant,
    less,
    maximum,
    minimum,
    substitute,
    variable,
)

if TYPE_CHECKING:
    from ninetoothed._passes.program import Program

Side = tuple[Value | Access, int]
"""An axis of a block, counted from the end."""

_NARROW = (BFLOAT16, FLOAT16, find_data_type("int8"))


@dataclass(frozen=True)
class Place:
    """Along one axis of the grid: which element of the whole result, or else which of the batch."""

    axis: int


@dataclass(frozen=True)
class _Tile:
    axis: int


@dataclass(frozen=True, eq=False)
class PlainProduct:
    rows: int
    columns: int
    """Axes of the grid. Any others are batches."""
    extents: tuple[Expression, ...]
    """How many places each axis of the grid has."""
    depth: Expression
    """Roughly, the terms of each element."""
    operands: frozenset[Access]
    traces: Mapping[Access, Trace]
    """In terms of places, with no mention of the tiles."""
    sides: Mapping[Side, int]
    """For those that run along the rows or the columns, which."""

    def shape_of(self, block: Value | Access, lanes: tuple[int, int]) -> Shape:
        """What a block of the kernel's own body becomes, in a tile of so many rows and columns."""
        counts = dict(zip((self.rows, self.columns), lanes, strict=True))
        return tuple(
            counts[self.sides[block, axis]] if (block, axis) in self.sides else size
            for axis, size in enumerate(block.shape, -len(block.shape))
        )


def find_plain_product(program: Program) -> PlainProduct | None:
    if not program.dots or program.flattens or program.images or program.jagged:
        return None
    try:
        return _Finder(program).find()
    except InapplicableError:
        return None


def _need(condition: object) -> None:
    if not condition:
        raise InapplicableError("it is not a plain product")


class _NamedTiles(Addressing):
    def outer_position(self, parameter: int) -> tuple[dict[Axis, Expression], list[Expression]]:
        axes = self._program.layouts[parameter].levels[0]
        return {axis: variable(_Tile(number), 0) for number, axis in enumerate(axes)}, []


class _Finder:
    def __init__(self, program: Program) -> None:
        self.program, self.producers = program, producers_in(program.body)
        self.grid = program.outer_shape(program.arrays[0])
        self.addressing = _NamedTiles(program, Assumptions("general"))
        self.traces: dict[Access, Trace] = {}
        self.operands: set[Access] = set()
        self.depths: list[Expression] = []
        self.tile_sizes: dict[int, int] = {}
        self.parents: dict[Side, Side] = {}
        self.labels: list[tuple[Side, int | None]] = []
        """The grid's axis that a side runs along, or None if it must keep its size."""

    def find(self) -> PlainProduct:
        self.follow(self.program.body, constant(1), is_in_loop=False)
        roles: dict[Side, int | None] = {}
        for side, label in self.labels:
            _need(roles.setdefault(self.root(side), label) == label)
        sides = {x: role for x in self.parents if (role := roles.get(self.root(x))) is not None}
        # One block with the rows along two of its axes would mix them.
        _need(len({(block, role) for (block, _), role in sides.items()}) == len(sides))
        pairs = {tuple(sides.get((x.result, axis)) for axis in (-2, -1)) for x in self.program.dots}
        _need(len(pairs) == 1 and set(*pairs) == set(self.tile_sizes))
        ((rows, columns),) = pairs
        assert rows is not None
        assert columns is not None
        traces = {access: self.without_tiles(trace) for access, trace in self.traces.items()}
        written = [traces[x.access] for x in self.program.transfers if x.name == "write"]
        _need(written)
        extents = tuple(self.extent(axis, written) for axis in range(len(self.grid)))
        operands = frozenset(self.operands)
        return PlainProduct(rows, columns, extents, add(*self.depths), operands, traces, sides)

    def root(self, side: Side) -> Side:
        while (parent := self.parents.setdefault(side, side)) != side:
            side = parent
        return side

    def join(self, first: Side, second: Side) -> None:
        self.parents[self.root(first)] = self.root(second)

    def align(self, whole: Value | Access, *parts: Value) -> None:
        """The parts are broadcast to the whole."""
        for part in parts:
            for axis in _long_axes(part):
                self.join((part, axis), (whole, axis))

    def follow(self, block: Block, turns: Expression, is_in_loop: bool) -> None:
        for operation in block.operations:
            name, inputs = operation.name, operation.inputs()
            if name in ("read", "write"):
                _need(not is_in_loop or name == "read")
                self.follow_access(operation.access)
                self.align(operation.access, *inputs, *operation.results)
            elif name == "dot":
                self.follow_dot(operation, block, turns)
            elif name in ("for", "if"):
                _need(not is_in_loop)
                stop = known_size(operation.operands[1], self.producers) if name == "for" else turns
                for inner in operation.blocks:
                    self.follow(inner, stop or constant(1), name == "for")
                for tie in operation.ties():
                    self.align(tie.result, *tie.sources, *filter(None, [tie.parameter]))
            elif name in ("trans", "expand_dims"):
                _need(name != "trans" or operation.operands[1:] in ((), (1, 0), ((1, 0),)))
                axes = _long_axes(inputs[0])[:: -1 if name == "trans" else 1]
                _need(name != "trans" or len(inputs[0].shape) == 2)
                for old, new in zip(axes, _long_axes(operation.result), strict=True):
                    self.join((inputs[0], old), (operation.result, new))
            elif name not in ("size", "stride"):
                _need(operation.definition.lanes in (table.EACH, table.FILLS))
                _need(not operation.definition.effects and not operation.blocks)
                _need(not is_in_loop or self.only_serves_the_sum(operation))
                for result in operation.results:
                    self.align(result, *inputs)

    def only_serves_the_sum(self, operation: Operation) -> bool:
        """With other work in the loop, the turns are not joined, and small tiles are better."""
        if operation.name == "cast" and operation.result.shape:
            return operation.operands[0].dtype in _NARROW and operation.result.dtype == FLOAT32
        if operation.name == "add" and operation.result.shape:
            products = (self.producers.get(each) for each in operation.inputs())
            return any(
                x and x.name == "dot" and x.result.type == operation.result.type for x in products
            )
        return not any(each.shape for each in operation.results)

    def follow_dot(self, dot: Operation, block: Block, turns: Expression) -> None:
        left, right, *addend = dot.inputs()
        _need(dot.result.dtype in (FLOAT32, FLOAT64, INT32) and len(_long_axes(dot.result)) == 2)
        for operand in (left, right):
            source = self.producers.get(operand)
            while source and source.name in ("cast", "trans"):
                _need(source.name == "trans" or self.only_serves_the_sum(source))
                source = self.producers.get(source.operands[0])
            _need(source in block.operations and source and source.name == "read")
            assert source is not None
            _need(source.result.dtype in (*_NARROW, FLOAT32, FLOAT64))
            _need(not self.program.layouts[source.access.parameter].other)
            self.operands.add(source.access)
        self.join((left, -2), (dot.result, -2))
        self.join((right, -1), (dot.result, -1))
        self.align(dot.result, *addend)
        self.labels += [((left, -1), None), ((right, -2), None)]
        self.depths.append(turns * left.shape[-1])

    def follow_access(self, access: Access) -> None:
        """Wherever `tile * size + lane` stands, put the place."""
        program, parameter = self.program, access.parameter
        _need(not access.in_source and not any(index.shape for index in access.indices))
        _need(len(program.outer_shape(parameter)) == len(self.grid))
        _need(not program.groups(parameter))
        layout, trace = program.layouts[parameter], self.addressing.trace(access)
        trace = Trace({axis: trace.indices[axis] for axis in layout.source}, trace.conditions)
        for axis, subscript in zip(layout.inner_axes, access.subscripts, strict=True):
            if not isinstance(subscript, Lanes):
                continue
            rank, size = len(access.shape), program.sizes(parameter, axis.size)
            lane = Lane(subscript.axis, rank, access.shape[subscript.axis])
            is_not_added = less(variable(lane, 0, lane.count - 1), size)
            bare = Trace(trace.indices, tuple(x for x in trace.conditions if x != is_not_added))
            label = None
            for tile in (x for x in _variables(bare) if isinstance(x, _Tile) and size.is_constant):
                place = variable(Place(tile.axis), 0) - variable(tile, 0) * size
                if tile not in _variables(tried := substituted(bare, {lane: place})):
                    _need(self.tile_sizes.setdefault(tile.axis, size.value) == size.value)
                    label, trace = tile.axis, tried
            if label is not None or lane in _variables(trace):
                self.labels.append(((access, subscript.axis - rank), label))
        self.traces[access] = trace

    def without_tiles(self, trace: Trace) -> Trace:
        tiles = [each for each in _variables(trace) if isinstance(each, _Tile)]
        _need(all(tile.axis not in self.tile_sizes for tile in tiles))
        return substituted(trace, {tile: variable(Place(tile.axis), 0) for tile in tiles})

    def extent(self, axis: int, written: list[Trace]) -> Expression:
        """All that the tiles cover, less the padding that nothing is written to."""
        if axis not in self.tile_sizes:
            return self.grid[axis]
        place, covered = variable(Place(axis), 0), self.grid[axis] * self.tile_sizes[axis]
        ends = []
        for trace in written:
            _need(any(Place(axis) in each.variables for each in trace.indices.values()))
            limits = (x.operands for x in trace.conditions if x.operation == "less")
            own = (end for start, end in limits if start == place and is_uniform(end))
            ends.append(functools.reduce(minimum, own, covered))
        return functools.reduce(maximum, ends, constant(0))


def substituted(trace: Trace, values: Mapping[object, Expression]) -> Trace:
    return Trace(
        {axis: substitute(index, values) for axis, index in trace.indices.items()},
        tuple(substitute(condition, values) for condition in trace.conditions),
    )


def _variables(trace: Trace) -> set[object]:
    return {key for each in (*trace.indices.values(), *trace.conditions) for key in each.variables}


def _long_axes(block: Value) -> list[int]:
    return [axis for axis in range(-len(block.shape), 0) if block.shape[axis] > 1]
