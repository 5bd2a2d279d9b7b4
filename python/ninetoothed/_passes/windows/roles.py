"""Proves that a body gives the same results when a flattened axis is walked in another order.

It follows that axis through the body, by giving each axis of each value a role. The axis may pass
through work on single lanes, and beside a reduction or a product along another axis. It may end
only in a store that is reordered too, or in a product that a loop adds up over all its blocks.
"""

from __future__ import annotations

import collections
import enum
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ninetoothed._ir import table
from ninetoothed._ir.nodes import Block, Index, Lanes, Operation, Value, producers_in, walk
from ninetoothed._layout.axes import Axis
from ninetoothed._passes.assumptions import InapplicableError
from ninetoothed._passes.comparisons import known_size
from ninetoothed._symbolic.expression import Expression

if TYPE_CHECKING:
    from ninetoothed._passes.program import Program


@dataclass(frozen=True)
class Cut:
    """The two axes that a parameter's flattened axis is cut into."""

    blocks: Axis
    lanes: Axis


class _Role(enum.Flag):
    LEVEL = 0
    """The value is the same all along the axis."""
    REORDERED = enum.auto()
    FIXED = enum.auto()
    """It varies, in an order that does not change."""


_Roles = tuple[_Role, ...]


def check_roles(program: Program, cuts: Mapping[int, Cut], is_summed: bool) -> list[Expression]:
    """Raises `InapplicableError`. Returns the turns of each loop that must cover all the blocks."""
    checker = _Checker(program, cuts, is_summed)
    # A loop may carry a role back to an earlier operation.
    before = None
    while before != checker.roles:
        before = dict(checker.roles)
        checker.run(program.body)
    return list(checker.turns.values())


