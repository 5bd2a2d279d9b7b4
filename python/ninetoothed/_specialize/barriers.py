"""Finds where a GPU program's threads must meet for its accesses to happen in program order.

Two accesses to one element may be made by different threads, since Triton lays out each block as
it sees fit.
"""

from __future__ import annotations

from collections.abc import Sequence

from ninetoothed._dtypes import DataType
from ninetoothed._frontend.body import Load, Statement, Store, Suite

_Transfer = Load | Store


def statements_after_barriers(
    statements: Sequence[Statement], dtypes: Sequence[DataType | None]
) -> set[int]:
    """The `id` of each statement that a barrier must come before."""
    scan = _Scan(dtypes)
    scan.run(statements, [], is_next_turn=False)
    return scan.marked


class _Scan:
    def __init__(self, dtypes: Sequence[DataType | None]) -> None:
        self._dtypes = dtypes
        self.marked: set[int] = set()

    def run(
        self, statements: Sequence[Statement], pending: list[_Transfer], is_next_turn: bool
    ) -> list[_Transfer]:
        """`pending` holds the accesses since the last barrier; so does the result."""
        for statement in statements:
            if isinstance(statement, Suite):
                inner = self.run(statement.statements, pending, is_next_turn)
                if statement.is_loop and not is_next_turn:
                    inner = inner + self.run(statement.statements, inner, is_next_turn=True)
                # The suite may not run at all.
                pending = list({id(x): x for x in (*pending, *inner)}.values())
            elif isinstance(statement, Load | Store):
                if any(self._conflict(earlier, statement, is_next_turn) for earlier in pending):
                    self.marked.add(id(statement))
                pending = [statement] if id(statement) in self.marked else [*pending, statement]
        return pending

    def _conflict(self, earlier: _Transfer, later: _Transfer, is_next_turn: bool) -> bool:
        first, second = earlier.access, later.access
        same_parameter = first.parameter == second.parameter
        # Parameters may alias. A loop that reads one and writes another, though, streams through
        # them, and a barrier in each turn would only slow it.
        may_alias = same_parameter or not is_next_turn
        if isinstance(later, Load):
            return isinstance(earlier, Store) and may_alias
        # All threads load a scalar, which may lie in the block: `y = x - x[0]` in place.
        if isinstance(earlier, Load) and not first.shape and second.shape:
            return may_alias and self._dtypes[first.parameter] == self._dtypes[second.parameter]
        # A block is stored by the threads that load it.
        return same_parameter and not (first == second and bool(second.shape))
