"""torch's rules for strides, as formulas. One formula serves every call, so no path is added."""

from __future__ import annotations

from collections.abc import Sequence

from ninetoothed._functions.conditions import all_of, any_of, exact_quotient, negation, select
from ninetoothed._symbolic.expression import (
    Expression,
    add,
    constant,
    equal,
    less,
    maximum,
    multiply,
)

Sizes = tuple[Expression, ...]


def row_major(shape: Sequence[Expression]) -> Sizes:
    return tuple(multiply(*shape[axis + 1 :]) for axis in range(len(shape)))


def is_empty(shape: Sequence[Expression]) -> Expression:
    return any_of(*(less(size, 1) for size in shape))


def are_same(shape: Sizes, strides: Sizes, others: Sizes) -> Expression:
    """Whether two sets of strides put each element in the same place."""
    triples = zip(shape, strides, others, strict=True)
    return any_of(is_empty(shape), all_of(any_of(less(n, 2), equal(a, b)) for n, a, b in triples))


def dense_like(shape: Sizes, strides: Sizes) -> Sizes:
    """Strides with no gaps, in the order of these. An expanded array gives row-major ones."""
    moving = [axis for axis, size in enumerate(shape) if size != 1]
    is_expanded = any_of(*(less(1, shape[x]) * equal(strides[x], 0) for x in moving))
    lengths = [maximum(stride, -stride) for stride in strides]

    def factor(axis: int, other: int) -> Expression:
        earlier, later = sorted((axis, other))
        is_swapped = all_of([less(lengths[earlier], lengths[later]), negation(is_expanded)])
        if axis not in moving:
            is_swapped = constant(0)
        sizes = (1, shape[other]) if other > axis else (shape[other], 1)
        return select(is_swapped, *sizes)

    return tuple(
        multiply(*(factor(axis, other) for other in moving if other != axis))
        for axis in range(len(shape))
    )


def viewed(shape: Sizes, strides: Sizes, wanted: Sizes) -> tuple[Expression, Sizes]:
    """Whether a view can have the wanted shape, which has as many elements; and its strides."""
    if are_same(shape, strides, row_major(shape)) == 1:
        return constant(1), row_major(wanted)
    old = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size != 1]
    new = [size for size in wanted if size != 1]
    if not (old and new):
        return constant(1), row_major(wanted)
    conditions: list[Expression] = []
    found: list[Expression] = []
    start = (0, 0)
    for end in _cuts([size for size, _ in old], new):
        group, sizes = old[start[0] : end[0]], new[start[1] : end[1]]
        conditions.append(_can_regroup(group, sizes))
        found += (_stride_at(group, step) for step in row_major(sizes))
        start = end
    result: list[Expression] = []
    extent = constant(1)
    for size in reversed(wanted):
        result.insert(0, extent if size == 1 else found.pop())
        extent = result[0] * size
    return any_of(is_empty(shape), all_of(conditions)), tuple(result)


def _cuts(old: Sequence[Expression], new: Sequence[Expression]) -> list[tuple[int, int]]:
    """The places where both shapes can be cut, with as many elements on each side."""
    cuts = [(0, 0)]
    for i in range(1, len(old)):
        for k in range(cuts[-1][1] + 1, len(new)):
            if multiply(*old[:i]) == multiply(*new[:k]) or multiply(*old[i:]) == multiply(*new[k:]):
                cuts.append((i, k))
                break
    return [*cuts[1:], (len(old), len(new))]


def _can_regroup(group: list[tuple[Expression, Expression]], sizes: list[Expression]) -> Expression:
    """Each dimension must follow on from the next with no gap, unless a new one starts there."""
    conditions = []
    count, extent = group[-1][0], group[-1][0] * group[-1][1]
    for size, stride in reversed(group[:-1]):
        starts = (equal(count, step) for step in row_major(sizes))
        conditions.append(any_of(less(size, 2), equal(stride, extent), *starts))
        count, extent = count * size, select(less(size, 2), extent, size * stride)
    return all_of(conditions)


def _stride_at(group: list[tuple[Expression, Expression]], position: Expression) -> Expression:
    """How far the element at this row-major position is from the first."""
    if position == 1:
        result = group[0][1]
        for size, stride in group[1:]:
            result = select(less(1, size), stride, result)
        return result
    terms = []
    for axis, step in enumerate(row_major([size for size, _ in group])):
        size, stride = group[axis]
        index = exact_quotient(position, step) or position // step
        terms.append((index % size if axis else index) * stride)
    return add(*terms)
