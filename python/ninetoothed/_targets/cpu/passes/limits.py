"""Ends a nest where the lanes that matter do, so that a block's spare lanes cost nothing.

In `sum(where(arange < n, exp(x), 0))`, only the first `n` powers are ever needed. So neither the
sum's loop nor the buffer that keeps the powers goes past them. Such a comparison is a *limit*.
"""

from __future__ import annotations

from dataclasses import dataclass

from ninetoothed._targets.cpu.ir import ELEMENTWISE, Block, Operation, Value
from ninetoothed._targets.cpu.passes.fusion import Plan, combiner_of

_IDEMPOTENT = ("smin", "smax", "umin", "umax", "minnum", "maxnum", "minimum", "maximum")
_DEEPEST_MASK = 16


@dataclass(frozen=True)
class Limit:
    """`first + i < end`, where `i` is the index along an axis."""

    axis: int
    comparison: Value
    first: Value | None
    end: Value


Limits = tuple[Limit, ...]


def find_limits(kernel: Block, plan: Plan) -> dict[Operation, Limits]:
    """For the nests of stores, reductions and buffers. Only a masked reduction makes it pay."""
    operations = list(kernel.walk())
    own = {each: limits_of_reduction(each) for each in operations if each in plan.accumulated}
    if not any(own.values()):
        return {}
    own |= {each: _of_mask(each.operands[2]) for each in operations if each.name == "store"}
    times = {each: time for time, each in enumerate(operations)}

    needed: dict[Value, Limits] = {}
    found: dict[Operation, Limits] = {}
    for operation in reversed(operations):
        limits = own.get(operation, ())
        if operation.name in (*ELEMENTWISE, "view", "load"):
            limits = needed.get(operation.result, ())
            # A nest that runs past the limits relies on its mask to say so.
            if operation in plan.buffered and operation.result.element == "bool":
                limits = ()
        # A buffer may be filled before the limit is known.
        found[operation] = tuple(x for x in limits if times[_source(x)] < times[operation])
        if operation in plan.buffered:
            limits = found[operation]
        for position, operand in enumerate(operation.operands):
            asked = _pass_on(limits, operation, position)
            needed[operand] = _common(needed.get(operand, asked), asked)

    # A reduction's loop may also fill the buffers of its guests.
    for guest, host in plan.hosts.items():
        found[host] = _common(found[host], found[guest])
    return {operation: limits for operation, limits in found.items() if limits}


def spare_value(reduction: Operation) -> Value | None:
    """What the lanes past its limits hold, if all of them count as just one would."""
    choices = reduction.operands[0].operands_if("select")
    spare = choices[2].repeated if choices else None
    combiner = combiner_of(reduction)
    is_harmless = combiner in _IDEMPOTENT or (combiner == "add" and spare and spare.literal == 0)
    return spare if is_harmless else None


def limits_of_reduction(reduction: Operation) -> Limits:
    if spare_value(reduction) is None:
        return ()
    return _of_mask(reduction.operands[0].operands_if("select")[0])


def _of_mask(mask: Value, depth: int = 0) -> Limits:
    source = mask.source
    if source is None or not mask.shape or depth > _DEEPEST_MASK:
        return ()
    if source.name == "and":
        return tuple(
            dict.fromkeys(x for term in source.operands for x in _of_mask(term, depth + 1))
        )
    if source.name == "view":
        axes, inner = source.attributes["axes"], _of_mask(source.operands[0], depth + 1)
        return tuple(Limit(axes[x.axis], x.comparison, x.first, x.end) for x in inner)
    if source.name != "lt" or len(mask.shape) != 1 or not (end := source.operands[1].repeated):
        return ()
    index = source.operands[0]
    if _counts_lanes(index):
        return (Limit(0, mask, None, end),)
    terms = index.operands_if("add")
    for lanes, start in (terms, terms[::-1]) if terms else ():
        first = start.repeated
        if first and _counts_lanes(lanes) and _is_multiple(first, mask.shape[0]):
            return (Limit(0, mask, first, end),)
    return ()


def _counts_lanes(value: Value) -> bool:
    if value.element == "i64":
        value = (value.operands_if("convert") or [value])[0]
    return value.source is not None and value.source.name == "iota"


def _is_multiple(value: Value, size: int) -> bool:
    """If so, adding a lane's number cannot overflow, since the size is a power of two."""
    factors = value.operands_if("mul")
    return any(each.literal is not None and each.literal % size == 0 for each in factors)


def _source(limit: Limit) -> Operation:
    assert limit.comparison.source is not None
    return limit.comparison.source


def _pass_on(limits: Limits, user: Operation, position: int) -> Limits:
    if user.name == "view":
        axes = user.attributes["axes"]
        kept = (x for x in limits if x.axis in axes)
        return tuple(Limit(axes.index(x.axis), x.comparison, x.first, x.end) for x in kept)
    # Another nest may run past the limits, so an address and its mask must be right everywhere.
    is_data = {"load": position == 2, "store": position == 1}.get(user.name, True)
    return limits if is_data else ()


def _common(first: Limits, second: Limits) -> Limits:
    return tuple(each for each in first if each in second)
