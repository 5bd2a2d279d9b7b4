"""Triton's constants, casts and element-wise operations."""

from __future__ import annotations

import re
import struct

from ninetoothed._targets.cpu.importer.libdevice import call_libdevice
from ninetoothed._targets.cpu.importer.types import FORMATS, element_of, type_of
from ninetoothed._targets.cpu.ir import SIZES, Builder, Value, constant
from ninetoothed._targets.cpu.ir.elementwise import NARROW_FORMATS
from ninetoothed._targets.triton.mlir import Node

_RENAMED = {
    **{f"arith.{name}{kind}": name for name in ("add", "sub", "mul") for kind in "if"},
    **{f"arith.{name}i": name for name in ("and", "or", "xor", "shl")},
    **{f"arith.{name}f": name for name in ("div", "neg", "minnum", "maxnum", "minimum", "maximum")},
    **{f"arith.{name}{s}i": f"{s}{name}" for name in ("div", "rem", "min", "max") for s in "su"},
    **{f"math.{name}": name for name in ("exp", "exp2", "log", "log2", "erf", "sin", "cos")},
    **{f"math.{name}": name for name in ("tanh", "sqrt", "rsqrt", "floor", "ceil", "fma")},
    "arith.shrsi": "ashr",
    "arith.shrui": "lshr",
    "math.absf": "abs",
    "math.absi": "abs",
    "tt.precise_sqrt": "sqrt",
    "tt.precise_divf": "div",
    "tt.approx_divf": "div",
    "tt.mulhiui": "umulhi",
}
_CASTS = {
    **dict.fromkeys(("arith.extsi", "arith.trunci", "arith.sitofp"), "convert"),
    **dict.fromkeys(("arith.extf", "arith.truncf", "tt.fp_to_fp"), "convert"),
    **dict.fromkeys(("arith.extui", "arith.uitofp"), "convert_unsigned"),
    "arith.fptosi": "to_signed",
    "arith.fptoui": "to_unsigned",
}
_BITCASTS = ("arith.bitcast", "tt.bitcast", "tt.int_to_ptr", "tt.ptr_to_int")

# MLIR numbers its predicates. A `>` here swaps the operands, and a `!` negates the result.
_INTEGER_PREDICATES = ("eq", "ne", "lt", "le", ">lt", ">le", "ult", "ule", ">ult", ">ule")
_FLOAT_PREDICATES = {1: "eq", 2: ">lt", 3: ">le", 4: "lt", 5: "le", 13: "ne"} | {
    9: "!le",
    10: "!lt",
    11: "!>le",
    12: "!>lt",
}


def import_arithmetic(builder: Builder, node: Node, operands: list[Value]) -> Value | None:
    """The result, or None if the node is of another kind."""
    name = node.name
    if name == "arith.constant":
        return builder.repeat(_constant(builder, node), type_of(node.result_types[0]).shape)
    if name == "arith.select":
        return builder.apply("select", *operands)
    if name in _BITCASTS:
        return builder.apply("bitcast", *operands, to=element_of(node.result_types[0].element))

    # Narrow floats are computed in 32 bits, and rounded after each operation.
    if name not in _CASTS and name not in _RENAMED and name not in _OTHERS:
        return None
    types = node.operand_types
    values = [widen(builder, v, type.element) for v, type in zip(operands, types, strict=True)]
    target = node.result_types[0].element
    if name in _CASTS:
        return _cast(builder, node, values[0], target)
    if name in _RENAMED:
        return narrow(builder, _apply(builder, _RENAMED[name], values), target)
    result = _OTHERS[name](builder, node, values)
    return result and narrow(builder, result, target)


def widen(builder: Builder, value: Value, element: str) -> Value:
    """A narrow float as an `f32`, and any other value as it is."""
    if element not in FORMATS:
        return value
    return builder.apply(f"widen_{FORMATS[element]}", value, to="f32")


def narrow(builder: Builder, value: Value, element: str) -> Value:
    if element not in FORMATS:
        return value
    name = FORMATS[element]
    return builder.apply(f"narrow_{name}", value, to=NARROW_FORMATS[name])


def convert(builder: Builder, value: Value, element: str, name: str = "convert") -> Value:
    """A cast that also takes and gives booleans, as integers of one bit."""
    if value.element == element:
        return value
    if value.element == "bool":
        one = constant(1 if name == "convert_unsigned" else -1, element)
        return builder.apply("select", value, one, 0)
    if element == "bool":
        whole = builder.apply(name, value, to="i32") if value.type.is_float else value
        return builder.apply("ne", builder.apply("and", whole, 1), 0)
    return builder.apply(name, value, to=element)


