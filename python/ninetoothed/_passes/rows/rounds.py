"""Sorts a body's reductions into rounds, for rows that are too long to hold.

A round reads the row once, and does the reductions that need only those of earlier rounds. The last
one does the stores. So an RMS norm has two rounds, and a layer norm three.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ninetoothed._ir.nodes import Access, Block, Operation, Value, producers_in
from ninetoothed._ir.types import FLOAT32, FLOAT64
from ninetoothed._passes.assumptions import InapplicableError
from ninetoothed._passes.rows.analysis import reduces_a_row

_EXPONENTIALS = ("exp", "libdevice.exp")


@dataclass(frozen=True)
class Exponentials:
    """The terms of `sum(exp(row - max(row)))`, which need not wait for the maximum.

    They are added up relative to the maximum so far, and the sum is rescaled when that rises.
    """

    function: str
    row: Value
    largest: Operation
    floor: Value | None
    """What the body subtracts in place of the maximum, if it is larger."""


class Rounds:
    """Raises `InapplicableError` if the body could tell that its stores come last."""

    def __init__(self, body: Block, spans: Mapping[Access, Any]) -> None:
        """`spans` has the accesses of rows, and says which of them are the same elements."""
        self.operations = body.operations
        self._producers, self._spans = producers_in(body), spans
        self.levels: dict[Value, int] = {}
        """How many rounds each value waits for."""
        self.reductions: dict[Operation, int] = {}
        """The round of each."""
        self.exponentials: dict[Operation, Exponentials] = {}
        self.stored: dict[Operation, Any] = {}
        """For a read of the row that was last stored, what was stored."""
        self.single_reads: list[Operation] = []
        self.writes: list[Operation] = []
        self._late: set[Value] = set()
        """What comes from a read that may see a store, and so exists only in the last round."""
        for operation in self.operations:
            self._place(operation)
        self.last = max(self.reductions.values(), default=-1) + 1
        self.row_writes = [each for each in self.writes if each.access in spans]
        self.single_writes = [each for each in self.writes if each.access not in spans]
        # Single elements are stored after all the rows, and by only one of the programs.
        if self.writes != [*self.row_writes, *self.single_writes] or not self.reductions:
            raise InapplicableError
        # Another piece, or another program, may still need what a store replaces.
        for write, access in itertools.product(self.writes, spans):
            is_same_array = write.access.parameter == access.parameter
            if is_same_array and spans.get(write.access) != spans[access]:
                raise InapplicableError
        self.reads_after_storing = bool(self._late)
        """If so, and arrays overlap, a load may be meant to see a store to another piece."""

    def of_round(self, number: int) -> list[Operation]:
        return [each for each, own in self.reductions.items() if own == number]

    def terms_of(self, reduction: Operation) -> Value:
        """The row that a round works out for it."""
        found = self.exponentials.get(reduction)
        return found.row if found else reduction.operands[0]

    def leading_to(self, values: Iterable[Any]) -> set[Operation]:
        """The operations on rows that give these values."""
        needed: set[Operation] = set()
        pending = list(values)
        while pending:
            value = pending.pop()
            is_row = isinstance(value, Value) and not value.is_single
            if is_row and (operation := self._producers[value]) not in needed:
                needed.add(operation)
                pending += self._inputs(operation)
        return needed

    def _inputs(self, operation: Operation) -> list[Value]:
        return [self.stored[operation]] if operation in self.stored else operation.inputs()

    def _place(self, operation: Operation) -> None:
        if operation.name == "write":
            self.writes.append(operation)
        elif operation.name == "read":
            self._place_read(operation)
        inputs = self._inputs(operation)
        level = max((self.levels[each] for each in inputs), default=0)
        if not self._late.isdisjoint(inputs):
            self._late.update(operation.results)
        if reduces_a_row(operation):
            if operation.result in self._late:
                raise InapplicableError
            if found := self._find_exponentials(operation):
                self.exponentials[operation], level = found, self.reductions[found.largest]
            self.reductions[operation] = level
            level += 1
        self.levels |= dict.fromkeys(operation.results, level)

    def _place_read(self, read: Operation) -> None:
        last = self.writes[-1].access if self.writes else None
        if read.access not in self._spans:
            # It is read at the start, before another program can store there.
            if self.writes or any(self.levels[each] for each in read.inputs()):
                raise InapplicableError
            self.single_reads.append(read)
        elif last is not None:
            if last not in self._spans:
                raise InapplicableError
            if last.parameter == read.access.parameter:
                if self._spans[last].conditions:
                    raise InapplicableError
                self.stored[read] = self.writes[-1].operands[0]
            else:
                self._late.add(read.result)

    def _find_exponentials(self, reduction: Operation) -> Exponentials | None:
        terms = self._producers[reduction.operands[0]]
        if reduction.name != "sum" or terms.name not in _EXPONENTIALS:
            return None
        difference = self._producers[terms.operands[0]]
        if difference.name != "subtract" or len(difference.inputs()) != 2:
            return None
        row, shift = difference.operands
        floor, largest = None, self._source_of(shift)
        if largest.name == "maximum" and not largest.options and len(largest.inputs()) == 2:
            # The first turn of a loop leaves `maximum(start, max(row))`.
            floor, top = sorted(largest.inputs(), key=self.levels.__getitem__)
            largest = self._source_of(top)
        if (
            largest.name != "max"
            or largest not in self.reductions
            or largest.operands[0] is not row
        ):
            return None
        dtypes = {
            each.dtype for each in (shift, difference.result, largest.result, reduction.result)
        }
        if (
            dtypes not in ({FLOAT32}, {FLOAT64})
            or (floor and self.levels[floor])
            or not shift.is_single
        ):
            return None
        return Exponentials(terms.name, row, largest, floor)

    def _source_of(self, value: Value) -> Operation:
        """The operation that works it out, past any that only give it another shape."""
        source = self._producers[value]
        return self._source_of(source.operands[0]) if source.name == "expand_dims" else source
