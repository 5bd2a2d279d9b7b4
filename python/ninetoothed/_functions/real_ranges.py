"""The least and the most that a float can be, given those of the sizes in it."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable

from ninetoothed._launch.steps import FromReal, Real
from ninetoothed._symbolic.expression import Expression

Range = tuple[float, float]
"""Both ends are included."""

IN_PYTHON: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": math.pow,
    "minimum": min,
    "maximum": max,
    "negate": operator.neg,
    "absolute": abs,
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "log2")},
}


def range_of(key: FromReal, bounds: Callable[[Expression], Range]) -> Range:
    ranges = [_range(each, bounds) for each in key.operands]
    match key.operation, ranges:
        case "floor", [(low, high)]:
            return _floor(low), _floor(high)
        case "floor", _:
            return -math.inf, math.inf
        case "less", [(a_low, a_high), (b_low, b_high)]:
            return int(a_high < b_low), int(a_low < b_high)
        case "equal", [(a_low, a_high), (b_low, b_high)]:
            return int(a_low == a_high == b_low == b_high), int(a_low <= b_high and b_low <= a_high)
    return 0, 1


def _floor(value: float) -> float:
    return value if math.isinf(value) else math.floor(value)


def _range(real: Real, bounds: Callable[[Expression], Range]) -> Range | None:
    """None if it may be anything, NaN included."""
    if real.operation == "scalar":
        return None
    if isinstance(real.value, Expression):
        low, high = bounds(real.value)
        return float(low), float(high)
    if real.value is not None:
        return None if math.isnan(real.value) else (real.value, real.value)
    ranges = [found for each in real.operands if (found := _range(each, bounds))]
    if len(ranges) < len(real.operands):
        return None
    # Each operation rises or falls steadily with each operand, but for these near zero.
    low, high = ranges[-1 if real.operation == "divide" else 0]
    if (real.operation in ("divide", "power", "absolute") and low < 0) or (
        real.operation == "divide" and low == 0
    ):
        return None
    try:
        corners = [IN_PYTHON[real.operation](*each) for each in itertools.product(*ranges)]
    except (ArithmeticError, ValueError):
        return None
    return None if any(map(math.isnan, corners)) else (min(corners), max(corners))