def _apply(builder: Builder, name: str, values: list[Value]) -> Value:
    if values[0].element != "bool" or name in ("and", "or", "xor"):
        return builder.apply(name, *values)
    cast = "convert_unsigned" if name.startswith("u") or name == "lshr" else "convert"
    result = builder.apply(name, *(convert(builder, value, "i32", cast) for value in values))
    return convert(builder, result, "bool")


def _constant(builder: Builder, node: Node) -> Value:
    text = re.sub(r"^dense<(.*)>$", r"\1", node.properties["value"].partition(" : ")[0])
    name = node.result_types[0].element
    element = element_of(name)
    if text in ("true", "false"):
        return constant(text == "true", element)
    if not element.startswith("f") and (name not in FORMATS or text.startswith("0x")):
        return constant(int(text, 0), element)
    if text.startswith("0x"):
        bits = int(text, 16).to_bytes(SIZES[element], "little")
        return constant(struct.unpack("<f" if element == "f32" else "<d", bits)[0], element)
    # MLIR prints just enough digits to name the nearest value of the type.
    if name == "f16":
        return constant(struct.unpack("h", struct.pack("e", float(text)))[0], element)
    if name == "bf16":
        single = struct.unpack("I", struct.pack("f", float(text)))[0]
        return constant((single + 0x8000) >> 16, element)
    return narrow(builder, constant(float(text), "f32" if name in FORMATS else element), name)


def _cast(builder: Builder, node: Node, value: Value, target: str) -> Value:
    if target in FORMATS and value.element == "f64":
        value = _round_to_odd(builder, value)
    wide = "f32" if target in FORMATS else element_of(target)
    result = narrow(builder, convert(builder, value, wide, _CASTS[node.name]), target)
    if "rounding" in node.properties and node.integer("rounding") == 0:
        rounded = builder.apply("convert", widen(builder, result, target), to=value.element)
        return _step_toward_zero(builder, result, rounded, value)
    return result


def _step_toward_zero(builder: Builder, result: Value, rounded: Value, exact: Value) -> Value:
    """Undo a rounding away from zero. `rounded` is `result` in the type of `exact`."""
    grew = builder.apply("lt", builder.apply("abs", exact), builder.apply("abs", rounded))
    bits = builder.apply("bitcast", result, to=f"i{8 * SIZES[result.element]}")
    bits = builder.apply("select", grew, builder.apply("sub", bits, 1), bits)
    return builder.apply("bitcast", bits, to=result.element)


def _round_to_odd(builder: Builder, value: Value) -> Value:
    """An `f32` that rounds to any narrower float just as the `f64` would."""
    single = builder.apply("convert", value, to="f32")
    rounded = builder.apply("convert", single, to="f64")
    bits = builder.apply("bitcast", _step_toward_zero(builder, single, rounded, value), to="i32")
    odd = builder.apply("bitcast", builder.apply("or", bits, 1), to="f32")
    return builder.apply("select", builder.apply("eq", rounded, value), single, odd)


def _compare(builder: Builder, node: Node, values: list[Value]) -> Value | None:
    number = node.integer("predicate")
    is_float = node.name == "arith.cmpf"
    predicate = _FLOAT_PREDICATES.get(number) if is_float else _INTEGER_PREDICATES[number]
    if predicate is None:
        return None
    result = _apply(builder, predicate.lstrip("!>"), values[:: -1 if ">" in predicate else 1])
    return builder.negate(result) if "!" in predicate else result


def _clamp(builder: Builder, node: Node, values: list[Value]) -> Value:
    value, low, high = values
    larger, smaller = (
        ("maximum", "minimum") if node.integer("propagateNan") else ("maxnum", "minnum")
    )
    return builder.apply(smaller, builder.apply(larger, value, low), high)


def _remainder(builder: Builder, node: Node, values: list[Value]) -> Value:
    return call_libdevice(builder, "__nv_fmod", values, values[0].element)


def _external(builder: Builder, node: Node, values: list[Value]) -> Value:
    element = element_of(node.result_types[0].element)
    return call_libdevice(builder, node.text("symbol"), values, element)


_OTHERS = {
    "arith.cmpi": _compare,
    "arith.cmpf": _compare,
    "arith.remf": _remainder,
    "tt.clampf": _clamp,
    "tt.extern_elementwise": _external,
}
