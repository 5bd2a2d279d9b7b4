"""What an expression in an application stands for, as far as we know while translating it."""

from __future__ import annotations

import enum
import math
import numbers
import types
from dataclasses import dataclass, field
from typing import Any

from ninetoothed._dtypes import DataType, find_data_type
from ninetoothed._frontend.body import Index
from ninetoothed._symbolic.expression import Expression


@dataclass(frozen=True)
class Static:
    """A Python value, known now."""

    value: Any
    path: str | None = field(default=None, compare=False)
    """How generated code spells it, if it belongs to Triton."""


@dataclass(frozen=True)
class Code:
    """An expression for Triton to compile. Its text never needs parentheses around it."""

    text: str
    is_constexpr: bool = False
    """Whether Triton will know it at compile time, though we do not: `value.shape[0]`."""
    known: int | Expression | None = None
    """What a variable holds. It stays a run-time value in arithmetic, since that affects types."""
    below: Expression | None = None
    """For a loop's counter, what it lies in `[0, below)` of."""


@dataclass(frozen=True)
class Items:
    """A tuple or a list."""

    items: tuple[Value, ...]


@dataclass(frozen=True)
class Extent:
    """A size that the launch decides."""

    size: Expression
    of_source: bool = False


@dataclass(frozen=True)
class View:
    """A parameter and its subscripts so far. Each use of it goes to memory."""

    parameter: int
    subscripts: tuple[int | Index | None, ...] = ()
    """None stands for `:`."""
    in_source: bool = False


@dataclass(frozen=True)
class Level:
    """A deeper level of a parameter, reached through `.dtype`."""

    parameter: int
    depth: int


@dataclass(frozen=True)
class Method:
    owner: Value
    name: str


Value = Static | Code | Items | Extent | View | Level | Method


def from_python(value: Any, path: str | None = None) -> Value:
    """Wrap a Python value, giving numbers and dtypes one spelling whatever library made them."""
    library = (value if isinstance(value, type) else type(value)).__module__.partition(".")[0]
    if library == "triton" and type(value).__name__ == "constexpr":
        return from_python(value.value)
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


def is_static(value: Value) -> bool:
    if isinstance(value, Items):
        return all(map(is_static, value.items))
    return isinstance(value, Static)


def is_constexpr(value: Value) -> bool:
    if isinstance(value, Items):
        return all(map(is_constexpr, value.items))
    return isinstance(value, Static) or (isinstance(value, Code) and value.is_constexpr)


def to_python(value: Value) -> Any:
    if isinstance(value, Items):
        return tuple(map(to_python, value.items))
    assert isinstance(value, Static)
    return value.value


def settled(value: Value) -> Value:
    """The number that a variable is known to hold, for where only a constant will do."""
    if isinstance(value, Items):
        return Items(tuple(map(settled, value.items)))
    if isinstance(value, Code) and value.known is not None:
        return Extent(value.known) if isinstance(value.known, Expression) else Static(value.known)
    return value


def known_integer(value: Value) -> Value:
    """Like `settled`, but a size that the launch decides stays as it is."""
    is_known = isinstance(value, Code) and isinstance(value.known, int)
    return settled(value) if is_known else value


def literal(value: Any) -> str | None:
    """How generated code spells a constant, if it can."""
    if isinstance(value, DataType):
        return f"tl.{value.triton_name}"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, int | float):
        return f"({value!r})" if repr(value).startswith("-") else repr(value)
    if isinstance(value, str):
        return ascii(str.__str__(value))
    return "None" if value is None else None


def typed_literal(value: float, data_type: DataType) -> str:
    """A constant of an element type. A plain literal would pass through float32 or int32."""
    if data_type.is_float:
        value = float(value)
    elif data_type.name == "bool":
        value = bool(value)
    else:
        bits = 8 * data_type.size
        lowest = 0 if data_type.name.startswith("u") else -(2 ** (bits - 1))
        # Saturating makes `other=-inf` mean the least integer.
        if isinstance(value, float):
            value = 0 if math.isnan(value) else int(min(max(value, lowest), lowest + 2**bits - 1))
        value = (value - lowest) % 2**bits + lowest
    if data_type.is_float and data_type.size < 4:
        return f"tl.cast(tl.full((), {literal(value)}, tl.float32), {literal(data_type)})"
    return f"tl.full((), {literal(value)}, {literal(data_type)})"


def round_up_to_power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()
