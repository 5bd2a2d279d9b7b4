"""Rows that are too long to hold: each round is a loop over the row, a piece at a time.

If several programs share a row, each round is a launch of its own. A program leaves its results in
scratch memory, and each program of a later round merges them all, in the same order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from ninetoothed._dtypes import DataType
from ninetoothed._ir.nodes import Block, Operation, Value
from ninetoothed._ir.types import FLOAT32, INT32, is_narrow_float
from ninetoothed._passes.dead_code import remove_dead_code
from ninetoothed._passes.lowering import Lowering
from ninetoothed._passes.rows.copier import Copier, neutral
from ninetoothed._passes.rows.geometry import row_of
from ninetoothed._passes.rows.rounds import Rounds
from ninetoothed._passes.rows.tiles import Piece, Tile
from ninetoothed._passes.variables import Subscript
from ninetoothed._symbolic.expression import (
    Expression,
    constant,
    divide_up,
    less,
    minimum,
    variable,
)

Totals = dict[Operation, Value]
"""For each reduction of a round, its result so far."""


def stream_rows(body: Block, lowering: Lowering) -> Block:
    row = row_of(lowering.program)
    assert row is not None and row.rounds is not None
    with lowering.builder.inside() as block:
        _Stream(lowering, Tile(lowering), body, row.rounds).run_rounds()
    return remove_dead_code(block)


def kept_in_scratch(rounds: Rounds) -> list[Operation]:
    """Each has an array, with an element for each part of each row.

    A single element is kept because the last round may overwrite it, if it works in place.
    """
    return [*rounds.reductions, *(rounds.single_reads if rounds.row_writes else ())]


def kept_type(operation: Operation) -> DataType:
    """A sum of 16-bit floats would lose too much if it were rounded after each piece."""
    dtype = operation.result.dtype
    assert isinstance(dtype, DataType)
    return FLOAT32 if operation.name == "sum" and is_narrow_float(dtype) else dtype


class _Stream(Copier):
    def __init__(self, lowering: Lowering, tile: Tile, body: Block, rounds: Rounds) -> None:
        super().__init__(lowering, tile, body)
        self._rounds, self._parts, self._indices = rounds, tile.pieces.parts, lowering.indices
        self._kept = kept_in_scratch(rounds) if self._parts else []
        self._is_first_part = self._indices.conjunction(
            [] if tile.part == 0 else [less(tile.part, 1)]
        )
        row, (self._width,) = tile.row, tile.pieces.widths
        self._edges = [tile.ends()] if tile.pieces.peeled else []
        self._edges += self.padding(row.lanes - row.length)
        self._edges = [each.only_if(self._is_first_part) for each in self._edges]

    def run_rounds(self) -> None:
        rounds, parts = self._rounds, self._parts
        for number in range(parts.round + 1 if parts else rounds.last + 1):
            self._copy_singles(number)
            if number == rounds.last:
                self._store_results()
            elif parts is None:
                self._define(self._reduce_rows(number))
            elif number < parts.round:
                self._define(self._merge_parts(number))
            else:
                totals = self._reduce_rows(number)
                if number == 0:
                    totals |= {x: self.copies[x.result] for x in self._kept if x.name == "read"}
                for operation, value in totals.items():
                    address, mask = self._slot(operation, self.tile.part)
                    self.store(address, value, mask)

    def _copy_singles(self, level: int) -> None:
        """Those that have waited for this many rounds."""
        for operation in self._rounds.operations:
            if self.is_on_rows(operation) or not operation.results:
                continue
            if self._rounds.levels[operation.results[0]] != level:
                continue
            self.builder.origin = operation.origin
            if operation in self._kept and self._parts and self._parts.round > 0:
                address, mask = self._slot(operation, self.tile.part)
                results: Sequence[Value] = [self.builder.load(address, mask=mask)]
            else:
                results = self.copy_single(operation)
            self._record(operation, results)

    def _copy_rows(self, needed: set[Operation], piece: Piece) -> None:
        for operation in filter(needed.__contains__, self._rounds.operations):
            self.builder.origin = operation.origin
            if operation in self._rounds.stored:
                value = self.new(self._rounds.stored[operation])
                fill = self.lowering.fill(operation.access.parameter)
                is_inside = piece.lanes < 0 if piece.kind == "padding" else piece.live
                self._record(operation, [self.builder.call("where", is_inside, value, fill)])
            else:
                self._record(operation, self.copy_for(operation, piece))

    def _record(self, operation: Operation, results: Sequence[Value]) -> None:
        for old, new in zip(operation.results, results, strict=True):
            self.copies[old] = new.named(old.name)

    def _each_piece(self, totals: Totals, visit: Callable[[Totals, Piece], Totals]) -> Totals:
        """This program's part of the row. The ends and the padding go with the first part."""
        tile, turns = self.tile, divide_up(self.tile.row.length, self._width)
        first, last = constant(0), turns
        if self._parts is not None:
            first = tile.part * self._parts.turns
            last = minimum(first + self._parts.turns, turns)
        # A GPU's last round starts with the end of the row, which the cache is likeliest to hold.
        is_last_use = not totals and self._parts is None and self.lowering.device == "cuda"

        def visit_middle(totals: Totals, lanes: Value) -> Totals:
            return visit(totals, replace(tile.middle(lanes), is_last_use=is_last_use))

        if self._parts is not None and self._parts.turns == 1:
            start = self._indices.typed(first, INT32) * self._width
            totals = visit_middle(totals, start + tile.lanes(0, self._width))
        else:
            totals = self._loop(first, last, self._width, totals, visit_middle, is_last_use)
        for piece in self._edges:
            totals = visit(totals, piece)
        return totals

    def _loop(
        self,
        first: Expression,
        last: Expression,
        width: int,
        totals: Totals,
        visit: Callable[[Totals, Value], Totals],
        is_backwards: bool = False,
    ) -> Totals:
        lanes = self.tile.lanes(0, width)

        def turn(counter: Value, *carried: Value) -> list[Value]:
            so_far = dict(zip(totals, carried, strict=True))
            counter = bounds[1] - 1 - counter if is_backwards else counter
            return list(visit(so_far, counter * width + lanes).values())

        bounds = self._indices.typed(first, INT32), self._indices.typed(last, INT32), 1
        return dict(zip(totals, self.builder.loop(bounds, [*totals.values()], turn), strict=True))

    def _start(self, number: int) -> Totals:
        shape, totals = self.tile.shape_of_results, {}
        for each in self._rounds.of_round(number):
            dtype = kept_type(each)
            totals[each] = self.builder.constant(neutral(each.name, dtype), dtype, shape)
        return totals

    def _reduce_rows(self, number: int) -> Totals:
        rounds = self._rounds
        needed = rounds.leading_to(map(rounds.terms_of, rounds.of_round(number)))

        def visit(totals: Totals, piece: Piece) -> Totals:
            self._copy_rows(needed, piece)
            return self._add(totals, {x: self.new(rounds.terms_of(x)) for x in totals}, piece)

        return self._each_piece(self._start(number), visit)

    def _merge_parts(self, number: int) -> Totals:
        assert self._parts is not None
        count, width = self._parts.count, self._parts.merge_width

        def visit(totals: Totals, lanes: Value) -> Totals:
            piece = Piece("middle", lanes, lanes < self._indices.typed(count, INT32))
            values = {}
            for each in totals:
                address, mask = self._slot(each, variable(Subscript(0), 0), (lanes,))
                values[each] = self.builder.load(
                    address, mask=mask & piece.live if mask else piece.live
                )
            return self._add(totals, values, piece, are_totals=True)

        return self._loop(constant(0), divide_up(count, width), width, self._start(number), visit)

    def _add(
        self, old: Totals, values: Totals, piece: Piece, *, are_totals: bool = False
    ) -> Totals:
        """Take a piece into each reduction. It holds terms, or the totals of other programs."""
        new: Totals = {}
        for reduction, value in values.items():
            self.builder.origin, total = reduction.origin, old[reduction]
            if found := self._rounds.exponentials.get(reduction):
                base = self._largest(new[found.largest])
                base = self.builder.call("where", base.equals(-math.inf), 0.0, base)
                total *= self.builder.call(found.function, self._largest(old[found.largest]) - base)
                if are_totals:
                    value *= self.builder.call(
                        found.function, self._largest(values[found.largest]) - base
                    )
                else:
                    value = self.builder.call(found.function, value - base)
            result = self.reduce(reduction.name, [value.to(total.dtype)], [piece])
            new[reduction] = self.combine(reduction.name, total, result)
        return new

    def _largest(self, total: Value) -> Value:
        """A maximum of no numbers is NaN so far, and counts as the least of all."""
        return self.builder.call("maximum", total, self.builder.constant(-math.inf, total.dtype))

    def _define(self, totals: Totals) -> None:
        for reduction, total in totals.items():
            if found := self._rounds.exponentials.get(reduction):
                # That is 0 unless the maximum is infinite, or less than the loop's first value.
                shift = top = totals[found.largest]
                if found.floor is not None:
                    shift = self.builder.call("maximum", self.new(found.floor), top)
                gap = self._largest(top) - shift
                total *= self.builder.call(found.function, gap)
            self._record(reduction, [total.to(reduction.result.dtype)])

    def _store_results(self) -> None:
        rounds = self._rounds
        needed = rounds.leading_to(each.operands[0] for each in rounds.row_writes)

        def visit(totals: Totals, piece: Piece) -> Totals:
            if piece.kind != "padding":
                self._copy_rows({*needed, *rounds.row_writes}, piece)
            return totals

        self._wait()
        if rounds.row_writes:
            self._each_piece({}, visit)
        for write in rounds.single_writes:
            self.builder.origin = write.origin
            self.transfer_single(write, self._is_first_part)

    def _wait(self) -> None:
        """Other threads may still be reading what this one is about to store."""
        if self.lowering.device == "cuda" and self._parts is None:
            self.builder.emit("debug_barrier", [])

    def _slot(
        self, operation: Operation, part: Expression, subscripts: tuple[Value, ...] = ()
    ) -> tuple[Value, Value | None]:
        """The address and the mask of what one part of each row keeps in scratch memory."""
        assert self._parts is not None
        tile = self.tile
        if tile.pieces.across:
            offset = part * tile.row.count + tile.number
        else:
            offset = tile.number * self._parts.count + part
        pointer = self.lowering.scratch(self._kept.index(operation), kept_type(operation))
        address = pointer + self._indices.value(offset, subscripts)
        return address, self._indices.conjunction(tile.exists)
