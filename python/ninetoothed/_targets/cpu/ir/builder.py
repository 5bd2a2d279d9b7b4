"""Making IR, and copying it with changes."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from ninetoothed._targets.cpu.ir.elementwise import COMPARISONS, ELEMENTWISE
from ninetoothed._targets.cpu.ir.folding import fold
from ninetoothed._targets.cpu.ir.nodes import LANES, Block, Operation, Type, Value, constant


class Builder:
    """Appends to a block. A pure operation that is already in scope is not made again."""

    def __init__(self) -> None:
        self.block = Block()
        self.lines: tuple[int, ...] = ()
        self._known: ChainMap[Hashable, Value] = ChainMap()

    @contextlib.contextmanager
    def region(self, types: Iterable[Type] = ()) -> Iterator[Block]:
        """Build a new block, which yields nothing unless `finish` is called."""
        outer = self.block, self.lines, self._known
        self.block = block = Block([Value(type) for type in types])
        self._known = self._known.new_child()
        try:
            yield block
            if not block.operations or block.operations[-1].name != "yield":
                self.finish([])
        finally:
            self.block, self.lines, self._known = outer

    def finish(self, values: Sequence[Value]) -> None:
        self.emit("yield", values)

    def emit(
        self,
        name: str,
        operands: Sequence[Value] = (),
        types: Iterable[Type] = (),
        regions: Sequence[Block] = (),
        /,
        **attributes: Any,
    ) -> Operation:
        operation = Operation(name, list(operands), [], attributes, list(regions), self.lines)
        operation.results = [Value(type, operation) for type in types]
        self.block.operations.append(operation)
        return operation

    def pure(self, name: str, operands: Sequence[Value], type: Type, /, **attributes: Any) -> Value:
        key = (name, tuple(operands), type, tuple(attributes.items()))
        if key not in self._known:
            self._known[key] = self.emit(name, operands, [type], **attributes).result
        return self._known[key]

    def apply(
        self, name: str, *operands: Value | float, to: str | None = None, **attributes: Any
    ) -> Value:
        """An element-wise operation. Numbers take the type of the last value; scalars repeat."""
        given = [operand for operand in operands if isinstance(operand, Value)]
        values = [o if isinstance(o, Value) else constant(o, given[-1].element) for o in operands]
        element = to or ("bool" if name in COMPARISONS else values[-1].element)
        shape = max((value.shape for value in values), key=len)
        if folded := fold(name, values, element):
            return self.repeat(folded, shape)
        scalars = [scalar for value in values if (scalar := value.repeated)]
        if shape and len(scalars) == len(values):
            return self.repeat(self.apply(name, *scalars, to=element, **attributes), shape)
        values = [self.repeat(value, shape) for value in values]
        return self.pure(name, values, Type(element, shape), **attributes)

    def negate(self, condition: Value) -> Value:
        return self.apply("xor", condition, True)

    def repeat(self, value: Value, shape: tuple[int, ...]) -> Value:
        return value if value.shape == shape else self.view(value, shape, ())

    def view(self, value: Value, shape: tuple[int, ...], axes: Sequence[int]) -> Value:
        if value.source and value.source.name == "view":
            axes = [axes[axis] for axis in value.source.attributes["axes"]]
            value = value.source.operands[0]
        if value.shape == shape and list(axes) == list(range(len(shape))):
            return value
        return self.pure("view", [value], Type(value.element, shape), axes=tuple(axes))

    def iota(self, shape: tuple[int, ...], axis: int, element: str = "i32") -> Value:
        """Each element's index along one axis."""
        return self.view(self.pure("iota", [], Type(element, (shape[axis],))), shape, [axis])

    def call(
        self,
        function: str,
        header: str,
        operands: Sequence[Value],
        type: Type | None = None,
        *,
        pure: bool = False,
        **attributes: Any,
    ) -> Value:
        """Call a function of a support header. Without a type, the result means nothing."""
        attributes |= {"function": function, "header": header, "pure": pure}
        results = self.emit("call", operands, [type] if type else [], **attributes).results
        return results[0] if results else constant(0)

    def ramp(self, first: Value, step: Value) -> Value:
        return self.call("ramp<W>", "vector", [first, step], Type(first.element, LANES), pure=True)


class Cloner:
    """Copies IR through a builder. A pass overrides `rewrite` to change what it copies."""

    def __init__(self, builder: Builder | None = None) -> None:
        self.builder = builder or Builder()
        self.values: dict[Value, Value] = {}

    def __getitem__(self, value: Value) -> Value:
        return self.values.get(value, value)

    def clone(self, block: Block) -> Block:
        with self.builder.region(argument.type for argument in block.arguments) as copy:
            self.builder.finish(self.inline(block, copy.arguments))
        return copy

    def inline(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Copy the operations of a block to where the builder is, and return what it yields."""
        self.values.update(zip(block.arguments, arguments, strict=True))
        for operation in block.operations[:-1]:
            self.visit(operation)
        return [self[value] for value in block.yielded]

    def visit(self, operation: Operation) -> None:
        self.builder.lines = operation.lines
        results = self.rewrite(operation, [self[operand] for operand in operation.operands])
        self.values.update(zip(operation.results, results, strict=True))

    def rewrite(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        """Emit what replaces an operation, given its new operands, and return its new results."""
        name, attributes = operation.name, operation.attributes
        if name in ELEMENTWISE:
            return [self.builder.apply(name, *operands, to=operation.result.element, **attributes)]
        if name == "view":
            return [self.builder.view(operands[0], operation.result.shape, attributes["axes"])]
        if name in ("iota", "take", "program_id", "program_count"):
            return [self.builder.pure(name, operands, operation.result.type, **attributes)]
        regions = [self.clone(region) for region in operation.regions]
        types = [result.type for result in operation.results]
        return self.builder.emit(name, operands, types, regions, **attributes).results
