"""The planner's tilings for an element-wise kernel that was not built with BROADCAST.

Its own arrangement is best for contiguous arrays, and has the last word on what a call does. These
variants take the large calls whose operands are transposed, permuted or stretched.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ninetoothed._errors import KernelError
from ninetoothed._frontend.body import Load, Store, Suite, walk
from ninetoothed._frontend.builder import Names
from ninetoothed._specialize.elementwise import cpu_ladder, gpu_ladder, linear, tilings
from ninetoothed._specialize.elementwise.application import Application, reads_after_storing
from ninetoothed._specialize.elementwise.refusals import is_elementwise
from ninetoothed._specialize.elementwise.writer import COUNT, address
from ninetoothed._specialize.launch import Device, Guard, Variant
from ninetoothed._specialize.program import Program
from ninetoothed._specialize.source import Lines
from ninetoothed._specialize.variables import size_of
from ninetoothed._symbolic.expression import at_most, equal

FEWEST_ELEMENTS = 2**14
"""A smaller call gains more from being remembered, which a planned one cannot be."""

# These show how elements are grouped, or may reach across a group.
_REVEALING_CALLS = ("device_assert", "device_print", "inline_asm_elementwise", "map_elementwise")


def planned_variants(program: Program, device: Device, *, on_demand: bool) -> Iterator[Variant]:
    """Nothing, unless the kernel is element-wise."""
    application = _application_of(program)
    if application is None:
        return
    guards = tuple(x for x in _guards(program, application) if x.condition != 1)
    for variant in _ladder(application, device, on_demand):
        # What Triton takes for a scalar, such as the test of an `if`, it may refuse for a block.
        yield replace(
            variant,
            name=f"planned {variant.name}",
            guards=(*guards, *variant.guards),
            optional=True,
            planned=True,
        )


def _application_of(program: Program) -> Application | None:
    ranks = {len(program.layouts[parameter].source) for parameter in program.touched}
    # The first array sets the number of programs, which must be enough for the others.
    covers_all = len(ranks) == 1 and 0 not in ranks and program.arrays[0] in program.touched
    reveals = not program.body.triton_calls.isdisjoint(_REVEALING_CALLS)
    if not covers_all or reveals or program.jagged or not is_elementwise(program, program.body):
        return None
    if _reads_back_a_float(program):
        return None
    try:
        application = Application.of(program)
    except KernelError:
        return None
    # It was translated again for blocks of unknown size. Any use of that size changes the code.
    as_arranged = replace(application, body=program.body)
    is_same = is_elementwise(program, application.body) and _code(application) == _code(as_arranged)
    return application if is_same else None


def _reads_back_a_float(program: Program) -> bool:
    """Memory rounds a product. A tiling would hold it in a variable, where it fuses with a sum."""
    stored: set[int] = set()
    for statement in program.body.walk():
        # In a loop, a load may follow a store that is written after it.
        is_loop = isinstance(statement, Suite) and statement.is_loop
        ahead = walk([statement]) if is_loop else [statement]
        stored |= {x.access.parameter for x in ahead if isinstance(x, Store)}
        if isinstance(statement, Load) and statement.access.parameter in stored:  # noqa: SIM102
            if program.element_type(statement.access.parameter).is_float:
                return True
    return False


def _code(application: Application) -> Lines:
    return application.definitions(Names(application.body.names), "application")


def _guards(program: Program, application: Application) -> Iterator[Guard]:
    names = program.kernel.parameters
    yield Guard(at_most(FEWEST_ELEMENTS, COUNT), f"there are {FEWEST_ELEMENTS} elements or more")
    for parameter in program.touched:
        for dimension, axis in enumerate(program.layouts[parameter].source):
            is_declared = equal(program.sizes(parameter, axis.size), size_of(parameter, dimension))
            yield Guard(is_declared, f"{names[parameter]} has the shape that it was declared with")
    # A tiling loads all its inputs first, so none would show what was stored to it by another name.
    for output in application.outputs if reads_after_storing(application.body) else ():
        for input in (x for x in application.inputs if x != output):
            are_apart = equal(equal(address(input), address(output)), 0)
            yield Guard(are_apart, f"{names[input.parameter]} is not {names[output.parameter]}")


def _ladder(application: Application, device: Device, on_demand: bool) -> Iterator[Variant]:
    """Ahead of time each costs a compile, so only those that gain most are there."""
    if on_demand:
        yield from (gpu_ladder if device == "cuda" else cpu_ladder)(application)
    elif device == "cuda":
        yield linear.stretched(application)
        yield tilings.transposed(application, device, aligned=True)
        yield tilings.transposed(application, device, aligned=False)
    else:
        yield tilings.rows(application)
