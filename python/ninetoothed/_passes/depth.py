"""Shares the depth of a matrix product among programs, for calls that have too few tiles.

That takes two launches. In the first, each program runs a *part* of the turns of the product's
loop, and stores its sums in scratch memory. In the second, each tile's program adds up the parts
in order, and does all else that the body does. So the result is the same from run to run.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ninetoothed._ir import table
from ninetoothed._ir.nodes import Access, Block, Operation, Value, producers_in, walk
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._ir.types import FLOAT32, INT32, Pointer
from ninetoothed._launch.launch import Address, size_of
from ninetoothed._passes.addressing import PROGRAM_ID
from ninetoothed._passes.comparisons import known_size
from ninetoothed._passes.dead_code import remove_dead_code
from ninetoothed._passes.flipping import flipped_turn
from ninetoothed._passes.variables import is_uniform, lanes_of
from ninetoothed._symbolic.expression import Expression, less

if TYPE_CHECKING:
    from ninetoothed._passes.lowering import Lowering
    from ninetoothed._passes.program import Program

MOST_PARTS = 8
# The second launch waits once for so many elements, from as many parts as that takes.
_ELEMENTS_IN_FLIGHT = 16384


def product_loops(body: Block) -> dict[Operation, Expression]:
    """The loops that multiply tiles, with their numbers of turns. None unless all can be split."""
    producers = producers_in(body)
    loops: dict[Operation, Expression] = {}
    late: set[Value] = set()
    has_written = False
    for operation in body.operations:
        inner = list(walk([operation]))
        effects = {effect for each in inner for effect in each.definition.effects}
        if effects & {table.SEES_GRID, table.VISIBLE} or any(x.name == "data_ptr" for x in inner):
            return {}
        has_written |= table.WRITES in effects
        if operation.name == "for" and any(each.name == "dot" for each in inner):
            start, turns, step = (known_size(x, producers) for x in operation.operands[:3])
            if has_written or turns is None or start != 0 or step != 1 or not is_uniform(turns):
                return {}
            if not _only_adds(operation) or late & _used_by(operation.blocks[0]):
                return {}
            loops[operation] = turns
        if operation in loops or late & _used_by(Block([], [operation])):
            late.update(operation.results)
    return loops


def elements_of_sums(body: Block) -> int:
    """How many a program stores for one part."""
    return sum(math.prod(x.shape) for loop in product_loops(body) for x in loop.results)


def _used_by(block: Block) -> set[Value]:
    operations = list(walk(block.operations))
    yields = (x for each in operations for inner in each.blocks for x in inner.yields)
    return {*block.yields, *yields, *(x for each in operations for x in each.inputs())}


def _only_adds(loop: Operation) -> bool:
    """Whether each turn adds something to each carried value, and does nothing else with it."""
    (block,) = loop.blocks
    users = collections.defaultdict(list)
    for operation in walk(block.operations):
        for value in (*operation.inputs(), *(x for each in operation.blocks for x in each.yields)):
            users[value].append(operation)
    for total, last in zip(block.parameters[1:], block.yields, strict=True):
        if total.dtype != FLOAT32:
            return False
        while users[total]:
            user, *others = users[total]
            is_accumulator = user.name == "dot" and total is _accumulator(user)
            if others or total in block.yields or not (user.name == "add" or is_accumulator):
                return False
            total = user.result
        if total is not last:
            return False
    return bool(block.yields)


def _accumulator(dot: Operation) -> Value | None:
    return dot.operands[2] if len(dot.operands) > 2 else dot.options.get("acc")


def split_depth(body: Block, lowering: Lowering) -> Block:
    """The body of one of the two launches. The scratch array follows the kernel's parameters.

    Its shape is (parts, programs, `elements_of_sums`), with no gaps.
    """
    launch = _Parts if lowering.assumptions.depth == "parts" else _Total
    return remove_dead_code(launch(body, lowering).write())


def count_of_parts(program: Program) -> Expression:
    return size_of(len(program.layouts), 0)


class _Launch(Rewriter):
    def __init__(self, body: Block, lowering: Lowering) -> None:
        super().__init__(lowering.builder)
        self.body, self.loops, self.indices = body, product_loops(body), lowering.indices
        self.lowering, self.elements = lowering, elements_of_sums(body)
        own = PROGRAM_ID * self.elements, self.elements
        self._start, self._tile = lowering.assumptions.sums_at or own
        self.parts = count_of_parts(lowering.program)
        self.sums: dict[Operation, Sequence[Value]] = {}
        """For each loop, once they are known: what all its turns add up to."""
        scratch = len(lowering.program.layouts)
        self._programs, self._taken = size_of(scratch, 1), 0
        self._pointer = lowering.pass_directly(Address(scratch), "parts", Pointer(FLOAT32))
        lowering.align_address(scratch)
        fits = less(self.parts * self._programs * self._tile, 2**31)
        lowering.addressing.require(fits, "the offsets of the parts fit in 32 bits")

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation not in self.loops:
            return self.copy(operation)
        starts, producers = operation.operands[3:], producers_in(self.body)
        return [
            total if _is_zero(producers.get(start)) else self.new(start) + total
            for start, total in zip(starts, self.sums[operation], strict=True)
        ]

    def next_place(self, total: Value) -> tuple[Value, Value | None]:
        """The addresses of a sum in the first part, and which of its rows are needed."""
        builder, shape = self.builder, total.shape
        address = self._pointer + (self.indices.value(self._start) + self._taken)
        for axis, side in enumerate(shape):
            lanes = builder.along(builder.call("arange", 0, side), axis, len(shape))
            address += lanes * math.prod(shape[axis + 1 :])
        self._taken += math.prod(shape)
        access = _only_store(self.body, total)
        conditions = self.lowering.addressing.place(access).conditions if access else ()
        # A mask along the last axis would keep Triton from using wide accesses.
        of_rows = (x for x in conditions if [lane.axis for lane in lanes_of(x)] == [0])
        return address, self.indices.conjunction(of_rows)

    def offset_of(self, part: Value) -> Value:
        return part * self.indices.value(self._programs) * self._tile


class _Parts(_Launch):
    """With one part it does all the work, so that calls that are not split need no other code."""

    def write(self) -> Block:
        with self.builder.inside() as block:
            self._part = self.builder.call("program_id", 1)
            self.inline(_only_loops(self.body))
            is_split = self.indices.typed(self.parts, INT32) > 1
            self.builder.branch(is_split, self._store, lambda: self.inline(self.body))
        return block

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation not in self.loops or operation in self.sums:
            return super().rewrite(operation)
        builder, turns, (block,) = self.builder, self.loops[operation], operation.blocks
        share = self.indices.typed((turns + self.parts - 1) // self.parts, INT32)
        first = self._part * share
        bounds = first, builder.call("minimum", first + share, self.indices.value(turns)), 1
        is_flipped = self.lowering.assumptions.flipped
        shapes = [x.shape[::-1] if is_flipped else x.shape for x in operation.results]
        zeros = [builder.constant(0, FLOAT32, each) for each in shapes]
        turn = flipped_turn(block, self) if is_flipped else self.run(block)
        types = [each.type for each in zeros]
        totals = builder.emit("for", [*bounds, *zeros], types, operation.options, [turn])
        self.sums[operation] = [builder.call("trans", x) if is_flipped else x for x in totals]
        return self.sums[operation]

    def _store(self) -> None:
        for loop, totals in self.sums.items():
            for old, total in zip(loop.results, totals, strict=True):
                address, mask = self.next_place(old)
                self.builder.store(address + self.offset_of(self._part), total, mask)


class _Total(_Launch):
    def write(self) -> Block:
        with self.builder.inside() as block:
            self.sums = {loop: self._add_parts(loop.results) for loop in self.loops}
            self.inline(self.body)
        return block

    def _add_parts(self, results: Sequence[Value]) -> Sequence[Value]:
        builder, parts = self.builder, self.indices.value(self.parts)
        places = [self.next_place(each) for each in results]
        at_once = min(max(_ELEMENTS_IN_FLIGHT // self.elements, 1), MOST_PARTS)

        def turn(first: Value, *totals: Value) -> Sequence[Value]:
            sums = list(totals)
            for part in (first + step for step in range(at_once)):
                for position, (address, rows) in enumerate(places):
                    mask = part < parts if rows is None else rows & (part < parts)
                    sums[position] += builder.load(
                        address + self.offset_of(part), mask=mask, other=0
                    )
            return sums

        zeros = [builder.constant(0, FLOAT32, each.shape) for each in results]
        return builder.loop((0, parts, at_once), zeros, turn)


def _is_zero(producer: Operation | None) -> bool:
    return producer is not None and producer.name == "full" and producer.operands[1] == 0


def _only_loops(body: Block) -> Block:
    """The product's loops, and what their turns need."""
    loops = product_loops(body)
    needed: set[Value] = set()
    kept = []
    for operation in reversed(body.operations):
        if operation in loops:
            needed |= _used_by(operation.blocks[0])
        elif needed.intersection(operation.results):
            needed |= _used_by(Block([], [operation]))
        else:
            continue
        kept.append(operation)
    return Block([], kept[::-1])


def _only_store(body: Block, total: Value) -> Access | None:
    """Where a sum goes, if each of its lanes matters only to the same lane of one store."""
    reached, accesses = {total}, set()
    for operation in walk(body.operations):
        if reached.isdisjoint(_used_by(Block([], [operation]))):
            continue
        if operation.name == "write" and not operation.indices:
            accesses.add(operation.access)
        elif operation.definition.lanes is not table.EACH or operation.name in ("for", "while"):
            return None
        reached.update(operation.results)
    match list(accesses):
        case [access] if access.shape == total.shape and len(total.shape) == 2:
            return access
    return None
