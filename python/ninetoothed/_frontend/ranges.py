"""The arithmetic of `range`."""

from __future__ import annotations

import functools
import inspect

from ninetoothed import language
from ninetoothed._frontend import operators
from ninetoothed._frontend.context import Context
from ninetoothed._frontend.meanings import (
    Extent,
    Meaning,
    Range,
    Static,
    held,
    is_constant,
    number_in,
    settled,
    to_python,
)
from ninetoothed._ir.builder import Operand, counter_type
from ninetoothed._ir.types import INT32, INT64, can_hold, is_integer
from ninetoothed._symbolic.expression import Expression, constant

# What `ntl.range` and `ntl.static_range` call their bounds.
_BOUND_NAMES = ("arg1", "arg2", "step")


def make_range(context: Context, arguments: list[Meaning], keywords: dict[str, Meaning]) -> Range:
    named = dict(zip((*_BOUND_NAMES, "num_stages"), map(context.loaded, arguments), strict=False))
    options = {name: settled(context.loaded(x)) for name, x in (named | keywords).items()}
    first, second, step = (options.pop(name, None) for name in _BOUND_NAMES)
    for name, option in options.items():
        if name not in inspect.signature(language.range).parameters:
            raise context.error(f"`range` has no option `{name}`")
        if not is_constant(option, None):
            context.integer(option, f"`{name}`")
    if first is None:
        raise context.error("`range` needs a bound")
    start, stop = (Static(0), first) if second is None else (first, second)
    step = step or Static(1)
    if number_in(step) == 0:
        raise context.error("the step of a `range` must not be 0")
    counts_up = (
        (number_in(start) or 0) >= 0 and isinstance(start, Static) and (number_in(step) or 0) > 0
    )
    return Range(start, stop, step, options, _size(stop) if counts_up else None)


def is_known(span: Range) -> bool:
    return all(isinstance(bound, Static) for bound in (span.start, span.stop, span.step))


def unrolled(context: Context, span: Range) -> Meaning:
    bounds = (
        context.constant(x, "a bound of this `range`") for x in (span.start, span.stop, span.step)
    )
    return context.compute(range, *bounds)


def bounds_of(context: Context, span: Range) -> tuple[Operand, Operand, Operand]:
    """As scalar integers."""

    def bound(meaning: Meaning) -> Operand:
        if isinstance(number := number_in(meaning), int):
            # Triton would take one just over 2^31 for unsigned, and then compare it as signed.
            return (
                int(number) if can_hold(INT32, number) else context.builder.constant(number, INT64)
            )
        value = context.value(meaning)
        if not is_integer(value.dtype) or not value.is_single:
            raise context.error(
                f"a bound of a `range` must be one integer, not {value.type}: convert it with "
                "`int`, or divide with `//`"
            )
        return context.builder.call("item", value) if value.shape else value

    return bound(span.start), bound(span.stop), bound(span.step)


def count_turns(context: Context, span: Range) -> Meaning:
    """For a step of either sign. With a run-time step of 0 there are none."""
    if is_known(span):
        return held(Static(len(range(*map(to_python, (span.start, span.stop, span.step))))))
    builder, bounds = context.builder, bounds_of(context, span)
    start, stop, step = (builder.typed(bound, INT64) for bound in bounds)
    distance = builder.call("where", step > 0, stop - start, start - stop)
    size = builder.call("maximum", builder.call("abs", step), 1)
    goes_somewhere = (distance > 0) & step.differs_from(0)
    turns = builder.call("where", goes_somewhere, (distance - 1) // size + 1, 0)
    # At least 32 bits, since there are more turns from -100 to 100 than an int8 can count.
    return turns.to(counter_type((*bounds, 0)))


def backwards(context: Context, span: Range) -> Range:
    binary = functools.partial(operators.binary, context)
    end = span.stop
    if number_in(span.step) not in (1, -1):
        end = binary("add", span.start, binary("multiply", count_turns(context, span), span.step))
    start, stop = (settled(binary("subtract", each, span.step)) for each in (end, span.start))
    return Range(
        start, stop, operators.unary(context, "negate", span.step), span.options, span.below
    )


def _size(meaning: Meaning) -> Expression | None:
    match meaning:
        case Extent(size):
            return size
        case Static(int(count)):
            return constant(count)
    return None
