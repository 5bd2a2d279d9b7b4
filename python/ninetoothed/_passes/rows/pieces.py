"""The passes of a row variant: one turn for each loop, and a copy of the work for each piece."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ninetoothed._dtypes import DataType
from ninetoothed._ir.builder import Operand
from ninetoothed._ir.nodes import Access, Block, Operation, Value, producers_in
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._ir.types import FLOAT32, INT32, limits_of
from ninetoothed._passes.comparisons import known_size
from ninetoothed._passes.lowering import Lowering
from ninetoothed._passes.rows.analysis import COMBINATIONS
from ninetoothed._passes.rows.geometry import row_of
from ninetoothed._passes.variables import is_uniform
from ninetoothed._symbolic.expression import Expression, at_most, constant, equal, less, multiply


def merge_turns(body: Block, lowering: Lowering) -> Block:
    return _OneTurn(lowering.builder).run(body)


def split_rows(body: Block, lowering: Lowering) -> Block:
    splitter = _Splitter(lowering, producers_in(body))
    with lowering.builder.inside() as block:
        splitter.define_pieces()
        splitter.inline(body)
    return block


class _OneTurn(Rewriter):
    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation.name != "for":
            return self.copy(operation)
        counter = self.builder.constant(0, operation.blocks[0].parameters[0].dtype)
        return self.inline(operation.blocks[0], [counter, *self.new(operation.operands[3:])])


@dataclass(frozen=True)
class _Piece:
    kind: Literal["middle", "ends", "padding"]
    lanes: Value
    """Its positions. Those of a middle piece count from the middle's start."""
    live: Value
    """Which of its lanes stand for something."""

    def shape_for(self, row: tuple[int, ...]) -> tuple[int, ...]:
        return (*row[:-1], *self.lanes.shape)


