"""Moves the tiles of a matrix product with the GPU's copy engine (TMA).

A tensor descriptor knows an array's sizes and strides, so a tile costs one instruction of one
thread, with no addresses in registers. Past the array's ends it reads zeros and writes nothing,
which takes the place of masks.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ninetoothed._frontend.body import Access, Load, Store, Suite, walk
from ninetoothed._specialize.alignment import VECTOR_BYTES
from ninetoothed._specialize.assumptions import Assumptions, InapplicableError
from ninetoothed._specialize.launch import Address, Device
from ninetoothed._specialize.printer import Printer
from ninetoothed._specialize.program import Program
from ninetoothed._specialize.source import KernelArgument
from ninetoothed._specialize.variables import lanes_of, size_of, stride_of
from ninetoothed._specialize.writer import Arguments, Writer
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


class DescriptorWriter(Writer):
    def __init__(self, program: Program, assumptions: Assumptions, device: Device) -> None:
        super().__init__(program, assumptions, device)
        loops = [x for x in program.body.walk() if isinstance(x, Suite) and x.is_loop]
        streamed = {
            x.access for x in walk(loops) if isinstance(x, Load) and len(x.access.shape) > 1
        }
        stores = [x for x in program.transfers if isinstance(x, Store)]
        tiles = {access: self._tile(access) for access in streamed}
        # The copy engine is not ordered with the threads' own accesses.
        if not tiles or None in tiles.values() or self.barriers or program.read & program.written:
            raise InapplicableError("the loops do not only read plain tiles")
        if len(stores) == 1 and stores[0] in self.statements:
            tile = self._tile(stores[0].access)
            if tile is not None and all(index.lower >= 0 for index in tile.corner):
                tiles[stores[0].access] = tile
        self._tiles = {access: tile for access, tile in tiles.items() if tile is not None}
        self._descriptors: dict[tuple[int, str], tuple[KernelArgument, tuple[Expression, ...]]] = {}

    def load(self, access: Access, printer: Printer, masked: bool) -> str:
        if (tile := self._tiles.get(access)) is None:
            return super().load(access, printer, masked)
        text = f"{self._descriptor(access, tile)}.load({self._corner(access, tile, printer)})"
        if len(tile.box) > 2:
            text += f".reshape({access.shape[::-1] if tile.is_transposed else access.shape})"
        return f"tl.trans({text})" if tile.is_transposed else text

    def store(self, access: Access, value: str, printer: Printer, masked: bool) -> Iterator[str]:
        if (tile := self._tiles.get(access)) is None:
            yield from super().store(access, value, printer, masked)
            return
        value = f"tl.broadcast_to({value}, {access.shape})"
        value = f"tl.trans({value})" if tile.is_transposed else value
        value += f".reshape({tile.box})" if len(tile.box) > 2 else ""
        corner = self._corner(access, tile, printer)
        yield f"{self._descriptor(access, tile)}.store({corner}, {value})"

    def arguments(self, divisors: dict[Expression, int]) -> Arguments:
        return dict(self._descriptors.values()) | super().arguments(divisors)

    def _tile(self, access: Access) -> _Tile | None:
        """None unless the block is a box of the array."""
        program, parameter = self.program, access.parameter
        layout, element_size = program.layouts[parameter], program.element_type(parameter).size
        if (
            layout.other
            or program.element_type(parameter).name == "bool"
            or len(access.shape) != 2
            or not all(side in _SIDES for side in access.shape)
            or not 2 <= len(layout.source) <= _MOST_DIMENSIONS
        ):
            return None
        dimensions = list(range(len(layout.source)))
        if parameter in self.assumptions.transposed:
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

    def _corner(self, access: Access, tile: _Tile, printer: Printer) -> str:
        # If a subscript turns out to be a block, Triton refuses this and the variant is left out.
        texts = [printer.value(index) for index in tile.corner]
        if tile.conditions:
            past_end = printer.value(size_of(access.parameter, tile.dimensions[0]))
            texts[0] = f"tl.where({printer.conjunction(tile.conditions)}, {texts[0]}, {past_end})"
        return f"[{', '.join(texts)}]"

    def _descriptor(self, access: Access, tile: _Tile) -> str:
        parameter, data_type = access.parameter, self.program.element_type(access.parameter)
        kind = f"tensordesc<{data_type.short_name}[{','.join(map(str, tile.box))}]>"
        if (parameter, kind) not in self._descriptors:
            sizes = [size_of(parameter, dimension) for dimension in tile.dimensions]
            strides = [stride_of(parameter, dimension) for dimension in tile.dimensions]
            self._require_encodable(parameter, sizes, strides)
            name = self.builder.names.fresh(f"{self.names[parameter]}_descriptor")
            values = (variable(Address(parameter)), *sizes, *strides[:-1], constant(1))
            self._descriptors[parameter, kind] = KernelArgument(name, kind), values
        return self._descriptors[parameter, kind][0].name

    def _require_encodable(
        self, parameter: int, sizes: list[Expression], strides: list[Expression]
    ) -> None:
        require, name = self.addressing.require, self.names[parameter]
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
