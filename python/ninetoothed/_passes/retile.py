"""Gives a plain product the tiles of `Assumptions.tiles`, in place of its arrangement's.

The blocks get a fixed number of lanes, of which a call uses as many as it chooses.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ninetoothed._ir.nodes import Access, Block, Operation, Value
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._ir.types import Shape, Type
from ninetoothed._layout.layout import Trace, unravel
from ninetoothed._passes.addressing import PROGRAM_ID, Addressing
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.plain_products import Place, substituted
from ninetoothed._passes.variables import Lane
from ninetoothed._symbolic.expression import Expression, equal, less, minimum, multiply, variable

if TYPE_CHECKING:
    from ninetoothed._passes.lowering import Lowering
    from ninetoothed._passes.program import Program


class RetiledAddressing(Addressing):
    def __init__(self, program: Program, assumptions: Assumptions) -> None:
        super().__init__(program, assumptions)
        product, tiles = program.plain_product, assumptions.tiles
        assert product is not None
        assert tiles is not None
        self._product, axes = product, (product.rows, product.columns)
        self._lanes = tiles.lanes
        self._sizes = dict(zip(axes, tiles.sizes, strict=True))
        # Programs that follow each other share their rows, which then stay in the cache.
        order = [*(x for x in range(len(product.extents)) if x not in axes), *axes]
        sizes = [self._sizes.get(axis, 1) for axis in order]
        counts = [
            (product.extents[x] + size - 1) // size for x, size in zip(order, sizes, strict=True)
        ]
        starts = map(multiply, unravel(PROGRAM_ID, counts), sizes)
        self._starts = dict(zip(order, starts, strict=True))
        self._originals = {replace(x, shape=self.shape_of(x)): x for x in product.traces}
        self.programs = multiply(*counts)

        first = program.arrays[0]
        for parameter in program.touched:
            description = f"{self._name(parameter)} has the tiles of {self._name(first)}"
            for pair in zip(*map(program.outer_shape, (parameter, first)), strict=True):
                self.require(equal(*pair), description)
        if tiles.most_rows:
            fits = less(product.extents[product.rows], tiles.most_rows + 1)
            self.require(fits, f"there are at most {tiles.most_rows} rows")

    def shape_of(self, block: Value | Access) -> Shape:
        return self._product.shape_of(block, self._lanes)

    def trace(self, access: Access, *, keep_single_lanes: bool = False) -> Trace:
        original, rank = self._originals[access], len(access.shape)
        places: dict[object, Expression] = {Place(x): start for x, start in self._starts.items()}
        conditions = []
        for position, count in enumerate(access.shape):
            if (axis := self._product.sides.get((original, position - rank))) is not None:
                lane = variable(Lane(position, rank, count), 0, count - 1)
                places[Place(axis)] += lane
                left = self._product.extents[axis] - self._starts[axis]
                conditions.append(less(lane, minimum(self._sizes[axis], left)))
        trace = substituted(self._product.traces[original], places)
        return Trace(trace.indices, (*conditions, *trace.conditions))


def retile(body: Block, lowering: Lowering) -> Block:
    return _Retiler(lowering).run(body)


class _Retiler(Rewriter):
    def __init__(self, lowering: Lowering) -> None:
        super().__init__(lowering.builder)
        assert isinstance(lowering.addressing, RetiledAddressing)
        self._shape_of = lowering.addressing.shape_of

    def run(self, block: Block) -> Block:
        with self.builder.inside() as copy:
            copy.parameters = [self.builder.value(self._type(x), x.name) for x in block.parameters]
            copy.yields = self.inline(block, copy.parameters)
        return copy

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation.name in ("full", "broadcast_to"):
            return self.copy_with_shape(operation, self._shape_of(operation.result))
        operands, options = self.new(operation.operands), self.new_options(operation)
        if "access" in options:
            options["access"] = replace(operation.access, shape=self._shape_of(operation.access))
        types = [self._type(result) for result in operation.results]
        blocks = [self.run(block) for block in operation.blocks]
        return self.builder.emit(operation.name, operands, types, options, blocks)

    def _type(self, value: Value) -> Type:
        return Type(value.dtype, self._shape_of(value))
