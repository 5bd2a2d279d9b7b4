"""Where a stand-in array's elements are, and the views that torch can take of them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._functions import strides as rules
from ninetoothed._functions.conditions import any_of, exact_quotient, select
from ninetoothed._functions.sizes import (
    expression_of,
    integer,
    is_integer,
    value_of,
)
from ninetoothed._functions.strides import Sizes
from ninetoothed._functions.trace import current, refuse
from ninetoothed._launch.steps import Scratch, Substitute, View
from ninetoothed._layout.tensor import MAX_RANK
from ninetoothed._symbolic.expression import (
    Expression,
    add,
    at_most,
    constant,
    equal,
    less,
    maximum,
    minimum,
    multiply,
)

FIRST_SCRATCH = 2**20
"""The base of a path's first scratch array, until we know how many results come before it."""


@dataclass(frozen=True)
class Place(View):
    name: str = ""
    """For messages."""
    is_whole: bool = False
    """Whether it has each element of an array that the function made, just once."""

    @property
    def count(self) -> Expression:
        return multiply(*self.shape)

    @property
    def is_contiguous(self) -> Expression:
        return rules.are_same(self.shape, self.strides, rules.row_major(self.shape))

    def axis(self, dimension: Any, extra: int = 0) -> int:
        rank = max(len(self.shape) + extra, 1)
        if not -rank <= (dimension := operator.index(dimension)) < rank:
            refuse(f"{self.name} has {len(self.shape)} dimensions, so none is number {dimension}")
        return int(dimension % rank)


def show(shape: Sequence[Expression]) -> str:
    return f"({', '.join(map(current().show, shape))}{',' * (len(shape) == 1)})"


def allocate(
    shape: Sizes,
    data_type: DataType,
    strides: Sizes | None = None,
    substitute: Substitute | None = None,
    only_if: Expression | int = 1,
) -> Place:
    trace = current()
    if len(shape) > MAX_RANK:
        refuse(f"this array has {len(shape)} dimensions, and the limit is {MAX_RANK}")
    for size in shape:
        trace.require(at_most(0, size), f"an array cannot have the size {trace.show(size)}")
    number = len(trace.scratch)
    size = multiply(*shape, data_type.size, only_if)
    trace.scratch.append(Scratch(f"scratch_{number}", size, substitute))
    strides = rules.row_major(shape) if strides is None else strides
    base = FIRST_SCRATCH + number
    return Place(base, data_type, constant(0), shape, strides, "a new array", substitute is None)


def strides_like(place: Place) -> Sizes:
    """Those of `torch.empty_like`."""
    if current().facts.prove(place.is_contiguous):
        return rules.row_major(place.shape)
    return place.strides if place.is_whole else rules.dense_like(place.shape, place.strides)


def strides_for(place: Place, memory_format: object) -> Sizes:
    """Those of a new array like this one."""
    kind = str(memory_format).rpartition(".")[2]
    if kind in ("None", "preserve_format"):
        return strides_like(place)
    if kind == "contiguous_format":
        return rules.row_major(place.shape)
    if len(place.shape) != {"channels_last": 4, "channels_last_3d": 5}.get(kind):
        refuse(f"{memory_format} does not suit an array of {len(place.shape)} dimensions")
    batch, channels, *rest = place.shape
    first, *middle, last = rules.row_major((batch, *rest, channels))
    return first, last, *middle


