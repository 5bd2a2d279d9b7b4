"""Checks that a block is well formed. The tests run it after each pass."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from ninetoothed._ir.builder import counter_type, result_types
from ninetoothed._ir.nodes import Block, Operation, Value
from ninetoothed._ir.types import BOOL, Type

VARIABLE = "NINETOOTHED_VERIFY_IR"


class InvalidBlockError(Exception):
    """The frontend or a pass has a fault."""


def verify_if_asked(block: Block, outside: Iterable[Value] = ()) -> None:
    if os.environ.get(VARIABLE):
        verify(block, outside)


def verify(block: Block, outside: Iterable[Value] = ()) -> None:
    """`outside` holds the values that the block may use without defining them."""
    visible = set(outside)
    _verify_block(block, visible, set(visible))


def _verify_block(block: Block, visible: set[Value], assigned: set[Value]) -> None:
    def define(values: Sequence[Value]) -> None:
        for value in values:
            _require(value not in assigned, f"{value} is assigned twice")
            assigned.add(value)
            visible.add(value)

    def use(values: Sequence[Value]) -> None:
        for value in values:
            _require(value in visible, f"{value} is used where it is not defined")

    define(block.parameters)
    for operation in block.operations:
        use(operation.inputs())
        for inner in operation.blocks:
            _verify_block(inner, set(visible), assigned)
        _verify_types(operation)
        define(operation.results)
    use(block.yields)


def _verify_types(operation: Operation) -> None:
    name, operands, results = operation.name, operation.operands, _types(operation.results)
    lists = [_types(block.yields) for block in operation.blocks]
    if name == "if":
        _require(operands[0].shape == (), "the condition of an `if` is not a scalar")
    elif name == "for":
        counter, *carried = operation.blocks[0].parameters
        _require(counter.type == Type(counter_type(operands[:3])), "a counter has a wrong type")
        lists += _types(operands[3:]), _types(carried)
    elif name == "while":
        _require(results[0] == Type(BOOL), "the condition of a `while` is not a bool")
        lists += _types(operands), _types(operation.blocks[0].parameters)
    elif name == "call":
        _require(_types(operands[1:]) == _types(operands[0].block.parameters), "wrong arguments")
        lists.append(_types(operands[0].block.yields))
    elif operation.definition.rule is not None:
        lists.append(list(result_types(operation.definition, operands, operation.options)))
    for each in lists:
        _require(each == results, f"`{name}` has results {results}, but also {each}")


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise InvalidBlockError(complaint)
