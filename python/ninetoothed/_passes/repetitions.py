"""Makes a loop of many statements that read and write the same blocks, as `out += x * 3` does.

Each access costs the compilers far more than arithmetic does, and none may be dropped, since the
arrays may share memory. In a loop each is compiled once, and the turn chooses the arithmetic.
"""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ninetoothed._ir.nodes import Block, Operation, Value, values_in, walk
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._passes.lowering import Lowering

_FEWEST_STATEMENTS = 16

_Statement = list[Operation]
"""The operations after one `write`, up to and including the next."""


def roll_up_repetitions(body: Block, lowering: Lowering) -> Block:
    if sum(each.name == "write" for each in walk(body.operations)) < _FEWEST_STATEMENTS:
        return body
    return _Roller(body, lowering).run(body)


class _Roller(Rewriter):
    def __init__(self, body: Block, lowering: Lowering) -> None:
        super().__init__(lowering.builder)
        self._uses = _count_uses(body.operations)

    def inline(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        self.copies.update(zip(block.parameters, arguments, strict=True))
        for pattern, group in itertools.groupby(_statements(block), self._pattern):
            statements = list(group)
            if pattern is not None and len(statements) >= _FEWEST_STATEMENTS:
                self.builder.loop(
                    (0, len(statements), 1), [], functools.partial(self._turn, statements)
                )
            else:
                super().inline(Block([], [x for statement in statements for x in statement]))
        return [self.new(each) for each in block.yields]

    def _pattern(self, statement: _Statement) -> list[Any] | None:
        """What statements must share to be turns of one loop. None if this cannot be one."""
        own = _count_uses(statement)
        results = [result for operation in statement for result in operation.results]
        if statement[-1].name != "write" or any(own[x] != self._uses[x] for x in results):
            return None
        pattern: list[Any] = [statement[-1].operands[0].type]
        for operation in statement:
            if operation.blocks or operation.definition.effects:
                # The loop does these first, so they cannot wait for an index of the statement's.
                is_fixed = set(results).isdisjoint(values_in(operation.options.values()))
                if operation.name not in ("read", "write", "debug_barrier") or not is_fixed:
                    return None
                pattern.append((operation.name, operation.options))
        return pattern

    def _turn(self, statements: list[_Statement], turn: Value) -> None:
        accesses = [[x for x in each if x.definition.effects] for each in statements]
        for alike in list(zip(*accesses, strict=True))[:-1]:
            self.builder.origin = alike[0].origin
            copies = self.copy(alike[0])
            for operation in alike:
                self.copies.update(zip(operation.results, copies, strict=True))

        def stored(first: int, end: int) -> Sequence[Value]:
            if end - first == 1:
                arithmetic = [x for x in statements[first] if not x.definition.effects]
                return Rewriter.inline(
                    self, Block([], arithmetic, [*statements[first][-1].operands])
                )
            middle = (first + end) // 2
            return self.builder.branch(
                turn < middle, lambda: stored(first, middle), lambda: stored(middle, end)
            )

        value, write = stored(0, len(statements)), statements[0][-1]
        self.builder.emit("write", value, [], self.new_options(write))


def _statements(block: Block) -> Iterator[_Statement]:
    start = 0
    for end, operation in enumerate(block.operations, 1):
        if operation.name == "write" or end == len(block.operations):
            yield block.operations[start:end]
            start = end


def _count_uses(operations: Sequence[Operation]) -> collections.Counter[Value]:
    uses = collections.Counter[Value]()
    for operation in walk(operations):
        uses.update([*operation.inputs(), *(x for block in operation.blocks for x in block.yields)])
    return uses
