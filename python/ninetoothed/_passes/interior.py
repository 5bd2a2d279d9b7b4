"""Finds the programs that need no masks."""

from __future__ import annotations

from collections.abc import Iterable

from ninetoothed._passes.variables import Lane, ProgramId, is_per_program, is_uniform, lanes_of
from ninetoothed._symbolic.expression import Expression, substitute


def interior_test(conditions: Iterable[Expression]) -> list[Expression] | None:
    """Scalar conditions under which all of these hold in every lane.

    None unless the masks only bite at the ends of the grid. Where they bite in every row, as with
    a row shorter than its block, a second copy of the code would never run.
    """
    tests = []
    has_lanes = False
    for condition in conditions:
        if is_per_program(condition):
            tests.append(condition)
            continue
        left, right = condition.operands
        gap = right - left
        worst: dict[Lane, int] = {}
        for term in gap.operands if gap.operation == "add" else (gap,):
            if is_uniform(term):
                continue
            factor, *others = term.operands if term.operation == "multiply" else (term,)
            if factor.operation != "variable" or not all(other.is_constant for other in others):
                return None
            if isinstance(factor.value, Lane):
                worst[factor.value] = factor.value.count - 1 if term.lower < 0 else 0
            elif factor.value != ProgramId():
                return None
        if ProgramId() not in gap.variables:
            return None
        has_lanes |= bool(lanes_of(gap))
        tests.append(substitute(condition, worst))
    return tests if has_lanes and 0 not in tests else None