class _Splitter(Rewriter):
    """The copy of a row is a list, with a value for each piece."""

    def __init__(self, lowering: Lowering, producers: dict[Value, Operation]) -> None:
        super().__init__(lowering.builder)
        row, pieces = row_of(lowering.program), lowering.assumptions.pieces
        assert row is not None and pieces is not None
        self._lowering, self._indices = lowering, lowering.indices
        self._row, self._widths, self._is_peeled = row, pieces.widths, pieces.peeled
        self._producers = producers
        self._pieces: list[_Piece] = []
        self._present = 0
        """The piece that an operation is being copied for."""
        # The CPU's wide accesses need no alignment.
        self._vector = row.vector if lowering.device == "cuda" else 1
        self._head: Operand = 0
        """How many elements come before the aligned middle."""
        self._in_step = self._require_layout(pieces.inputs_in_step)
        for access in self._in_step if self._vector > 1 else ():
            lowering.align_address(access.parameter)
        # If the body has at least as many lanes as our pieces, our spare lanes can stand for some
        # of its padding, and need not be kept out of reductions. The rest of the padding is one
        # more piece, which is then not masked either: so it must exist for every call, or for none.
        width = sum(pieces.widths)
        self._masks_reductions = pieces.peeled or (row.lanes != width and row.lanes.lower <= width)

    def new(self, operand: Any) -> Any:
        copy = super().new(operand)
        return copy[self._present] if isinstance(copy, list) else copy

    def rewrite(self, operation: Operation) -> Sequence[Any]:
        if operation.name == "if":
            return self._branch(operation)
        has_rows = not all(x.is_single for x in (*operation.inputs(), *operation.results))
        is_row_access = "access" in operation.options and operation.access in self._row.spans
        if not has_rows and not is_row_access:
            return self.copy(operation)
        copies = []
        for position, piece in enumerate(self._pieces):
            self._present = position
            copies.append(self._for_piece(operation, piece))
        if operation.name in COMBINATIONS:
            combine = functools.partial(self.builder.call, COMBINATIONS[operation.name])
            return [functools.reduce(combine, (each[0] for each in copies))]
        return [list(each) for each in zip(*copies, strict=True)]

    def define_pieces(self) -> None:
        row, builder, vector = self._row, self.builder, self._vector
        length = self._indices.typed(row.length, INT32).named("length")
        if self._is_peeled:
            start = self._indices.typed(row.spans[self._in_step[0]].start, INT32)
            self._head = (builder.call("negate", start) & vector - 1).named("head")
        # Written so, Triton sees that a mask is the same over a whole vector.
        middle = ((length - self._head) // vector * vector).named("middle")
        first = 0
        for width in self._widths:
            lanes = builder.call("arange", first, first := first + width).named("middle_lanes")
            self._pieces.append(_Piece("middle", lanes, (lanes < middle).named("middle_live")))
        if self._is_peeled:
            lane = builder.call("arange", 0, 2 * vector)
            lanes = builder.call("where", lane < self._head, lane, lane + middle).named(
                "ends_lanes"
            )
            self._pieces.append(_Piece("ends", lanes, (lanes < length).named("ends_live")))
        if (padding := row.lanes - (row.length if self._masks_reductions else first)) != 0:
            self._padding = self._indices.typed(padding, INT32).named("padding")
            zero = builder.constant(0, INT32, (1,))
            self._pieces.append(_Piece("padding", zero + length, zero < self._padding))

    def _require_layout(self, inputs_in_step: bool) -> list[Access]:
        """The accesses whose middles are aligned. The first decides where the middle starts."""
        row, require, written = (
            self._row,
            self._lowering.addressing.require,
            self._lowering.program.written,
        )
        names = self._lowering.program.kernel.parameters
        vector, width = self._vector, sum(self._widths)
        longest = width + vector - 1 if self._is_peeled else width
        require(at_most(row.length, longest), f"rows have at most {longest} elements")
        in_step = sorted(row.spans, key=lambda access: access.parameter not in written)
        if self._is_peeled:
            require(less(vector, row.length), f"rows have more than {vector} elements")
            wanted = _coefficients(row.spans[in_step[0]].start)
            first_input = next(iter(row.spans)).parameter
            in_step = [
                access
                for access in in_step
                if (access.parameter in {first_input, *written} or inputs_in_step)
                and is_uniform(row.spans[access].start) == is_uniform(row.spans[in_step[0]].start)
            ]
        else:
            require(equal(row.length % vector, 0), f"the rows' length is a multiple of {vector}")
            wanted = {}
        for access in in_step:
            own, name = _coefficients(row.spans[access].start), names[access.parameter]
            for factor in {**wanted, **own}:
                gap = own.get(factor, constant(0)) - wanted.get(factor, 0)
                how = "as far off alignment as the others" if wanted else "aligned"
                require(equal(gap % vector, 0), f"the rows of {name} are {how}")
        for guard in row.guards:
            require(guard.condition, guard.description)
        return in_step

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

    def _for_piece(self, operation: Operation, piece: _Piece) -> Sequence[Value]:
        builder, lowering = self.builder, self._lowering
        match operation.name:
            case "read" if piece.kind == "padding":
                fill = lowering.fill(operation.access.parameter)
                return [builder.broadcast(fill, piece.shape_for(operation.result.shape))]
            case "read":
                return [
                    lowering.load(operation.access.parameter, *self._place(operation.access, piece))
                ]
            case "write":
                if piece.kind != "padding":
                    address, mask = self._place(operation.access, piece)
                    builder.store(address, self.new(operation.operands[0]), mask)
                return []
            case "offsets":
                return [piece.lanes + self._head if piece.kind == "middle" else piece.lanes]
            case "less" if piece.kind != "padding" and self._tests_for_the_end(operation):
                return [builder.broadcast(piece.live, piece.shape_for(operation.result.shape))]
            case "expand_dims":
                return [builder.call("expand_dims", *self.new(operation.operands))]
            case "sum" | "max" | "min":
                return [self._reduce(operation, piece)]
        return self.copy_with_shape(operation, piece.shape_for(operation.results[0].shape))

    def _tests_for_the_end(self, comparison: Operation) -> bool:
        """Whether it is `x.offsets(-1) < length`, which is the mask that each piece has already."""
        position, limit = comparison.operands
        is_position = position in self._producers and self._producers[position].name == "offsets"
        return is_position and known_size(limit, self._producers) in self._row.ends

    def _place(self, access: Access, piece: _Piece) -> tuple[Value, Value]:
        span, rank, vector = self._row.spans[access], len(access.shape), self._vector
        start = self._indices.value(span.start)
        if piece.kind == "middle":
            start = start + self._head
            start = start // vector * vector if access in self._in_step else start
        lanes, mask = (
            self.builder.along(each, rank - 1, rank) for each in (piece.lanes, piece.live)
        )
        exists = self._indices.conjunction(span.conditions)
        return self._lowering.pointer(
            access.parameter
        ) + start + lanes, mask & exists if exists else mask

    def _reduce(self, reduction: Operation, piece: _Piece) -> Value:
        builder, part = self.builder, self.new(reduction.operands[0])
        if self._masks_reductions:
            neutral = builder.constant(_neutral(reduction.name, part.dtype), part.dtype)
            part = builder.call("where", piece.live, part, neutral)
        result = builder.call(reduction.name, part, **reduction.options)
        if piece.kind != "padding" or reduction.name != "sum":
            return result
        count = self._padding.to(FLOAT32) if part.dtype.is_float else self._padding
        return (result * count).to(result.dtype)


def _neutral(reduction: str, dtype: DataType) -> float:
    """What a spare lane holds, so as to leave a reduction as it is."""
    if reduction == "sum":
        return 0
    # `max` and `min` pass over a NaN, unless there is nothing else.
    return math.nan if dtype.is_float else limits_of(dtype)[reduction == "min"]


def _coefficients(start: Expression) -> dict[Expression, Expression]:
    """An offset as a sum: for each part that varies with the program, its uniform factor."""
    coefficients: dict[Expression, Expression] = {}
    for term in start.operands if start.operation == "add" else (start,):
        factors = term.operands if term.operation == "multiply" else (term,)
        varying = multiply(*(x for x in factors if not is_uniform(x)))
        uniform = multiply(*filter(is_uniform, factors))
        coefficients[varying] = uniform + coefficients.get(varying, 0)
    return coefficients
