"""The GPU's tilings in which a thread takes vectors of consecutive elements of the walk.

None of them has a mask, which would split each vector into its elements. What is left before and
after the whole blocks goes to a few more programs, at one element for each thread.

Where the launcher chooses how an operand is read, the choice is uniform, so that one kernel serves
every mixture of layouts.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from ninetoothed._dtypes import unsigned
from ninetoothed._ir.nodes import Value
from ninetoothed._ir.types import INT32, UINT32, UINT64, Pointer, Type
from ninetoothed._launch.launch import Variant
from ninetoothed._passes.alignment import VECTOR_BYTES
from ninetoothed._symbolic.expression import (
    Expression,
    at_most,
    constant,
    equal,
    maximum,
    minimum,
    multiply,
)
from ninetoothed._variants.elementwise.application import Application, Operand
from ninetoothed._variants.elementwise.tiling import (
    COUNT,
    Tiling,
    address,
    count_of,
    divides,
    size,
    step,
    vector_length,
)

_RANK = 8
"""The most axes that these tilings walk."""


def flat(application: Application, warps: int = 2, vectors: int = 2) -> Variant:
    """All the arrays are one run of elements, and reach an aligned address together."""
    blocks = _Blocks(application, warps, vectors, is_flat=True)
    for operand in application.operands:
        blocks.require_aligned(operand)
    load = functools.partial(blocks.tiling.load, length=blocks.length, skipped=blocks.head)
    return blocks.variant("flat", lambda: blocks.run_flat(lambda x: load(x, blocks.index)))


def can_shift(application: Application) -> bool:
    size = VECTOR_BYTES // vector_length(application)
    inputs = application.inputs
    return bool(inputs) and all(x.size == size and x.dtype.name != "bool" for x in inputs)


def shifted(application: Application, warps: int = 2, vectors: int = 2) -> Variant:
    """Like `flat`, but each vector of an input is cut from the two aligned ones around it."""
    blocks = _Blocks(application, warps, vectors, is_flat=True, reads_past=True)
    for operand in application.outputs:
        blocks.require_aligned(operand)
    return blocks.variant(
        "shifted", lambda: blocks.run_flat(functools.partial(_load_shifted, blocks))
    )


def _load_shifted(blocks: _Blocks, operand: Operand) -> Value:
    """It reads only aligned vectors that hold an element of the array, so it cannot fault."""
    tiling, builder, rows = blocks.tiling, blocks.tiling.builder, blocks.shape[0]
    start = address(operand) + blocks.head * operand.size
    words = tiling.argument(
        start // VECTOR_BYTES * VECTOR_BYTES, "words", Pointer(UINT64), VECTOR_BYTES
    )
    past = tiling.argument(start % VECTOR_BYTES, "bytes_past")

    def split(pairs: Value) -> tuple[Value, ...]:
        return builder.emit("split", [pairs], [Type(UINT64, (rows,))] * 2)

    def join(low: Value, high: Value) -> Value:
        return builder.emit("join", [low, high], [Type(low.dtype, (*low.shape, 2))])[0]

    pairs = words + (blocks.vector * 2 + builder.along(tiling.lanes(2), 1, 2))
    loaded = (
        *split(builder.load(pairs)),
        *split(builder.load(pairs + 2, mask=past.differs_from(0))),
    )
    low, middle, high = (builder.call("where", past < 8, *loaded[i : i + 2]) for i in range(3))
    shift = (past % 8 * 8).to(UINT64).named("shift")
    block = join(
        *((a >> shift) | (b << 1 << (63 - shift)) for a, b in ((low, middle), (middle, high)))
    )
    # Joining keeps each vector in its thread, where broadcasting would go through shared memory.
    for bits in (x for x in (32, 16, 8) if x >= 8 * operand.dtype.size):
        half = unsigned(bits // 8)
        block = builder.call(
            "reshape", join(block.to(half), (block >> bits).to(half)), (rows, 128 // bits)
        )
    return builder.call("cast", block, operand.dtype, bitcast=True)


def stretched(application: Application, warps: int = 2, vectors: int = 2) -> Variant:
    """Each operand lies in aligned vectors, or is constant along each row."""
    blocks = _Blocks(application, warps, vectors)
    tiling, length = blocks.tiling, blocks.length
    for operand in application.operands:
        layouts = blocks.in_vectors(operand) + (0 if operand.is_stored else blocks.repeats(operand))
        tiling.require(layouts, f"{tiling.name_of(operand)} lies in aligned vectors, or repeats")
    stretchable = [operand for operand in application.inputs if not operand.is_stored]

    def repeats(operand: Operand) -> Value:
        return tiling.argument(blocks.repeats(operand), "repeats")

    def from_ends(at_first: Value, at_last: Value) -> Value:
        """The value changes at most once in a vector, where a row ends."""
        row = tiling.quotient(blocks.first.to(UINT32), 0).to(INT32)
        left = (row + 1) * tiling.argument(size(0), "size_0") - blocks.first
        return tiling.builder.call("where", blocks.lane < left, at_first, at_last)

    def whole() -> None:
        firsts = tiling.offsets(application.operands, blocks.first, _RANK)
        lasts = tiling.offsets(stretchable, blocks.first + (length - 1), _RANK)
        inputs, ends = {}, {}
        # The loads are predicated, so that all are in flight before any branch waits for one.
        for operand in application.inputs:
            offsets = blocks.vector_offsets(firsts[operand])
            inputs[operand] = tiling.load(operand, offsets, repeats(operand).equals(0), length)
            if operand in stretchable:
                mask = repeats(operand).differs_from(0)
                ends[operand] = [tiling.load(operand, x[operand], mask) for x in (firsts, lasts)]
        for operand, values in ends.items():
            sides = (
                functools.partial(from_ends, *values),
                functools.partial(inputs.__getitem__, operand),
            )
            inputs[operand] = tiling.either(repeats(operand).differs_from(0), *sides)
        for operand, value in tiling.apply(blocks.shape, inputs).items():
            tiling.store(operand, blocks.vector_offsets(firsts[operand]), value, length=length)

    return blocks.variant("stretched", whole)


def gathered(application: Application, warps: int = 4, vectors: int | None = None) -> Variant:
    """An operand that does not lie in aligned vectors has an address for each element."""
    blocks = _Blocks(application, warps, vectors or max(8 // vector_length(application), 1))
    tiling, length = blocks.tiling, blocks.length

    def in_vectors(operand: Operand) -> Value:
        return tiling.argument(blocks.in_vectors(operand), "in_vectors")

    def scattered(operand: Operand) -> Value:
        return tiling.offsets([operand], blocks.index, _RANK)[operand]

    def load(operand: Operand, vectors: Value) -> Value:
        is_scattered = in_vectors(operand).equals(0)
        return tiling.either(
            is_scattered, lambda: tiling.load(operand, scattered(operand)), lambda: vectors
        )

    def store(operand: Operand, first: Value, value: Value) -> None:
        tiling.builder.branch(
            in_vectors(operand).differs_from(0),
            lambda: tiling.store(operand, blocks.vector_offsets(first), value, length=length),
            lambda: tiling.store(operand, scattered(operand), value),
        )

    def whole() -> None:
        firsts = tiling.offsets(application.operands, blocks.first, _RANK)
        inputs = {
            x: tiling.load(
                x, blocks.vector_offsets(firsts[x]), in_vectors(x).differs_from(0), length
            )
            for x in application.inputs
        }
        inputs = {operand: load(operand, value) for operand, value in inputs.items()}
        for operand, value in tiling.apply(blocks.shape, inputs).items():
            store(operand, firsts[operand], value)

    return blocks.variant("gathered", whole)


class _Blocks:
    """Cuts the walk into a head, whole blocks, and a tail."""

    def __init__(
        self,
        application: Application,
        warps: int,
        vectors: int,
        *,
        is_flat: bool = False,
        reads_past: bool = False,
    ) -> None:
        """Each thread has `vectors`. With `reads_past`, the tail is at least one vector long."""
        self.application = application
        self.tiling = tiling = Tiling(application)
        self.warps = warps
        self.length = vector_length(application)
        self.shape = (32 * warps * vectors, self.length)
        self.is_flat = is_flat
        self.head = constant(0)
        if is_flat:
            tiling.require_flat()
            output = application.outputs[0]
            self.head = minimum(-(address(output) // output.size) % self.length, COUNT)
        else:
            tiling.require_rank(_RANK)
        lanes = self.shape[0] * self.length
        self.count = maximum(COUNT - self.head - self.length * reads_past, 0) // lanes
        self.covered = self.count * lanes

    def require_aligned(self, operand: Operand) -> None:
        start = address(operand) + self.head * operand.size
        # With no whole block, nothing needs to be aligned.
        holds = maximum(divides(operand.size * self.length, start), equal(self.count, 0))
        self.tiling.require(holds, f"{self.tiling.name_of(operand)} is aligned as the output is")

    def in_vectors(self, operand: Operand) -> Expression:
        """Whether each vector is contiguous and aligned."""
        conditions = [
            equal(step(operand, 0), 1),
            divides(operand.size * self.length, address(operand)),
        ]
        for position in range(1, _RANK):
            jump, span = step(operand, position), multiply(*map(size, range(position)))
            keeps_vectors_whole = divides(self.length, jump) * divides(self.length, span)
            conditions.append(maximum(equal(jump, 0), keeps_vectors_whole))
        return multiply(*conditions)

    def repeats(self, operand: Operand) -> Expression:
        """Whether each vector holds one value up to the end of a row, and another after it."""
        is_constant = multiply(*(equal(step(operand, i), 0) for i in range(1, _RANK)))
        return equal(step(operand, 0), 0) * maximum(at_most(self.length, size(0)), is_constant)

    def run_flat(self, load: Callable[[Operand], Value]) -> None:
        inputs = {operand: load(operand) for operand in self.application.inputs}
        for operand, value in self.tiling.apply(self.shape, inputs).items():
            self.tiling.store(operand, self.index, value, length=self.length, skipped=self.head)

    def vector_offsets(self, first: Value) -> Value:
        """From the offset of each vector's first element, in a form that shows its alignment."""
        return (first >> self.length.bit_length() - 1) * self.length + self.lane

    def variant(self, name: str, whole: Callable[[], None]) -> Variant:
        """`whole` adds the work of a whole block, whose `index` counts from the end of the head."""
        tiling, builder, threads = self.tiling, self.tiling.builder, 32 * self.warps
        count = tiling.argument(self.count, "blocks")

        def start_whole() -> None:
            vectors, lane = (builder.along(tiling.lanes(x), i, 2) for i, x in enumerate(self.shape))
            self.vector = (builder.program_id() * self.shape[0] + vectors).named("vector")
            self.lane, self.first = lane.named("lane"), (self.vector * self.length).named("first")
            self.index = (self.first + self.lane).named("index")
            whole()

        def rest() -> None:
            head, covered = (
                tiling.argument(self.head, "head"),
                tiling.argument(self.covered, "covered"),
            )
            index = ((builder.program_id() - count) * threads + tiling.lanes(threads)).named("rest")
            index = builder.call("where", index < head, index, index + covered).named("rest")
            tiling.elementwise(index, 0 if self.is_flat else _RANK)

        builder.branch(builder.program_id() < count, start_whole, rest)
        programs = self.count + count_of(COUNT - self.covered, threads)
        return tiling.variant(name, "cuda", programs, self.warps)
