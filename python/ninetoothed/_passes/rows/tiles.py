"""Which rows a program takes, and the addresses and masks of their pieces."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from ninetoothed._ir.builder import Operand
from ninetoothed._ir.nodes import Access, Value
from ninetoothed._ir.types import INT32, Shape, broadcast_shapes
from ninetoothed._passes.addressing import PROGRAM_ID
from ninetoothed._passes.assumptions import InapplicableError, Pieces
from ninetoothed._passes.lowering import Lowering
from ninetoothed._passes.rows.geometry import Row, row_of
from ninetoothed._passes.rows.requirements import require_layouts
from ninetoothed._passes.rows.shifting import shift
from ninetoothed._passes.variables import Lane, ProgramId, Subscript, is_uniform
from ninetoothed._symbolic.expression import (
    Expression,
    constant,
    divide_up,
    less,
    substitute,
    variable,
)

if TYPE_CHECKING:
    from ninetoothed._passes.program import Program


@dataclass(frozen=True)
class Piece:
    kind: Literal["middle", "ends", "padding"]
    lanes: Value
    """Its positions. Those of a middle piece count from the middle's start."""
    live: Value
    """Which of its lanes stand for something."""
    is_last_use: bool = False
    """If so, the cache need not keep what it loads."""

    def only_if(self, condition: Value | None) -> Piece:
        return self if condition is None else replace(self, live=self.live & condition)


def count_programs(program: Program, pieces: Pieces) -> Expression | None:
    """None if there is one for each row."""
    row = row_of(program)
    assert row is not None
    if pieces.rows == 1 and pieces.parts is None:
        return None
    parts = _parts(row, pieces)
    return _count_groups(row, pieces) * (1 if parts is None else parts)


def _parts(row: Row, pieces: Pieces) -> Expression | None:
    """How many programs share a row. The last round needs only one, unless it stores rows."""
    parts, rounds = pieces.parts, pieces.parts and row.rounds
    if not parts or not rounds or (parts.round == rounds.last and not rounds.row_writes):
        return None
    return parts.count


def _count_groups(row: Row, pieces: Pieces) -> Expression:
    """How many programs it takes to have all the rows, or one part of each."""
    return divide_up(row.count, pieces.rows)


