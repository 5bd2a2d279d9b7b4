"""Finds where a GPU program's threads must meet for its accesses to happen in program order.

Two accesses to one element may be made by different threads, since Triton lays out each block as
it sees fit.
"""

from __future__ import annotations

from collections.abc import Sequence

from ninetoothed._frontend.body import Load, Statement, Store, Suite

_Transfer = Load | Store


def statements_after_barriers(statements: Sequence[Statement]) -> set[int]:
    """The `id` of each statement that a barrier must come before."""
    marked: set[int] = set()
    _scan(statements, [], marked, is_next_turn=False)
    return marked


def _scan(
    statements: Sequence[Statement], pending: list[_Transfer], marked: set[int], is_next_turn: bool
) -> list[_Transfer]:
    """`pending` holds the accesses since the last barrier; so does the result."""
    for statement in statements:
        if isinstance(statement, Suite):
            inner = _scan(statement.statements, pending, marked, is_next_turn)
            if statement.is_loop and not is_next_turn:
                inner = inner + _scan(statement.statements, inner, marked, is_next_turn=True)
            # The suite may not run at all.
            pending = list({id(x): x for x in (*pending, *inner)}.values())
        elif isinstance(statement, Load | Store):
            if any(_conflict(earlier, statement, is_next_turn) for earlier in pending):
                marked.add(id(statement))
            pending = [statement] if id(statement) in marked else [*pending, statement]
    return pending


def _conflict(earlier: _Transfer, later: _Transfer, is_next_turn: bool) -> bool:
    same_parameter = earlier.access.parameter == later.access.parameter
    if isinstance(later, Load):
        # Parameters may alias. A loop that reads one and writes another, though, streams through
        # them, and a barrier in each turn would only slow it.
        return isinstance(earlier, Store) and (same_parameter or not is_next_turn)
    # A block is stored by the threads that load it; a scalar is loaded by all.
    same_threads = earlier.access == later.access and bool(later.access.shape)
    return same_parameter and not same_threads
