"""Gives a nest a loop over chunks: straight vector code, with no masks and its totals in registers.

That loop takes the leading chunks in which every mask is true. A smaller nest takes what is left.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ninetoothed._targets.cpu.ir import (
    ELEMENTWISE,
    TRUE,
    Block,
    Builder,
    Cloner,
    Operation,
    Type,
    Value,
    constant,
)
from ninetoothed._targets.cpu.passes.affine import NotVectorizableError
from ninetoothed._targets.cpu.passes.chunk_lanes import (
    MOST_LANES,
    ChunkLanes,
    Totals,
    check_accesses,
    needed_in,
    needs_tables,
    vector_scope,
)
from ninetoothed._targets.cpu.passes.chunk_prefetch import prefetch_ahead, streamed_loads
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code
from ninetoothed._targets.cpu.passes.lanes import accumulate_copies
from ninetoothed._targets.cpu.passes.periodic import (
    LONGEST_CHUNK,
    Chunks,
    NotPeriodicError,
    Periodic,
    leading_to,
)
from ninetoothed._targets.cpu.passes.vectorize import Serializer, trial_along

_INDEX = Type("i64")
_SHORTEST_SUM = 64
_FEWEST_ROWS_FOR_PASSES = 4
_LANES_IN_REGISTERS = 64


def take_chunks(kernel: Block) -> Block:
    return remove_dead_code(_Chunker().clone(kernel))


@dataclass(frozen=True)
class _Chunking:
    body: Block
    size: int
    most: int | None
    """A bound on the number of chunks, if their conditions are tested once for all of them.
    Otherwise each chunk is tested as it comes, which suits any address that a turn works out."""
    is_axis: bool = False
    """Whether the last axis is one chunk, and the axis before it counts chunks."""

    def analyse(
        self,
        builder: Builder,
        outer: Sequence[Value],
        chunks: Value,
        operations: Sequence[Operation] | None = None,
        *,
        inside: bool = True,
    ) -> Chunks:
        """`chunks` is how many there are, or without `most`, the number of one."""
        places, last = tuple(range(self.size)), self.body.arguments[-1]
        count = chunks if self.most else constant(1)
        found = Chunks(builder, self.size, count, self.most or 1, inside=inside)
        found.scalars.values.update(zip(self.body.arguments, [*outer, chunks], strict=False))
        if self.most or self.is_axis:
            found.forms[last] = Periodic(constant(0), self.size if self.most else 0, places)
        else:
            start = builder.apply("mul", chunks, self.size)
            found.forms[last], found.numbers[start] = Periodic(start, 0, places), chunks
        found.analyse(self.body.operations[:-1] if operations is None else operations)
        check_accesses(found)
        return found

    def trial(self, *, inside: bool = True) -> Chunks | None:
        """The analysis, with its code thrown away."""
        outer = self.body.arguments[: -1 - self.is_axis]
        with contextlib.suppress(NotPeriodicError):
            return self.analyse(Builder(), outer, Value(_INDEX), inside=inside)
        return None


def _choose(nest: Operation) -> _Chunking | None:
    body, kind = nest.regions[0], nest.attributes.get("fold")
    length = (nest.attributes.get("sizes") or [nest.operands[-1].literal])[-1] or 0
    if kind in ("kept", "in order"):
        return _first_to_work([_Chunking(body, length, None, is_axis=True)])
    if not (kind or (length >= _SHORTEST_SUM and _sums_products(body)) or _must_gather(body)):
        return None
    sizes = [size for size in (MOST_LANES, 32, 64, LONGEST_CHUNK) if size <= length]
    found = _first_to_work([_Chunking(body, size, length // size) for size in sizes])
    if found is None:
        return _first_to_work([_Chunking(body, size, None) for size in sizes[1::-1] if kind])
    # Short bodies are repeated, so that several totals are being added to at once.
    trial = found.trial()
    assert trial is not None
    cost = sum(getattr(ELEMENTWISE.get(each.name), "cost", 1) for each in needed_in(trial)[0])
    wanted = 64 if cost <= 6 else 32 if cost <= 24 else MOST_LANES
    larger = [size for size in reversed(sizes) if found.size < size <= wanted]
    return _first_to_work([_Chunking(body, size, length // size) for size in larger]) or found


def _first_to_work(candidates: Sequence[_Chunking]) -> _Chunking | None:
    return next(filter(_Chunking.trial, candidates), None)


def _sums_products(body: Block) -> bool:
    """Whether it multiplies several arrays and only adds up the products."""
    sinks = [each for each in body.operations if each.name in ("store", "accumulate")]
    if any(each.attributes.get("combiner") != "add" for each in sinks):
        return False
    loads = {each.result for each in body.operations if each.name == "load"}
    for product in (each for each in body.operations if each.name == "mul"):
        a, b = (loads & leading_to([factor], body.operations) for factor in product.operands)
        if a and b and a != b:
            return True
    return False


def _must_gather(body: Block) -> bool:
    """Whether runs would load one element at a time, along whichever axis they went."""
    try:
        trials = (trial_along(body, axis) for axis in reversed(range(len(body.arguments))))
        return all(
            any(each.name == "load" and not run.form(each.operands[0]) for each in run.varying)
            or (position > 0 and any(map(run.is_strided, run.varying)))
            for position, run in enumerate(trials)
        )
    except NotVectorizableError:
        return False


class _Chunker(Serializer):
    def rewrite(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        is_open = operation.name == "nest" and operands and not operation.attributes["serial"]
        chunking = _choose(operation) if is_open else None
        if chunking is None:
            return Cloner.rewrite(self, operation, operands)
        # A copy in terms of the new values.
        copier = Cloner()
        copier.values = dict(self.values)
        body = copier.clone(chunking.body)
        chunking = _Chunking(body, chunking.size, chunking.most, chunking.is_axis)
        axis, apply = len(operands) - 1 - chunking.is_axis, self.builder.apply
        extent, size = operands[axis], 1 if chunking.is_axis else chunking.size
        with self.loops(operands[:axis]) as outer:
            loop = _Loop(self.builder, chunking, outer, operation.attributes.get("fold"))
            count = apply("udiv", extent, size)
            start = apply("mul", loop.take_inside(count), size)
            if start is not extent:
                with _when(self.builder, apply("lt", start, extent)):
                    rest = apply("sub", loop.take_padding(count, extent), start)
                    self.emit_rest(body, outer, start, [rest, *operands[axis + 1 :]])
        return []

    def emit_rest(
        self, body: Block, outer: Sequence[Value], start: Value, extents: list[Value]
    ) -> None:
        builder = self.builder
        with _when(builder, builder.apply("lt", 0, extents[0])):
            with builder.region([_INDEX] * len(extents)) as rest:
                index, *lane = rest.arguments
                Cloner(builder).inline(body, [*outer, builder.apply("add", start, index), *lane])
            builder.emit("nest", extents, [], [rest], serial=False, fold="rest")


@contextlib.contextmanager
def _when(builder: Builder, condition: Value) -> Iterator[None]:
    if condition is TRUE:
        yield
        return
    with builder.region() as taken:
        yield
    with builder.region() as skipped:
        pass
    builder.emit("if", [condition], [], [taken, skipped])


class _Loop:
    """Emits the loops over the chunks of one row of a nest."""

    def __init__(
        self, builder: Builder, chunking: _Chunking, outer: Sequence[Value], kind: str | None
    ) -> None:
        self.builder, self.chunking, self.outer = builder, chunking, outer
        self.kind = kind
        self.streamed = streamed_loads(chunking.body, chunking.body.arguments[: len(outer)])

    def totals(self, *, is_one_part: bool = False) -> Totals:
        operations = self.chunking.body.operations
        sums = [each for each in operations if each.name == "accumulate"]
        cone = leading_to((each.operands[0] for each in sums), operations)
        # No total's address depends on the chunk.
        shared = [each for each in operations if not cone.isdisjoint(each.results)]
        places = self.chunking.analyse(self.builder, self.outer, constant(1), shared)
        return Totals(places, sums, in_order=self.kind == "in order", is_one_part=is_one_part)

    def take_inside(self, count: Value) -> Value:
        """Returns the number of chunks that it takes."""
        builder = self.builder
        if self.chunking.most is None:
            return self.take_one_by_one(count)
        chunks = self.chunking.analyse(builder, self.outer, count)
        stop = builder.apply("select", chunks.is_regular, chunks.bound, 0)
        with vector_scope(builder), self.totals().held() as totals:
            with builder.region([_INDEX]) as loop:
                prefetch = functools.partial(prefetch_ahead, chunks, self.streamed, *loop.arguments)
                ChunkLanes(chunks, totals, *loop.arguments).emit_parts(prefetch)
            builder.emit("for", [constant(0), stop, constant(1)], [], [loop])
        return stop

    def take_padding(self, count: Value, extent: Value) -> Value:
        """The last chunks, whose masks are all false, as copies of one. Returns their start."""
        builder, apply, chunking = self.builder, self.builder.apply, self.chunking
        trial = chunking.trial(inside=False) if chunking.most else None
        if trial is None or not _is_alike_in_all_chunks(trial):
            return extent
        chunks = chunking.analyse(builder, self.outer, count, inside=False)
        copies = apply("sub", count, chunks.bound)
        is_whole = apply("eq", apply("mul", count, chunking.size), extent)
        is_padded = apply("and", apply("and", chunks.is_regular, is_whole), apply("lt", 0, copies))
        sums = [(x, list(map(chunks.uniform, x.operands))) for x in needed_in(chunks)[0]]
        with _when(builder, is_padded):
            if all(each.name == "accumulate" and all(scalars) for each, scalars in sums):
                for operation, (address, value) in sums:
                    assert address and value
                    self.add_copies(operation, address, value, apply("mul", copies, chunking.size))
            else:
                with vector_scope(builder), self.totals().held(copies=copies) as totals:
                    ChunkLanes(chunks, totals, chunks.bound).emit_parts()
        return apply("select", is_padded, apply("mul", chunks.bound, chunking.size), extent)

    def add_copies(self, operation: Operation, address: Value, value: Value, count: Value) -> None:
        combiner = operation.attributes["combiner"]
        # Most padding adds a constant zero, for which the C++ compiler can then drop all this.
        is_free_sum = combiner == "add" and self.kind == "summed"
        with _when(self.builder, self.builder.apply("ne", value, 0) if is_free_sum else TRUE):
            accumulate_copies(self.builder, address, value, count, combiner)

    def take_one_by_one(self, count: Value) -> Value:
        builder, size, trial = self.builder, self.chunking.size, self.chunking.trial()
        assert trial is not None
        rows = len({each.operands[0] for each in trial.varying if each.name == "accumulate"})
        # The totals of many rows fit in registers only if each vector gets a pass of its own.
        is_tall = rows >= _FEWEST_ROWS_FOR_PASSES and rows * size > _LANES_IN_REGISTERS
        # But if each row has vectors of its own to read, passes would skip through memory.
        places = (trial.address_of(each) for each in trial.varying if each.name == "load")
        is_tall = is_tall and len({each.first for each in places if not each.is_flat}) < rows
        with vector_scope(builder) as results:
            if is_tall and self.chunking.is_axis and not needs_tables(trial):
                parts = builder.call(f"part_count<{size}, W>", "chunks", [], _INDEX, pure=True)
                with builder.region([_INDEX, _INDEX]) as each:
                    builder.finish([self.walk(count, trial, each.arguments[0])])
                bounds = [constant(0), parts, constant(1), constant(0)]
                results += builder.emit("for", bounds, [_INDEX], [each]).results
            else:
                results.append(self.walk(count, trial, None))
        return count if trial.is_regular is TRUE else results[0]

    def walk(self, count: Value, trial: Chunks, part: Value | None) -> Value:
        """Through the chunks, until one is not regular. With a `part`, only that vector of each."""
        builder, apply = self.builder, self.builder.apply
        with self.totals(is_one_part=part is not None).held(part=part) as totals:
            with builder.region([_INDEX]) as turn:
                (number,) = turn.arguments
                chunks = self.chunking.analyse(builder, self.outer, number)
                with _when(builder, chunks.is_regular):
                    lanes = ChunkLanes(chunks, totals, constant(0))
                    if part:
                        lanes.emit_part(part)
                    else:
                        ahead = functools.partial(prefetch_ahead, jumps=self.chunking.is_axis)
                        lanes.emit_parts(functools.partial(ahead, chunks, self.streamed, number))
                if trial.is_regular is not TRUE:
                    following = apply("select", chunks.is_regular, apply("add", number, 1), number)
                    goes_on = apply("and", chunks.is_regular, apply("lt", following, count))
                    builder.finish([goes_on, following])
            if trial.is_regular is TRUE:
                builder.emit("for", [constant(0), count, constant(1)], [], [turn])
                return count
            with builder.region([_INDEX]) as again:
                builder.finish(again.arguments)
            with builder.region() as some:
                builder.finish(
                    builder.emit("while", [constant(0)], [_INDEX], [turn, again]).results
                )
            with builder.region() as none:
                builder.finish([constant(0)])
            return builder.emit("if", [apply("lt", 0, count)], [_INDEX], [some, none]).result


def _is_alike_in_all_chunks(chunks: Chunks) -> bool:
    operations, data = needed_in(chunks)
    return (
        chunks.bound.literal is None
        and all(each.name != "store" for each in operations)
        and all(chunks.address_of(each).step == 0 for each in operations if each.name == "load")
        and not any(each.attributes.get("combiner") in ("mul", "xor") for each in operations)
        and all(chunks.forms[value].step == 0 for value in data & chunks.forms.keys())
    )
