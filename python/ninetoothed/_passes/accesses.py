"""Gives the uses of parameters their addresses and masks."""

from __future__ import annotations

from collections.abc import Sequence

from ninetoothed._dtypes import DataType
from ninetoothed._ir.nodes import Access, Block, Operation, Value, walk
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._ir.types import BOOL, INT32, broadcast_shapes
from ninetoothed._launch.launch import stride_of
from ninetoothed._passes import effects
from ninetoothed._passes.interior import interior_test
from ninetoothed._passes.lowering import Lowering
from ninetoothed._passes.stretching import Stretch, stretch_of
from ninetoothed._passes.variables import Lane, Subscript, at_longest, lanes_of
from ninetoothed._passes.windows.geometry import has_windows_as_rows, is_plain_matrix
from ninetoothed._symbolic.expression import Expression, substitute, variable


def lower_accesses(body: Block, lowering: Lowering) -> Block:
    """With `unmasked_interior`, programs whose blocks are whole run a copy that has no masks."""
    tests = None
    if lowering.assumptions.unmasked_interior:
        transfers = effects.transfers(walk(body.operations))
        places = (lowering.addressing.place(each.access) for each in transfers)
        tests = interior_test(dict.fromkeys(x for place in places for x in place.conditions))
    if tests is None:
        return _Accesses(lowering).run(body)
    interior = _Accesses(lowering, is_masked=False).run(body)
    edge = _Accesses(lowering, is_aligned=False).run(body)
    with lowering.builder.inside() as block:
        lowering.builder.origin = None
        lowering.builder.emit(
            "if", [lowering.indices.conjunction(tests)], [], blocks=[interior, edge]
        )
    return block


