"""Shares each row among several programs, as a shortcut with a launch for each round."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from ninetoothed._launch.launch import (
    Device,
    Guard,
    Parameter,
    ScalarValue,
    Specialization,
    Variant,
    size_of,
    stride_of,
)
from ninetoothed._launch.steps import Path, Real, Scratch, Step, View
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.program import Program
from ninetoothed._passes.rows.geometry import row_of
from ninetoothed._passes.rows.streams import kept_in_scratch, kept_type
from ninetoothed._symbolic.expression import Expression, constant, variable


def path_in_parts(
    program: Program,
    assumptions: Assumptions,
    device: Device,
    parameters: tuple[Parameter, ...],
    write: Callable[[Assumptions], Variant | None],
) -> Path | None:
    """None if no call could take it."""
    row, pieces = row_of(program), assumptions.pieces
    assert row is not None and row.rounds is not None and pieces and pieces.parts
    # In place, a program would store one element while others still read the row that has it.
    singles = {each.access.parameter for each in row.rounds.single_writes}
    footprints = (parameters[access.parameter].footprint for access in row.spans)
    if any(each and singles.intersection(each.alike) for each in footprints):
        return None
    count = row.count * pieces.parts.count
    scratch, arguments, extra = [], list(_passed_on(parameters)), []
    for number, operation in enumerate(kept_in_scratch(row.rounds)):
        dtype, name = kept_type(operation), f"{operation.name}_of_parts_{number}"
        scratch.append(Scratch(name, count * dtype.size))
        arguments.append(View(len(arguments), dtype, constant(0), (count,), (constant(1),)))
        extra.append(Parameter(name, "array", dtype, (None,), read=True, written=True))

    steps: list[Step] = []
    guards: dict[Expression, Guard] = {}
    # Only the last round stores to the kernel's arrays.
    unwritten = tuple(replace(each, written=False, footprint=None) for each in parameters)
    for number in range(row.rounds.last + 1):
        own = replace(pieces, parts=replace(pieces.parts, round=number))
        name = f"{assumptions.name}, round {number + 1}"
        variant = write(replace(assumptions, name=name, pieces=own))
        if variant is None:
            return None
        guards |= {guard.condition: guard for guard in variant.guards}
        taken = parameters if number == row.rounds.last else unwritten
        step = Specialization((*taken, *extra), (), program.count, (variant,))
        steps.append(Step(name, step, tuple(arguments)))
    return Path(device, tuple(guards.values()), tuple(scratch), tuple(steps))


def _passed_on(parameters: tuple[Parameter, ...]) -> Iterator[View | Expression | Real | None]:
    for position, parameter in enumerate(parameters):
        if parameter.dtype is None:
            yield None
        elif parameter.kind == "array":
            dimensions = range(len(parameter.shape))
            shape = tuple(size_of(position, each) for each in dimensions)
            strides = tuple(stride_of(position, each) for each in dimensions)
            yield View(position, parameter.dtype, constant(0), shape, strides)
        elif parameter.dtype.is_float:
            yield Real("scalar", value=position)
        else:
            yield variable(ScalarValue(position))
