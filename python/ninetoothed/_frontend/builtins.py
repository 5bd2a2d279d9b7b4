"""Python's own functions, and those of `math`, when an argument is only known at run time."""

from __future__ import annotations

import functools
import math
import sys
import types
from collections.abc import Callable
from typing import Any

from ninetoothed import language
from ninetoothed._dtypes import DataType
from ninetoothed._frontend import library, operators, ranges, triton_objects
from ninetoothed._frontend.context import Context, is_python_float
from ninetoothed._frontend.meanings import (
    Extent,
    Held,
    Items,
    Meaning,
    Precise,
    Range,
    Static,
    View,
    held,
    is_constant,
    number_in,
)
from ninetoothed._ir.types import FLOAT32, FLOAT64, INT32, INT64, UINT32, is_float
from ninetoothed._symbolic.expression import maximum, minimum

_ZERO = Static(0)


def call(
    context: Context, target: Any, arguments: list[Meaning], keywords: dict[str, Any]
) -> Meaning:
    name = getattr(target, "__name__", repr(target))
    is_builtin = isinstance(target, types.BuiltinFunctionType | type)
    handler = (
        _HANDLERS.get(name) if is_builtin and target.__module__ in ("builtins", "math") else None
    )
    if handler is not None:
        return library.call_checked(context, name, handler, arguments, keywords)
    if is_builtin and (target is abs or target.__module__ == "math") and hasattr(language, name):
        return _from_language(context, name, *arguments)
    cure = f"use `ntl.{name}`" if hasattr(language, name) else "use the functions of `ntl`"
    raise context.needs_constant(f"`{name}` cannot take a run-time value in a kernel: {cure}")


def items_of(context: Context, sequence: Meaning) -> tuple[Meaning, ...]:
    if isinstance(sequence, Range):
        sequence = ranges.unrolled(context, sequence)
    elif isinstance(sequence, Static):
        sequence = context.compute(tuple, sequence.value)
    if not isinstance(sequence, Items):
        raise context.error(
            "this needs a tuple or a list, whose length is known at compile time. "
            "To reduce a block, use `ntl.sum`, `ntl.max` or `ntl.min`"
        )
    return sequence.items


def _from_language(context: Context, name: str, *arguments: Meaning) -> Meaning:
    path = triton_objects.spelling(Static(getattr(language, name)))
    return library.call(context, str(path), list(arguments), {})


def _length(context: Context, sequence: Meaning) -> Meaning:
    if isinstance(sequence, View):
        return context.parameters.call(sequence, "size", Static(0))
    if isinstance(sequence, Range):
        return ranges.count_turns(context, sequence)
    if isinstance(sequence, Items):
        return Static(len(sequence.items))
    if not (shape := context.value(sequence).shape):
        raise context.error("a scalar has no `len`")
    return context.parameters.shape_of(shape).items[0]


def _extreme(name: str, context: Context, *values: Meaning, **options: Meaning) -> Meaning:
    values = items_of(context, values[0]) if len(values) == 1 else values
    sizes: list[Any] = [
        x.size if isinstance(x, Extent) and not x.of_source else number_in(x) for x in values
    ]
    if any(isinstance(x, Extent) for x in values) and not any(
        isinstance(size, float | None) for size in sizes
    ):
        return Extent(functools.reduce(maximum if name == "maximum" else minimum, sizes))
    return functools.reduce(
        lambda a, b: library.call(context, f"tl.{name}", [a, b], options), values
    )


def _sum(context: Context, iterable: Meaning, start: Meaning = _ZERO) -> Meaning:
    add = functools.partial(operators.binary, context, "add")
    return functools.reduce(add, map(context.loaded, items_of(context, iterable)), start)


def _zip(context: Context, *sequences: Meaning, strict: Meaning = _ZERO) -> Meaning:
    columns = [items_of(context, sequence) for sequence in sequences]
    if context.constant(strict, "`strict`") and len(set(map(len, columns))) > 1:
        raise context.error("these sequences have different lengths")
    return Items(tuple(map(Items, zip(*columns, strict=False))))


def _enumerate(context: Context, iterable: Meaning, start: Meaning = _ZERO) -> Meaning:
    pairs = enumerate(items_of(context, iterable), context.integer(start, "`start`"))
    return Items(tuple(Items((Static(position), item)) for position, item in pairs))