class _Checker:
    def __init__(self, program: Program, cuts: Mapping[int, Cut], is_summed: bool) -> None:
        self.roles: dict[Value, _Roles] = {}
        self.turns: dict[Operation, Expression] = {}
        self._program, self._cuts, self._is_summed = program, cuts, is_summed
        self._producers = producers_in(program.body)
        self._loops = {x.blocks[0].parameters[0]: x for x in program.loops if x.name == "for"}
        self._users: dict[Value, list[Operation]] = collections.defaultdict(list)
        for operation in program.operations:
            for value in (*operation.inputs(), *(x for y in operation.blocks for x in y.yields)):
                self._users[value].append(operation)

    def run(self, block: Block) -> None:
        for operation in block.operations:
            if not operation.blocks:
                roles = self._result(operation)
                self.roles.update(dict.fromkeys(operation.results, roles) if roles else {})
                continue
            for tie in operation.ties():
                joined = _join(self.roles.get(each, ()) for each in (tie.result, *tie.sources))
                self.roles.update(dict.fromkeys(filter(None, (tie.result, tie.parameter)), joined))
            for inner in operation.blocks:
                self.run(inner)

    def _of(self, value: Value) -> _Roles:
        return _join([(_Role.LEVEL,) * len(value.shape), self.roles.get(value, ())])

    def _result(self, operation: Operation) -> _Roles:
        inputs = [self._of(each) for each in operation.inputs()]
        if "access" in operation.options:
            return _join([self._access(operation), *inputs])
        if operation.definition.lanes in (table.EACH, table.FILLS):
            return _join(inputs)
        if operation.name == "dot":
            return self._product(operation, *inputs)
        if operation.name == "trans" and len(inputs[0]) == 2 and len(operation.operands) == 1:
            return inputs[0][::-1]
        if operation.name == "expand_dims":
            sizes = zip(operation.inputs()[0].shape, inputs[0], strict=True)
            kept = iter([role for size, role in sizes if size > 1])
            return tuple(next(kept) if x > 1 else _Role.LEVEL for x in operation.result.shape)
        if operation.name in ("sum", "max", "min", "argmax", "argmin"):
            axis = operation.options.get("axis", (*operation.operands, None)[1])
            if isinstance(axis, int) and inputs[0][axis] != _Role.REORDERED:
                roles = list(inputs[0])
                roles[axis] = _Role.LEVEL
                if len(operation.results[0].shape) < len(roles):
                    del roles[axis]
                return tuple(roles)
        _require(not any(_Role.REORDERED in each for each in inputs))
        for result in operation.results:
            self.roles[result] = _fixed(result.shape)
        return ()

    def _access(self, operation: Operation) -> _Roles:
        access = operation.access
        if access.parameter not in self._cuts:
            _require(not any(_Role.REORDERED in self._of(x) for x in operation.inputs()))
            return _fixed(operation.result.shape if operation.results else access.block_shape)
        _require(operation.name in ("read", "inside", "write") and not access.in_source)
        _require(not any(index.shape for index in access.indices))
        cut, layout = self._cuts[access.parameter], self._program.layouts[access.parameter]
        subscripts = dict(zip(layout.inner_axes, access.subscripts, strict=True))
        if self._is_summed:
            index = subscripts[cut.blocks]
            if not isinstance(index, Index) or operation.name == "write":
                raise InapplicableError
            self._check_loop(operation.indices[index.number], operation)
        lanes = subscripts[cut.lanes]
        if not isinstance(lanes, Lanes):
            raise InapplicableError
        roles = list(_fixed(access.shape))
        roles[lanes.axis] = _Role.REORDERED
        return tuple(roles)

    def _product(self, product: Operation, left: _Roles, right: _Roles, *rest: _Roles) -> _Roles:
        _require(len(left) == 2 and len(product.operands) >= 2)
        is_over_it = _Role.REORDERED in (left[1], right[0])
        if self._is_summed and _Role.REORDERED in (*left, *right):
            _require(is_over_it and _Role.REORDERED not in (left[0], right[1]))
            _join([left[1:], right[:1]])
        else:
            _require(not is_over_it)
        return _join([(left[0], right[1]), *rest])

    def _check_loop(self, counter: Value, read: Operation) -> None:
        """The loop may only add up products of the blocks that its counter picks."""
        _require(counter in self._loops and read.indices.count(counter) == 1)
        loop = self._loops[counter]
        if loop in self.turns:
            return
        (start, stop, step, *_), (body,) = loop.operands, loop.blocks
        turns = known_size(stop, self._producers)
        if turns is None or (start, step) != (0, 1):
            raise InapplicableError
        self.turns[loop] = turns
        for user in self._users[counter]:
            _require("access" in user.options and user.access.parameter in self._cuts)
            _require(counter not in user.operands)
        products = []
        for operation in walk(body.operations):
            _require(not operation.blocks and table.WRITES not in operation.definition.effects)
            products += [operation] if operation.name == "dot" else []
        for old, new in zip(body.parameters[1:], body.yields, strict=True):
            products.remove(self._added_product(loop, old, new, products))
        _require(not products)

    def _added_product(
        self, loop: Operation, old: Value, new: Value, products: list[Operation]
    ) -> Operation:
        """The product in `total += dot(a, b)`, or in `total = dot(a, b, total)`."""
        update = self._producers.get(new)
        if update is None or self._users[old] != [update] or self._users[new] != [loop]:
            raise InapplicableError
        if update in products:
            _require(old not in update.operands[:2])
            return update
        _require(update.name == "add")
        part = next(each for each in update.operands if each is not old)
        product = self._producers.get(part)
        if product is None or product not in products or self._users[part] != [update]:
            raise InapplicableError
        return product


def _fixed(shape: tuple[int, ...]) -> _Roles:
    return tuple(_Role.FIXED if size > 1 else _Role.LEVEL for size in shape)


def _join(every: Iterable[_Roles]) -> _Roles:
    """The roles of a value that these are broadcast into."""
    columns = itertools.zip_longest(*(reversed(each) for each in every), fillvalue=_Role.LEVEL)
    roles = []
    for column in columns:
        varying = set(column) - {_Role.LEVEL}
        _require(len(varying) <= 1)
        roles.append(varying.pop() if varying else _Role.LEVEL)
    _require(roles.count(_Role.REORDERED) <= 1)
    return tuple(reversed(roles))


def _require(condition: bool) -> None:
    if not condition:
        raise InapplicableError
