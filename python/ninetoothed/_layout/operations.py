"""What each meta-operation does to the axes of one level."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ninetoothed._layout.axes import Affine, Axis, Definition, Split
from ninetoothed._symbolic.symbol import Amount, Symbol, as_amount, larger, smaller

Axes = tuple[Axis, ...]


class Change(NamedTuple):
    axes: Axes
    definitions: tuple[Definition, ...] = ()


def tile(
    axes: Axes,
    tile_shape: Iterable[Any],
    strides: Iterable[Any] | None,
    dilation: Iterable[Any] | None,
    floor_mode: bool,
) -> tuple[Change, Axes]:
    """The new outer level, and the axes of the new inner one."""
    sizes = _per_dimension(axes, tile_shape, "the tile shape")
    steps = _per_dimension(axes, [-1] * len(axes) if strides is None else strides, "`strides`")
    gaps = _per_dimension(axes, [1] * len(axes) if dilation is None else dilation, "`dilation`")
    outer, inner, definitions = [], [], []
    for axis, size, step, gap in zip(axes, sizes, steps, gaps, strict=True):
        whole = size == -1 or _same(size, axis.size)
        size = axis.size if whole else _positive(size, "a tile size")
        step = size if step == -1 else _positive(step, "a tile stride")
        gap = _positive(gap, "a dilation")
        count: Amount
        if gap == 1 and whole:
            count = 1
        elif gap == 1 and _same(step, size):
            count = (axis.size if floor_mode else axis.size + (size - 1)) // size
        elif step == 0:
            count = 0
        else:
            room = axis.size - gap * (size - 1) - 1
            count = larger((room if floor_mode else room + (step - 1)) // step + 1, 0)
        outer.append(Axis(count))
        inner.append(Axis(size))
        inside = bool(floor_mode) or step == 1 or (whole and gap == 1)
        definitions.append(Affine(axis, ((outer[-1], step), (inner[-1], gap)), 0, inside))
    return Change(tuple(outer), tuple(definitions)), tuple(inner)


def expand(axes: Axes, shape: Iterable[Any]) -> Change:
    pairs = list(zip(axes, _per_dimension(axes, shape, "the shape to expand to"), strict=True))
    return Change(
        tuple(axis if size == -1 else Axis(as_size(size)) for axis, size in pairs),
        tuple(Affine(axis) for axis, size in pairs if size != -1),
    )


def squeeze(axes: Axes, dim: int | Iterable[int]) -> Change:
    removed = {dimension(item, len(axes)) for item in (dim if isinstance(dim, Iterable) else [dim])}
    return Change(
        tuple(axis for position, axis in enumerate(axes) if position not in removed),
        tuple(Affine(axes[position]) for position in sorted(removed)),
    )


def unsqueeze(axes: Axes, dim: int) -> Change:
    position = dimension(dim, len(axes) + 1)
    return Change((*axes[:position], Axis(1), *axes[position:]))


def permute(axes: Axes, dims: Iterable[int]) -> Change:
    order = [dimension(item, len(axes)) for item in dims]
    if sorted(order) != list(range(len(axes))):
        raise ValueError(f"`permute` needs each of the {len(axes)} dimensions once, not {order}")
    return Change(tuple(axes[position] for position in order))


def flatten(axes: Axes, start_dim: int | None, end_dim: int | None) -> Change:
    start, end, _ = slice(start_dim, end_dim).indices(len(axes))
    end = max(start, end)
    size: Amount = math.prod(axis.size for axis in axes[start:end])
    flat = Axis(size)
    return Change((*axes[:start], flat, *axes[end:]), (Split(axes[start:end], flat),))


def pad(axes: Axes, amounts: Sequence[Sequence[Any]]) -> Change:
    pairs = list(amounts)
    if len(pairs) != len(axes) or not all(isinstance(x, Sequence) and len(x) == 2 for x in pairs):
        raise ValueError(
            f"`pad` needs one (before, after) pair for each of the {len(axes)} dimensions, "
            f"not {amounts!r}"
        )
    result, definitions = [], []
    for axis, pair in zip(axes, pairs, strict=True):
        before, after = (as_amount(amount, "an amount of padding") for amount in pair)
        if before == 0 and after == 0:
            result.append(axis)
            continue
        size = axis.size + before + after
        grows = all(isinstance(amount, int) and amount >= 0 for amount in (before, after))
        result.append(Axis(size if grows else larger(size, 0)))
        definitions.append(Affine(axis, ((result[-1], 1),), -before))
    return Change(tuple(result), tuple(definitions))


def index(axes: Axes, key: Any) -> Change:
    """NumPy's basic indexing."""
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise ValueError("an index can have only one ellipsis (`...`)")
    used = sum(item is not None and item is not Ellipsis for item in items)
    if used > len(axes):
        raise IndexError(f"{used} indices are too many for {len(axes)} dimensions")
    position = ellipses[0] if ellipses else len(items)
    items[position : position + 1] = [slice(None)] * (len(axes) - used)

    remaining = iter(axes)
    result: list[Axis] = []
    definitions: list[Definition] = []
    for item in items:
        if item is None:
            result.append(Axis(1))
        elif not isinstance(item, slice):
            definitions.append(_select(next(remaining), item))
        elif item.start is None and item.stop is None and item.step is None:
            result.append(next(remaining))
        else:
            definitions.append(sliced := _slice(next(remaining), item))
            result.append(sliced.terms[0][0])
    return Change(tuple(result), tuple(definitions))


