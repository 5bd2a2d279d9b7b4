"""The walk over a kernel: control flow, stores, and the blocks that the plan keeps."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from ninetoothed._targets.cpu.ir import ELEMENTWISE, SIZES, Block, Operation, Value
from ninetoothed._targets.cpu.lowering.collectives import COLLECTIVES
from ninetoothed._targets.cpu.lowering.elements import Buffer, Elements
from ninetoothed._targets.cpu.lowering.products import chaining, measure_corners
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code
from ninetoothed._targets.cpu.passes.fusion import SMALLEST_TRANSPOSITION, Plan, is_fusible
from ninetoothed._targets.cpu.passes.layouts import contiguous_axis
from ninetoothed._targets.cpu.passes.limits import find_limits


def lower(kernel: Block, plan: Plan) -> Block:
    code = _Lowering(plan, find_limits(kernel, plan))
    with code.builder.region(argument.type for argument in kernel.arguments) as copy:
        code.values.update(zip(kernel.arguments, copy.arguments, strict=True))
        measure_corners(code, kernel)
        code.inline(kernel, copy.arguments)
    return remove_dead_code(copy)


def _scalars(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if not value.shape]


def _blocks(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if value.shape]


class _Lowering(Elements):
    def visit(self, operation: Operation) -> None:
        self.builder.lines = operation.lines
        name = operation.name
        if name in COLLECTIVES:
            COLLECTIVES[name](self, operation)
        elif name in ("if", "for", "while"):
            self.control(operation)
        elif name in ("take", "map") and not is_fusible(operation):
            self.values.update(zip(operation.results, self.compute(operation, ()), strict=True))
            self._computed.clear()
        elif not _blocks(operation.operands + operation.results):
            super().visit(operation)
        elif operation in self.plan.transposed:
            loaded = self.allocate(operation.result.type, self.plan.transposed[operation])
            self.define(operation.result, self.transposed(self.fill(loaded, operation.result)))
        elif name == "store":
            with self.turned_for(operation):
                is_hazard = operation in self.plan.hazards
                (self.store_after_loads if is_hazard else self.each_element)(operation)
        elif operation not in self.plan.hosts and (
            operation in self.plan.buffered or not is_fusible(operation)
        ):
            self.each_element(operation)

    def each_element(self, operation: Operation) -> None:
        buffers = [self.allocate_for(result) for result in operation.results]
        shape = (operation.results or operation.operands)[0].shape
        ordered = operation.name == "print" or (operation.writes and operation.name != "store")
        with self.nest_for(operation, shape, serial=ordered) as index:
            for buffer, value in zip(buffers, self.compute(operation, index), strict=True):
                self.write(buffer, index, value)
        self.buffers.update(zip(operation.results, buffers, strict=True))

    @contextlib.contextmanager
    def turned_for(self, store: Operation) -> Iterator[None]:
        """For a store that runs down the columns, transpose the row-major blocks that feed it."""
        address, value, _ = store.operands
        is_matrix = len(value.shape) == 2 and min(value.shape) >= SMALLEST_TRANSPOSITION
        pending = [value] if is_matrix and contiguous_axis(address, value.element) == 0 else []
        seen, originals = set(pending), {}
        while pending:
            each = pending.pop()
            if (buffer := self.buffers.get(each)) and buffer.is_row_major:
                if each.element != "bool":
                    originals[each], self.buffers[each] = buffer, self.transposed(buffer)
            elif not buffer and each.source and each.source.name in ELEMENTWISE:
                pending += (x for x in dict.fromkeys(each.source.operands) if x not in seen)
                seen.update(pending)
        yield
        self.buffers.update(originals)

    def store_after_loads(self, store: Operation) -> None:
        """Fuse a store with the loads that feed it, though they may overlap in any way.

        A probe compares the addresses first. If a store could reach an element that is still to
        be loaded, the loop writes to a buffer, and a second loop copies that out.
        """
        builder, (address, value, mask) = self.builder, store.operands
        with self.nest_for(store, value.shape, name="probe") as index:
            self.element(value, index)
            loads = [each for each in builder.block.operations if each.name == "load"]
            target = [self.element(address, index), self.element(mask, index)]
            for load in loads:
                if not load.attributes.get("scratch"):
                    sizes = (SIZES[load.result.element], SIZES[value.element])
                    builder.emit("overlap", [*load.operands[:2], *target], sizes=sizes)
        is_direct = builder.block.operations[-1].result

        staging = self.allocate(value.type, contiguous_axis(address, value.element))
        with self.nest_for(store, value.shape) as index:
            final, stored, wanted = (self.element(operand, index) for operand in store.operands)
            builder.lines = store.lines
            place = builder.apply("select", is_direct, final, self.locate(staging, index))
            builder.emit("store", [place, stored, wanted], access=self.access_number(store))
        with builder.region() as nothing:
            pass
        with builder.region() as copy_out, self.nest_for(store, value.shape) as index:
            final, wanted = self.element(address, index), self.element(mask, index)
            builder.lines = store.lines
            builder.emit("store", [final, self.read(staging, index), wanted])
        builder.emit("if", [builder.negate(is_direct)], [], [copy_out, nothing])

    def control(self, operation: Operation) -> None:
        """Scalars stay the arguments and results of regions; blocks pass through buffers."""
        results = {result: self.allocate_for(result) for result in _blocks(operation.results)}
        with chaining(self, operation, results) as unfilled:
            self.copy_control(operation, list(results.values()), [results[x] for x in unfilled])

    def copy_control(
        self, operation: Operation, results: list[Buffer], unfilled: list[Buffer]
    ) -> None:
        initial = _blocks(operation.operands)
        routes: list[tuple[list[Buffer], list[Buffer]]]
        if operation.name == "if":
            routes = [([], results), ([], results)]
        elif operation.name == "for":
            for buffer, value in zip(results, initial, strict=True):
                if buffer not in unfilled:
                    self.fill(buffer, value)
            routes = [(results, results)]
        else:
            tested = [self.copy_of(value) for value in initial]
            routes = [(tested, results), (results, tested)]
        pairs = zip(operation.regions, routes, strict=True)
        regions = [self.region(region, *route) for region, route in pairs]
        operands = [self[operand] for operand in _scalars(operation.operands)]
        scalars = _scalars(operation.results)
        copy = self.builder.emit(operation.name, operands, [v.type for v in scalars], regions)
        self.values.update(zip(scalars, copy.results, strict=True))
        self.buffers.update(zip(_blocks(operation.results), results, strict=True))

    def region(self, block: Block, inputs: list[Buffer], outputs: list[Buffer]) -> Block:
        scalars = _scalars(block.arguments)
        with self.builder.region(value.type for value in scalars) as copy:
            self.values.update(zip(scalars, copy.arguments, strict=True))
            self.buffers.update(zip(_blocks(block.arguments), inputs, strict=True))
            for operation in block.operations[:-1]:
                self.visit(operation)
            self.hand_over(_blocks(block.yielded), inputs, outputs)
            self.builder.finish([self[value] for value in _scalars(block.yielded)])
        return copy

    def hand_over(self, values: list[Value], inputs: list[Buffer], outputs: list[Buffer]) -> None:
        """Assign all at once: a loop's next values may be made of the ones that they replace."""
        saved = {}
        for value, output in zip(values, outputs, strict=True):
            buffer = self.buffers.get(value)
            if inputs is outputs and buffer != output and (buffer is None or buffer in inputs):
                saved[output] = self.copy_of(value)
        for value, output in zip(values, outputs, strict=True):
            if output in saved:
                with self.nest(value.shape) as index:
                    self.write(output, index, self.read(saved[output], index))
            else:
                self.fill(output, value)
