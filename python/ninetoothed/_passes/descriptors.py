"""Moves the tiles of a matrix product with the GPU's copy engine (TMA).

A tensor descriptor knows an array's sizes and strides, so a tile costs one instruction of one
thread, with no addresses in registers. Past the array's ends it reads zeros and writes nothing,
which takes the place of masks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ninetoothed._ir.builder import Operand
from ninetoothed._ir.nodes import Access, Block, Operation, Value, walk
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._ir.types import Foreign, Type
from ninetoothed._launch.launch import Address, size_of, stride_of
from ninetoothed._passes import effects
from ninetoothed._passes.alignment import VECTOR_BYTES
from ninetoothed._passes.assumptions import InapplicableError
from ninetoothed._passes.barriers import operations_after_barriers
from ninetoothed._passes.lowering import Argument, Lowering
from ninetoothed._passes.variables import lanes_of
from ninetoothed._symbolic.expression import (
    Expression,
    add,
    at_most,
    constant,
    equal,
    less,
    substitute,
    variable,
)

_MOST_DIMENSIONS = 5
_SIDES = range(16, 257)
_NARROWEST_ROW = 32
# Drivers up to 13.1 need a correction to the descriptors of smaller arrays.
_LEAST_BYTES = 128 * 1024


@dataclass(frozen=True)
class _Tile:
    dimensions: tuple[int, ...]
    """Of the array, with the contiguous one last. The next two are in the same order."""
    corner: tuple[Expression, ...]
    box: tuple[int, ...]
    is_transposed: bool
    conditions: tuple[Expression, ...]
    """Those that the array's own ends do not cover. Each is the same over a whole tile."""


def use_descriptors(body: Block, lowering: Lowering) -> Block:
    return _Descriptors(body, lowering).run(body)


