"""Quicker ways to the very results of the divisions in arithmetic.py, in the kernel language."""

from __future__ import annotations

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
    dividend, divisor = ntl.abs(a), ntl.abs(b)
    # This is the truncated quotient, or the next integer if that is close. Either way the fused
    # remainder is exact, and its sign tells which.
    whole = _rounded(_estimate(dividend, divisor) - 0.25)
    left = ntl.fma(whole * -1, divisor, dividend)
    is_sure = (whole < 2 ** (a.dtype.fp_mantissa_width - 3)) & (ntl.abs(left) < divisor)
    one = ntl.full((), 1, a.dtype)
    sign = ntl.libdevice.copysign(one, a) * ntl.libdevice.copysign(one, b)
    # Where the signs differ, rounding down takes the magnitude up.
    step = ntl.where(sign * left < 0, sign, 0)
    return (
        ntl.libdevice.copysign(whole - step, sign),
        ntl.libdevice.copysign(ntl.fma(step, divisor, left), b),
        ntl.min(is_sure.to(ntl.int32)) != 0,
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


ON_FLOATS = {families.FLOOR_DIV: floor_divide, families.MOD: remainder}
ON_NARROW_INTEGERS = {families.FLOOR_DIV: narrow_floor_divide, families.MOD: narrow_remainder}
