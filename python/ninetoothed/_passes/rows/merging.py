"""Replaces each loop over the row by one turn, and works out each value only once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from ninetoothed._ir import table
from ninetoothed._ir.builder import Builder
from ninetoothed._ir.nodes import Block, Operation, Value
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._passes.dead_code import remove_dead_code

COMBINATIONS = {"sum": "add", "max": "maximum", "min": "minimum"}
"""Each reduction that a row may have, and the operation that does the same for two values."""


def with_one_turn(body: Block) -> Block:
    return remove_dead_code(_OneTurn(Builder()).run(body))


class _OneTurn(Rewriter):
    """The loops of a body often repeat each other's work, such as reading the row."""

    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        self._known: dict[Hashable, Sequence[Value]] = {}
        self._producers: dict[Value, Operation] = {}
        self._writes = 0

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation.name == "for":
            counter = self.builder.constant(0, operation.blocks[0].parameters[0].dtype)
            counter = self._share(self.builder.open_blocks[-1].operations[-1], [counter])[0]
            return self.inline(operation.blocks[0], [counter, *self.new(operation.operands[3:])])
        if operation.name in COMBINATIONS and (result := self._start_after(operation)):
            return [result]
        results = self.copy(operation)
        self._writes += operation.name == "write"
        if operation.blocks or not operation.definition.effects <= {table.READS}:
            return results
        return self._share(self.builder.open_blocks[-1].operations[-1], results)

    def _start_after(self, reduction: Operation) -> Value | None:
        """`sum(0 + x)` as `0 + sum(x)`, and `max(maximum(c, x))` as `maximum(c, max(x))`."""
        row, *others = self.new(reduction.operands)
        update, combination = self._producers.get(row), COMBINATIONS[reduction.name]
        if others or not update or update.name != combination or update.options:
            return None
        if len(update.inputs()) != 2 or len(reduction.results) != 1:
            return None
        for first, terms in update.operands, update.operands[::-1]:
            start = self._producers.get(first)
            if not start or start.name != "full" or start.inputs() or first.type != terms.type:
                continue
            if reduction.name != "sum" or start.operands[1] == 0:
                result = self.builder.call(reduction.name, terms, **reduction.options)
                number = self.builder.constant(start.operands[1], first.dtype).to(result.dtype)
                return self.builder.call(combination, number, result).to(result.dtype)
        return None

    def _share(self, added: Operation, results: Sequence[Value]) -> Sequence[Value]:
        """The results of an earlier operation that does the same, if there is one."""
        block = self.builder.open_blocks[-1]
        moment = self._writes if added.name == "read" else None
        options = tuple((name, _key(value)) for name, value in added.options.items())
        types = tuple(each.type for each in results)
        key = block, added.name, _key(added.operands), options, types, moment
        if key in self._known:
            block.operations.pop()
        self._producers |= dict.fromkeys(results, added)
        return self._known.setdefault(key, results)


def _key(operand: Any) -> Hashable:
    """Python takes 1 for 1.0 and 0.0 for -0.0, but their spellings differ."""
    if isinstance(operand, tuple):
        return tuple(map(_key, operand))
    return operand if isinstance(operand, Value) else repr(operand)
