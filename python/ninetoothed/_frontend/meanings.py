"""What an expression of an application stands for. Only what is left to run time becomes IR."""

from __future__ import annotations

import enum
import numbers
import types
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from ninetoothed._dtypes import DataType, find_data_type
from ninetoothed._ir.nodes import Value
from ninetoothed._ir.types import type_of_number
from ninetoothed._symbolic.expression import Expression


@dataclass(frozen=True, eq=False)
class Static:
    """A Python value, known now. A number takes the dtype of the block that it meets."""

    value: Any
    path: str | None = None
    """How generated code spells it, if it belongs to Triton."""
    rounded_from: int | None = None
    """If it is the size of a block that was rounded up to a power of two, the size before that."""


@dataclass(frozen=True)
class Held:
    """A known number in a variable. As in Triton, it has a dtype of its own."""

    value: float
    dtype: DataType
    rounded_from: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Precise:
    """A float that came from Python's floats alone, in a kernel that has a float64 array.

    It counts as float32, as it would in any other kernel. But it is computed in float64, so that
    nothing has been lost if it meets a float64.
    """

    value: Value


@dataclass(eq=False)
class Variable:
    """A place for a meaning. A caller shares it with a helper that it passes the variable to."""

    name: str
    description: str | None = None
    """For messages, if the user's code has no name for it."""
    is_parameter: bool = False
    """Whether assigning to it stores to memory."""
    is_unread_scalar: bool = False
    """Whether it is a scalar parameter that nothing reads, so that a result put there is lost."""

    @property
    def described(self) -> str:
        return self.description or f"`{self.name}`"


@dataclass(frozen=True, eq=False)
class Items:
    """A tuple or a list."""

    items: tuple[Meaning, ...]
    place: Variable | None = None
    """For a list that the body made, where its items are now, since it may have been changed."""


@dataclass(frozen=True)
class Extent:
    """A size that the launch decides."""

    size: Expression
    of_source: bool = False


@dataclass(frozen=True)
class View:
    """A parameter and its subscripts so far. Each use of it goes to memory."""

    parameter: int
    subscripts: tuple[int | Value | None, ...] = ()
    """None stands for `:`."""
    in_source: bool = False


@dataclass(frozen=True)
class Level:
    """A deeper level of a parameter, reached through `.dtype`."""

    parameter: int
    depth: int


@dataclass(frozen=True)
class Method:
    owner: Meaning
    name: str


@dataclass(frozen=True, eq=False)
class Range:
    start: Meaning
    stop: Meaning
    step: Meaning
    options: dict[str, Meaning]
    below: Expression | None
    """If the counter is never negative, what it stays below."""


@dataclass(frozen=True)
class Unknown:
    """What a variable holds where paths meet that disagree. It is an error to use it."""

    reason: str


Meaning = Value | Static | Held | Precise | Items | Extent | View | Level | Method | Range | Unknown


def from_python(value: Any, path: str | None = None) -> Meaning:
    """Wrap a Python value, giving numbers and dtypes one spelling whatever library made them."""
    library = (value if isinstance(value, type) else type(value)).__module__.partition(".")[0]
    if library == "triton" and type(value).__name__ in ("constexpr", "tuple"):
        return from_python(value.value if type(value).__name__ == "constexpr" else tuple(value))
    if isinstance(value, tuple | list) and not hasattr(value, "_fields"):
        return Items(tuple(map(from_python, value)))
    if isinstance(value, enum.Enum) and not isinstance(value, int | float | str):
        return Static(value, path)
    if library == "numpy" and getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return Static(int(value) if isinstance(value, numbers.Integral) else float(value))
    if type(value) is str:
        data_type = find_data_type(value)
        return Static(data_type if data_type and data_type.short_name == value else value)
    if library in ("numpy", "torch", "triton") and not isinstance(value, types.ModuleType):
        return Static(find_data_type(value) or value, path)
    return Static(value, path)


def is_static(meaning: Meaning) -> bool:
    if isinstance(meaning, Items):
        return all(map(is_static, meaning.items))
    return isinstance(meaning, Static)


def is_constant(meaning: Meaning, value: Any) -> bool:
    """Whether it is this very object, such as None or `range`."""
    return isinstance(meaning, Static) and meaning.value is value


def number_in(meaning: Meaning) -> float | None:
    """The number that it is known to be."""
    is_number = isinstance(meaning, Static | Held) and isinstance(meaning.value, int | float)
    return meaning.value if is_number and isinstance(meaning, Static | Held) else None


def to_python(meaning: Meaning) -> Any:
    if isinstance(meaning, Items):
        return tuple(map(to_python, meaning.items))
    assert isinstance(meaning, Static)
    return meaning.value


def held(meaning: Meaning) -> Meaning:
    """As it is once a variable holds it. A tuple of constants stays a constant."""
    if isinstance(meaning, Static) and isinstance(meaning.value, int | float):
        return Held(meaning.value, type_of_number(meaning.value), meaning.rounded_from)
    if isinstance(meaning, Items) and not is_static(meaning):
        return Items(tuple(map(held, meaning.items)), meaning.place)
    return meaning


def settled(meaning: Meaning) -> Meaning:
    """With a constant for each integer that a variable is known to hold."""
    if isinstance(meaning, Items):
        return Items(tuple(map(settled, meaning.items)), meaning.place)
    if isinstance(meaning, Held) and isinstance(meaning.value, int):
        return Static(meaning.value, rounded_from=meaning.rounded_from)
    return meaning


def rounded_as(result: Meaning, operands: Iterable[Meaning]) -> Meaning:
    """A known number that is worked out from a rounded size is rounded too."""
    sizes = (getattr(operand, "rounded_from", None) for operand in operands)
    if isinstance(result, Static | Held) and number_in(result) is not None:
        return replace(result, rounded_from=next(filter(None, sizes), None))
    return result


def are_same(a: Any, b: Any) -> bool:
    """Unlike `==`, this tells 1 from 1.0, and 0.0 from -0.0."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, Items):
        same_length = len(a.items) == len(b.items)
        return a.place is b.place and same_length and all(map(are_same, a.items, b.items))
    if isinstance(a, Static | Held):
        is_plain = isinstance(a.value, int | float | str | DataType)
        same_dtype = isinstance(a, Static) or a.dtype == b.dtype
        return same_dtype and (repr(a.value) == repr(b.value) if is_plain else a.value is b.value)
    return bool(a == b)
