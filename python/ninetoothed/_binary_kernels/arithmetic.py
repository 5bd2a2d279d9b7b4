"""Each operator, in the kernel language. The results are those of csrc/binary/cpu, bit for bit.

Integers are held unsigned. `sign` is their top bit if the type is signed, and otherwise 0.
"""

from __future__ import annotations

from typing import Any

import ninetoothed.language as ntl
from ninetoothed._binary_kernels import families, series
from ninetoothed._binary_kernels.series import Block


def add(a: Block, b: Block, *_: Block) -> Block:
    return a + b


def subtract(a: Block, b: Block, *_: Block) -> Block:
    return a - b


def multiply(a: Block, b: Block, *_: Block) -> Block:
    return a * b


def divide(a: Block, b: Block) -> Block:
    # Triton's own division of float32 is approximate.
    if a.dtype == ntl.float32:
        return ntl.div_rn(a, b)
    return a / b


# A NaN on either side wins. Of two zeros, `b` does.
def maximum(a: Block, b: Block) -> Block:
    return ntl.where((a > b) | (a != a), a, b)


def minimum(a: Block, b: Block) -> Block:
    return ntl.where((a < b) | (a != a), a, b)


def remainder(a: Block, b: Block) -> Block:
    left = ntl.libdevice.fmod(a, b)
    return ntl.libdevice.copysign(ntl.where(_has_wrong_sign(left, b), left + b, left), b)


def floor_divide(a: Block, b: Block) -> Block:
    left = ntl.libdevice.fmod(a, b)
    # An integer but for rounding, so it is taken to the nearest one.
    quotient = divide(a - left, b) - _has_wrong_sign(left, b).to(a.dtype)
    below = ntl.libdevice.floor(quotient)
    nearest = below + (quotient - below > 0.5).to(a.dtype)
    sign = ntl.libdevice.copysign(ntl.full((), 1, a.dtype), b)
    return ntl.where(b == 0, a * sign * float("inf"), ntl.libdevice.copysign(nearest, a * sign))


def _has_wrong_sign(left: Block, b: Block) -> Block:
    return (left != 0) & ((b < 0) != (left < 0))


# libdevice promises 2 ulp in float64, but only 4 and 3 in float32.
def power(a: Block, b: Block) -> Block:
    if a.dtype == ntl.float64:
        return ntl.where((b == 0) | (a == 1), 1, ntl.libdevice.pow(a, b))
    return series.power(a, b)


def arc_tangent(a: Block, b: Block) -> Block:
    if a.dtype == ntl.float64:
        return ntl.libdevice.atan2(a, b)
    return series.arc_tangent(a, b)


def integer_maximum(a: Block, b: Block, sign: Block) -> Block:
    return ntl.maximum(a ^ sign, b ^ sign) ^ sign


def integer_minimum(a: Block, b: Block, sign: Block) -> Block:
    return ntl.minimum(a ^ sign, b ^ sign) ^ sign


def widened_maximum(a: Block, b: Block, _: Block) -> Block:
    return ntl.maximum(a.to(ntl.int32), b.to(ntl.int32)).to(a.dtype)


def widened_minimum(a: Block, b: Block, _: Block) -> Block:
    return ntl.minimum(a.to(ntl.int32), b.to(ntl.int32)).to(a.dtype)


def bitwise_and(a: Block, b: Block, _: Block) -> Block:
    return a & b


def bitwise_or(a: Block, b: Block, _: Block) -> Block:
    return a | b


def bitwise_xor(a: Block, b: Block, _: Block) -> Block:
    return a ^ b


# A count that is negative or too great shifts every bit out.
def shift_left(a: Block, b: Block, _: Block) -> Block:
    return ntl.where(b < a.dtype.primitive_bitwidth, a << (b % a.dtype.primitive_bitwidth), 0)


