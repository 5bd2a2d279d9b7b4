"""Writes one variant of a program as a Triton module, with the guards that it needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError
from ninetoothed._ir.nodes import Block, Function
from ninetoothed._ir.printer import Printer
from ninetoothed._ir.types import Element, Pointer
from ninetoothed._launch.launch import MAX_PROGRAMS, Device, FirstProgram, Variant
from ninetoothed._launch.source import KernelArgument, KernelSource
from ninetoothed._passes.assumptions import Assumptions, InapplicableError
from ninetoothed._passes.lowering import Argument, Lowering
from ninetoothed._passes.pipeline import lower
from ninetoothed._passes.program import Program
from ninetoothed._passes.rows.tiles import count_programs
from ninetoothed._symbolic.expression import at_most, variable
from ninetoothed._variants.defaults import default_stages, default_warps


def render(
    program: Program,
    assumptions: Assumptions,
    device: Device,
    num_warps: int | None = None,
    num_stages: int | None = None,
) -> Variant | None:
    """None if no call could ever meet the assumptions."""
    try:
        lowering = Lowering(program, assumptions, device)
        addressing = lowering.addressing
        body = lower(_body(program, assumptions), lowering)
        arguments = lowering.arguments()
        values = tuple(value for each in arguments for value in each.passed)
        if assumptions.bits == 32 or (program.sees_source and assumptions.visible_bits == 32):
            for parameter in program.arrays if program.sees_source else program.touched:
                addressing.require_32_bits(parameter)
        programs = count_programs(program, assumptions.pieces) if assumptions.pieces else None
        if assumptions.tiles:
            programs = addressing.programs
        if variable(FirstProgram()) not in values:
            fits = at_most(program.count if programs is None else programs, MAX_PROGRAMS)
            addressing.require(fits, "there are fewer than 2^31 programs")
        guards = addressing.guards()
    except InapplicableError:
        return None
    source = print_kernel(
        f"{program.kernel.name}_kernel",
        body,
        arguments,
        num_warps=default_warps(program, assumptions) if num_warps is None else num_warps,
        num_stages=default_stages(program, assumptions) if num_stages is None else num_stages,
        flexible_stages=num_stages is None,
        persistent=assumptions.persistent,
    )
    # Where these do not compile, a plainer variant does the work, or reports the user's mistake.
    optional = assumptions.visible_bits == 64 or assumptions.in_range
    return Variant(assumptions.name, device, source, values, guards, optional, programs)


def print_kernel(
    name: str, body: Block, arguments: Sequence[Argument], **options: Any
) -> KernelSource:
    """`arguments` describes the parameters of `body`."""
    printer = Printer()
    name = printer.function(Function(name, body))
    described = (
        KernelArgument(printer.name(x.value), _signature(x.value.dtype), x.divisibility)
        for x in arguments
    )
    origins = tuple(origin for _, origin in printer.lines)
    return KernelSource(name, printer.text, tuple(described), origins=origins, **options)


def _body(program: Program, assumptions: Assumptions) -> Block:
    if assumptions.visible_bits == 32:
        return program.body
    try:
        return program.huge_body
    except KernelError:
        # It may, say, take the bits of an offset for those of a float32.
        raise InapplicableError("the body only works with 32-bit sizes") from None


def _signature(dtype: Element) -> str:
    if isinstance(dtype, Pointer):
        return f"*{dtype.element.short_name}"
    return dtype.short_name if isinstance(dtype, DataType) else dtype.name