class _Descriptors(Rewriter):
    def __init__(self, body: Block, lowering: Lowering) -> None:
        super().__init__(lowering.builder)
        self._lowering, self.addressing = lowering, lowering.addressing
        self.program = program = lowering.program
        operations = list(walk(body.operations))
        reads = (x for x in walk(effects.loops(operations)) if x.name == "read")
        tiles = {x.access: self._tile(x.access) for x in reads if len(x.access.shape) > 1}
        # The copy engine is not ordered with the threads' own accesses.
        is_ordered = operations_after_barriers(body, program) or program.read & program.written
        if not tiles or None in tiles.values() or is_ordered:
            raise InapplicableError("the loops do not only read plain tiles")
        match [x for x in operations if x.name == "write"]:
            case [write] if write in body.operations and "mask" not in write.options:
                tile = self._tile(write.access)
                if tile is not None and all(index.lower >= 0 for index in tile.corner):
                    tiles[write.access] = tile
        self._tiles = {access: tile for access, tile in tiles.items() if tile is not None}

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if not effects.transfers([operation]) or operation.access not in self._tiles:
            return self.copy(operation)
        builder, access, tile = self.builder, operation.access, self._tiles[operation.access]
        descriptor, corner = self._descriptor(access, tile), self._corner(operation, tile)
        shape = access.shape[::-1] if tile.is_transposed else access.shape
        if operation.name == "read":
            box = Type(operation.result.dtype, tile.box)
            (value,) = builder.emit("load_tensor_descriptor", [descriptor, corner], [box])
            value = value if tile.box == shape else builder.call("reshape", value, shape)
            return [builder.call("trans", value) if tile.is_transposed else value]
        value = self.new(operation.operands[0])
        if len(value.shape) > len(access.shape):
            raise InapplicableError("the stored value has more axes than its block")
        value = builder.broadcast(value, access.shape)
        value = builder.call("trans", value) if tile.is_transposed else value
        value = value if tile.box == shape else builder.call("reshape", value, tile.box)
        return builder.emit("store_tensor_descriptor", [descriptor, corner, value], [])

    def _tile(self, access: Access) -> _Tile | None:
        """None unless the block is a box of the array."""
        program, parameter = self.program, access.parameter
        layout, element_size = program.layouts[parameter], program.element_type(parameter).size
        if (
            layout.other
            or program.element_type(parameter).name == "bool"
            or len(access.shape) != 2
            or any(index.shape for index in access.indices)
            or not all(side in _SIDES for side in access.shape)
            or not 2 <= len(layout.source) <= _MOST_DIMENSIONS
        ):
            return None
        dimensions = list(range(len(layout.source)))
        if parameter in self._lowering.assumptions.transposed:
            dimensions[-2:] = dimensions[-1], dimensions[-2]
        trace = self.addressing.trace(access)
        indices = [trace.indices[layout.source[dimension]] for dimension in dimensions]
        lanes = [lane for index in indices for lane in lanes_of(index)]
        corner = [substitute(index, dict.fromkeys(lanes, 0)) for index in indices]
        steps = [index - start for index, start in zip(indices, corner, strict=True)]
        if len(lanes) != 2 or lanes[0] == lanes[1] or steps[-1] == 0:
            return None
        if any(step != 0 and step.operation != "variable" for step in steps):
            return None
        box = tuple(1 if step == 0 else step.value.count for step in steps)
        if box[-1] * element_size < _NARROWEST_ROW or corner[-1] * element_size % VECTOR_BYTES != 0:
            return None

        covered = set()
        for dimension, index in zip(dimensions, indices, strict=True):
            size = program.sizes(parameter, layout.source[dimension].size)
            covered |= {at_most(0, index), less(index, size)}
        conditions = tuple(x for x in trace.conditions if x not in covered)
        if any(map(lanes_of, conditions)):
            return None
        return _Tile(tuple(dimensions), tuple(corner), box, lanes[0].axis == 1, conditions)

    def _corner(self, transfer: Operation, tile: _Tile) -> tuple[Operand, ...]:
        indices, subscripts = self._lowering.indices, self.new(transfer.indices)
        first, *others = (indices.value(index, subscripts) for index in tile.corner)
        if (exists := indices.conjunction(tile.conditions, subscripts)) is not None:
            past_end = indices.value(size_of(transfer.access.parameter, tile.dimensions[0]))
            first = self.builder.call("where", exists, first, past_end)
        return first, *others

    def _descriptor(self, access: Access, tile: _Tile) -> Value:
        parameter, data_type = access.parameter, self.program.element_type(access.parameter)
        kind = Foreign(f"tensordesc<{data_type.short_name}[{','.join(map(str, tile.box))}]>")
        descriptors = self._lowering.descriptors
        if (parameter, kind) not in descriptors:
            sizes = [size_of(parameter, dimension) for dimension in tile.dimensions]
            strides = [stride_of(parameter, dimension) for dimension in tile.dimensions]
            self._require_encodable(parameter, sizes, strides)
            name = f"{self.program.kernel.parameters[parameter]}_descriptor"
            passed = (variable(Address(parameter)), *sizes, *strides[:-1], constant(1))
            descriptors[parameter, kind] = Argument(self.builder.value(Type(kind), name), passed)
        return descriptors[parameter, kind].value

    def _require_encodable(
        self, parameter: int, sizes: list[Expression], strides: list[Expression]
    ) -> None:
        require, name = self.addressing.require, self.program.kernel.parameters[parameter]
        element_size = self.program.element_type(parameter).size
        span = add(*((size - 1) * stride for size, stride in zip(sizes, strides, strict=True)))
        require(at_most(_LEAST_BYTES // element_size, span), f"{name} spans more than 128 KiB")
        require(equal(strides[-1], 1), f"the tiles of {name} have contiguous rows")
        for value in (*sizes, *strides[:-1]):
            require(less(0, value), f"the sizes and strides of {name} are positive")
            self.addressing.require_small(value)
        aligned = [value * element_size for value in (sizes[-1], *strides[:-1])]
        for value in (variable(Address(parameter)), *aligned):
            require(equal(value % VECTOR_BYTES, 0), f"the rows of {name} are 16-byte aligned")
