"""The planner's tilings for an element-wise kernel that was not built with BROADCAST.

Its own arrangement is best for contiguous arrays, and has the last word on what a call does. These
variants take the large calls whose operands are transposed, permuted or stretched.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace

from ninetoothed._errors import KernelError
from ninetoothed._ir import table
from ninetoothed._ir.nodes import walk
from ninetoothed._launch.launch import Device, Guard, Variant, size_of
from ninetoothed._passes import effects
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.expression import at_most, equal
from ninetoothed._variants.elementwise import cpu_ladder, gpu_ladder, linear, tilings
from ninetoothed._variants.elementwise.application import Application, faults_of
from ninetoothed._variants.elementwise.tiling import COUNT, address

FEWEST_ELEMENTS = 2**14
"""Below this size, planning costs more than it saves: a planned call cannot use the cache of
recent layouts."""


def planned_variants(program: Program, device: Device, *, on_demand: bool) -> Iterator[Variant]:
    """Nothing, unless the kernel is element-wise."""
    application = _application_of(program)
    if application is None:
        return
    guards = tuple(x for x in _guards(program, application) if x.condition != 1)
    for variant in _ladder(application, device, on_demand):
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
    # Printing shows how elements are grouped, and inline assembly may reach across a group.
    reveals = any(table.VISIBLE in each.definition.effects for each in program.operations)
    # Memory rounds a product. A tiling would hold it in a variable, where it fuses with a sum.
    reads_back_a_float = any(
        output == input and program.element_type(input).is_float
        for output, input in effects.reads_after_writes(program.body.operations)
    )
    if not covers_all or reveals or reads_back_a_float or program.jagged or any(faults_of(program)):
        return None
    try:
        return Application.of(program)
    except KernelError:
        return None


def _guards(program: Program, application: Application) -> Iterator[Guard]:
    names = program.kernel.parameters
    yield Guard(at_most(FEWEST_ELEMENTS, COUNT), f"there are {FEWEST_ELEMENTS} elements or more")
    for parameter in program.touched:
        for dimension, axis in enumerate(program.layouts[parameter].source):
            is_declared = equal(program.sizes(parameter, axis.size), size_of(parameter, dimension))
            yield Guard(is_declared, f"{names[parameter]} has the shape that it was declared with")
    # A tiling loads all its inputs first, so none would show what was stored to it by another name.
    # It also writes back the old value of an output whose store is skipped.
    operations = application.body.operations
    may_skip = any(effects.parameters_in(walk([x]), "write") for x in operations if x.blocks)
    is_ordered = may_skip or effects.reads_after_writes(operations)
    for output in application.outputs if is_ordered else ():
        for input in (x for x in application.inputs if x != output):
            are_apart = equal(equal(address(input), address(output)), 0)
            yield Guard(are_apart, f"{names[input.parameter]} is not {names[output.parameter]}")


# The points of a grid that differ only in rank have the same tilings.
@functools.lru_cache(maxsize=256)
def _ladder(application: Application, device: Device, on_demand: bool) -> tuple[Variant, ...]:
    """Ahead of time each costs a compile, so only those that gain most are there."""
    if on_demand:
        return tuple((gpu_ladder if device == "cuda" else cpu_ladder)(application))
    if device == "cpu":
        return (tilings.rows(application),)
    transposed = (tilings.transposed(application, device, aligned=x) for x in (True, False))
    return linear.stretched(application), *transposed
