"""Powers and angles of float32, in the kernel language.

They work in float64, where short polynomials leave a few thousandths of a float32's last place.
The quick forms stay in float32, which is enough for a result of 16 bits. None has a branch.
"""

from __future__ import annotations

import math
from typing import Any

import ninetoothed.language as ntl

Block = Any

# Each is NumPy's `Chebyshev.interpolate` of a function, with the lowest power first.
# fmt: off
# 2 atanh(s) / (s ln 2) as a polynomial in s^2, for s up to 3 - sqrt(8).
_LOG2 = (2.88539008179, 0.96179667345291, 0.57708356578347, 0.41167377840963, 0.34071182976152)
# 2^x, for x from -1/2 to 1/2.
_EXP2 = (
    0.99999999995956, 0.69314718055683, 0.24022651213495, 0.055504109063177, 0.009618025613598,
    0.0013333478480888, 0.00015469729140705, 1.5303699001379e-05,
)
# atan(t) / t as a polynomial in t^2, for t up to 1.
_ATAN = (
    0.99999999998874, -0.33333332951666, 0.19999978337003, -0.14285225625341, 0.11105306907877,
    -0.090491801147733, 0.074952660911191, -0.060222052188906, 0.043646729133536,
    -0.026006141722042, 0.011427729645781, -0.0031954618346166, 0.00041923393867625,
)
_QUICK_ATAN = (
    0.99999988199649, -0.33331812655626, 0.19966961829568, -0.14003290184553, 0.098688654579409,
    -0.058829753141382, 0.023780518596624, -0.0045597919861393,
)
# fmt: on

# The high word of sqrt(1/2).
_SQRT_HALF = 0x3FE6A09E
# Adding it rounds to an integer, and leaves a biased exponent in the low bits.
_ROUNDER = 1.5 * 2**52 + 1023


def power(a: Block, b: Block) -> Block:
    size = _exp2(b.to(ntl.float64) * _log2(ntl.abs(a))).to(ntl.float32)
    return _signed_power(size, a, b)


def quick_power(a: Block, b: Block) -> Block:
    size = ntl.exp2(b * ntl.log2(ntl.abs(a)))
    # A square often lies halfway between two results, and should round as a product does.
    return _signed_power(ntl.where(b == 2, a * a, size), a, b)


def _signed_power(size: Block, a: Block, b: Block) -> Block:
    """From |a| to the power of b, with the special cases of C's `pow`."""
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
    s = _quotient(m - 1, m + 1)
    # At 0, infinity and NaN, the whole part alone decides.
    whole = ntl.where(x == 0, float("-inf"), ntl.where(x < float("inf"), exponent, x))
    return ntl.fma(s, _polynomial(s * s, _LOG2), whole.to(ntl.float64))


def _exp2(x: Block) -> Block:
    bounded = ntl.where(ntl.abs(x) > 200, ntl.libdevice.copysign(_like(x, 200), x), x)
    shifted = bounded + _like(x, _ROUNDER)
    scale = (shifted.to(ntl.int64, bitcast=True) << 52).to(ntl.float64, bitcast=True)
    return scale * _polynomial(bounded - (shifted - _like(x, _ROUNDER)), _EXP2)


def arc_tangent(a: Block, b: Block) -> Block:
    return _angle(a, b, ntl.float64, _ATAN)


def quick_arc_tangent(a: Block, b: Block) -> Block:
    return _angle(a, b, ntl.float32, _QUICK_ATAN)


def _angle(a: Block, b: Block, work: Any, coefficients: tuple[float, ...]) -> Block:
    y, x = ntl.abs(a), ntl.abs(b)
    # Reflections bring the angle within pi/4.
    is_steep = y > x
    low, high = ntl.where(is_steep, x, y), ntl.where(is_steep, y, x)
    is_extreme = (high == 0) | (high == float("inf"))
    low = ntl.where(is_extreme & (low == low), (low == float("inf")).to(ntl.float32), low)
    t = _quotient(low.to(work), ntl.where(is_extreme, 1, high).to(work))
    angle = t * _polynomial(t * t, coefficients)
    angle = ntl.where(is_steep, _like(t, math.pi / 2) - angle, angle)
    angle = ntl.where(b.to(ntl.int32, bitcast=True) < 0, _like(t, math.pi) - angle, angle)
    return ntl.libdevice.copysign(angle.to(ntl.float32), a)


def _quotient(dividend: Block, divisor: Block) -> Block:
    if divisor.dtype == ntl.float32:
        return dividend / divisor
    # The GPU's estimate has 20 bits, and a step of Newton's method doubles them.
    inverse = ntl.libdevice.rcp64h(divisor)
    estimate = dividend * inverse
    return ntl.fma(ntl.fma(estimate * -1, divisor, dividend), inverse, estimate)


def _polynomial(x: Block, coefficients: tuple[float, ...]) -> Block:
    if len(coefficients) == 1:
        return _like(x, coefficients[0])
    return ntl.fma(x, _polynomial(x, coefficients[1:]), _like(x, coefficients[0]))


def _like(block: Block, constant: float) -> Block:
    """A plain literal would pass through float32."""
    return ntl.full((), constant, block.dtype)
