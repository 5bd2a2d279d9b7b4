"""Finds the row that a program works on in each array."""

from __future__ import annotations

import functools
import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ninetoothed._ir.nodes import Access
from ninetoothed._passes.addressing import Addressing
from ninetoothed._passes.alignment import VECTOR_BYTES
from ninetoothed._passes.assumptions import Assumptions, InapplicableError, Pieces
from ninetoothed._passes.rows.analysis import Analysis
from ninetoothed._passes.variables import Lane, Subscript, is_per_program, is_uniform
from ninetoothed._symbolic.expression import (
    Expression,
    at_most,
    constant,
    equal,
    less,
    minimum,
    substitute,
    variable,
)

if TYPE_CHECKING:
    from ninetoothed._passes.program import Program

ROW_ASSUMPTIONS = Assumptions(
    "row",
    unit_stride=True,
    gaps=0,
    in_range=True,
    shared_grid=True,
    pieces=Pieces(()),
)
"""What all the row variants share."""


@dataclass(frozen=True)
class Span:
    start: Expression
    """The offset of the row's first element."""
    conditions: tuple[Expression, ...]
    """Whether this program has a row here at all."""


class Row:
    """Raises `InapplicableError` unless all blocks cover contiguous rows of one length."""

    def __init__(self, program: Program) -> None:
        self.analysis = analysis = Analysis(program.body, program.written)
        self._addressing = addressing = Addressing(program, ROW_ASSUMPTIONS)
        self._has_turns = bool(analysis.turns) and analysis.merges_turns
        turns = analysis.turns[0] if self._has_turns else constant(1)
        for other in analysis.turns:
            description = "have the same turns" if self._has_turns else "have one turn"
            addressing.require(equal(other, turns), f"the loops {description}")
        self.lanes = turns * analysis.lanes
        """How many lanes the body has for a row, padding included."""

        self.spans: dict[Access, Span] = {}
        self.ends: set[Expression] = set()
        """Sizes that the row's length does not pass."""
        lengths = [self._measure(access) for access in analysis.accesses]
        self.length = lengths[0]
        for length in lengths:
            addressing.require(equal(length, self.length), "the rows are equally long")
        addressing.require(less(0, self.length), "the rows are not empty")
        for limit in analysis.limits:
            if not is_uniform(limit):
                raise InapplicableError
            addressing.require(at_most(limit, self.length), "masks end with the row")
        for query in analysis.positions:
            source = program.layouts[query.access.parameter].source
            if query.operands[0] != len(source) - 1:
                raise InapplicableError
            index = addressing.trace(query.access).indices[source[-1]]
            if self._less_position(query.access, index) != 0:
                raise InapplicableError

        sizes = (program.element_type(access.parameter).size for access in self.spans)
        self.vector = VECTOR_BYTES // min(sizes)
        """How many elements make 16 bytes or more in every array."""
        self.guards = addressing.guards()

    def _measure(self, access: Access) -> Expression:
        """Record the access's span, and return its length."""
        place = self._addressing.place(access)
        start = self._less_position(access, place.offset)
        limits, conditions = [self.lanes], []
        for condition in place.conditions:
            if is_per_program(condition):
                conditions.append(condition)
            else:
                left, right = condition.operands
                limits.append(-self._less_position(access, left - right))
        if not is_per_program(start) or not all(map(is_uniform, limits)):
            raise InapplicableError
        self.ends.update(limits)
        self.spans[access] = Span(start, tuple(conditions))
        return functools.reduce(minimum, limits)

    def _less_position(self, access: Access, value: Expression) -> Expression:
        """`value`, less the position in the row."""
        count, rank = access.shape[-1], len(access.shape)
        value -= variable(Lane(rank - 1, rank, count), 0, count - 1)
        for counter in (Subscript(index.number) for index in access.indices):
            if self._has_turns:
                value -= variable(counter, 0) * count
            else:
                value = substitute(value, {counter: 0})
        return value


_rows: weakref.WeakKeyDictionary[Program, Row | None] = weakref.WeakKeyDictionary()


def row_of(program: Program) -> Row | None:
    """Worked out once for all the variants of a program."""
    if program not in _rows:
        try:
            _rows[program] = None if program.jagged else Row(program)
        except InapplicableError:
            _rows[program] = None
    return _rows[program]
