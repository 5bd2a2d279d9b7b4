"""Grids: the values that an operator is built for, and the keys that choose among them."""

from __future__ import annotations

import enum
import inspect
import itertools
import math
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

from ninetoothed._dtypes import DataType, find_data_type
from ninetoothed._errors import UserError
from ninetoothed._package.operator import GridParameter, GridValue

MAX_POINTS = 65536

DTYPE_KEYS = ("ninetoothed", "infini")

# InfiniCore's `infiniDtype_t`.
_INFINI_KEYS = {
    "bool": 2,
    "int8": 3,
    "int16": 4,
    "int32": 5,
    "int64": 6,
    "uint8": 7,
    "uint16": 8,
    "uint32": 9,
    "uint64": 10,
    "float16": 12,
    "float32": 13,
    "float64": 14,
    "bfloat16": 19,
}


def make_grid(grid: object, dtype_keys: str = "ninetoothed") -> tuple[GridParameter, ...]:
    """Give keys and spellings to a mapping from names to values, and check its size."""
    if not isinstance(grid, Mapping):
        raise UserError(f"A grid is a dict from names to lists of values, not {grid!r}.")
    parameters = tuple(make_parameter(name, values, dtype_keys) for name, values in grid.items())
    count = math.prod(len(parameter.values) for parameter in parameters)
    if count > MAX_POINTS:
        raise UserError(f"The grid has {count:,} points, and the limit is {MAX_POINTS:,}.")
    return parameters


def make_parameter(name: object, values: object, dtype_keys: str = "ninetoothed") -> GridParameter:
    """A value that is given twice counts once."""
    if dtype_keys not in DTYPE_KEYS:
        raise UserError(f"The dtype keys {dtype_keys!r} are not one of {', '.join(DTYPE_KEYS)}.")
    if not (isinstance(name, str) and name.isidentifier() and name.isascii()):
        raise UserError(
            f"{name!r} cannot name a grid parameter. Use ASCII letters, digits and underscores."
        )
    if isinstance(values, Set):
        values = sorted(values, key=spell)
    elif isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]

    distinct: dict[object, object] = {}
    for value in limited(name, values):
        distinct.setdefault(identity_of(value), value)
    if not distinct:
        raise UserError(f"The grid parameter {name} has no values. Is a variable in it empty?")

    by_key: dict[int, GridValue] = {}
    by_spelling: dict[str, GridValue] = {}
    for position, value in enumerate(distinct.values()):
        key = own_key(value, dtype_keys)
        made = GridValue(value, position if key is None else key, spell(value), key is None)
        if not -(2**31) <= made.key < 2**31:
            raise UserError(f"{name}={show(value)} cannot be a key, as it does not fit a C int.")
        if (other := by_key.setdefault(made.key, made)) is not made:
            raise UserError(
                f"{name}={show(other.value)} and {name}={show(value)} would share the key "
                f"{made.key}. Leave one out, or, as the key of a float or a string is its "
                "position, list them in another order."
            )
        if (other := by_spelling.setdefault(made.spelling, made)) is not made:
            raise UserError(
                f"The values {other.value!r} and {value!r} of {name} are both spelt "
                f"{made.spelling} in C, which keeps only letters and digits. Rename one."
            )
    return GridParameter(name, tuple(by_key.values()))


def all_points(grid: Sequence[GridParameter]) -> Iterator[tuple[GridValue, ...]]:
    return itertools.product(*(parameter.values for parameter in grid))


def by_name(grid: Sequence[GridParameter], values: Sequence[GridValue]) -> dict[str, Any]:
    """A point as `premake` is given it."""
    return {parameter.name: value.value for parameter, value in zip(grid, values, strict=True)}


def show_values(values: Mapping[str, object]) -> str:
    return " ".join(f"{name}={show(value)}" for name, value in values.items())


def show_point(grid: Sequence[GridParameter], values: Sequence[GridValue]) -> str:
    return show_values(by_name(grid, values))


def with_point(point: str, message: str) -> str:
    return f"At the grid point {point}:\n{message}" if point else message


def own_key(value: object, dtype_keys: str = "ninetoothed") -> int | None:
    """The key of a value that has one wherever it stands in its list."""
    if isinstance(value, enum.Enum):
        value = value.value if isinstance(value.value, int) else value.name
    elif data_type := _as_data_type(value):
        if dtype_keys == "ninetoothed":
            return data_type.code
        if data_type.name not in _INFINI_KEYS:
            raise UserError(f"InfiniCore has no number for {data_type.name}. Use our dtype keys.")
        return _INFINI_KEYS[data_type.name]
    if value is None:
        return 0
    return int(value) if isinstance(value, numbers.Integral) else None


def identity_of(value: object) -> object:
    """Equal for two ways to write one value, and only for them: `1`, `1.0` and `True` differ."""
    is_data_type = _as_data_type(value) is not None
    # The closures of one definition all have its name.
    function = value if inspect.isfunction(value) else None
    return (is_data_type, isinstance(value, str | enum.Enum), function, show(value))


def show(value: object) -> str:
    """A value as a grid in CMake would have it."""
    if isinstance(value, enum.Enum):
        return value.name
    if data_type := _as_data_type(value):
        return data_type.name
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | numbers.Real):
        return str(value)
    if isinstance(value, tuple | list):
        return f"({', '.join(map(show, value))})"
    if isinstance(name := getattr(value, "__name__", None), str) and name.isidentifier():
        return name
    raise UserError(
        f"A {type(value).__name__} cannot be a grid value. Use numbers, dtypes, strings, booleans, "
        "None, enum members, named functions, or tuples of these."
    )


def spell(value: object) -> str:
    """A value as part of a C name."""
    if data_type := _as_data_type(value):
        return data_type.short_name
    if isinstance(value, tuple | list):
        return "x".join(map(spell, value)) or "empty"
    text = show(value)
    if isinstance(value, numbers.Real) and not isinstance(value, enum.Enum):
        return text.replace("-", "m").replace(".", "p").replace("+", "")
    text = re.sub(r"[^\x00-\x7f]", lambda letter: f"u{ord(letter[0]):04x}", text)
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_") or "empty"


def _as_data_type(value: object) -> DataType | None:
    return None if isinstance(value, enum.Enum | numbers.Number) else find_data_type(value)


def limited(name: str, values: Iterable[object]) -> list[object]:
    """A list of the values, which may be endless."""
    listed = list(itertools.islice(values, MAX_POINTS + 1))
    if len(listed) > MAX_POINTS:
        raise UserError(f"{name} alone takes the grid past its limit of {MAX_POINTS:,} points.")
    return listed
