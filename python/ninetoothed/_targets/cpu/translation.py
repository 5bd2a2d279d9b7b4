"""The pipeline from a Triton kernel to C++."""

from __future__ import annotations

from dataclasses import dataclass

from ninetoothed._errors import KernelError, Origin
from ninetoothed._launch.source import KernelSource
from ninetoothed._targets.cpu.importer import import_kernel
from ninetoothed._targets.cpu.instruction_sets import useful_levels
from ninetoothed._targets.cpu.ir import Block, Operation, verify
from ninetoothed._targets.cpu.ir.elementwise import ELEMENTWISE
from ninetoothed._targets.cpu.lowering import lower
from ninetoothed._targets.cpu.passes.byte_dots import find_byte_dots
from ninetoothed._targets.cpu.passes.carried_offsets import carry_offsets
from ninetoothed._targets.cpu.passes.chunks import take_chunks
from ninetoothed._targets.cpu.passes.cost import estimate_cost, is_cost_a_guess
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code
from ninetoothed._targets.cpu.passes.folds import find_folds
from ninetoothed._targets.cpu.passes.fusion import plan_fusion, plan_without_fusion
from ninetoothed._targets.cpu.passes.index_loops import sink_index_loops
from ninetoothed._targets.cpu.passes.narrow_products import narrow_products
from ninetoothed._targets.cpu.passes.prefetch import add_prefetches
from ninetoothed._targets.cpu.passes.remarks import Remark, remarks_on_blocks
from ninetoothed._targets.cpu.passes.scratch import assign_scratch
from ninetoothed._targets.cpu.passes.simplify import simplify
from ninetoothed._targets.cpu.passes.turned_products import turn_products
from ninetoothed._targets.cpu.passes.vectorize import serialize, vectorize
from ninetoothed._targets.cpu.passes.wide_bytes import widen_bytes
from ninetoothed._targets.cpu.render import render
from ninetoothed._targets.triton.diagnostics import first_origin

SCRATCH_LIMIT = 64 << 20
"""In bytes, for each thread."""


@dataclass(frozen=True)
class Note:
    """A part of a kernel that takes a slow path."""

    what: str
    why: str
    origin: Origin | None

    def __str__(self) -> str:
        text = f"{self.what[0].upper()}{self.what[1:]}, because {self.why}."
        return f"{text}\n{self.origin.show()}" if self.origin else text


@dataclass(frozen=True)
class Translation:
    text: str
    """C++17, which includes headers from the folder `support`."""
    notes: tuple[Note, ...]
    vectorized: bool
    """Whether wider vectors make it faster."""
    exact_arithmetic: bool
    scratch_size: int
    instructions: frozenset[str]
    """Those that it uses where a level has them. See `instruction_sets`."""

    routines: tuple[tuple[str, str], ...] = ()
    """The header and the class of each shared routine that it calls. See support/kernel.hpp."""

    def levels(self, machine: str) -> tuple[str, ...]:
        """The instruction sets that it is worth compiling for."""
        return useful_levels(machine, self.instructions) if self.vectorized else ("baseline",)

    def report(self) -> str:
        return "\n".join(map(str, self.notes)) or "Nothing takes a slow path."


def translate(source: KernelSource, *, optimize: bool = True) -> Translation:
    """Without `optimize`, each operation gets a scalar loop and a buffer of its own."""
    kernel = _verified(remove_dead_code(import_kernel(source)))
    if optimize:
        for rewrite in (
            simplify,
            carry_offsets,
            sink_index_loops,
            narrow_products,
            turn_products,
            widen_bytes,
        ):
            kernel = _verified(rewrite(kernel))
    cost = f"{min(max(1, estimate_cost(kernel)), 2**60)}" + " | guessed" * is_cost_a_guess(kernel)
    remarks: list[Remark] = []
    if optimize:
        kernel, remarks = find_folds(kernel, may_reorder=not source.exact_arithmetic)
        remarks += remarks_on_blocks(_verified(kernel))
    kernel = _verified(lower(kernel, (plan_fusion if optimize else plan_without_fusion)(kernel)))
    scratch_size = assign_scratch(kernel)
    if scratch_size > SCRATCH_LIMIT:
        raise _too_large(source, kernel, scratch_size)
    if optimize:
        kernel = _verified(take_chunks(find_byte_dots(kernel)))
    kernel, slow_nests = vectorize(kernel) if optimize else (serialize(kernel), [])
    remarks += slow_nests
    streams = add_prefetches(kernel)
    text = render(_verified(kernel), source, streams=streams, scratch=scratch_size, cost=cost)
    notes = (Note(each.what, each.why, first_origin(source, each.lines)) for each in remarks)
    vectorized = optimize and any(map(_gains_from_width, kernel.walk()))
    instructions = frozenset(filter(None, (e.attributes.get("instruction") for e in kernel.walk())))
    calls = (each.attributes for each in kernel.walk())
    return Translation(
        text,
        tuple(dict.fromkeys(notes)),
        vectorized or bool(instructions),
        source.exact_arithmetic,
        scratch_size,
        instructions,
        tuple(
            dict.fromkeys((each["header"], each["routine"]) for each in calls if "routine" in each)
        ),
    )


def _verified(kernel: Block) -> Block:
    verify(kernel)
    return kernel


def _too_large(source: KernelSource, kernel: Block, size: int) -> KernelError:
    buffers = (each for each in kernel.walk() if each.name == "allocate")
    largest = max(buffers, key=lambda buffer: buffer.attributes["size"])
    return KernelError(
        f"On the CPU this kernel needs {size / 2**20:.1f} MiB of scratch for each thread, and the "
        f"limit is {SCRATCH_LIMIT >> 20} MiB. Use smaller blocks.",
        first_origin(source, largest.lines),
    )


def _gains_from_width(operation: Operation) -> bool:
    if operation.name in ELEMENTWISE:
        return ELEMENTWISE[operation.name].header in ("maths", "formats")
    if operation.attributes.get("header") == "chunks":
        return True
    function = operation.attributes.get("function", "")
    is_from_memory = operation.attributes.get("access") is not None
    return bool(function.startswith(("dot", "sort")) or ("load" in function and is_from_memory))