def shift_right(a: Block, b: Block, sign: Block) -> Block:
    fill = 0 - ((a & sign) >> (a.dtype.primitive_bitwidth - 1))
    shifted = (a ^ fill) >> (b % a.dtype.primitive_bitwidth)
    return ntl.where(b < a.dtype.primitive_bitwidth, shifted, 0) ^ fill


def integer_floor_divide(a: Block, b: Block, sign: Block) -> Block:
    dividend, divisor = magnitude(a, sign), ntl.where(b == 0, 1, magnitude(b, sign))
    # Below zero, rounding down is rounding the magnitude up.
    is_negative = (((a ^ b) & sign) != 0) & (a != 0)
    quotient = (dividend - is_negative.to(a.dtype)) // divisor
    return ntl.where(b == 0, 0, ntl.where(is_negative, 0 - quotient - 1, quotient))


def integer_remainder(a: Block, b: Block, sign: Block) -> Block:
    return ntl.where(b == 0, 0, a - integer_floor_divide(a, b, sign) * b)


def integer_power(a: Block, b: Block, sign: Block) -> Block:
    # The block's greatest exponent only decides what to skip, so no element depends on another.
    result, base, exponent, greatest = a * 0 + 1, a, b, ntl.max(b)
    if (greatest & sign) != 0:
        # Of the negative powers, only those of 1 and -1 do not truncate to 0.
        is_negative = (b & sign) != 0
        result = (~is_negative | (a == 1) | (a + 1 == 0)).to(a.dtype)
        exponent = ntl.where(is_negative, b & 1, b)
        greatest = ntl.max(exponent)
    bit = ntl.full((), 1, a.dtype)
    while greatest != 0:
        result = ntl.where((exponent & bit) != 0, result * base, result)
        base, bit, greatest = base * base, bit << 1, greatest >> 1
    return result


def magnitude(value: Block, sign: Block) -> Block:
    return ntl.where((value & sign) != 0, 0 - value, value)


def compare(operation: Block, a: Block, b: Block, result: Any) -> Block:
    """Without a branch, across which each lane's bool would be packed and unpacked."""
    if_less = (operation != families.EQ).to(result)
    if_equal = ((operation == families.EQ) | (operation == families.LE)).to(result)
    otherwise = (operation == families.NE).to(result)
    return ntl.where(a < b, if_less, ntl.where(a == b, if_equal, otherwise))


def compare_narrow(operation: Block, a: Block, b: Block) -> Block:
    """For integers of up to 16 bits that are held in 32: is their difference in a range?"""
    # Ranges wrap, so the one from 1 has every difference but 0.
    first = ntl.where(operation == families.EQ, 0, ntl.where(operation == families.NE, 1, -(2**16)))
    end = ((operation == families.EQ) | (operation == families.LE)).to(ntl.int32)
    return a - b - first.to(ntl.uint32) < (end - first).to(ntl.uint32)


ON_FLOATS = (
    (families.ADD, add),
    (families.MUL, multiply),
    (families.SUB, subtract),
    (families.DIV, divide),
    (families.MAX, maximum),
    (families.MIN, minimum),
    (families.FLOOR_DIV, floor_divide),
    (families.MOD, remainder),
    (families.POW, power),
    (families.ATAN2, arc_tangent),
    (families.QUICK_POW, series.quick_power),
    (families.QUICK_ATAN2, series.quick_arc_tangent),
)
ON_INTEGERS = (
    (families.ADD, add),
    (families.MUL, multiply),
    (families.SUB, subtract),
    (families.AND, bitwise_and),
    (families.OR, bitwise_or),
    (families.XOR, bitwise_xor),
    (families.MAX, integer_maximum),
    (families.MIN, integer_minimum),
    (families.SHL, shift_left),
    (families.SHR, shift_right),
    (families.FLOOR_DIV, integer_floor_divide),
    (families.MOD, integer_remainder),
    (families.POW, integer_power),
)
ON_WIDENED = {families.MAX: widened_maximum, families.MIN: widened_minimum}
"""Shorter forms, for narrow integers that are held in 32 bits."""
