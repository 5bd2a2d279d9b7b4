"""Writes one variant of a program as a Triton module, with the guards that it needs."""

from __future__ import annotations

from ninetoothed._specialize.assumptions import Assumptions, InapplicableError
from ninetoothed._specialize.defaults import default_stages, default_warps
from ninetoothed._specialize.descriptors import DescriptorWriter
from ninetoothed._specialize.interior import interior_test
from ninetoothed._specialize.launch import MAX_PROGRAMS, Device, FirstProgram, Variant
from ninetoothed._specialize.program import Program
from ninetoothed._specialize.rows.writer import RowWriter
from ninetoothed._specialize.source import IMPORTS, KernelSource, Lines
from ninetoothed._specialize.writer import Arguments, Writer, indented
from ninetoothed._symbolic.expression import Expression, at_most, variable


def render(
    program: Program,
    assumptions: Assumptions,
    device: Device,
    num_warps: int | None = None,
    num_stages: int | None = None,
) -> Variant | None:
    """None if no call could ever meet the assumptions."""
    try:
        writer = _writer_type(assumptions)(program, assumptions, device)
        name = writer.builder.names.fresh(f"{program.kernel.name}_kernel")
        functions, arguments = _functions(writer, name)
        values = tuple(value for each in arguments.values() for value in each)
        if assumptions.bits == 32 or (program.sees_source and assumptions.visible_bits == 32):
            for parameter in program.arrays if program.sees_source else program.touched:
                writer.addressing.require_32_bits(parameter)
        if variable(FirstProgram()) not in values:
            fits = at_most(program.count, MAX_PROGRAMS)
            writer.addressing.require(fits, "there are fewer than 2^31 programs")
        guards = writer.addressing.guards()
    except InapplicableError:
        return None

    helpers = writer.lines([*writer.builder.functions, *program.body.functions], writer.printer())
    lines = [*IMPORTS, *helpers, *functions]
    source = KernelSource(
        name,
        "".join(f"{text}\n" for text, _ in lines),
        tuple(arguments),
        default_warps(program, assumptions) if num_warps is None else num_warps,
        default_stages(program, assumptions) if num_stages is None else num_stages,
        flexible_stages=num_stages is None,
        persistent=assumptions.persistent,
        origins=tuple(origin for _, origin in lines),
    )
    # Where these do not compile, a plainer variant does the work, or reports the user's mistake.
    optional = assumptions.visible_bits == 64 or assumptions.in_range
    return Variant(assumptions.name, device, source, values, guards, optional)


def _writer_type(assumptions: Assumptions) -> type[Writer]:
    if assumptions.pieces is not None:
        return RowWriter
    return DescriptorWriter if assumptions.descriptors else Writer


def _functions(writer: Writer, name: str) -> tuple[Lines, Arguments]:
    if writer.tile_id is not None:
        return _persistent_functions(writer, name, writer.tile_id)
    if writer.assumptions.unmasked_interior:
        places = (writer.addressing.place(x.access) for x in writer.program.transfers)
        tests = interior_test(dict.fromkeys(x for place in places for x in place.conditions))
        if tests is not None:
            return _interior_and_edge(writer, name, tests)
    lines = writer.function_body(masked=True)
    arguments = writer.arguments(writer.divisors(is_masked=True))
    return _function(name, _signature(arguments), lines), arguments


def _interior_and_edge(
    writer: Writer, name: str, tests: list[Expression]
) -> tuple[Lines, Arguments]:
    """Two functions and not two branches, whose variables would have to agree."""
    unmasked, masked = writer.function_body(masked=False), writer.function_body(masked=True)
    printer = writer.printer()
    test = printer.conjunction(tests)
    arguments = writer.arguments(writer.divisors(is_masked=False))
    signature = _signature(arguments)
    interior, edge = (writer.builder.names.fresh(wish) for wish in ("interior", "edge"))
    calls = (f"if {test}:", f"    {interior}({signature})", "else:", f"    {edge}({signature})")
    return [
        *_function(interior, signature, unmasked),
        *_function(edge, signature, masked),
        *_function(name, signature, [(line, None) for line in (*printer.prologue, *calls)]),
    ], arguments


def _persistent_functions(writer: Writer, name: str, tile_id: str) -> tuple[Lines, Arguments]:
    """Each program takes many tiles, one after another."""
    # A product's first loads overlap the last tile's stores. Rows are slower if prefetched.
    option = "flatten=True" if writer.program.has_dot else "num_stages=1"
    lines = writer.function_body(masked=True)
    count = writer.printer().value(writer.program.count)
    arguments = writer.arguments(writer.divisors(is_masked=True))
    signature, tile = _signature(arguments), writer.builder.names.fresh("tile")
    loop = (
        f"for {tile_id} in tl.range(tl.program_id(0), {count}, tl.num_programs(0), {option}):",
        f"    {tile}({tile_id}, {signature})",
    )
    return [
        *_function(tile, f"{tile_id}, {signature}", lines),
        *_function(name, signature, [(line, None) for line in loop]),
    ], arguments


def _signature(arguments: Arguments) -> str:
    return ", ".join(argument.name for argument in arguments)


def _function(name: str, signature: str, lines: Lines) -> Lines:
    head = ("", "@triton.jit", f"def {name}({signature}):")
    return [*((text, None) for text in head), *indented(lines)]
