"""Fetches the next program's memory while this one computes.

A program reads, computes and writes in separate loops, and so would leave the memory idle most of
the time. Each long, contiguous access gets a stream, which learns how far it moves from one
program to the next. The busiest loop then prefetches for all the streams.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ninetoothed._backends.cpu.ir import ELEMENTWISE, SIZES, Block, Builder, Operation, constant

_SHORTEST_EXTENT = 256
_MOST_STREAMS = 8


@dataclass(frozen=True)
class _Loop:
    scope: Block
    vectors: Operation

    @property
    def body(self) -> Block:
        return self.vectors.regions[0]

    @property
    def work(self) -> int:
        names = (operation.name for operation in self.body.walk())
        return sum(ELEMENTWISE[name].cost if name in ELEMENTWISE else 1 for name in names)


def add_prefetches(kernel: Block) -> int:
    """In place. Returns the number of streams."""
    count = 0
    repeated = [kernel, *(e.regions[-1] for e in kernel.walk() if e.name in ("for", "while"))]
    for block in repeated:
        loops = list(_long_loops(block, 0))
        tracked = set()
        for loop in loops:
            for access in list(loop.body.walk()):
                number = access.attributes.get("access")
                if number is not None and number not in tracked and count < _MOST_STREAMS:
                    tracked.add(number)
                    _add_stream(count, access, loop, max(loops, key=lambda each: each.work))
                    count += 1
    return count


def _long_loops(block: Block, extent: int) -> Iterator[_Loop]:
    """The vector loops that run once for each time that the block does, or once for each run."""
    for operation in block.operations:
        if operation.name == "vectors":
            if (operation.operands[0].literal or extent) >= _SHORTEST_EXTENT:
                yield _Loop(block, operation)
        elif operation.name not in ("for", "while"):
            inner = operation.operands[0].literal or 0 if operation.name == "runs" else extent
            for region in operation.regions:
                yield from _long_loops(region, inner)


def _add_stream(number: int, access: Operation, loop: _Loop, host: _Loop) -> None:
    first = access.operands[0].operands_if("add")
    if not first:
        return
    builder = Builder()
    builder.call(f"streams[{number}].track", "kernel", first[:1])
    loop.scope.operations.insert(0, builder.block.operations.pop())

    element = (access.results[0] if access.results else access.operands[1]).element
    operands = [host.body.arguments[0], constant(SIZES[element])]
    builder.call(f"streams[{number}].prefetch", "kernel", operands)
    host.body.operations.insert(-1, builder.block.operations.pop())
