"""Proves that a body is indifferent to the order of a row's lanes, or else refuses it."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from ninetoothed._ir import table
from ninetoothed._ir.nodes import Access, Block, Operation, Value, walk
from ninetoothed._ir.types import FLOAT32, FLOAT64, INT32, INT64
from ninetoothed._passes import effects
from ninetoothed._passes.assumptions import InapplicableError
from ninetoothed._passes.comparisons import known_size
from ninetoothed._passes.rows.merging import COMBINATIONS, with_one_turn
from ninetoothed._passes.rows.softmax import find_rescaled_sum, spell_out_softmax
from ninetoothed._passes.rows.uses import Uses
from ninetoothed._symbolic.expression import Expression

# In these a lane's own sum is as exact as the sum over the lanes.
_WIDE_TYPES = (FLOAT32, FLOAT64, INT32, INT64)


class Analysis:
    """Follows the body as if each loop had one turn. Raises `InapplicableError`.

    Each value must be a single element or a row: a block with all its lanes along one axis.
    """

    def __init__(self, body: Block, written: Collection[int]) -> None:
        self.accesses: dict[Access, None] = {}
        """Those of rows."""
        self.positions: list[Operation] = []
        """The queries of each lane's index in the row, which may only be used to make a mask."""
        self.limits: list[Expression] = []
        """What positions are compared with."""
        self.turns: list[Expression] = []
        """Of each loop."""
        self.merges_turns = True
        """Whether one turn over the whole row does what the loops do, however many they have."""
        body = spell_out_softmax(body)
        operations = list(walk(body.operations))
        shapes = (each.access.shape for each in effects.transfers(operations))
        self.lanes = max(map(math.prod, shapes), default=1)
        _require(self.lanes > 1 and any(map(reduces_a_row, operations)))

        self._written = written
        self._uses = Uses(body)
        self._producers, self._users = self._uses.producers, self._uses.users
        self._positions: set[Value] = set()
        self._accumulated: set[Value] = set()
        """The results of loops that hold a partial result in each lane, and are only reduced."""
        self._folded: set[Operation] = set()
        """The reductions of one turn's block, whose results a loop only accumulates."""
        self._run(body, None)
        self.merged = with_one_turn(body)
        self.is_plain = all(map(_suits_several_rows, walk(self.merged.operations)))
        """Whether the body could work on several rows at once, or on a part of one."""

    def _run(self, block: Block, counter: Value | None) -> None:
        for operation in block.operations:
            for result in operation.results:
                _require(result.is_single or self._is_row(result.shape))
            inputs = operation.inputs()
            if not self._positions.isdisjoint(inputs):
                self._use_of_position(operation)
            elif operation.name in ("read", "write", "offsets"):
                self._access(operation, counter)
            elif counter is not None and counter in inputs:
                raise InapplicableError
            elif operation.name == "for":
                _require(counter is None)
                self._loop(operation)
            elif operation.name == "if":
                for side in operation.blocks:
                    self._run(side, counter)
            elif reduces_a_row(operation):
                is_whole = operation.results[0].is_single and len(operation.operands) == 1
                _require(is_whole and operation.options.keys() <= {"axis", "keep_dims"})
                is_last = inputs[0] in self._accumulated and counter is None
                self.merges_turns &= is_last or operation in self._folded
            else:
                _require(operation.definition.effects <= {table.SEES_GRID} and not operation.blocks)
                keeps_lanes = operation.definition.lanes in (table.EACH, table.FILLS)
                is_single = all(value.is_single for value in (*inputs, *operation.results))
                _require(keeps_lanes or is_single or operation.name == "expand_dims")
        _require(self._positions.isdisjoint(block.yields) and counter not in block.yields)

    def _is_row(self, shape: tuple[int, ...]) -> bool:
        return self.lanes in shape and math.prod(shape) == self.lanes

    def _use_of_position(self, operation: Operation) -> None:
        """The lanes of padding differ in their positions, so all must give the same answer."""
        if operation.name == "expand_dims":
            return self._positions.add(operation.result)
        _require(operation.name in ("less", "greater_equal"))
        self.limits.append(self._size(operation.operands[1]))

    def _access(self, operation: Operation, counter: Value | None) -> None:
        access = operation.access
        _require(counter not in operation.operands)
        if math.prod(access.block_shape) == 1:
            _require(counter not in operation.indices and operation.name != "offsets")
            self.merges_turns &= counter is None or access.parameter not in self._written
            return
        _require(self._is_row(access.shape) and "mask" not in operation.options)
        _require(
            all(x is counter for x in operation.indices) and all(x.below for x in access.indices)
        )
        self.merges_turns &= len(access.indices) == 1
        self.accesses[access] = None
        if operation.name == "offsets":
            _require(not operation.result.is_single)
            self.positions.append(operation)
            self._positions.add(operation.result)

    def _loop(self, loop: Operation) -> None:
        (start, stop, step, *firsts), (block,) = loop.operands, loop.blocks
        _require((start, step) == (0, 1) and not loop.options)
        self.turns.append(self._size(stop))
        counter, *carried = block.parameters
        rescaled = find_rescaled_sum(loop, self._uses)
        for values in zip(firsts, carried, block.yields, loop.results, strict=True):
            if rescaled and values[1] in rescaled.carried:
                self._folded.update(rescaled.reductions)
            elif self._only_accumulates(loop, *values):
                self._accumulated.add(values[-1])
            elif reduction := self._reduction_accumulated(loop, *values[1:3]):
                self._folded.add(reduction)
            else:
                self.merges_turns = False
        self._run(block, counter)

    def _only_accumulates(
        self, loop: Operation, first: Value, old: Value, new: Value, result: Value
    ) -> bool:
        """Whether the loop does `total += x` or `largest = maximum(largest, x)`."""
        start, update = self._producers.get(first), self._producers.get(new)
        if start is None or update is None or start.name != "full" or update.options:
            return False
        is_alone = self._users[old] == [update] and self._users[new] == [loop]
        if not is_alone or any(x.is_single for x in update.inputs()) or len(update.inputs()) != 2:
            return False
        if update.name == "add" and (start.operands[1] != 0 or new.dtype not in _WIDE_TYPES):
            return False
        return all(COMBINATIONS.get(user.name) == update.name for user in self._users[result])

    def _reduction_accumulated(self, loop: Operation, old: Value, new: Value) -> Operation | None:
        """The reduction, if the loop does `total += sum(x)` or `top = maximum(top, max(x))`."""
        update = self._producers.get(new)
        if update is None or update.options or not new.is_single:
            return None
        if self._users[old] != [update] or self._users[new] != [loop]:
            return None
        for term in update.inputs():
            reduction = self._producers.get(term)
            if reduction in loop.blocks[0].operations and reduces_a_row(reduction):
                is_exact = reduction.name != "sum" or term.dtype in _WIDE_TYPES
                is_alike = COMBINATIONS[reduction.name] == update.name and term.dtype == new.dtype
                if is_exact and is_alike and self._users[term] == [update]:
                    return reduction
        return None

    def _size(self, operand: Any) -> Expression:
        if (size := known_size(operand, self._producers)) is None:
            raise InapplicableError
        return size


def reduces_a_row(operation: Operation) -> bool:
    return operation.name in COMBINATIONS and not all(x.is_single for x in operation.inputs())


def keeps_its_element(operation: Operation) -> bool:
    """Whether, given a single element, it gives that element in some shape."""
    changes_shape = operation.definition.lanes is table.MOVES or operation.name == "broadcast_to"
    reduces = operation.name in COMBINATIONS and len(operation.results) == 1
    return changes_shape or reduces


def _suits_several_rows(operation: Operation) -> bool:
    if operation.blocks or table.SEES_GRID in operation.definition.effects:
        return False
    is_known = operation.name in ("read", "write", "offsets", "size", "stride")
    keeps_lanes = operation.definition.lanes in (table.EACH, table.FILLS)
    return is_known or keeps_lanes or keeps_its_element(operation)


def _require(condition: bool) -> None:
    if not condition:
        raise InapplicableError
