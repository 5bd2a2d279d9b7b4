"""IR as text for people: one operation on each line, with the types of its results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._ir.nodes import Access, Block, Function, Index, Lanes, Operation, Value
from ninetoothed._ir.printer import Printer
from ninetoothed._launch.launch import Size
from ninetoothed._symbolic.expression import Expression

_SIGNS = {"add": " + ", "multiply": " * ", "floor_divide": " // ", "modulo": " % "}


def dump(block: Block, parameters: Sequence[str]) -> str:
    """`parameters` names those of the kernel. Blocks with equal dumps do the same."""
    return "".join(f"{line}\n" for line in _Dump(parameters).lines(block))


class _Dump:
    def __init__(self, parameters: Sequence[str]) -> None:
        self._parameters = parameters
        self._name = Printer().name

    def lines(self, block: Block) -> Iterator[str]:
        for operation in block.operations:
            results = f"{self._defined(operation.results)} = " if operation.results else ""
            yield f"{results}{operation.name}({', '.join(self._operands(operation))})"
            operands = (*operation.operands, *operation.options.values())
            for inner in (
                *operation.blocks,
                *(x.block for x in operands if isinstance(x, Function)),
            ):
                yield f"    block({self._defined(inner.parameters)}):"
                yield from (f"        {line}" for line in self.lines(inner))
        if block.yields:
            yield f"yield {', '.join(map(self._operand, block.yields))}"

    def _defined(self, values: Sequence[Value]) -> str:
        return ", ".join(f"%{self._name(value)}: {value.type}" for value in values)

    def _operands(self, operation: Operation) -> Iterator[str]:
        yield from map(self._operand, operation.operands)
        for name, value in operation.options.items():
            if isinstance(value, Access):
                yield self._access(value, operation.indices)
            elif name != "indices":
                yield f"{name}={self._operand(value)}"

    def _operand(self, operand: Any) -> str:
        if isinstance(operand, tuple):
            return f"[{', '.join(map(self._operand, operand))}]"
        if isinstance(operand, Value):
            return f"%{self._name(operand)}"
        if isinstance(operand, Expression):
            return self._size(operand)
        return operand.name if isinstance(operand, DataType | Function) else repr(operand)

    def _size(self, size: Expression) -> str:
        if isinstance(size.value, Size):
            return f"{self._parameters[size.value.parameter]}.source.shape[{size.value.dimension}]"
        operands = [self._size(each) for each in size.operands]
        if size.operation in _SIGNS:
            return f"({_SIGNS[size.operation].join(operands)})"
        return f"{size.operation}({', '.join(operands)})" if operands else repr(size.value)

    def _access(self, access: Access, indices: Sequence[Value]) -> str:
        def subscript(each: int | Index | Lanes) -> str:
            if isinstance(each, Index):
                return self._operand(indices[each.number])
            return f":{access.shape[each.axis]}" if isinstance(each, Lanes) else str(each)

        name = self._parameters[access.parameter] + ".source" * access.in_source
        return f"{name}[{', '.join(map(subscript, access.subscripts))}]"
