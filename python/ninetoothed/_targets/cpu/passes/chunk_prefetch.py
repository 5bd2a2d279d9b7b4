"""Fetches the memory of later chunks. A wrong guess costs time, and nothing else."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence

from ninetoothed._targets.cpu.ir import ELEMENTWISE, Block, Builder, Cloner, Operation, Value
from ninetoothed._targets.cpu.passes.periodic import Chunks

_CACHE_LINE = 64
_BYTES_AHEAD = 2048
_BYTES_ON_THEIR_WAY = 4096
"""Of all streams together."""
_MOST_CHUNKS_AHEAD = 16
_SMALLEST_STEP = 16
_MOST_LINES = 32


def streamed_loads(body: Block, rows: Sequence[Value]) -> set[Operation]:
    """Those that reach new memory in each row, or else in each program. The rest hit the cache."""
    loads = [x for x in body.operations if x.name == "load" and not x.attributes.get("scratch")]
    tests: list[Callable[[Value], bool]] = [
        lambda value: value in rows,
        lambda value: value.source is not None and value.source.name == "program_id",
    ]
    for test in tests:
        if found := {each for each in loads if any(map(test, _origins(each.operands[0])))}:
            return found
    return set(loads)


def _origins(value: Value) -> set[Value]:
    found, pending = {value}, [value]
    while pending:
        if source := pending.pop().source:
            pending += (each for each in dict.fromkeys(source.operands) if each not in found)
            found.update(source.operands)
    return found


def prefetch_ahead(
    chunks: Chunks, streamed: set[Operation], chunk: Value, part: Value, *, jumps: bool = False
) -> list[Callable[[], object]]:
    """What emits each prefetch. With `jumps`, one chunk may lie far from the next."""
    builder, apply = chunks.builder, chunks.builder.apply
    streams: dict[tuple[Value, int], list[int]] = defaultdict(list)
    for load in (each for each in chunks.varying if each in streamed):
        if not (form := chunks.address_of(load)).is_flat:
            streams[form.first, form.step] += form.table
    stretches = {stream: _stretches_of(offsets) for stream, offsets in streams.items()}
    chunk_bytes = _CACHE_LINE * sum(sum(each.values()) for each in stretches.values())
    wanted: list[tuple[Value, int]] = []
    for (first, step), own in stretches.items():
        later = None
        moves = step == 0 and chunk in _origins(first)
        if step >= _SMALLEST_STEP or (moves and not jumps):
            later = apply("add", apply("add", first, apply("mul", chunk, step)), _BYTES_AHEAD)
        elif moves:
            ahead = min(_BYTES_ON_THEIR_WAY // chunk_bytes + 1, _MOST_CHUNKS_AHEAD)
            later = _replaced(builder, first, {chunk: apply("add", chunk, ahead)}, chunk)
        if later:
            wanted += ((apply("add", later, start), lines) for start, lines in own.items())

    def emit(slot: int, phase: int) -> None:
        address, lines = wanted[phase]
        function = f"prefetch_line<{slot}, {lines}, {phase}, {chunks.size} / W>"
        builder.call(function, "chunks", [address, part])

    slots = ((slot, phase) for phase, (_, lines) in enumerate(wanted) for slot in range(lines))
    return [functools.partial(emit, *each) for each in sorted(slots)]


def _stretches_of(offsets: list[int]) -> dict[int, int]:
    """The cache lines that these reach: where each run of neighbours starts, and its length."""
    stretches: dict[int, int] = {}
    start = end = min(offsets) - _CACHE_LINE
    for offset in sorted(offsets):
        if offset >= end and sum(stretches.values()) < _MOST_LINES:
            start = offset if offset >= end + _CACHE_LINE else start
            stretches[start] = stretches.get(start, 0) + 1
            end = start + stretches[start] * _CACHE_LINE
    return stretches


def _replaced(
    builder: Builder, value: Value, copies: dict[Value, Value | None], chunk: Value
) -> Value | None:
    """The value for another chunk. None if that needs a load, which might be out of bounds."""
    if value not in copies:
        if value.source is None or chunk not in _origins(value):
            return value
        found = [_replaced(builder, each, copies, chunk) for each in value.source.operands]
        operands = [each for each in found if each]
        is_known = value.source.name in ELEMENTWISE and len(operands) == len(found)
        copies[value] = Cloner(builder).rewrite(value.source, operands)[0] if is_known else None
    return copies[value]
