"""Writes IR as Triton source. Nothing else does, and nothing reads the text back."""

from __future__ import annotations

import collections
import keyword
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._errors import Origin
from ninetoothed._ir.nodes import Block, Function, Operation, TritonName, Value
from ninetoothed._ir.table import Definition
from ninetoothed._ir.types import Foreign, Pointer
from ninetoothed._launch.source import IMPORTS, Lines

_RESERVED = frozenset(("tl", "triton", "libdevice", "float", "range", *keyword.kwlist))
# A longer expression gets a variable, so that people can read it and Python can parse it.
_LONGEST_EXPRESSION = 120


class Printer:
    def __init__(self) -> None:
        self.names: dict[Value | Function, str] = {}
        self.lines: Lines = list(IMPORTS)
        """The module so far. A function comes after those that it uses."""
        self._taken = set(_RESERVED)
        self._counts: collections.Counter[str] = collections.Counter()
        self._uses: dict[Value, list[tuple[Block, Origin | None]]] = collections.defaultdict(list)
        self._waiting: dict[Value, tuple[str, bool]] = {}
        """For a value that is written where it is used: its text, and whether it is an operator."""

    @property
    def text(self) -> str:
        return "".join(f"{text}\n" for text, _ in self.lines)

    def name(self, named: Value | Function) -> str:
        """An ASCII identifier that nothing else has, as close to its own name as can be."""
        if named not in self.names:
            stem = re.sub(r"\W+", "_", named.name, flags=re.ASCII).lstrip("_0123456789") or "value"
            name = stem
            while name in self._taken:
                self._counts[stem] += 1
                name = f"{stem}_{self._counts[stem]}"
            self._taken.add(name)
            self.names[named] = name
        return self.names[named]

    def function(self, function: Function) -> str:
        """Its name. It is added to the module on first use."""
        if function not in self.names:
            name, block = self.name(function), function.block
            self._count_uses(block)
            head = f"def {name}({', '.join(map(self.name, block.parameters))}):"
            body = self._statements(block)
            if block.yields:
                body.append((f"return {self._listed(block.yields)}", None))
            self.lines += [("", None), ("@triton.jit", None), (head, None), *_indented(body)]
        return self.names[function]

    def expression(
        self, definition: Definition, operands: Sequence[Any], options: Mapping[str, Any]
    ) -> str:
        spelling = definition.spelling
        if definition.name == "call":
            spelling, operands = self.function(operands[0]), operands[1:]
        assert spelling is not None, f"no pass has lowered `{definition.name}`"
        if definition.is_operator:
            return spelling.format(*map(self._enclosed, operands))
        if spelling.startswith("."):  # A method of its first operand.
            spelling, operands = self._enclosed(operands[0]) + spelling, operands[1:]
        named = (f"{name}={self.operand(value)}" for name, value in options.items())
        return f"{spelling}({', '.join([*map(self.operand, operands), *named])})"

    def operand(self, operand: Any) -> str:
        match operand:
            case Value():
                return self._waiting[operand][0] if operand in self._waiting else self.name(operand)
            case tuple():
                return f"({self._listed(operand)}{',' * (len(operand) == 1)})"
            case DataType():
                return f"tl.{operand.triton_name}"
            case Pointer(element):
                return f"tl.pointer_type({self.operand(element)})"
            case TritonName(path):
                return path
            case Function():
                return self.function(operand)
            case float() if not math.isfinite(operand):
                return f"float('{operand}')"
        return ascii(operand)

    def _enclosed(self, operand: Any) -> str:
        """In parentheses, if it would need them beside an operator."""
        is_operator = isinstance(operand, Value) and self._waiting.get(operand, ("", False))[1]
        return f"({self.operand(operand)})" if is_operator else self.operand(operand)

    def _count_uses(self, block: Block) -> None:
        for operation in block.operations:
            for value in operation.inputs():
                self._uses[value].append((block, operation.origin))
            for inner in operation.blocks:
                self._count_uses(inner)
        for value in block.yields:
            self._uses[value].append((block, None))

    def _statements(self, block: Block) -> Lines:
        lines: Lines = []
        for operation in block.operations:
            if operation.blocks:
                lines += (
                    self._branch(operation) if operation.name == "if" else self._loop(operation)
                )
                continue
            text = self.expression(operation.definition, operation.operands, operation.options)
            if len(text) <= _LONGEST_EXPRESSION and self._can_wait(operation, block):
                self._waiting[operation.result] = text, operation.definition.is_operator
                continue
            targets = ", ".join(map(self.name, operation.results))
            lines.append((f"{targets} = {text}" if targets else text, operation.origin))
        return lines

    def _can_wait(self, operation: Operation, block: Block) -> bool:
        """Whether it may be written inside its one user, where its errors keep their line."""
        if operation.definition.effects or len(operation.results) != 1 or operation.result.name:
            return False
        return self._uses[operation.result] in ([(block, operation.origin)], [(block, None)])

    def _listed(self, values: Iterable[Any]) -> str:
        return ", ".join(map(self.operand, values))

    def _suite(self, block: Block, targets: Sequence[Value], origin: Origin | None) -> Lines:
        """The block, and then what it yields, all assigned at once."""
        lines = self._statements(block)
        if targets:
            lines.append((f"{self._listed(targets)} = {self._listed(block.yields)}", origin))
        return _indented(lines)

    def _branch(self, operation: Operation) -> Lines:
        (then, otherwise), results, origin = operation.blocks, operation.results, operation.origin
        lines = [(f"if {self._listed(operation.operands)}:", origin)]
        lines += self._suite(then, results, origin)
        if results or otherwise.operations:
            lines += [("else:", origin), *self._suite(otherwise, results, origin)]
        return lines

    def _loop(self, operation: Operation) -> Lines:
        (block,), origin = operation.blocks, operation.origin
        lines: Lines = []
        for tie in operation.ties():
            assert tie.parameter is not None
            name = self.names[tie.result] = self.name(tie.parameter)
            lines.append((f"{name} = {self.operand(tie.sources[0])}", origin))
            # Triton finds what a loop carries by running one turn and seeing what changed. That
            # misses `previous = current` if both start as one value. So each starts as a new
            # value, made by a choice that Triton later removes.
            if not isinstance(tie.result.dtype, Foreign):
                lines.append((f"{name} = tl.where(True, {name}, {name})", origin))
        if operation.name == "while":
            header = f"while {self.name(operation.results[0])}:"
        else:
            bounds = [self._listed(operation.operands[:3])]
            bounds += (f"{name}={self.operand(x)}" for name, x in operation.options.items())
            function = "tl.range" if operation.options else "range"
            header = f"for {self.name(block.parameters[0])} in {function}({', '.join(bounds)}):"
        return [*lines, (header, origin), *self._suite(block, operation.results, origin)]


def _indented(lines: Lines) -> Lines:
    return [(f"    {text}", origin) for text, origin in lines or [("pass", None)]]
