"""The strides that a kernel takes for granted, as checks of each call."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from ninetoothed._functions import strides as rules
from ninetoothed._functions import views
from ninetoothed._functions.conditions import Rounded, all_of, any_of
from ninetoothed._functions.plain.operands import Operand
from ninetoothed._functions.plain.variants import Usage
from ninetoothed._functions.trace import current
from ninetoothed._functions.views import Place
from ninetoothed._launch.launch import Stride
from ninetoothed._symbolic.expression import Expression, constant, equal, less


def require_implied_strides(operands: Sequence[Operand], usage: Usage) -> None:
    """A kernel that does not use one of an array's strides would go wrong with an unexpected one.

    It may use another array's stride in its place. Otherwise it expects a row-major array.
    """
    trace = current()
    numbers = {at: each for at, each in enumerate(operands) if isinstance(each, Expression)}
    used = usage.read | usage.written
    places = {at: x for at, x in enumerate(operands) if isinstance(x, Place) and at in used}
    strides = {x for place in places.values() for x in place.strides if not x.is_constant}
    # The function has looked at these itself.
    checked = set(_uses(trace.guards, strides))
    told = {
        at: set(_uses((numbers[each] for each in usage.offsets[at] if each in numbers), strides))
        for at in places
    }
    untold = [
        place
        for at, place in places.items()
        if any(map(_reads_strides, place.strides)) and told[at].isdisjoint(place.strides)
    ]
    is_flat = constant(0)
    if not trace.setting.is_lone_kernel:
        is_flat = _are_flat_alike(untold, list(places.values()), list(numbers.values()))

    for at, place in places.items():
        step, twins = constant(1), [x for x in places.values() if len(x.shape) == len(place.shape)]
        for axis, size in reversed(list(enumerate(place.shape))):
            stride = place.strides[axis]
            is_idle = any_of(less(size, 2), rules.is_empty(place.shape))
            others = set(filter(_reads_strides, told[at])) - set(place.strides)
            lenders = [x for x in twins if x.strides[axis] in others]
            lent = [x.strides[axis] for x in lenders]
            if stride in told[at]:
                pass
            elif lent:
                trace.require(
                    any_of(is_idle, *(equal(stride, each) for each in lent)),
                    f"the kernel needs {place.name} and {lenders[0].name} to have the same stride "
                    f"along dimension {axis}, since it is given one for both",
                )
            elif _reads_strides(stride) and stride not in checked:
                trace.require(
                    any_of(is_idle, equal(stride, step), is_flat * (place in untold)),
                    f"the kernel needs {place.name} to be contiguous along dimension {axis}, "
                    "since it is not given that stride, or does not use it",
                )
                stride = step
            step = size * stride


def _are_flat_alike(
    untold: list[Place], every: list[Place], numbers: list[Expression]
) -> Expression:
    """Whether a kernel that knows only how many elements there are meets them in one order."""
    first = max(untold, key=lambda place: len(place.shape), default=None)
    if first is None or len(first.shape) < 2:
        return constant(0)
    sizes = {size for size in first.shape if not size.is_constant}
    if sizes and set(_uses(numbers, {first.count, *sizes})) != {first.count}:
        return constant(0)
    dense = views.strides_like(first)
    return all_of(
        all_of(
            [
                *map(equal, place.shape, first.shape),
                rules.are_same(first.shape, place.strides, dense),
            ]
        )
        if len(place.shape) == len(first.shape)
        else less(place.count, 2)
        for place in every
    )


def _uses(wholes: Iterable[Expression], wanted: Collection[Expression]) -> Iterator[Expression]:
    """The largest parts that are among the wanted."""
    waiting, seen = list(wholes), set()
    while waiting:
        if (whole := waiting.pop()) in seen:
            continue
        seen.add(whole)
        if whole in wanted:
            yield whole
        elif isinstance(whole.value, Rounded):
            waiting.append(whole.value.operand)
        else:
            waiting += whole.operands


def _reads_strides(expression: Expression) -> bool:
    return any(isinstance(key, Stride) for key in expression.variables)
