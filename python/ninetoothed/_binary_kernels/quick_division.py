"""Quicker ways to the very results of the divisions in arithmetic.py, in the kernel language."""

from __future__ import annotations

from collections.abc import Callable

import ninetoothed.language as ntl
from ninetoothed._binary_kernels import arithmetic, families
from ninetoothed._binary_kernels.series import Block


def floor_divide(a: Block, b: Block) -> Block:
    quotient, _, is_sure = _divide_floats(a, b)
    return quotient if is_sure else arithmetic.floor_divide(a, b)


def remainder(a: Block, b: Block) -> Block:
    _, left, is_sure = _divide_floats(a, b)
    return left if is_sure else arithmetic.remainder(a, b)


def _divide_floats(a: Block, b: Block) -> tuple[Block, Block, Block]:
    """The quotient, the remainder, and whether those are right in the whole block."""
    dividend, divisor = a * ntl.libdevice.copysign(ntl.full((), 1, a.dtype), b), ntl.abs(b)
    # The nearest integer is the quotient or one more. The sign of a fused remainder tells which.
    nearest = _rounded(_estimate(dividend, divisor))
    quotient = nearest - (ntl.fma(nearest * -1, divisor, dividend) < 0).to(a.dtype)
    # The estimate is good enough unless the quotient or the divisor is huge.
    size = ntl.fma(divisor, ntl.full((), 2.0**-106, a.dtype), ntl.abs(nearest))
    # As an unsigned integer, NaN is huge too.
    greatest = ntl.max(size.to(ntl.float32).to(ntl.uint32, bitcast=True))
    return (
        ntl.libdevice.copysign(quotient, dividend),
        ntl.libdevice.copysign(ntl.fma(quotient * -1, divisor, dividend), b),
        greatest.to(ntl.float32, bitcast=True) < 2.0 ** (a.dtype.fp_mantissa_width - 3),
    )


def _estimate(a: Block, b: Block) -> Block:
    """The quotient within 2 ulp, or 0 if `b` is huge."""
    return ntl.libdevice.fast_dividef(a, b) if a.dtype == ntl.float32 else a / b


def _rounded(value: Block) -> Block:
    rounder = ntl.full((), 1.5 * 2**value.dtype.fp_mantissa_width, value.dtype)
    return value + rounder - rounder


def narrow_floor_divide(a: Block, b: Block, _: Block) -> Block:
    return ntl.where(b == 0, 0, _divide_narrow(a, b))


def narrow_remainder(a: Block, b: Block, _: Block) -> Block:
    return ntl.where(b == 0, 0, a - _divide_narrow(a, b) * b)


def _divide_narrow(a: Block, b: Block) -> Block:
    """Of integers of up to 16 bits that are held in 32. Only the low 16 bits are the quotient."""
    x, y = a.to(ntl.int32).to(ntl.float32), b.to(ntl.int32).to(ntl.float32)
    # The half keeps the quotient further from every integer than the division can err.
    quotient = _estimate(x + ntl.libdevice.copysign(0.5, y), y)
    return (quotient - 0.5 + 1.5 * 2**23).to(ntl.uint32, bitcast=True)


def wide_floor_divide(a: Block, b: Block, sign: Block) -> Block:
    return _in_fewest_bits(arithmetic.integer_floor_divide, a, b, sign)


def wide_remainder(a: Block, b: Block, sign: Block) -> Block:
    return _in_fewest_bits(arithmetic.integer_remainder, a, b, sign)


def _in_fewest_bits(divide: Callable[..., Block], a: Block, b: Block, sign: Block) -> Block:
    """Most 64-bit integers would fit in 31 bits, where dividing costs much less."""
    offset = sign >> 33
    if ntl.max((a + offset) | (b + offset)) >> 31 == 0:
        result = divide(a.to(ntl.uint32), b.to(ntl.uint32), ntl.full((), 1 << 31, ntl.uint32))
        return result.to(ntl.int32).to(ntl.int64).to(ntl.uint64)
    return divide(a, b, sign)


ON_FLOATS = ((families.FLOOR_DIV, floor_divide), (families.MOD, remainder))
_ON_NARROW = ((families.FLOOR_DIV, narrow_floor_divide), (families.MOD, narrow_remainder))
_ON_WIDE = ((families.FLOOR_DIV, wide_floor_divide), (families.MOD, wide_remainder))
ON_INTEGERS = {1: _ON_NARROW, 2: _ON_NARROW, 8: _ON_WIDE}
"""By the size of an element."""
