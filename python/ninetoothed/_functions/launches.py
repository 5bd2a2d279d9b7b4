"""A traced `kernel[grid](...)` of a Triton kernel, and the strides that it takes for granted."""

from __future__ import annotations

import importlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ninetoothed._functions import shadows, views
from ninetoothed._functions import strides as rules
from ninetoothed._functions.arrays import Array, place_of
from ninetoothed._functions.conditions import Rounded, all_of, any_of
from ninetoothed._functions.data_types import in_triton
from ninetoothed._functions.sizes import Integer
from ninetoothed._functions.trace import current, user_origin
from ninetoothed._functions.views import Place
from ninetoothed._launch.launch import Stride
from ninetoothed._launch.steps import Step
from ninetoothed._symbolic.expression import Expression, constant, equal, less


def launch(kernel: Any, grid: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    trace = current()
    given = list(_leaves([*arguments, *keywords.values()]))
    places = [place for each in given if isinstance(place := place_of(each), Place)]
    numbers = [each.expression for each in _leaves([given, grid]) if type(each) is Integer]
    _require_implied_strides(list(dict.fromkeys(places)), numbers)
    for step in steps_of(kernel, grid, arguments, {**keywords, **trace.setting.options}):
        trace.add_step(step)


def steps_of(
    kernel: Any, grid: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> list[Step]:
    trace = current()
    trace.count_launch()
    if trace.setting.is_rehearsal:
        return []
    plain = importlib.import_module("ninetoothed._functions.plain")

    def find_grid(meta: Mapping[str, Any]) -> Any:
        with shadows.conversions(True):
            return grid(meta)

    with shadows.conversions(False):
        steps: list[Step] = plain.launch_steps(
            kernel,
            find_grid if callable(grid) else grid,
            tuple(map(in_triton, arguments)),
            {name: in_triton(value) for name, value in keywords.items()},
            trace.setting.device,
            user_origin(),
        )
    return steps


def _leaves(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        is_nested = not isinstance(value, Array) and isinstance(value, tuple | list)
        yield from _leaves(value) if is_nested else (value,)


def _require_implied_strides(places: list[Place], numbers: list[Expression]) -> None:
    """A kernel that is not told a stride must be assuming it, and would go wrong with another.

    It may assume that of a row-major array, or one that it is told for an array of the same shape.
    """
    trace = current()
    strides = {stride for place in places for stride in place.strides if not stride.is_constant}
    passed = set(_uses(numbers, strides))
    known = passed | set(_uses(trace.guards, strides))
    # The layout of an array that the function made itself is the one that the kernel expects.
    doubtful = [x for x in places if any(map(_reads_strides, x.strides))]
    untold = [x for x in doubtful if passed.isdisjoint(x.strides)]
    is_lenient = not trace.setting.row_major_only
    is_flat = _are_flat_alike(untold, places, numbers) if is_lenient else constant(0)

    for place in doubtful:
        twins = [x for x in places if is_lenient and x.shape == place.shape]
        step = constant(1)
        for axis, size in reversed(list(enumerate(place.shape))):
            stride = place.strides[axis]
            if stride not in known and _reads_strides(stride):
                borrowed = [x.strides[axis] for x in twins if x.strides[axis] in passed]
                condition = any_of(
                    less(size, 2),
                    rules.is_empty(place.shape),
                    *(equal(stride, each) for each in (step, *borrowed)),
                    is_flat if place in untold else constant(0),
                )
                trace.require(
                    condition,
                    f"the kernel needs {place.name} to be contiguous along dimension {axis}, "
                    "since it is not given that stride",
                )
                if not borrowed:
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
    for whole in wholes:
        if whole in wanted:
            yield whole
        elif isinstance(whole.value, Rounded):
            yield from _uses([whole.value.operand], wanted)
        else:
            yield from _uses(whole.operands, wanted)


def _reads_strides(expression: Expression) -> bool:
    return any(isinstance(key, Stride) for key in expression.variables)
