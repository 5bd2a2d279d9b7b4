"""Finds the row that a program works on in each array."""

from __future__ import annotations

import contextlib
import functools
import weakref
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ninetoothed._ir.nodes import Access
from ninetoothed._passes.addressing import Addressing
from ninetoothed._passes.alignment import VECTOR_BYTES
from ninetoothed._passes.assumptions import Assumptions, InapplicableError
from ninetoothed._passes.rows.analysis import Analysis
from ninetoothed._passes.rows.rounds import Rounds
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


@dataclass(frozen=True)
class Span:
    start: Expression
    """The offset of the row's first element."""
    step: Expression
    """From each element to the next."""
    conditions: tuple[Expression, ...]
    """Whether this program has a row here at all."""


class Row:
    """Raises `InapplicableError` unless all blocks cover evenly spaced rows of one length."""

    def __init__(self, program: Program, analysis: Analysis, assumptions: Assumptions) -> None:
        self.analysis = analysis
        self.assumptions = assumptions
        """What all the row variants share."""
        self.count = program.count
        """How many rows there are."""
        addressing = Addressing(program, assumptions)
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
        lengths = [self._measure(access, addressing) for access in analysis.accesses]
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
            if query.operands[0] is None:
                raise InapplicableError
            index = addressing.trace(query.access).indices[source[query.operands[0]]]
            if self._less_position(query.access, index) != 0:
                raise InapplicableError

        sizes = (program.element_type(access.parameter).size for access in self.spans)
        self.vector = VECTOR_BYTES // min(sizes)
        """How many elements make 16 bytes or more in every array."""
        self.guards = addressing.guards()
        own = (x.parameter for x, span in self.spans.items() if not is_uniform(span.start))
        self.own = list(dict.fromkeys(own))
        """The parameters of which each program has a row to itself, in the order of their use."""

    @functools.cached_property
    def rounds(self) -> Rounds | None:
        """None unless the body could take the row a piece at a time."""
        with contextlib.suppress(InapplicableError):
            return Rounds(self.analysis.merged, self.spans) if self.analysis.is_plain else None
        return None

    def _measure(self, access: Access, addressing: Addressing) -> Expression:
        """Record the access's span, and return its length."""
        place = addressing.place(access)
        first, second = (substitute(place.offset, {_lane(access): each}) for each in (0, 1))
        step = second - first
        start = self._less_position(access, place.offset, step)
        limits, conditions = [self.lanes], []
        for condition in place.conditions:
            if is_per_program(condition):
                conditions.append(condition)
            else:
                left, right = condition.operands
                limits.append(-self._less_position(access, left - right))
        if not is_per_program(start) or not all(map(is_uniform, (step, *limits))):
            raise InapplicableError
        self.ends.update(limits)
        self.spans[access] = Span(start, step, tuple(conditions))
        return functools.reduce(minimum, limits)

    def _less_position(
        self, access: Access, value: Expression, step: Expression | int = 1
    ) -> Expression:
        """`value`, less so many steps as the position in the row."""
        lane = _lane(access)
        value -= variable(lane, 0, lane.count - 1) * step
        for counter in (Subscript(index.number) for index in access.indices):
            if self._has_turns:
                value -= variable(counter, 0) * lane.count * step
            else:
                value = substitute(value, {counter: 0})
        return value


def _lane(access: Access) -> Lane:
    count = max(access.shape)
    return Lane(access.shape.index(count), len(access.shape), count)


_rows: weakref.WeakKeyDictionary[Program, dict[int, Row | None]] = weakref.WeakKeyDictionary()


def row_of(program: Program, gaps: int | None = 0) -> Row | None:
    """Worked out once for all the variants of a program. `gaps` is as in `Assumptions`."""
    gaps = (gaps or 0) if program.flattens else 0
    known = _rows.setdefault(program, {})
    if gaps not in known:
        known[gaps] = None
        with contextlib.suppress(InapplicableError):
            known[gaps] = _find_row(program, gaps)
    return known[gaps]


def _find_row(program: Program, gaps: int) -> Row | None:
    if program.jagged or (gaps and row_of(program) is None):
        return None
    if gaps and (row := row_of(program)):
        return Row(program, row.analysis, replace(row.assumptions, gaps=gaps))
    analysis = Analysis(program.body, program.written)
    # An arrangement may cut a row into several tiles, along any axis. We take only those calls in
    # which it does not, so we try each axis as the one that has a single tile.
    shape = program.outer_shape(program.arrays[0])
    axes = [*reversed(range(len(shape)))] if len(shape) > 1 else []
    for axis in (next((x for x in axes if shape[x] == 1), None), *axes):
        assumptions = Assumptions("row", gaps=0, in_range=True, shared_grid=True, single_tile=axis)
        with contextlib.suppress(InapplicableError):
            return Row(program, analysis, assumptions)
    return None
