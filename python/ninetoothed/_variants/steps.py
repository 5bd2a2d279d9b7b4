"""For the shortcuts that the compiler makes, whose steps take the kernel's own arguments."""

from __future__ import annotations

from typing import Any

from ninetoothed._launch.launch import Guard, ScalarValue, Specialization, size_of, stride_of
from ninetoothed._launch.steps import Real, View
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.expression import constant, variable


def as_given(program: Program, parameter: int) -> Any:
    """A step's argument that passes the parameter on."""
    if parameter in program.constants:
        return None
    dtype = program.element_type(parameter)
    if program.layouts[parameter].is_scalar:
        return (
            Real("scalar", value=parameter) if dtype.is_float else variable(ScalarValue(parameter))
        )
    dimensions = range(len(program.layouts[parameter].source))
    shape, strides = (tuple(of(parameter, x) for x in dimensions) for of in (size_of, stride_of))
    return View(parameter, dtype, constant(0), shape, strides)


def shapes_agree(whole: Specialization) -> tuple[Guard, ...]:
    """The kernel's checks, which a call may have turned off."""
    return tuple(Guard(each.condition, "the shapes agree") for each in whole.checks)