class _Accesses(Rewriter):
    def __init__(self, lowering: Lowering, is_masked: bool = True, is_aligned: bool = True) -> None:
        super().__init__(lowering.builder)
        self._lowering, self._indices, self._addressing = (
            lowering,
            lowering.indices,
            lowering.addressing,
        )
        self._is_masked = is_masked
        self._is_aligned = is_aligned and lowering.assumptions.aligned

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        match operation.name, operation.operands:
            case "read", _:
                return [self._read(operation)]
            case "write", [value]:
                self._write(operation, self.new(value))
                return []
            case "inside" | "offsets_inside" | "offsets", _:
                return [self.builder.broadcast(self._query(operation), operation.result.shape)]
            case "size", [size]:
                return [self._visible(size, operation)]
            case "stride", [parameter, dimension]:
                return [self._visible(stride_of(parameter, dimension), operation)]
            case "data_ptr", [parameter]:
                return [self._lowering.pointer(parameter)]
            case "scalar", [parameter]:
                return [self._lowering.scalar(parameter)]
        return self.copy(operation)

    def _read(self, read: Operation) -> Value:
        access = read.access
        may_stretch = self._lowering.assumptions.loads_once and all(x.below for x in access.indices)
        if may_stretch and (stretch := stretch_of(self._addressing.place(access), access.shape)):
            return self._read_once(read, stretch if self._is_masked else Stretch((), ()))
        if self._lowering.device == "cpu" and self._has_windows_as_rows(access):
            return self._read_by_columns(read)
        mask = self._mask(read)
        return self._lowering.load(access.parameter, self._address(read), mask)

    def _has_windows_as_rows(self, access: Access) -> bool:
        program, addressing = self._lowering.program, self._addressing
        if not is_plain_matrix(access) or not program.layouts[access.parameter].source:
            return False
        if self._lowering.assumptions.tiles:
            return False
        along = addressing.contiguous_dimension(access.parameter)
        return has_windows_as_rows(program, access, addressing.trace(access), along)

    def _read_by_columns(self, read: Operation) -> Value:
        """Load the block's transpose, since the CPU goes along a block's last axis if in doubt."""
        access, subscripts = read.access, self.new(read.indices)
        place = self._addressing.place(access)
        swapped = {
            Lane(axis, 2, count): variable(Lane(1 - axis, 2, count), 0, count - 1)
            for axis, count in enumerate(access.shape)
        }
        offset, *conditions = (substitute(x, swapped) for x in (place.offset, *place.conditions))
        mask = self._indices.conjunction(conditions if self._is_masked else (), subscripts)
        address = self._lowering.pointer(access.parameter) + self._indices.value(offset, subscripts)
        address = self.builder.broadcast(address, access.shape[::-1])
        return self.builder.call("trans", self._lowering.load(access.parameter, address, mask))

    def _threads_axis(self, access: Access) -> int | None:
        """Where a GPU's threads should lie side by side in a block of an image with no alignment.

        Triton sees no contiguity in a flattened index, and its releases differ in what they guess.
        """
        lowering, parameter = self._lowering, access.parameter
        is_unaligned_image = (
            parameter in lowering.program.images and not lowering.assumptions.aligned
        )
        if not (is_unaligned_image or parameter in lowering.assumptions.odd):
            return None
        if lowering.device != "cuda" or not is_plain_matrix(access) or min(access.shape) < 2:
            return None
        if self._has_windows_as_rows(access):
            return 0
        source = lowering.program.layouts[parameter].source
        along = source[self._addressing.contiguous_dimension(parameter)]
        lanes = lanes_of(self._addressing.trace(access).indices[along])
        return lanes[0].axis if len(lanes) == 1 else None

    def _read_once(self, read: Operation, stretch: Stretch) -> Value:
        """A thread needs only a few of its elements, so the array need not be aligned."""
        access, lowering, subscripts = read.access, self._lowering, self.new(read.indices)
        offset = self._indices.value(self._addressing.place(access).offset, subscripts)
        address, mask = (
            lowering.pointer(access.parameter) + offset,
            self._indices.conjunction(stretch.first, subscripts),
        )
        if mask is not None:
            address = self.builder.broadcast(address, broadcast_shapes(address.shape, mask.shape))
        value = lowering.load(access.parameter, address, mask)
        if (later := self._indices.conjunction(stretch.later, subscripts)) is not None:
            value = self.builder.call("where", later, value, lowering.fill(access.parameter))
        return self.builder.broadcast(value, access.shape)

    def _write(self, write: Operation, value: Value) -> None:
        mask, own = self._mask(write), self.new(write.options.get("mask"))
        self.builder.store(self._address(write), value, mask & own if mask and own else mask or own)

    def _mask(self, transfer: Operation) -> Value | None:
        conditions = self._addressing.place(transfer.access).conditions if self._is_masked else ()
        if self._is_aligned and transfer.access.parameter not in self._lowering.assumptions.odd:
            self._lowering.align(transfer.access, conditions)
        return self._indices.conjunction(conditions, self.new(transfer.indices))

    def _address(self, transfer: Operation) -> Value:
        access = transfer.access
        pointer = self._lowering.pointer(access.parameter)
        offset = self._addressing.place(access).offset
        address = self._indices.address(pointer, offset, self.new(transfer.indices))
        # The address must have the whole shape, even along axes that it does not vary with.
        address = self.builder.broadcast(address, access.block_shape)
        if (axis := self._threads_axis(access)) is None:
            return address
        # This only orders the axes. With no hint on the pointer, no access is made any wider.
        lengths = tuple(1 + (each == axis) for each in range(2))
        return self.builder.emit("max_contiguous", [address, lengths], [address.type])[0]

    def _query(self, query: Operation) -> Value:
        access, subscripts = query.access, self.new(query.indices)
        if query.name == "inside":
            conditions: Sequence[Expression] = self._addressing.trace(access).conditions
        else:
            offsets, conditions = self._addressing.offsets(access, query.operands[0])
            if query.name == "offsets":
                return self._indices.typed(offsets, _dtype(query), subscripts)
        if access.in_source:
            # An index outside the array is how a body asks for `other`, so that lane counts.
            conditions = [
                x for x in conditions if not any(isinstance(y, Subscript) for y in x.variables)
            ]
        return self._indices.conjunction(conditions, subscripts) or self.builder.constant(1, BOOL)

    def _visible(self, value: Expression, query: Operation) -> Value:
        if _dtype(query) == INT32:
            self._addressing.require_small(at_longest(value))
        return self._indices.typed(value, _dtype(query))


def _dtype(query: Operation) -> DataType:
    assert isinstance(query.result.dtype, DataType)
    return query.result.dtype
