"""Makes a GPU program's threads wait for each other, so that its accesses happen in program order.

Two accesses to one element may be made by different threads, since Triton lays out each block as
it sees fit. Between two accesses through raw pointers, barriers are the author's, as in Triton.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ninetoothed._ir import table
from ninetoothed._ir.nodes import Block, Operation, Value
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._passes import effects

if TYPE_CHECKING:
    from ninetoothed._passes.lowering import Lowering
    from ninetoothed._passes.program import Program


def place_barriers(body: Block, lowering: Lowering) -> Block:
    marked = operations_after_barriers(body, lowering.program)
    return _Barriers(lowering, marked).run(body) if marked else body


def operations_after_barriers(body: Block, program: Program) -> set[Operation]:
    scan = _Scan(program)
    scan.run(body, [], is_next_turn=False)
    return scan.marked


class _Barriers(Rewriter):
    def __init__(self, lowering: Lowering, marked: set[Operation]) -> None:
        super().__init__(lowering.builder)
        self._marked = marked

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation in self._marked:
            self.builder.emit("debug_barrier", [])
        return self.copy(operation)


class _Scan:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.marked: set[Operation] = set()

    def run(self, block: Block, pending: list[Operation], is_next_turn: bool) -> list[Operation]:
        """`pending` holds the accesses since the last barrier; so does the result."""
        for operation in block.operations:
            if operation.blocks:
                after = [
                    x for each in operation.blocks for x in self.run(each, pending, is_next_turn)
                ]
                if operation.name != "if" and not is_next_turn:
                    after += self.run(operation.blocks[0], after, is_next_turn=True)
                # A loop may not run at all.
                pending = list(dict.fromkeys((*pending, *after)))
            elif effects.transfers([operation]) or effects.through_pointers(operation):
                if any(self._conflict(earlier, operation, is_next_turn) for earlier in pending):
                    self.marked.add(operation)
                pending = [operation] if operation in self.marked else [*pending, operation]
        return pending

    def _conflict(self, earlier: Operation, later: Operation, is_next_turn: bool) -> bool:
        transfers = effects.transfers((earlier, later))
        if len(transfers) < 2:
            writes = any(table.WRITES in each.definition.effects for each in (earlier, later))
            return writes and any(x.access.parameter in self._program.pointers for x in transfers)
        first, second, dtypes = earlier.access, later.access, self._program.dtypes
        same_parameter = first.parameter == second.parameter
        # Parameters may alias. A loop that reads one and writes another, though, streams through
        # them, and a barrier in each turn would only slow it.
        may_alias = same_parameter or not is_next_turn
        if later.name == "read":
            return earlier.name == "write" and may_alias
        # All threads load a scalar, which may lie in the block: `y = x - x[0]` in place.
        if earlier.name == "read" and not first.shape and second.shape:
            return may_alias and dtypes[first.parameter] == dtypes[second.parameter]
        # A block is stored by the threads that load it.
        is_same_block = first == second and earlier.indices == later.indices and bool(second.shape)
        return same_parameter and not is_same_block
