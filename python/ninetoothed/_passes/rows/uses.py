"""Who makes each value of a body and who uses it, for recognising a loop's idioms."""

from __future__ import annotations

import collections
from typing import Any

from ninetoothed._ir.nodes import Block, Operation, Value, producers_in, walk


class Uses:
    def __init__(self, body: Block) -> None:
        self.producers = producers_in(body)
        self.users: dict[Value, list[Operation]] = collections.defaultdict(list)
        """A loop or a branch uses what its blocks yield."""
        for operation in walk(body.operations):
            for value in (*operation.inputs(), *(x for y in operation.blocks for x in y.yields)):
                self.users[value].append(operation)

    def made_only_for(self, value: Any, user: Operation, *names: str) -> Operation | None:
        """The operation that gives the value, if it has one of these names and no other user."""
        source = self.producers.get(value) if isinstance(value, Value) else None
        return source if source and source.name in names and self.users[value] == [user] else None
