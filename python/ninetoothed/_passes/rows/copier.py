"""Copies a body's operations onto a tile: those on rows for one piece, and the others once."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

from ninetoothed._dtypes import DataType
from ninetoothed._ir import table
from ninetoothed._ir.nodes import Block, Operation, Value, producers_in
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._ir.types import FLOAT32, INT32, broadcast_shapes, is_integer, limits_of
from ninetoothed._passes.comparisons import known_size
from ninetoothed._passes.lowering import Lowering
from ninetoothed._passes.rows.analysis import keeps_its_element
from ninetoothed._passes.rows.merging import COMBINATIONS
from ninetoothed._passes.rows.tiles import Piece, Tile
from ninetoothed._symbolic.expression import Expression


class Copier(Rewriter):
    """The body's shapes are set aside: a row has that of its piece, and a single element has none.

    In a tile of several rows, whatever differs between them has their axis too.
    """

    def __init__(self, lowering: Lowering, tile: Tile, body: Block) -> None:
        super().__init__(lowering.builder)
        self.lowering, self.tile = lowering, tile
        self.producers = producers_in(body)
        self._padding: Value | None = None

    def is_on_rows(self, operation: Operation) -> bool:
        has_rows = not all(x.is_single for x in (*operation.inputs(), *operation.results))
        return has_rows or ("access" in operation.options and operation.access in self.tile.spans)

    def padding(self, count: Expression) -> list[Piece]:
        """The lanes past the row's end all hold one value, so one of them stands for all."""
        if count == 0:
            return []
        self._padding = self.lowering.indices.typed(count, INT32).named("padding")
        return [self.tile.padding(self._padding)]

    def copy_single(self, operation: Operation) -> Sequence[Value]:
        builder, name = self.builder, operation.name
        if name in ("read", "write"):
            return self.transfer_single(operation)
        if keeps_its_element(operation):
            return [self.new(operation.operands[0]).to(operation.result.dtype)]
        if name == "full" or operation.definition.lanes is table.EACH:
            return self.copy_with_shape(operation, ())
        # Any other operation gets the shapes that it was written for.
        kept = {each: self.copies[each] for each in operation.inputs()}
        self.copies |= {old: builder.broadcast(new, old.shape) for old, new in kept.items()}
        results = self.copy(operation)
        self.copies |= kept
        return [builder.call("item", each) if each.shape else each for each in results]

    def copy_for(self, operation: Operation, piece: Piece) -> Sequence[Value]:
        builder, lowering, tile = self.builder, self.lowering, self.tile
        match operation.name:
            case "read" if piece.kind == "padding":
                fill = lowering.fill(operation.access.parameter)
                return [builder.broadcast(fill, piece.lanes.shape)]
            case "read":
                return [tile.load(operation.access, piece)]
            case "write":
                if piece.kind != "padding":
                    address, mask = tile.place(operation.access, piece)
                    self.store(address, self.new(operation.operands[0]), mask)
                return []
            case "offsets":
                return [piece.lanes + tile.head if piece.kind == "middle" else piece.lanes]
            case "less" if piece.kind != "padding" and self._tests_for_the_end(operation):
                return [piece.live]
            case "expand_dims":
                return [self.new(operation.operands[0])]
            case "broadcast_to":
                value = self.new(operation.operands[0])
                return [builder.broadcast(value, broadcast_shapes(value.shape, piece.lanes.shape))]
        return self.copy_with_shape(operation, piece.lanes.shape)

    def reduce(
        self, name: str, values: Sequence[Value], pieces: Sequence[Piece], is_masked: bool = True
    ) -> Value:
        """One result for each row, from pieces of one kind and width. Their lanes meet first."""
        builder, terms = self.builder, []
        for value, piece in zip(values, pieces, strict=True):
            assert isinstance(value.dtype, DataType)
            if is_masked:
                spare = builder.constant(neutral(name, value.dtype), value.dtype)
                value = builder.call("where", self.tile.mask_of(piece), value, spare)
            terms.append(value)
        lanes = functools.reduce(functools.partial(self.combine, name), terms)
        result = builder.call(name, lanes, axis=self.tile.axis, keep_dims=self.tile.rank > 1)
        if pieces[0].kind != "padding" or name != "sum":
            return result
        assert self._padding is not None
        count = self._padding if is_integer(result.dtype) else self._padding.to(FLOAT32)
        return (result * count).to(result.dtype)

    def is_zero_past_the_end(self, row: object) -> bool:
        """Of a value of the old body. A sum of it needs no mask."""
        operation = self.producers.get(row) if isinstance(row, Value) else None
        match operation and (operation.name, *operation.operands):
            case ("read", *_) if operation and operation.access in self.tile.spans:
                return not self.lowering.program.layouts[operation.access.parameter].other
            case ("cast", operand, *_):
                return self.is_zero_past_the_end(operand)
            case ("multiply", first, second):
                return all(map(self.is_zero_past_the_end, {first, second}))
            case ("where", Value() as condition, _, 0) if condition in self.producers:
                comparison = self.producers[condition]
                return comparison.name == "less" and self._tests_for_the_end(comparison)
        return False

    def combine(self, reduction: str, first: Value, second: Value) -> Value:
        return self.builder.call(COMBINATIONS[reduction], first, second).to(first.dtype)

    def store(self, address: Value, value: Value, mask: Value | None) -> None:
        self.builder.store(self._under(mask, address), value, mask)

    def _under(self, mask: Value | None, address: Value) -> Value:
        """Triton stretches a mask to fit an address, but not the other way."""
        shape = broadcast_shapes(address.shape, mask.shape if mask else ())
        return self.builder.broadcast(address, shape)

    def transfer_single(
        self, operation: Operation, only_if: Value | None = None
    ) -> Sequence[Value]:
        lowering, tile, access = self.lowering, self.tile, operation.access
        place, subscripts = lowering.addressing.place(access), self.new(operation.indices)
        offset = tile.for_each_row(place.offset)
        conditions = [*map(tile.for_each_row, place.conditions)]
        if operation.name == "write" or offset != place.offset:
            conditions += tile.exists
        address = lowering.pointer(access.parameter) + lowering.indices.value(offset, subscripts)
        mask = lowering.indices.conjunction(conditions, subscripts)
        if operation.name == "read":
            return [lowering.load(access.parameter, self._under(mask, address), mask)]
        masks = [x for x in (mask, self.new(operation.options.get("mask")), only_if) if x]
        mask = functools.reduce(operator.and_, masks) if masks else None
        self.store(address, self.new(operation.operands[0]), mask)
        return []

    def _tests_for_the_end(self, comparison: Operation) -> bool:
        """Whether it is `x.offsets(-1) < length`, which is the mask that each piece has already."""
        position, limit = comparison.operands
        is_position = position in self.producers and self.producers[position].name == "offsets"
        return is_position and known_size(limit, self.producers) in self.tile.row.ends


def neutral(reduction: str, dtype: DataType) -> float:
    """What a spare lane holds, so as to leave a reduction as it is."""
    if reduction == "sum":
        return 0
    # `max` and `min` pass over a NaN, unless there is nothing else.
    return math.nan if dtype.is_float else limits_of(dtype)[reduction == "min"]
