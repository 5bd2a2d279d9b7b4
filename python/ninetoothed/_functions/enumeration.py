"""Giving an expression a path for each of its values, where one must be known while building."""

from __future__ import annotations

import functools
import math

from ninetoothed._functions.conditions import Rounded, all_of, negation
from ninetoothed._functions.spelling import advice, spell
from ninetoothed._functions.trace import UnboundedError, current, refuse
from ninetoothed._symbolic.expression import Expression, at_most, equal, less

MOST_VALUES = 256
"""Of one size that must be known while building."""
_WIDEST_RANGE = 2**13
"""A condition such as `n % 64 == 0` may leave few values in a wide range."""


def settle(expression: Expression, purpose: str) -> int:
    """With no bound, or too wide a one, the build fails, saying that `purpose` needs the value."""
    trace = current()
    for part in (*_roundings_in(expression), expression):
        low, high = trace.facts.bounds(part)
        if low != high:
            trace.branch(part, functools.partial(_cases_or_refuse, part, purpose))
    low, high = trace.facts.bounds(expression)
    assert low == high
    return int(low)


def _roundings_in(whole: Expression) -> list[Expression]:
    """A power of two has few values in a wide range, so it is settled before what it is part of."""
    facts = current().facts
    low, high = facts.bounds(whole)
    found = list({x: None for x in whole.walk() if isinstance(x.value, Rounded)})
    return found if high - low > 1 and all(facts.bounds(x)[1] < math.inf for x in found) else []


def _cases(part: Expression) -> list[Expression] | None:
    facts = current().facts
    low, high = facts.bounds(part)
    if isinstance(key := part.value, Rounded) and high < math.inf:
        first, last = (int(Rounded("exponent", part).at(x)) for x in facts.bounds(key.operand))
        return [
            all_of([at_most(key.operand, 1 << x), *([less(1 << x >> 1, key.operand)] if x else [])])
            for x in range(first, last + 1)
        ]
    if (low, high) == (part.lower, part.upper) == (0, 1):
        return [part, negation(part)]
    if high - low > _WIDEST_RANGE:
        return None
    cases = []
    for case in filter(facts.allow, (equal(part, x) for x in range(int(low), int(high) + 1))):
        cases.append(case)
        if len(cases) > MOST_VALUES:
            return None
    return cases


def _cases_or_refuse(part: Expression, purpose: str) -> list[Expression]:
    if (cases := _cases(part)) is None:
        trace = current()
        low, high = trace.facts.bounds(part)
        problem = f"has more than {MOST_VALUES} possible values, which is the limit"
        refuse(
            f"{purpose} needs the value of {spell(part, trace.setting.names)} while building, and "
            f"that {'has no bound' if math.isinf(high - low) else problem}. "
            f"{advice(part, trace.setting.names)}",
            UnboundedError,
        )
    return cases