def settled_shape(place: Place, wanted: Sizes) -> Sizes:
    """With the size that -1 stands for, and as many elements as the array."""
    trace = current()
    message = f"the shape {show(wanted)} does not suit {place.name}, of shape {show(place.shape)}"
    if wanted.count(constant(-1)) > 1:
        refuse("only one size of a shape can be -1")
    for size in wanted:
        trace.require(at_most(-1 if size.is_constant else 0, size), message)
    if -1 in wanted:
        others = [size for size in wanted if size != -1]
        for size in others:
            trace.require(less(0, size), message)
        count, divisor = place.count, constant(1)
        for size in others:
            quotient = exact_quotient(count, size)
            count, divisor = (count, divisor * size) if quotient is None else (quotient, divisor)
        trace.require(equal(count % divisor, 0), message)
        return tuple(count // divisor if size == -1 else size for size in wanted)
    trace.require(equal(multiply(*wanted), place.count), message)
    return wanted


def view(place: Place, wanted: Sizes) -> Place:
    shape = settled_shape(place, wanted)
    is_possible, strides = rules.viewed(place.shape, place.strides, shape)
    current().require(
        is_possible,
        f"{place.name}, of shape {show(place.shape)} and strides {show(place.strides)}, has no "
        f"view of shape {show(shape)}. Make it contiguous, or use `reshape` in place of `view`",
    )
    return replace(place, shape=shape, strides=strides)


def reinterpret(place: Place, data_type: DataType) -> Place:
    """`view(dtype)`."""
    old, new = place.dtype.size, data_type.size
    if old == new:
        return replace(place, dtype=data_type)
    if not place.shape:
        refuse(f"a 0-dim array of {place.dtype.name} cannot be viewed as {data_type.name}")
    trace = current()
    message = f"the sizes and strides of {place.name} do not let it be viewed as {data_type.name}"
    trace.require(equal(place.strides[-1], 1), message)
    in_bytes = [each * old for each in (*place.strides[:-1], place.shape[-1])]
    for each in (*in_bytes, place.offset):
        trace.require(equal(each % new, 0), message)
    *strides, last = (each // new for each in in_bytes)
    shape = (*place.shape[:-1], last)
    return replace(place, dtype=data_type, shape=shape, strides=(*strides, constant(1)))


def permute(place: Place, dimensions: Sequence[Any]) -> Place:
    order = [place.axis(each) for each in dimensions]
    if sorted(order) != list(range(len(place.shape))):
        refuse(f"{tuple(dimensions)} must name each of the {len(place.shape)} dimensions once")
    return _keep(place, order)


def _keep(place: Place, axes: Sequence[int]) -> Place:
    shape, strides = (tuple(each[x] for x in axes) for each in (place.shape, place.strides))
    return replace(place, shape=shape, strides=strides)


def squeeze(place: Place, dimensions: Sequence[Any]) -> Place:
    """The rank depends on the sizes, so each that may be 1 doubles the paths."""
    axes = {place.axis(each) for each in dimensions}
    sizes = enumerate(place.shape)
    return _keep(place, [x for x, n in sizes if not (x in axes and current().decide(equal(n, 1)))])


def unsqueeze(place: Place, dimension: Any) -> Place:
    axis, shape, strides = place.axis(dimension, 1), list(place.shape), list(place.strides)
    strides.insert(axis, shape[axis] * strides[axis] if axis < len(shape) else constant(1))
    shape.insert(axis, constant(1))
    return replace(place, shape=tuple(shape), strides=tuple(strides))


def expand(place: Place, wanted: Sizes) -> Place:
    message = f"{place.name}, of shape {show(place.shape)}, cannot be stretched to {show(wanted)}"
    added = len(wanted) - len(place.shape)
    if added < 0 or -1 in wanted[:added]:
        refuse(message)
    shape, strides = list(wanted[:added]), [constant(0)] * added
    for old, stride, size in zip(place.shape, place.strides, wanted[added:], strict=True):
        size = old if size == -1 else size
        current().require(any_of(equal(old, size), equal(old, 1)), message)
        shape.append(size)
        strides.append(constant(0) if old == 1 != size else select(equal(old, size), stride, 0))
    for size in shape:
        current().require(at_most(0, size), message)
    is_whole = place.is_whole and tuple(shape) == place.shape
    return replace(place, shape=tuple(shape), strides=tuple(strides), is_whole=is_whole)


def narrow(place: Place, axis: int, start: Expression, size: Expression, step: Any = 1) -> Place:
    shape, strides = list(place.shape), list(place.strides)
    offset = place.offset + start * strides[axis] * place.dtype.size
    is_whole = place.is_whole and size == shape[axis]
    shape[axis], strides[axis] = size, strides[axis] * step
    return replace(
        place, offset=offset, shape=tuple(shape), strides=tuple(strides), is_whole=is_whole
    )


def split(place: Place, sizes: Any, dimension: Any) -> list[Place]:
    trace, axis = current(), place.axis(dimension)
    length = place.shape[axis]
    if is_integer(sizes):
        step = expression_of(sizes)
        trace.require(any_of(less(0, step), equal(length, 0)), "`split` needs a size above 0")
        count = value_of(integer(maximum((length + step - 1) // step, 1)), "the number of parts")
        return _parts(place, axis, [step] * (count - 1))
    parts = list(map(expression_of, sizes))
    message = f"the parts {show(parts)} do not add up to {trace.show(length)}"
    for condition in (equal(add(*parts), length), *(at_most(0, part) for part in parts)):
        trace.require(condition, message)
    return [narrow(place, axis, add(*parts[:x]), part) for x, part in enumerate(parts)]


def chunk(place: Place, chunks: int, dimension: Any) -> list[Place]:
    """As in torch, a short dimension gives fewer parts."""
    if chunks < 1:
        refuse(f"`chunk` needs at least 1 part, not {chunks}")
    axis = place.axis(dimension)
    length = place.shape[axis]
    step = (length + chunks - 1) // chunks
    while chunks > 1 and not current().decide(
        any_of(less(step * (chunks - 1), length), equal(length, 0))
    ):
        chunks -= 1
    return _parts(place, axis, [step] * (chunks - 1))


def _parts(place: Place, axis: int, firsts: list[Expression]) -> list[Place]:
    parts = [*firsts, place.shape[axis] - add(*firsts)]
    return [narrow(place, axis, add(*parts[:x]), part) for x, part in enumerate(parts)]


def index(place: Place, key: Any) -> Place:
    items = list(key) if isinstance(key, tuple) else [key]
    for item in items:
        is_basic = item is None or item is ... or isinstance(item, slice) or is_integer(item)
        if isinstance(item, bool) or not is_basic:
            refuse(
                "only integers, slices, `None` and `...` can index an array here. Any other index "
                "makes a copy that depends on data: do that in a kernel."
            )
    spare = len(place.shape) - sum(item is not None and item is not ... for item in items)
    if spare < 0 or sum(item is ... for item in items) > 1:
        refuse(f"too many indices for {place.name}, which has {len(place.shape)} dimensions")
    axis = 0
    for item in items:
        if item is ...:
            axis += spare
        elif item is None:
            place, axis = unsqueeze(place, axis), axis + 1
        elif isinstance(item, slice):
            place, axis = _slice(place, axis, item), axis + 1
        else:
            place = _select(place, axis, expression_of(item))
    return place


def _from_start(position: Expression, length: Expression) -> Expression:
    is_negative = less(position, 0)
    low, high = current().facts.bounds(is_negative)
    return position + length * (int(low) if low == high else is_negative)


def _select(place: Place, axis: int, position: Expression) -> Place:
    trace, length = current(), place.shape[axis]
    start = _from_start(position, length)
    trace.require(
        minimum(at_most(0, start), less(start, length)),
        f"the index {trace.show(position)} is outside {place.name}, of shape {show(place.shape)}",
    )
    others = [each for each in range(len(place.shape)) if each != axis]
    return _keep(narrow(place, axis, start, constant(1)), others)


def _slice(place: Place, axis: int, item: slice) -> Place:
    trace, length = current(), place.shape[axis]
    step = expression_of(1 if item.step is None else item.step)
    trace.require(less(0, step), "the step of a slice must be above 0")

    def at_least(value: Expression, least: Expression) -> Expression:
        return value if trace.facts.prove(at_most(least, value)) else maximum(value, least)

    def end(value: Any, default: Expression) -> Expression:
        if value is None:
            return default
        position = at_least(_from_start(expression_of(value), length), constant(0))
        is_inside = trace.facts.prove(at_most(position, length))
        return position if is_inside else minimum(position, length)

    start, stop = end(item.start, constant(0)), end(item.stop, length)
    return narrow(
        place, axis, start, (at_least(stop - start, constant(0)) + step - 1) // step, step
    )