class Tile:
    """With one row, a piece is a vector. With several, it has one more axis, for the rows."""

    def __init__(self, lowering: Lowering) -> None:
        row, pieces = (
            row_of(lowering.program, lowering.assumptions.gaps),
            lowering.assumptions.pieces,
        )
        assert row is not None and pieces is not None
        self.row, self.pieces = row, pieces
        self._lowering, self._builder, self._indices = lowering, lowering.builder, lowering.indices
        self.rank = 1 if pieces.rows == 1 else 2
        # Blocks are laid out in row-major order, so the axis that is contiguous in memory is last.
        self.axis = 0 if pieces.across else self.rank - 1
        """The one that runs along the row."""
        self._vector = row.vector if pieces.aligned else 1
        layouts = require_layouts(lowering, row, pieces)
        self.spans, self._in_step, self._shifted = layouts.spans, layouts.in_step, layouts.shifted

        group, self.part = self._share_out(_parts(row, pieces))
        lane = variable(Lane(1 - self.axis, 2, pieces.rows), 0, pieces.rows - 1)
        self.number = group * pieces.rows + lane
        """Of each row: the id of the program that would have had it alone."""
        self.exists = (less(self.number, row.count),) if pieces.rows > 1 else ()

        self.length = self._indices.typed(row.length, INT32).named("length")
        self.head: Operand = 0
        """How many elements come before the aligned middle."""
        if pieces.peeled:
            assert pieces.rows == 1
            start = self.for_each_row(self.spans[self._in_step[0]].start)
            ahead = self._builder.call("negate", self._indices.typed(start, INT32))
            self.head = (ahead & self._vector - 1).named("head")
        # Written so, Triton sees that a mask is the same over a whole vector.
        step = self._vector if self._in_step else 1
        # A shifted row is read a vector past the middle, which must still be inside it.
        rest = (
            self.length - (step if self._shifted else self.head) if pieces.peeled else self.length
        )
        self._middle = (rest // step * step).named("middle")
        # Here, since Triton moves no division out of a loop.
        self._origins = {x: self._origin(x) for x in self.spans if self._may_use(x)}

    def for_each_row(self, expression: Expression) -> Expression:
        return substitute(expression, {ProgramId(): self.number})

    @property
    def shape_of_results(self) -> Shape:
        """Of a value that has one element for each row."""
        return () if self.rank == 1 else Lane(1 - self.axis, 2, self.pieces.rows).shape

    def lanes(self, first: int, last: int) -> Value:
        return self._builder.along(self._builder.call("arange", first, last), self.axis, self.rank)

    def middle(self, lanes: Value) -> Piece:
        return Piece("middle", lanes.named("middle_lanes"), (lanes < self._middle).named("live"))

    def ends(self) -> Piece:
        lane = self.lanes(0, 2 * self._vector)
        lanes = self._builder.call("where", lane < self.head, lane, lane + self._middle)
        return Piece("ends", lanes.named("ends_lanes"), (lanes < self.length).named("ends_live"))

    def padding(self, count: Value) -> Piece:
        zero = self._builder.constant(0, INT32, (1,) * self.rank)
        return Piece("padding", zero + self.length, zero < count)

    def mask_of(self, piece: Piece) -> Value:
        """For a reduction. The CPU does not work on the rows that it leaves out."""
        exists = self._indices.conjunction(self.exists)
        return piece.live & exists if exists and self._lowering.device == "cpu" else piece.live

    def load(self, access: Access, piece: Piece) -> Value:
        address, mask = self.place(access, piece)
        is_done_with = piece.is_last_use and access.parameter in self.row.own
        policy = "evict_first" if is_done_with else None
        value = self._lowering.load(access.parameter, address, mask, eviction_policy=policy)
        if piece.kind != "middle" or access not in self._shifted:
            return value
        assert isinstance(self.head, Value)
        following = self._lowering.load(access.parameter, address + self._vector, mask)
        return shift(self._builder, value, following, self.head, self._vector)

    def place(self, access: Access, piece: Piece) -> tuple[Value, Value]:
        """The address and the mask."""
        start, middle_start, exists = self._origins[access]
        lanes, step = piece.lanes, self.spans[access].step
        if step != 1:
            lanes = lanes.to(self._indices.dtype) * self._indices.value(step)
        pointer = self._lowering.pointer(access.parameter)
        address = pointer + (middle_start if piece.kind == "middle" else start) + lanes
        mask = piece.live & exists if exists else piece.live
        shape = broadcast_shapes(address.shape, mask.shape)
        if self._lowering.device == "cuda" and not self.pieces.across:
            # Triton shares out a block of another shape in another way, and then moves the others.
            shape = broadcast_shapes(shape, self.shape_of_results)
        return self._builder.broadcast(address, shape), mask

    def _may_use(self, access: Access) -> bool:
        """A round that stores no rows is then one kernel, whatever the layout of the outputs."""
        parts, rounds = self.pieces.parts, self.row.rounds
        stores = not parts or not rounds or parts.round == rounds.last
        return stores or access.parameter in self._lowering.program.read

    def _share_out(self, parts: Expression | None) -> tuple[Expression, Expression]:
        """This program's group of rows, and its part of them. Neighbours in memory run together."""
        if parts is None:
            return PROGRAM_ID, constant(0)
        groups = _count_groups(self.row, self.pieces)
        if self.pieces.across:
            group, part = PROGRAM_ID % groups, PROGRAM_ID // groups
        else:
            group, part = PROGRAM_ID // parts, PROGRAM_ID % parts
        return group, part

    def _origin(self, access: Access) -> tuple[Operand, Operand, Value | None]:
        """Where the rows start, where their middles do, and which of them exist."""
        span, vector = self.spans[access], self._vector
        offset = self.for_each_row(span.start)
        conditions = [self.for_each_row(each) for each in span.conditions]
        is_written = access.parameter in self._lowering.program.written
        if is_written or not is_uniform(span.start):
            conditions += self.exists
        if self.pieces.aligned and access.parameter in self.pieces.across:
            whole = offset + variable(Subscript(0)) * span.step
            if not self._lowering.align_offset(access.parameter, whole, conditions):
                raise InapplicableError
        start = self._indices.value(offset)
        middle = start + self.head if self.pieces.peeled and access not in self._shifted else start
        if access in (*self._in_step, *self._shifted):
            middle = middle // vector * vector
        return start, middle, self._indices.conjunction(conditions)
