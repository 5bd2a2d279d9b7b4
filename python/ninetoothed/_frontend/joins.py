"""Where paths meet, after a branch or at the top of a loop: one meaning for each variable.

A *form* says how a variable is passed along. It is the meaning itself, if all paths agree on that.
Otherwise it has a `Slot` for each number or block that the IR must carry.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError
from ninetoothed._frontend.context import Context
from ninetoothed._frontend.meanings import (
    Extent,
    Held,
    Items,
    Meaning,
    Precise,
    Static,
    Unknown,
    are_same,
    held,
    number_in,
)
from ninetoothed._ir import types
from ninetoothed._ir.nodes import Value
from ninetoothed._ir.types import FLOAT32, FLOAT64, INT64, Element, Foreign, Type

Form = Any
"""A `Meaning`, a `Slot`, or `Items` of forms."""

UNUSED = Unknown("this has no value here")
"""On a path that has left the function or the loop's turn, and so will not read the variable."""

# Any float holds the integers up to this exactly.
_SMALL_INTEGER = 8


@dataclass(frozen=True)
class Slot:
    type: Type
    is_precise: bool = False


def slot_for(context: Context, form: Form) -> Slot | None:
    """None unless it is a number or a block."""
    match held(form):
        case Slot():
            return form  # type: ignore[no-any-return]
        case Value(type):
            return Slot(type)
        case Precise(value):
            return Slot(Type(FLOAT32, value.shape), is_precise=True)
        case Extent():
            return Slot(Type(context.binding.index_type))
        case Held(_, dtype):
            return Slot(Type(dtype), context.binding.has_float64 and dtype == FLOAT32)
    return None


def unify(context: Context, name: str, a: Form, b: Form) -> Form:
    """The form that can stand for both."""
    if a is UNUSED or b is UNUSED:
        return _passed_out(context, b if a is UNUSED else a)
    if are_same(a, b):
        return a
    if isinstance(a, Unknown) or isinstance(b, Unknown):
        return a if isinstance(a, Unknown) else b
    if isinstance(a, Items) and isinstance(b, Items) and len(a.items) == len(b.items):
        parts = (unify(context, name, *pair) for pair in zip(a.items, b.items, strict=True))
        if a.place is not b.place:
            context.merged_lists |= {a.place, b.place}
        return Items(tuple(parts), a.place if a.place is b.place else None)
    first, second = slot_for(context, a), slot_for(context, b)
    if first is None or second is None:
        return Unknown(
            f"{name} is {_describe(context, a)} on one path and {_describe(context, b)} on "
            "another, and only the running kernel knows which. Give it a number or a block on "
            "both, or choose by a compile-time value"
        )
    try:
        shape = types.broadcast_shapes(first.type.shape, second.type.shape)
        dtype = _common_dtype(first.type.dtype, number_in(a), second.type.dtype, number_in(b))
    except KernelError:
        return Unknown(
            f"{name} is {first.type} on one path and {second.type} on another. A variable has one "
            "shape and dtype through a loop or a run-time branch: start it with both, as in "
            "`ntl.zeros(shape, dtype=ntl.float32)`, or use a new name"
        )
    floats = [slot for slot in (first, second) if types.is_float(slot.type.dtype)]
    is_precise = dtype == FLOAT32 and all(slot.is_precise for slot in floats)
    return Slot(Type(dtype, shape), is_precise)


def slots_in(form: Form) -> Iterator[Type]:
    """The types of the values that the IR carries for it."""
    if isinstance(form, Slot):
        yield Type(FLOAT64, form.type.shape) if form.is_precise else form.type
    for part in form.items if isinstance(form, Items) else ():
        yield from slots_in(part)


def take_apart(context: Context, form: Form, meaning: Meaning) -> Iterator[Value]:
    """A value for each slot, converted to its type."""
    if isinstance(form, Items):
        parts = meaning.items if isinstance(meaning, Items) else [UNUSED] * len(form.items)
        for each, part in zip(form.items, parts, strict=True):
            yield from take_apart(context, each, part)
    elif isinstance(form, Slot):
        (type,) = slots_in(form)
        number = 0 if meaning is UNUSED else number_in(meaning)
        if number is not None:
            yield context.builder.constant(number, type.dtype, type.shape)
        else:
            yield context.builder.broadcast(context.converted(meaning, type.dtype), type.shape)


def put_together(form: Form, values: Iterator[Value], name: str) -> Meaning:
    if isinstance(form, Items):
        return Items(tuple(put_together(part, values, name) for part in form.items), form.place)
    if isinstance(form, Slot):
        value = next(values).named(name)
        return Precise(value) if form.is_precise else value
    return form  # type: ignore[no-any-return]


def _passed_out(context: Context, form: Form) -> Form:
    """What one side of a branch made, in a form that the code after the branch can use."""
    if isinstance(form, Items):
        return Items(tuple(_passed_out(context, part) for part in form.items), form.place)
    if isinstance(form, Static | Held | Extent | Slot | Unknown):
        return form
    slot = slot_for(context, form)
    if slot is None or isinstance(slot.type.dtype, Foreign):
        return Unknown("this was made inside a run-time branch, and cannot be used outside it")
    return slot


def _common_dtype(
    first: Element, first_number: float | None, second: Element, second_number: float | None
) -> Element:
    """As in arithmetic, but wider where that would change a value."""
    if first == second:
        return first
    if not isinstance(first, DataType) or not isinstance(second, DataType):
        raise KernelError("a pointer is not a number")
    for number, other_number, dtype in (
        (first_number, second_number, second),
        (second_number, first_number, first),
    ):
        if not isinstance(number, int) or other_number is not None or dtype == types.BOOL:
            continue
        if abs(number) <= _SMALL_INTEGER if dtype.is_float else types.can_hold(dtype, number):
            return dtype
    if first.is_float or second.is_float:
        return FLOAT64 if FLOAT64 in (first, second) else FLOAT32
    limits = (*types.limits_of(first), *types.limits_of(second))
    for dtype in types.promote(first, second), types.INT32, INT64:
        if all(types.can_hold(dtype, limit) for limit in limits):
            return dtype
    raise KernelError("no integer holds both")


def _describe(context: Context, form: Form) -> str:
    if isinstance(form, Items):
        return f"a sequence of {len(form.items)}"
    if isinstance(form, Static):
        return f"`{getattr(form.value, '__name__', getattr(form.value, 'name', form.value))}`"
    slot = slot_for(context, form)
    return str(slot.type) if slot else "a part of a parameter"
