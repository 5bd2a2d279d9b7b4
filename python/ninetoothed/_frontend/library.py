"""Triton's functions and types, as generated code spells and calls them."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._frontend.builder import Builder
from ninetoothed._frontend.function import is_from_triton
from ninetoothed._frontend.values import (
    Code,
    Extent,
    Items,
    Static,
    Value,
    round_up_to_power_of_two,
    settled,
    typed_literal,
)

# Triton refuses 16-bit floats in these, as in all of libdevice.
_NEEDS_WIDE_FLOATS = frozenset(
    "ceil cos erf exp exp2 floor log log2 rsqrt sigmoid sin sqrt sqrt_rn".split()  # noqa: SIM905
)
_SHAPE_POSITION = {"zeros": 0, "full": 0, "broadcast_to": 1, "reshape": 1}


def triton_data_type(data_type: DataType) -> Any:
    import triton.language

    return getattr(triton.language, data_type.triton_name)


def spelling(value: Static) -> str | None:
    """The name of one of Triton's own objects in generated code."""
    target = value.value
    if value.path is not None or not is_from_triton(target):
        return value.path
    import triton.language
    from triton.language.extra import libdevice

    if isinstance(target, types.ModuleType):
        if target.__name__.endswith(".libdevice"):
            return "libdevice"
        return target.__name__.replace("triton.language", "tl")
    name = getattr(target, "__name__", "")
    if str(target.__module__).endswith(".libdevice") and hasattr(libdevice, name):
        return f"libdevice.{name}"
    for prefix, module in (("tl", triton.language), ("triton", triton)):
        for candidate, member in vars(module).items():
            if member is target:
                return f"{prefix}.{candidate}"
    return None


def attribute_spelling(owner: Static, name: str, attribute: Any) -> str | None:
    if not is_from_triton(attribute):
        return None
    own = spelling(Static(attribute))
    prefix = spelling(owner) if own is None else None
    return own if prefix is None else f"{prefix}.{name}"


def call(
    builder: Builder,
    code: Callable[[Value], Code],
    function: str,
    arguments: list[Value],
    keywords: dict[str, Value],
) -> Code:
    """A call of a Triton function, with the liberties that the language allows."""
    module, _, name = function.rpartition(".")
    builder.triton_calls.add(name)
    if function in ("tl.arange", "tl.static_range"):
        arguments = [settled(argument) for argument in arguments]
    elif module == "tl" and name in _SHAPE_POSITION:
        if "shape" in keywords:
            keywords["shape"] = _block_shape(builder, keywords["shape"])
        elif len(arguments) > (position := _SHAPE_POSITION[name]):
            arguments[position] = _block_shape(builder, arguments[position])
    elif function == "tl.cast":
        match [*arguments, *keywords.values()]:
            case [Static(float(number)), Static(DataType(name="float64") as data_type)]:
                return Code(typed_literal(number, data_type))
    for keyword in keywords.keys() & {"axis", "dim"}:
        keywords[keyword] = settled(keywords[keyword])

    codes = [code(argument) for argument in arguments]
    if module == "libdevice" or (module == "tl" and name in _NEEDS_WIDE_FLOATS):
        codes = [x if x.is_constexpr else Code(f"{widen(builder)}({x.text})") for x in codes]
    return Code(f"{function}({argument_list(codes, {k: code(v) for k, v in keywords.items()})})")


def argument_list(arguments: list[Code], keywords: dict[str, Code]) -> str:
    named = (f"{keyword}={code.text}" for keyword, code in keywords.items())
    return ", ".join((*(code.text for code in arguments), *named))


def power(builder: Builder) -> str:
    """A GPU's `pow` gives 99.99999 for 10 ** 2, so a power of integers is rounded from float64."""
    return builder.helper(
        "power",
        "base, exponent",
        "both = base + exponent",
        "dtype = tl.float64 if both.dtype.primitive_bitwidth == 64 else tl.float32",
        "one = tl.full((), 1, tl.float64 if both.dtype.is_int() else dtype)",
        "result = libdevice.pow(one * base, one * exponent)",
        "rounded = tl.where(one * exponent < 0, result, libdevice.rint(result))",
        "return rounded.to(dtype) if both.dtype.is_int() else result",
    )


def conversion(builder: Builder, kind: str) -> str:
    """`int` or `float`. Each gives 32 bits, or 64 for a type that needs them."""
    wide = "value.dtype.is_fp64()"
    if kind == "int":
        wide = "value.dtype.primitive_bitwidth == 64 or value.dtype.is_uint32()"
    return builder.helper(
        f"to_{kind}",
        "value",
        "value = value",
        f"return value.to(tl.{kind}64 if {wide} else tl.{kind}32)",
    )


def negation(builder: Builder) -> str:
    """Triton's own `not` takes no numbers."""
    return builder.helper("negation", "value", "return True if value is None else value == 0")


def widen(builder: Builder) -> str:
    return builder.helper(
        "widen",
        "value",
        "value = value",  # Assignment turns a constant into a tensor.
        "narrow: tl.constexpr = value.dtype.is_floating() and value.dtype.primitive_bitwidth < 32",
        "return value.to(tl.float32) if narrow else value",
    )


def _block_shape(builder: Builder, shape: Value) -> Value:
    """Round sizes up as the blocks of parameters are, so that `ntl.zeros(x.shape)` fits `x`."""
    match settled(shape):
        case Items(sizes):
            return Items(tuple(_block_shape(builder, size) for size in sizes))
        case Static(int(size)) if size >= 0:
            return Static(round_up_to_power_of_two(size))
        case Extent(size):
            if size.upper == float("inf"):
                raise builder.error(
                    "this shape is only known at run time, and a block's must be constant. "
                    "For a parameter with several levels, use `.dtype.shape` or `[0].shape`"
                )
            return Static(round_up_to_power_of_two(int(size.upper)))
    return shape
