"""From floats that the launcher works out back to integers and conditions."""

from __future__ import annotations

from typing import Literal

from ninetoothed._functions.conditions import any_of, negation
from ninetoothed._functions.enumeration import settle
from ninetoothed._functions.real_ranges import IN_PYTHON, range_of
from ninetoothed._functions.trace import current, refuse
from ninetoothed._launch.steps import FromReal, Real
from ninetoothed._symbolic.expression import Expression, variable


def floor(real: Real) -> Expression:
    return _variable("floor", real)


def compare(name: str, left: Real, right: Real) -> Expression:
    """`name` is as in `operator`. Every comparison with NaN is false, but for "ne"."""
    is_equal = _variable("equal", left, right)
    if name in ("eq", "ne"):
        return is_equal if name == "eq" else negation(is_equal)
    is_beyond = _variable("less", *((left, right) if name in ("lt", "le") else (right, left)))
    return is_beyond if name in ("lt", "gt") else any_of(is_beyond, is_equal)


def _variable(operation: Literal["floor", "less", "equal"], *operands: Real) -> Expression:
    key = FromReal(operation, operands)
    return variable(key, *range_of(key, lambda each: (each.lower, each.upper)))


def settle_real(real: Real, purpose: str) -> float:
    """On a path for each value of the sizes in it."""
    if real.operation == "scalar":
        refuse(
            f"{purpose} needs the value of the scalar `{current().setting.names[real]}`, which is "
            "not known until the operator is called. Pass it to a kernel and use it there, or make "
            "it a parameter of the grid."
        )
    if isinstance(real.value, Expression):
        return float(settle(real.value, purpose))
    if real.value is not None:
        return real.value
    return IN_PYTHON[real.operation](*(settle_real(each, purpose) for each in real.operands))
