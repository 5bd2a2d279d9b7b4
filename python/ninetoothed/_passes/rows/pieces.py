"""Rows that are held in registers: each operation on a row is copied for each of its pieces."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from ninetoothed._ir.nodes import Block, Operation, Value
from ninetoothed._passes.dead_code import remove_dead_code
from ninetoothed._passes.lowering import Lowering
from ninetoothed._passes.rows.copier import Copier
from ninetoothed._passes.rows.geometry import row_of
from ninetoothed._passes.rows.merging import COMBINATIONS
from ninetoothed._passes.rows.tiles import Tile


def merge_turns(body: Block, lowering: Lowering) -> Block:
    row = row_of(lowering.program)
    assert row is not None
    return row.analysis.merged


def split_rows(body: Block, lowering: Lowering) -> Block:
    with lowering.builder.inside() as block:
        _Splitter(lowering, Tile(lowering), body).inline(body)
    return remove_dead_code(block)


class _Splitter(Copier):
    """The copy of a row is a list, with a value for each piece."""

    def __init__(self, lowering: Lowering, tile: Tile, body: Block) -> None:
        super().__init__(lowering, tile, body)
        row, widths, is_peeled = tile.row, tile.pieces.widths, tile.pieces.peeled
        # If the body has at least as many lanes as our pieces, our spare lanes can stand for some
        # of its padding, and need not be kept out of reductions. The rest of the padding is one
        # more piece, which is then not masked either: so it must exist for every call, or for none.
        width, fewest = sum(widths), max(row.lanes.lower, row.analysis.lanes)
        # On the CPU a mask costs nothing, and ends the loop.
        is_always_masked = is_peeled or lowering.device == "cpu"
        self._masks_reductions = is_always_masked or (row.lanes != width and fewest <= width)
        bounds = itertools.pairwise(itertools.accumulate(widths, initial=0))
        self._pieces = [tile.middle(tile.lanes(first, last)) for first, last in bounds]
        self._pieces += [tile.ends()] if is_peeled else []
        self._pieces += self.padding(row.lanes - (row.length if self._masks_reductions else width))
        self._present = 0
        """The piece that an operation is being copied for."""

    def new(self, operand: Any) -> Any:
        copy = super().new(operand)
        return copy[self._present] if isinstance(copy, list) else copy

    def rewrite(self, operation: Operation) -> Sequence[Any]:
        if operation.name == "if":
            return self._branch(operation)
        if not self.is_on_rows(operation):
            return self.copy_single(operation)
        if operation.name in COMBINATIONS:
            return [self._reduce(operation)]
        copies = []
        for position, piece in enumerate(self._pieces):
            self._present = position
            copies.append(self.copy_for(operation, piece))
        return [list(each) for each in zip(*copies, strict=True)]

    def _reduce(self, reduction: Operation) -> Value:
        name, results = reduction.name, []
        values = [each.to(reduction.result.dtype) for each in self.copies[reduction.operands[0]]]
        pairs = zip(values, self._pieces, strict=True)
        # On a GPU, a mask is an instruction for each lane.
        may_go_unmasked = name == "sum" and self.lowering.device == "cuda"
        is_harmless = may_go_unmasked and self.is_zero_past_the_end(reduction.operands[0])
        for (kind, _), alike in itertools.groupby(pairs, lambda x: (x[1].kind, x[1].lanes.shape)):
            terms, pieces = zip(*alike, strict=True)
            is_masked = self._masks_reductions and (kind == "padding" or not is_harmless)
            results.append(self.reduce(name, terms, pieces, is_masked))
        return functools.reduce(functools.partial(self.combine, name), results)

    def _branch(self, operation: Operation) -> Sequence[Any]:
        def side(block: Block) -> list[Value]:
            self.inline(block)
            copies = (self.copies[each] for each in block.yields)
            return [x for copy in copies for x in (copy if isinstance(copy, list) else [copy])]

        sides = (functools.partial(side, block) for block in operation.blocks)
        results = iter(self.builder.branch(self.new(operation.operands[0]), *sides))
        return [
            next(results) if old.is_single else [next(results) for _ in self._pieces]
            for old in operation.results
        ]