def _reversed(context: Context, sequence: Meaning) -> Meaning:
    if isinstance(sequence, Range):
        return ranges.backwards(context, sequence)
    return Items(items_of(context, sequence)[::-1])


def _integer(context: Context, number: Meaning) -> Meaning:
    """32 bits, or 64 for a type that needs them."""
    if isinstance(number, Held) and math.isfinite(number.value):
        return held(Static(int(number.value)))
    value = number.value if isinstance(number, Precise) else context.value(number)
    is_wide = value.dtype == UINT32 or (isinstance(value.dtype, DataType) and value.dtype.size == 8)
    return value.to(INT64 if is_wide and not isinstance(number, Precise) else INT32)


def _float(context: Context, number: Meaning) -> Meaning:
    if is_python_float(number):
        return number
    value = context.value(number)
    if context.binding.has_float64 and not is_float(value.dtype):
        return Precise(value.to(FLOAT64))
    return value if value.dtype == FLOAT64 else value.to(FLOAT32)


def _round(context: Context, number: Meaning, ndigits: Meaning = _ZERO) -> Meaning:
    """Halves go to the even neighbour. As in NumPy, a float stays a float."""
    digits, number = 0, context.loaded(number)
    if not is_constant(ndigits, None):
        digits = context.integer(ndigits, "`ndigits`")
    if abs(digits) > sys.float_info.max_10_exp:
        raise context.error(f"no float has {abs(digits)} digits to round to")
    if not is_float(context.value(number).dtype) and digits >= 0:
        return number
    if digits == 0:
        return _from_language(context, "rint", number)
    # In float64, so that scaling moves no float32 across a half, and dividing is exact.
    scale, dtype = 10.0 ** abs(digits), context.value(number).dtype
    wide, call = context.converted(number, FLOAT64), context.builder.call
    whole = call("libdevice.rint", call("multiply" if digits > 0 else "divide", wide, scale))
    result = call("divide" if digits > 0 else "multiply", whole, scale)
    return Precise(result) if is_python_float(number) else result.to(dtype)


def _logarithm(context: Context, x: Meaning, base: Meaning | None = None) -> Meaning:
    def logarithm(name: str, number: Meaning) -> Meaning:
        if isinstance(number, Static):
            return context.compute(getattr(math, name), number.value)
        return _from_language(context, name, _float(context, number))

    if base is None or number_in(base) in (2, 10):
        return logarithm("log" if base is None else f"log{int(number_in(base) or 0)}", x)
    return operators.binary(context, "divide", logarithm("log", x), logarithm("log", base))


def _is_finite(context: Context, x: Meaning) -> Meaning:
    size = _from_language(context, "abs", _float(context, x))
    return operators.binary(context, "less", size, Static(math.inf))


def _power(context: Context, base: Meaning, exp: Meaning) -> Meaning:
    return operators.binary(context, "power", context.loaded(base), context.loaded(exp))


def _quotient_and_remainder(context: Context, x: Meaning, y: Meaning) -> Meaning:
    x, y = context.loaded(x), context.loaded(y)
    return Items(
        tuple(operators.binary(context, name, x, y) for name in ("floor_divide", "modulo"))
    )


def _print(context: Context, *values: Meaning, **options: Meaning) -> Meaning:
    has_prefix = values and isinstance(values[0], Static) and isinstance(values[0].value, str)
    return context.apply("device_print", *(() if has_prefix else [Static("")]), *values, **options)


_HANDLERS: dict[str, Callable[..., Meaning]] = {
    "all": lambda context, items: operators.join(context, "and", items_of(context, items)),
    "any": lambda context, items: operators.join(context, "or", items_of(context, items)),
    "bool": lambda context, value: operators.join(context, "or", [value]),
    "divmod": _quotient_and_remainder,
    "enumerate": _enumerate,
    "fabs": lambda context, x: _from_language(context, "abs", _float(context, x)),
    "float": _float,
    "int": _integer,
    "isfinite": _is_finite,
    "len": _length,
    "list": lambda context, items: Items(items_of(context, items)),
    "log": _logarithm,
    "max": functools.partial(_extreme, "maximum"),
    "min": functools.partial(_extreme, "minimum"),
    "pow": _power,
    "print": _print,
    "reversed": _reversed,
    "round": _round,
    "sum": _sum,
    "tuple": lambda context, items: Items(items_of(context, items)),
    "zip": _zip,
}
