"""Powers and angles of float32, in the kernel language.

They work in float64, where short Taylor series leave a thousandth of a float32's last place.
"""

from __future__ import annotations

import math
from typing import Any

import ninetoothed.language as ntl

Block = Any

_LOG2 = tuple(2 / math.log(2) / (2 * n + 1) for n in range(7))
_EXP2 = tuple(math.log(2) ** n / math.factorial(n) for n in range(10))
_ATAN = tuple((-1) ** n / (2 * n + 1) for n in range(12))

# The high word of sqrt(1/2).
_SQRT_HALF = 0x3FE6A09E
# Adding it rounds to an integer, and leaves a biased exponent in the low bits.
_ROUNDER = 1.5 * 2**52 + 1023


def power(a: Block, b: Block) -> Block:
    size = _exp2(b.to(ntl.float64) * _log2(ntl.abs(a))).to(ntl.float32)
    is_whole = ntl.libdevice.floor(b) == b
    is_odd = is_whole & (ntl.libdevice.floor(b * 0.5) != b * 0.5)
    size = ntl.where((b == 0) | (a == 1) | ((a == -1) & is_whole), 1, size)
    size = ntl.where((a < 0) & (a > float("-inf")) & ~is_whole, float("nan"), size)
    return ntl.where(is_odd, ntl.libdevice.copysign(size, a), size)


def _log2(x: Block) -> Block:
    # x = 2^exponent * m, with m from sqrt(1/2) to sqrt(2), and ln m = 2 atanh(s).
    bits = x.to(ntl.float64).to(ntl.int64, bitcast=True)
    exponent = ((bits >> 32).to(ntl.int32) - _SQRT_HALF) >> 20
    m = (bits - (exponent.to(ntl.int64) << 52)).to(ntl.float64, bitcast=True)
    s = (m - 1) / (m + 1)
    # At 0, infinity and NaN, the whole part alone decides.
    whole = ntl.where(x == 0, float("-inf"), ntl.where(x < float("inf"), exponent, x))
    return ntl.fma(s, _polynomial(s * s, _LOG2), whole.to(ntl.float64))


def _exp2(x: Block) -> Block:
    bounded = ntl.where(x > 200, 200, ntl.where(x < -200, -200, x))
    shifted = bounded + _wide(_ROUNDER)
    scale = (shifted.to(ntl.int64, bitcast=True) << 52).to(ntl.float64, bitcast=True)
    return scale * _polynomial(bounded - (shifted - _wide(_ROUNDER)), _EXP2)


def arc_tangent(a: Block, b: Block) -> Block:
    y, x = ntl.abs(a), ntl.abs(b)
    # Reflections bring the angle within pi/4, and a turn by pi/4 within pi/8.
    is_steep = y > x
    low, high = ntl.where(is_steep, x, y), ntl.where(is_steep, y, x)
    is_extreme = (high == 0) | (high == float("inf"))
    low = ntl.where(is_extreme & (low == low), (low == float("inf")).to(ntl.float32), low)
    high = ntl.where(is_extreme, 1, high)
    turn = (low > high * math.tan(math.pi / 8)).to(ntl.float64)
    rise, run = low.to(ntl.float64), high.to(ntl.float64)
    t = ntl.fma(turn, 0 - run, rise) / ntl.fma(turn, rise, run)
    angle = ntl.fma(t, _polynomial(t * t, _ATAN), turn * _wide(math.pi / 4))
    angle = ntl.where(is_steep, _wide(math.pi / 2) - angle, angle)
    angle = ntl.where(b.to(ntl.int32, bitcast=True) < 0, _wide(math.pi) - angle, angle)
    return ntl.libdevice.copysign(angle.to(ntl.float32), a)


def _polynomial(x: Block, coefficients: tuple[float, ...]) -> Block:
    if len(coefficients) == 1:
        return _wide(coefficients[0])
    return ntl.fma(x, _polynomial(x, coefficients[1:]), _wide(coefficients[0]))


def _wide(constant: float) -> Block:
    """A plain literal would pass through float32."""
    return ntl.full((), constant, ntl.float64)
