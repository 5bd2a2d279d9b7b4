"""`dot_scaled`, as a plain product of operands that have been decoded and scaled."""

from __future__ import annotations

import math

from ninetoothed._targets.cpu.importer.arithmetic import convert, widen
from ninetoothed._targets.cpu.importer.blocks import Shape, index_along, indices_of, take
from ninetoothed._targets.cpu.importer.types import UnsupportedError
from ninetoothed._targets.cpu.ir import Builder, Value
from ninetoothed._targets.triton.mlir import Node, NodeType

# By Triton's numbers for them. 4 is a pair of four-bit floats in a byte.
_FORMATS = {0: "f8E4M3FN", 1: "f8E5M2", 5: "bf16", 6: "f16"}
_PAIRS = 4


def import_scaled_dot(builder: Builder, node: Node, operands: list[Value]) -> Value:
    scales = zip(operands[3:], node.operand_types[3:], strict=True)
    has_scale = node.integers("operandSegmentSizes")[3:]
    factors, shapes = [], []
    for side, (letter, name) in enumerate((("a", "lhs"), ("b", "rhs"))):
        shape, format = node.operand_types[side].shape, node.integer(f"{letter}_elem_type")
        depth_axis, other_axis = len(shape) - 1 - side, len(shape) - 2 + side
        if format == _PAIRS:
            packs_depth = node.properties.get(f"{name}_k_pack") != "false"
            axis = depth_axis if packs_depth else other_axis
            factor, shape = _unpack(builder, operands[side], shape, axis)
        elif format in _FORMATS:
            factor = widen(builder, operands[side], _FORMATS[format])
        else:
            raise UnsupportedError("`dot_scaled` on floats of six bits")
        if has_scale[side]:
            scale, type = next(scales)
            index = indices_of(builder, shape)
            group = builder.apply("udiv", index[depth_axis], shape[depth_axis] // type.shape[-1])
            index = [*index[:-2], index[other_axis], group]
            scale = take(builder, _decode_scale(builder, scale, type), type.shape, shape, index)
            factor = builder.apply("mul", factor, scale)
        factors.append(factor)
        shapes.append(shape)
    *batch, m, k = shapes[0]
    sizes = (math.prod(batch), m, shapes[1][-1], k)
    return builder.emit("dot", [*factors, operands[2]], [operands[2].type], sizes=sizes).result


def _unpack(builder: Builder, pairs: Value, old: Shape, axis: int) -> tuple[Value, Shape]:
    apply, shape = builder.apply, (*old[:axis], 2 * old[axis], *old[axis + 1 :])
    index = indices_of(builder, shape)
    index[axis] = apply("lshr", index[axis], 1)
    pair = convert(builder, take(builder, pairs, old, shape, index), "i32")
    code = apply("lshr", pair, apply("mul", apply("and", index_along(builder, shape, axis), 1), 4))
    # In a half's top bits the same fields, subnormals too, are worth 2^14 times less.
    half = apply(
        "or", apply("shl", apply("and", code, 7), 9), apply("shl", apply("and", code, 8), 12)
    )
    return apply("mul", widen(builder, convert(builder, half, "i16"), "f16"), 2.0**14), shape


def _decode_scale(builder: Builder, scale: Value, type: NodeType) -> Value:
    if type.element != "i8":
        return widen(builder, scale, type.element)
    apply, exponent = builder.apply, convert(builder, scale, "i32", "convert_unsigned")
    # 0 stands for 2^-127, which is subnormal, and 255 for NaN.
    power = apply("bitcast", apply("smax", apply("shl", exponent, 23), 1 << 22), to="f32")
    return apply("select", apply("eq", exponent, 255), math.nan, power)