def dimension(dim: int, count: int) -> int:
    position = operator.index(dim)
    if not -count <= position < count:
        raise IndexError(f"dimension {dim} is out of range: expected {-count} to {count - 1}")
    return position % count


def as_size(value: Any) -> Amount:
    size = as_amount(value, "a size")
    if isinstance(size, int) and size < 0:
        raise ValueError(f"a size cannot be negative, and {size} is")
    return size


def _select(axis: Axis, item: Any) -> Affine:
    position = as_amount(item, "an index that is not a slice, None or `...`")
    size = axis.size
    if isinstance(position, int) and isinstance(size, int) and not -size <= position < size:
        raise IndexError(f"index {position} is out of range for a dimension of size {size}")
    return Affine(axis, offset=_from_end(position, size))


def _slice(axis: Axis, item: slice) -> Affine:
    size = axis.size
    step = 1 if item.step is None else as_amount(item.step, "the step of a slice")
    if step == 0:
        raise ValueError("the step of a slice cannot be zero")
    backward = isinstance(step, int) and step < 0
    first, last = (-1, size - 1) if backward else (0, size)

    def bound(value: Any, default: Amount) -> Amount:
        if value is None:
            return default
        position = _from_end(as_amount(value, "the bound of a slice"), size)
        return smaller(larger(position, first), last)

    start = bound(item.start, last if backward else first)
    stop = bound(item.stop, first if backward else last)
    span, stride = (start - stop, -step) if backward else (stop - start, step)
    new = Axis((larger(span, 0) + (stride - 1)) // stride)
    return Affine(axis, ((new, step),), start, stays_inside=isinstance(step, int))


def _from_end(position: Amount, size: Amount) -> Amount:
    if isinstance(position, Symbol):
        return position + size * (position < 0)
    return position + size if position < 0 else position


def _per_dimension(axes: Axes, values: Iterable[Any], role: str) -> list[Amount]:
    if not isinstance(values, Iterable):
        raise TypeError(f"{role} must be a tuple: write `({values},)`, not `{values}`")
    amounts = [as_amount(value, f"each entry of {role}") for value in values]
    if len(amounts) != len(axes):
        raise ValueError(
            f"{role} needs one entry for each of the tensor's {len(axes)} dimensions, "
            f"but {tuple(amounts)} has {len(amounts)}"
        )
    return amounts


def _positive(amount: Amount, role: str) -> Amount:
    if isinstance(amount, int) and amount <= 0:
        raise ValueError(f"{role} must be positive, not {amount}")
    return amount


def _same(left: Amount, right: Amount) -> bool:
    return left is right or left == right
