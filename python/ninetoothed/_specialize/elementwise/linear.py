"""The GPU's tilings in which a thread takes vectors of consecutive elements of the walk.

None of them has a mask, which would split each vector into its elements. What is left before and
after the whole blocks goes to a few more programs, at one element for each thread.

Where the launcher chooses how an operand is read, the choice is uniform, so that one kernel serves
every mixture of layouts.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ninetoothed._frontend.values import literal
from ninetoothed._specialize.alignment import VECTOR_BYTES
from ninetoothed._specialize.elementwise.application import Application, Operand
from ninetoothed._specialize.elementwise.writer import (
    COUNT,
    Writer,
    address,
    count_of,
    divides,
    size,
    step,
    vector_length,
)
from ninetoothed._specialize.launch import Variant
from ninetoothed._symbolic.expression import (
    Expression,
    at_most,
    constant,
    equal,
    maximum,
    minimum,
    multiply,
)

_RANK = 6
"""The most axes that these tilings walk."""


def flat(application: Application, warps: int = 2, vectors: int = 2) -> Variant:
    """All the arrays are one run of elements, and reach an aligned address together."""
    blocks = _Blocks(application, warps, vectors, is_flat=True)
    writer = blocks.writer
    for operand in application.operands:
        blocks.require_aligned(operand)
    with blocks.whole():
        for operand in application.inputs:
            writer.load(operand, "index", length=blocks.length, skipped=blocks.head)
        writer.apply(blocks.shape)
        for operand in application.outputs:
            writer.store(operand, "index", length=blocks.length, skipped=blocks.head)
    return blocks.variant("flat")


def can_shift(application: Application) -> bool:
    size = VECTOR_BYTES // vector_length(application)
    inputs = application.inputs
    return bool(inputs) and all(x.size == size and x.dtype.name != "bool" for x in inputs)


def shifted(application: Application, warps: int = 2, vectors: int = 2) -> Variant:
    """Like `flat`, but each vector of an input is cut from the two aligned ones around it."""
    blocks = _Blocks(application, warps, vectors, is_flat=True, reads_past=True)
    writer = blocks.writer
    for operand in application.outputs:
        blocks.require_aligned(operand)
    with blocks.whole():
        writer.line("pair = vector * 2 + tl.arange(0, 2)[None, :]")
        for operand in application.inputs:
            _load_shifted(blocks, operand)
        writer.apply(blocks.shape)
        for operand in application.outputs:
            writer.store(operand, "index", length=blocks.length, skipped=blocks.head)
    return blocks.variant("shifted")


def _load_shifted(blocks: _Blocks, operand: Operand) -> None:
    """It reads only aligned vectors that hold an element of the array, so it cannot fault."""
    writer, block = blocks.writer, blocks.writer.block(operand)
    start = address(operand) + blocks.head * operand.size
    words = writer.argument(start // VECTOR_BYTES * VECTOR_BYTES, "words", "*u64", VECTOR_BYTES)
    past = writer.argument(start % VECTOR_BYTES, "bytes_past")
    for text in (
        f"word_0, word_1 = tl.split(tl.load({words} + pair))",
        f"word_2, word_3 = tl.split(tl.load({words} + pair + 2, mask={past} != 0))",
        f"low = tl.where({past} < 8, word_0, word_1)",
        f"middle = tl.where({past} < 8, word_1, word_2)",
        f"high = tl.where({past} < 8, word_2, word_3)",
        f"shift = ({past} % 8 * 8).to(tl.uint64)",
        "low = (low >> shift) | (middle << 1 << (63 - shift))",
        "high = (middle >> shift) | (high << 1 << (63 - shift))",
        f"{block} = tl.join(low, high)",
    ):
        writer.line(text)
    # Joining keeps each vector in its thread, where broadcasting would go through shared memory.
    for bits in (x for x in (32, 16, 8) if x >= 8 * operand.dtype.size):
        halves = f"{block}.to(tl.uint{bits}), ({block} >> {bits}).to(tl.uint{bits})"
        writer.line(f"{block} = tl.join({halves}).reshape({blocks.shape[0]}, {128 // bits})")
    writer.line(f"{block} = {block}.to({literal(operand.dtype)}, bitcast=True)")


def stretched(application: Application, warps: int = 2, vectors: int = 2) -> Variant:
    """Each operand lies in aligned vectors, or is constant along each row."""
    blocks = _Blocks(application, warps, vectors)
    writer, length = blocks.writer, blocks.length
    for operand in application.operands:
        layouts = blocks.in_vectors(operand) + (0 if operand.is_stored else blocks.repeats(operand))
        writer.require(layouts, f"{writer.name_of(operand)} lies in aligned vectors, or repeats")

    def repeats(operand: Operand) -> str:
        return f"{writer.argument(blocks.repeats(operand), 'repeats')} != 0"

    stretchable = [operand for operand in application.inputs if not operand.is_stored]
    with blocks.whole():
        ends = {"first": writer.offsets(application.operands, "first", _RANK)}
        writer.line(f"last = first + {length - 1}")
        ends["last"] = writer.offsets(stretchable, "last", _RANK)
        # The loads are predicated, so that all are in flight before any branch waits for one.
        for operand in application.inputs:
            offsets = blocks.vector_offsets(ends["first"][operand])
            writer.load(operand, offsets, f"not {repeats(operand)}", length)
            for end in ends if operand in stretchable else ():
                target = f"{end}_value_{operand.parameter}"
                writer.load(operand, ends[end][operand], repeats(operand), target=target)
        for operand in stretchable:
            with writer.suite(f"if {repeats(operand)}"):
                row = f"({writer.quotient('first.to(tl.uint32)', 0)}).to(tl.int32)"
                writer.line(f"left = ({row} + 1) * {writer.argument(size(0), 'size_0')} - first")
                values = ", ".join(f"{end}_value_{operand.parameter}" for end in ends)
                writer.line(f"{writer.block(operand)} = tl.where(lane < left, {values})")
        writer.apply(blocks.shape)
        for operand in application.outputs:
            writer.store(operand, blocks.vector_offsets(ends["first"][operand]), length=length)
    return blocks.variant("stretched")


def gathered(application: Application, warps: int = 4, vectors: int | None = None) -> Variant:
    """An operand that does not lie in aligned vectors has an address for each element."""
    blocks = _Blocks(application, warps, vectors or max(8 // vector_length(application), 1))
    writer, length = blocks.writer, blocks.length

    def in_vectors(operand: Operand) -> str:
        return f"{writer.argument(blocks.in_vectors(operand), 'in_vectors')} != 0"

    with blocks.whole():
        firsts = writer.offsets(application.operands, "first", _RANK)
        for operand in application.inputs:
            writer.load(
                operand, blocks.vector_offsets(firsts[operand]), in_vectors(operand), length
            )
        for operand in application.inputs:
            with writer.suite(f"if not {in_vectors(operand)}"):
                writer.load(operand, writer.offsets([operand], "index", _RANK)[operand])
        writer.apply(blocks.shape)
        for operand in application.outputs:
            with writer.suite(f"if {in_vectors(operand)}"):
                writer.store(operand, blocks.vector_offsets(firsts[operand]), length=length)
            with writer.suite("else"):
                writer.store(operand, writer.offsets([operand], "index", _RANK)[operand])
    return blocks.variant("gathered")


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
        self.writer = writer = Writer(application)
        self.warps = warps
        self.length = vector_length(application)
        self.shape = (32 * warps * vectors, self.length)
        self.is_flat = is_flat
        self.head = constant(0)
        if is_flat:
            writer.require_flat()
            output = application.outputs[0]
            self.head = minimum(-(address(output) // output.size) % self.length, COUNT)
        else:
            writer.require_rank(_RANK)
        lanes = self.shape[0] * self.length
        self.count = maximum(COUNT - self.head - self.length * reads_past, 0) // lanes
        self.covered = self.count * lanes

    def require_aligned(self, operand: Operand) -> None:
        start = address(operand) + self.head * operand.size
        # With no whole block, nothing needs to be aligned.
        holds = maximum(divides(operand.size * self.length, start), equal(self.count, 0))
        self.writer.require(holds, f"{self.writer.name_of(operand)} is aligned as the output is")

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

    @contextlib.contextmanager
    def whole(self) -> Iterator[None]:
        """For the code of a whole block, whose `index` counts from the end of the head."""
        writer = self.writer
        vectors, length = self.shape
        count = writer.argument(self.count, "blocks")
        with writer.suite(f"if tl.program_id(0) < {count}"):
            writer.line(f"vector = tl.program_id(0) * {vectors} + tl.arange(0, {vectors})[:, None]")
            writer.line(f"lane = tl.arange(0, {length})[None, :]")
            writer.line(f"first = vector * {length}")
            writer.line("index = first + lane")
            yield
        with writer.suite("else"):
            self._write_rest(f"(tl.program_id(0) - {count})")

    def _write_rest(self, program: str) -> None:
        writer, threads = self.writer, 32 * self.warps
        # Triton wants a variable that both branches set to have one shape.
        writer.suffix = "_rest"
        head, covered = writer.argument(self.head, "head"), writer.argument(self.covered, "covered")
        writer.line(f"rest = {program} * {threads} + tl.arange(0, {threads})")
        writer.line(f"rest = tl.where(rest < {head}, rest, rest + {covered})")
        writer.elementwise("rest", threads, 0 if self.is_flat else _RANK)

    def vector_offsets(self, first: str) -> str:
        """From the offset of each vector's first element, in a form that shows its alignment."""
        return f"({first} >> {self.length.bit_length() - 1}) * {self.length} + lane"

    def variant(self, name: str) -> Variant:
        programs = self.count + count_of(COUNT - self.covered, 32 * self.warps)
        return self.writer.variant(name, "cuda", programs, self.warps)
