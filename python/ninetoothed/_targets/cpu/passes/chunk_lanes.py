"""The vector code for one chunk. A *part* is one vector of it."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from ninetoothed._targets.cpu.ir import (
    LANES,
    SIZES,
    TRUE,
    Builder,
    Cloner,
    Operation,
    Type,
    Value,
    constant,
)
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code
from ninetoothed._targets.cpu.passes.fusion import identity_of
from ninetoothed._targets.cpu.passes.lanes import accumulate_copies
from ninetoothed._targets.cpu.passes.periodic import (
    ACCESSES,
    Chunks,
    NotPeriodicError,
    Periodic,
    leading_to,
)

Emitters = Sequence[Callable[[], object]]

MOST_LANES = 16

_INDEX = Type("i64")
_SUM = "add", "summed"
_WIDEST_GAP = 64
"""In bytes. A load may read such a gap between its elements, since no page fits in there."""


def _element(access: Operation) -> str:
    return (access.results or access.operands[1:])[0].element


def _is_contiguous(form: Periodic, access: Operation) -> bool:
    size = SIZES[_element(access)]
    return all(b - a == size for a, b in itertools.pairwise(form.table))


def check_accesses(chunks: Chunks) -> None:
    for access in (each for each in chunks.varying if each.name in ACCESSES):
        form = chunks.address_of(access)
        if access.name == "load":
            is_fast = all(b - a <= _WIDEST_GAP for a, b in itertools.pairwise(sorted(form.table)))
        elif access.name == "store":
            is_fast = _is_contiguous(form, access)
        else:
            is_fast = form.step == 0 and (form.is_flat or _is_contiguous(form, access))
        if not is_fast:
            raise NotPeriodicError


def needed_in(chunks: Chunks) -> tuple[list[Operation], set[Value]]:
    """The operations that lead to a store or a total, and the values that they use as data."""
    data: set[Value] = set()
    kept = []
    for operation in reversed(chunks.varying):
        if not operation.results or operation.result in data:
            kept.append(operation)
            data.update(operation.operands[operation.name in ACCESSES :])
    return kept[::-1], data


def needs_tables(chunks: Chunks) -> bool:
    """Whether the code of one part differs from that of another."""
    operations, data = needed_in(chunks)
    loads = [(chunks.address_of(each), each) for each in operations if each.name == "load"]
    return not data.isdisjoint(chunks.forms) or not all(
        form.is_flat or _is_contiguous(form, load) for form, load in loads
    )


def start_of(builder: Builder, form: Periodic, chunk: Value) -> Value:
    """The least of its values in a chunk."""
    steps = builder.apply("mul", builder.apply("convert", chunk, to=form.first.element), form.step)
    return builder.apply("add", builder.apply("add", form.first, steps), min(form.table))


@contextlib.contextmanager
def vector_scope(builder: Builder) -> Iterator[list[Value]]:
    """The scalars that are put in the list can be taken from it afterwards."""
    results: list[Value] = []
    with builder.region() as scope:
        yield results
        builder.finish(results)
    remove_dead_code(scope)
    sizes = [SIZES[value.element] for each in scope.walk() for value in each.results if value.shape]
    types = [value.type for value in results]
    results[:] = builder.emit("lanes", [], types, [scope], widest=max([4, *sizes])).results


class Totals:
    """The registers that a loop's `accumulate`s add to."""

    def __init__(
        self, places: Chunks, sums: Sequence[Operation], *, in_order: bool, is_one_part: bool
    ) -> None:
        self.places, self.builder, self.in_order = places, places.builder, in_order
        self.size = "W" if is_one_part else str(places.size)
        self.sums = {each.operands[0]: each for each in sums}

    @contextlib.contextmanager
    def held(
        self, *, part: Value | None = None, copies: Value | None = None
    ) -> Iterator[dict[Value, Value]]:
        """By their addresses. What is added to them counts `copies` times."""
        part = part or constant(0)
        registers = {address: self.declare(each, part) for address, each in self.sums.items()}
        yield registers
        builder = self.builder
        for address, operation in self.sums.items():
            form, combiner = self.places.address_of(operation), operation.attributes["combiner"]
            start = start_of(builder, form, constant(0))
            if not form.is_flat:
                function = "store_totals" if self.in_order else "add_totals"
                builder.call(function, "chunks", [registers[address], start, part])
                continue
            total = builder.call(
                "total_of", "chunks", [registers[address]], Type(_element(operation))
            )
            accumulate_copies(builder, start, total, copies or constant(1), combiner)

    def declare(self, operation: Operation, part: Value) -> Value:
        builder, form = self.builder, self.places.address_of(operation)
        element, combiner = _element(operation), operation.attributes["combiner"]
        parameters = f"Combiner::{combiner.capitalize()}, {element}, W"
        type = (
            f"OneTotal<{parameters}>" if form.is_flat else f"LaneTotals<{parameters}, {self.size}>"
        )
        operands = [identity_of(combiner, element)]
        local = builder.emit("local", operands, [_INDEX], type=type, header="chunks").result
        if self.in_order:
            builder.call(
                "load_totals", "chunks", [local, start_of(builder, form, constant(0)), part]
            )
        return local


