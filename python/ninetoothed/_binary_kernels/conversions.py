"""Between the bits of an element and the type that the work is done in, in the kernel language.

A `family` is known at compile time, so that a kernel holds only the conversions that it can meet.
"""

from __future__ import annotations

from typing import Any

import ninetoothed.language as ntl
from ninetoothed._binary_kernels.arithmetic import magnitude
from ninetoothed._binary_kernels.families import BOOL, FLOAT16, FLOAT64, INT64, Family
from ninetoothed._binary_kernels.series import Block
from ninetoothed._dtypes import DATA_TYPES, unsigned

_BITS = tuple(unsigned(dtype.size) for dtype in DATA_TYPES)


def sign_of(family: Family, code: Block) -> Block:
    """The register's top bit if the dtype is signed, and otherwise 0."""
    return (code <= INT64).to(family.register) << (8 * family.size - 1)


def to_integer(family: Family, bits: Block, code: Block) -> Block:
    # Any byte but 0 is a true bool.
    if code == BOOL:
        return (bits != 0).to(family.register)
    return wrap(family, bits, code)


def widen(
    family: Family, a: Block, b: Block, code: Block, sign_matters: Any
) -> tuple[Block, Block]:
    """Two blocks of one narrow integer dtype, in 32 bits. Extending a sign costs more."""
    if sign_matters and code <= INT64:
        signed = ntl.int8 if family.size == 1 else ntl.int16
        x, y = a.to(signed).to(ntl.int32), b.to(signed).to(ntl.int32)
    elif family.size == 1 and code == BOOL:
        x, y = (a != 0).to(ntl.int32), (b != 0).to(ntl.int32)
    else:
        x, y = a.to(ntl.int32), b.to(ntl.int32)
    return x.to(ntl.uint32), y.to(ntl.uint32)


def wrap(family: Family, value: Block, code: Block) -> Block:
    """Cut an integer to a dtype's bits, and extend those to the whole register."""
    if not family.is_mixed:
        return value
    top = ntl.full((), 1, family.register) << ((8 << code % 4) - 1).to(family.register)
    sign = ntl.where(code <= INT64, top, 0)
    return ((value & (top + (top - 1))) ^ sign) - sign


def to_float(family: Family, bits: Block, code: Block, work: Any, codes: tuple[int, ...]) -> Block:
    """`codes` are the float dtypes that are left to try."""
    if not codes:
        return _integer_to_float(family, to_integer(family, bits, code), code, work)
    if (len(codes) == 1 and not family.is_mixed) or code == codes[0]:
        return bits.to(_BITS[codes[0]]).to(DATA_TYPES[codes[0]], bitcast=True).to(work)
    return to_float(family, bits, code, work, codes[1:])


def _integer_to_float(family: Family, value: Block, code: Block, work: Any) -> Block:
    sign = sign_of(family, code)
    size = magnitude(value, sign).to(work)
    return ntl.where((value & sign) != 0, -size, size)


def from_float(family: Family, value: Block, code: Block, codes: tuple[int, ...]) -> Block:
    if len(codes) == 1 or code == codes[0]:
        return _round(value, codes[0]).to(_BITS[codes[0]], bitcast=True).to(family.output)
    return from_float(family, value, code, codes[1:])


def _round(value: Block, code: int) -> Block:
    if _BITS[code] == _BITS[FLOAT16] and value.dtype == ntl.float64:
        return _round_to_odd(value).to(DATA_TYPES[code])
    return value.to(DATA_TYPES[code])


def _round_to_odd(value: Block) -> Block:
    """A float32 whose last bit is set if anything was lost, so that rounding again is right."""
    nearest = value.to(ntl.float32)
    back = nearest.to(ntl.float64)
    too_far = (ntl.abs(back) > ntl.abs(value)).to(ntl.uint32)
    bits = (nearest.to(ntl.uint32, bitcast=True) - too_far) | (back != value).to(ntl.uint32)
    return bits.to(ntl.float32, bitcast=True)


def from_integer_to_float(family: Family, value: Block, sign: Block, code: Block) -> Block:
    """Round a 64-bit integer once: on the way to a narrower float, it is first rounded to odd."""
    size = magnitude(value, sign)
    odd = (size | ((size & 0x7FF) + 0x7FF)) >> 11 << 11
    wide = ntl.where((code != FLOAT64) & ((size >> 53) != 0), odd, size).to(ntl.float64)
    return from_float(family, ntl.where((value & sign) != 0, -wide, wide), code, family.floats)
