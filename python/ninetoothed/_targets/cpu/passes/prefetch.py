"""Fetches the memory of the next program, or of a loop's next step, while this one computes.

A kernel reads, computes and writes in separate loops, and so would leave the memory idle most of
the time. Each contiguous access gets a stream, which learns how far it moves each time. The busiest
loop prefetches for the long rows, and a product of matrices for the tiles that it is fed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ninetoothed._targets.cpu.ir import (
    ELEMENTWISE,
    SIZES,
    Block,
    Builder,
    Operation,
    Type,
    Value,
    constant,
)

_SHORTEST_ROW = 256
_MOST_STREAMS = 8
_REPEATING = ("for", "while")


@dataclass(frozen=True)
class _Loop:
    scope: Block
    vectors: Operation

    @property
    def extent(self) -> int:
        return int(self.vectors.attributes["extent"])

    @property
    def body(self) -> Block:
        return self.vectors.regions[0]

    @property
    def work(self) -> int:
        names = (operation.name for operation in self.body.walk())
        return sum(ELEMENTWISE[name].cost if name in ELEMENTWISE else 1 for name in names)


def add_prefetches(kernel: Block) -> int:
    """In place. Returns the number of streams."""
    streams = _Streams()
    endings = _track_endings(kernel, streams)
    repeated = [kernel, *(e.regions[-1] for e in kernel.walk() if e.name in _REPEATING)]
    # Every product needs a stream, even in a branch or in the test of a loop.
    others = (x for each in kernel.walk() for x in each.regions if any(map(_is_dot, x.walk())))
    for block in dict.fromkeys([*repeated, *others]):
        loops: list[_Loop] = []
        for operation in block.operations:
            if _is_dot(operation):
                operation.operands.append(streams.new(-1 - len(streams.tracked)))
                operation.operands += [stream for stream, _ in streams.track(loops, "track_row")]
                operation.operands += endings
                loops, endings = [], []
            elif not any(map(_is_dot, operation.walk())):
                loops += (loop for region in operation.regions for loop in _loops(region, ()))
        rows = [loop for loop in _loops(block, _REPEATING) if loop.extent >= _SHORTEST_ROW]
        busiest = max(range(len(rows)), key=lambda position: rows[position].work, default=0)
        for position, loop in enumerate(rows):
            for stream, size in streams.track([loop], "track", skips_shared=block is kernel):
                _prefetch_during(rows[busiest], stream, size, is_next_row=position <= busiest)
    for operation in kernel.walk():
        if operation.name == "for":
            _prefetch_beside(_loops(operation.regions[0], _REPEATING), streams.tracked)
    kernel.operations[:0] = streams.builder.block.operations
    return len(streams.tracked)


def _prefetch_during(loop: _Loop, stream: Value, size: int, *, is_next_row: bool) -> None:
    """The stream is read before the loop, or the compiler would read it again after each store."""
    builder, operations = Builder(), loop.scope.operations
    length = loop.vectors.operands[0] if is_next_row else constant(0)
    ahead = builder.call("next_of", "prefetch", [stream, length, constant(size)], Type("i64"))
    operations.insert(operations.index(loop.vectors), builder.block.operations[0])
    _insert(loop.body, -1, "prefetch", [ahead, loop.body.arguments[0], constant(size)])


def _is_shared(address: Value) -> bool:
    """Whether all programs use it, as they do the weight of a norm. It then stays in the cache."""
    pending, seen = [address], {address}
    while pending:
        if source := pending.pop().source:
            if source.name in ("program_id", "load") or source.regions:
                return False
            pending += set(source.operands) - seen
            seen.update(source.operands)
    return True


def _prefetch_beside(loops: Iterable[_Loop], tracked: set[int]) -> None:
    """For the short rows of a tile, guess that the next program has the tile beside this one."""
    for loop in loops:
        for access in list(loop.body.walk()):
            if access.attributes.get("access") not in (None, *tracked):
                row = constant(loop.extent) if loop.extent else loop.vectors.operands[0]
                operands = [access.operands[0], row, constant(_size(access))]
                _insert(loop.body, -1, "prefetch_beside", operands)


def _track_endings(kernel: Block, streams: _Streams) -> list[Value]:
    """The tiles that a convolution stores at its end, for its product to fetch meanwhile.

    With few channels, waiting for them would take half as long as the product.
    """
    names = (each.attributes.get("function", "") for each in kernel.walk())
    if not any(name.startswith("copy_windows") for name in names):
        return []
    loops: list[_Loop] = []
    for operation in kernel.operations:
        if any(map(_is_dot, operation.walk())):
            loops = []
        elif any(each.name == "for" for each in operation.walk()):
            loops += (loop for region in operation.regions for loop in _loops(region, ()))
    return [stream for stream, _ in streams.track(loops, "track_row")]


def _is_dot(operation: Operation) -> bool:
    return bool(operation.attributes.get("function", "").startswith("dot"))


def _loops(block: Block, skipped: tuple[str, ...]) -> Iterator[_Loop]:
    for operation in block.operations:
        if operation.name == "vectors":
            yield _Loop(block, operation)
        elif operation.name not in skipped:
            for region in operation.regions:
                yield from _loops(region, skipped)


def _size(access: Operation) -> int:
    return SIZES[(access.results or access.operands[1:])[0].element]


def _insert(block: Block, position: int, function: str, operands: list[Value]) -> None:
    builder = Builder()
    builder.call(function, "prefetch", operands)
    block.operations.insert(position, builder.block.operations[0])


class _Streams:
    def __init__(self) -> None:
        self.builder = Builder()
        self.tracked: set[int] = set()

    def new(self, access: int) -> Value:
        """The stream of a product's own has a negative number, as no access has."""
        position = len(self.tracked)
        self.tracked.add(access)
        return self.builder.emit("stream", [], [Type("i64")], position=position).result

    def track(
        self, loops: Iterable[_Loop], function: str, *, skips_shared: bool = False
    ) -> Iterator[tuple[Value, int]]:
        """Give a stream to each access that has none yet, and yield it with its element's size."""
        for loop in loops:
            for access in list(loop.body.walk()):
                number = access.attributes.get("access")
                if number is None or number in self.tracked or len(self.tracked) >= _MOST_STREAMS:
                    continue
                if skips_shared and _is_shared(access.operands[0]):
                    continue
                stream, size = self.new(number), _size(access)
                # The access is at the start of its run, plus the loop's offset.
                starts = access.operands[0].operands_if("add")[:1] or [constant(0)]
                bytes = [constant(loop.extent * size)]
                if function == "track_row":
                    bytes = [loop.vectors.operands[0], constant(size)]
                _insert(loop.scope, 0, function, [stream, *starts, *bytes])
                yield stream, size