class ChunkLanes:
    part: Value

    def __init__(self, chunks: Chunks, totals: dict[Value, Value], chunk: Value) -> None:
        self.chunks, self.builder, self.totals, self.chunk = chunks, chunks.builder, totals, chunk
        self.operations, _ = needed_in(chunks)
        self.vectors: dict[Value, Value] = {}
        self.patterned: set[Value] = set()

    def emit_parts(self, prefetches: Callable[[Value], Emitters] = lambda part: ()) -> None:
        with self.builder.region([_INDEX]) as region:
            (part,) = region.arguments
            self.emit_part(part, prefetches(part))
        self.builder.emit("parts", [], [], [region], size=self.chunks.size)

    def emit_part(self, part: Value, prefetches: Emitters = ()) -> None:
        """The prefetches are spread evenly among its operations."""
        self.part, count, done = part, len(self.operations), 0
        for position, operation in enumerate(self.operations, start=1):
            due = -(-position * len(prefetches) // count)
            for prefetch in prefetches[done:due]:
                prefetch()
            self.builder.lines, done = operation.lines, due
            self.emit(operation)

    def vector(self, value: Value) -> Value:
        if scalar := self.chunks.uniform(value):
            return self.builder.repeat(scalar, LANES)
        if value not in self.vectors:
            form, element = self.chunks.forms[value], value.element
            table = (constant(each - min(form.table), element).literal for each in form.table)
            lanes = self.call(f"table_part<{element}, W, {_listed(table)}>", [], element)
            start = start_of(self.builder, form, self.chunk)
            self.vectors[value] = self.builder.apply("add", lanes, start)
        return self.vectors[value]

    def call(self, function: str, operands: list[Value], element: str | None = None) -> Value:
        type = Type(element, LANES) if element else None
        return self.builder.call(function, "chunks", [*operands, self.part], type, pure=bool(type))

    def emit(self, operation: Operation) -> None:
        name, operands = operation.name, operation.operands
        if name == "accumulate":
            self.accumulate(operation)
        elif name == "store":
            start = start_of(self.builder, self.chunks.address_of(operation), self.chunk)
            self.call("store_part", [start, self.vector(operands[1])])
        elif name == "load":
            self.vectors[operation.result] = self.load(operation)
        elif name.startswith("convert") and (wide := self.widened(operation)):
            to = operation.result.element
            self.vectors[operation.result] = self.builder.apply("convert", wide, to=to)
        else:
            inputs = [self.vector(operand) for operand in operands]
            self.vectors[operation.result] = Cloner(self.builder).rewrite(operation, inputs)[0]

    def accumulate(self, operation: Operation) -> None:
        total, term = self.totals[operation.operands[0]], self.term_of(operation)
        is_scaled = term.source and term.source.attributes.get("scales")
        is_alone = sum(x.operands[0] is operation.operands[0] for x in self.operations) == 1
        if is_scaled and is_alone and self.chunks.address_of(operation).is_flat:
            factors = term.operands_if("mul")
            if (group := self.equal_lanes(factors[1])) >= MOST_LANES:
                self.call(f"accumulate_scaled<{group}>", [total, *map(self.vector, factors)])
                return
        is_free_sum = (operation.attributes["combiner"], operation.attributes.get("kind")) == _SUM
        halves = term.operands_if("add") if is_free_sum else []
        if halves and all(each.operands_if("mul") for each in halves):
            self.call("accumulate_both", [total, *map(self.vector, halves)])
        else:
            self.call("accumulate", [total, self.vector(term)])

    def equal_lanes(self, value: Value) -> int:
        """The length of the stretches of a chunk within which it does not change."""
        cone, length = leading_to([value], self.operations), self.chunks.size
        for table in (self.chunks.forms[each].table for each in cone & self.chunks.forms.keys()):
            length = math.gcd(
                length, *(i for i in range(1, len(table)) if table[i] != table[i - 1])
            )
        return length

    def term_of(self, operation: Operation) -> Value:
        """Of `0 + a * b`, only the total needs the zero. Then it can be fused with the product."""
        address, term = operation.operands
        while choices := term.operands_if("select"):
            if self.chunks.uniform(choices[0]) is not TRUE:
                break
            term = choices[1]
        total, addends = self.totals[address].source, term.operands_if("add")
        is_sum = operation.attributes["combiner"] == "add"
        if not (total and is_sum and self.chunks.address_of(operation).is_flat):
            return term
        for zero, other in (addends, addends[::-1]) if addends else ():
            if zero is constant(0, term.element):
                total.operands[0] = zero
                return other
        return term

    def load(self, load: Operation) -> Value:
        form, element = self.chunks.address_of(load), load.result.element
        if form.is_flat or _is_contiguous(form, load):
            function = f"{'load_same' if form.is_flat else 'load_part'}<{element}, W>"
            return self.call(function, [start_of(self.builder, form, self.chunk)], element)
        self.patterned.add(load.result)
        return self.load_pattern(load, element, element)

    def widened(self, conversion: Operation) -> Value | None:
        """The shuffle that puts narrow integers in their lanes can widen them too."""
        (narrow,) = conversion.operands
        if narrow not in self.patterned or narrow.element not in ("i8", "i16") or not narrow.source:
            return None
        stored = narrow.element if conversion.name == "convert" else f"u{narrow.element[1:]}"
        return self.load_pattern(narrow.source, stored, "i32")

    def load_pattern(self, load: Operation, stored: str, element: str) -> Value:
        form = self.chunks.address_of(load)
        low, high = min(form.table), max(form.table) + SIZES[load.result.element]
        # What is loaded beside it may be read too, so odd and even elements share their loads.
        reach = [low, high]
        for other in (each for each in self.operations if each.name == "load"):
            near, size = self.chunks.address_of(other), SIZES[other.result.element]
            if (near.first, near.step) == (form.first, form.step):
                ends = (end for each in near.table for end in (each, each + size))
                reach += (end for end in ends if low - _WIDEST_GAP <= end <= high + _WIDEST_GAP)
        offsets = _listed(each - low for each in (min(reach), max(reach), *form.table))
        function = f"load_pattern<{element}, {stored}, W, {offsets}>"
        return self.call(function, [start_of(self.builder, form, self.chunk)], element)


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))
