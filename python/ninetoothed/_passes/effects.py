"""The analysis of effects: what a body reads and writes, and in what order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ninetoothed._ir import table
from ninetoothed._ir.nodes import Operation, Value, walk
from ninetoothed._ir.types import Foreign, Pointer


def transfers(operations: Iterable[Operation]) -> list[Operation]:
    """The reads and writes of parameters among these."""
    return [each for each in operations if each.name in ("read", "write")]


def loops(operations: Iterable[Operation]) -> list[Operation]:
    return [each for each in operations if each.name in ("for", "while")]


def parameters_in(operations: Iterable[Operation], name: str) -> set[int]:
    """Those that these operations "read", or that they "write"."""
    return {each.access.parameter for each in operations if each.name == name}


def through_pointers(operation: Operation) -> frozenset[table.Effect]:
    """Whether it reads or writes memory by an address that the body made itself."""
    effects = operation.definition.effects & {table.READS, table.WRITES}
    if effects and any(map(_is_address, operation.inputs())):
        return effects
    return frozenset()


def written_through_pointers(operations: Sequence[Operation]) -> set[int]:
    """The parameters that the body may write by their `data_ptr`."""
    owners = {x.result: {x.operands[0]} for x in operations if x.name == "data_ptr"}
    everyone = set[int]().union(*owners.values())

    def owners_of(values: Iterable[Value]) -> set[int]:
        return set[int]().union(*(owners.get(value, ()) for value in values))

    count = -1
    # A loop may carry a pointer back to an earlier operation.
    while everyone and count < (count := sum(map(len, owners.values()))):
        for operation in operations:
            flows: list[Any] = [(operation.inputs(), operation.results)]
            if operation.blocks:
                flows = [(tie.sources, (tie.result, tie.parameter)) for tie in operation.ties()]
            for sources, targets in flows:
                # An address that was made from an integer may point anywhere.
                is_made = operation.name == "cast" and not any(map(_is_address, sources))
                for target in (each for each in targets if each and _is_address(each)):
                    owners[target] = everyone if is_made else owners_of((target, *sources))
    writers = (each for each in operations if table.WRITES in through_pointers(each))
    return owners_of(value for writer in writers for value in writer.inputs())


def _is_address(value: Value) -> bool:
    return isinstance(value.dtype, Pointer | Foreign)


def reads_after_writes(operations: Iterable[Operation]) -> set[tuple[int, int]]:
    """Each parameter that is written, paired with each that may be read afterwards."""
    written: set[int] = set()
    pairs = set()
    for operation in walk(operations):
        # In a loop, a read also follows the writes that come after it in the text.
        written |= parameters_in(
            walk(loops([operation])) if operation.blocks else [operation], "write"
        )
        if operation.name == "read":
            pairs |= {(output, operation.access.parameter) for output in written}
    return pairs
