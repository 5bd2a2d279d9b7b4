"""The types of values, and how Triton combines two of them."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

from ninetoothed._dtypes import DATA_TYPES, DataType
from ninetoothed._errors import KernelError

MAX_BLOCK_SIZE = 2**20
"""Triton's limit on the elements of a block."""

_NAMED = {data_type.name: data_type for data_type in DATA_TYPES}
BOOL, INT32, INT64 = _NAMED["bool"], _NAMED["int32"], _NAMED["int64"]
UINT16, UINT32, UINT64 = _NAMED["uint16"], _NAMED["uint32"], _NAMED["uint64"]
FLOAT16, BFLOAT16 = _NAMED["float16"], _NAMED["bfloat16"]
FLOAT32, FLOAT64 = _NAMED["float32"], _NAMED["float64"]

_FLOAT32_RANGE = (2**-126, (2 - 2**-23) * 2**127)


@dataclass(frozen=True)
class Pointer:
    element: DataType

    @property
    def name(self) -> str:
        return f"pointer to {self.element.name}"


@dataclass(frozen=True)
class Foreign:
    """A type that only Triton understands, such as a tensor descriptor's."""

    name: str
    triton_type: Any = field(default=None, compare=False, repr=False)


Element = DataType | Pointer | Foreign
Shape = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Type:
    dtype: Element
    shape: Shape = ()
    """Empty for a scalar. Each size is a power of two."""

    def __str__(self) -> str:
        return self.dtype.name + (str(list(self.shape)) if self.shape else "")


def is_float(dtype: Element) -> bool:
    return isinstance(dtype, DataType) and dtype.is_float


def is_narrow_float(dtype: Element) -> bool:
    return isinstance(dtype, DataType) and dtype.is_float and dtype.size < 4


def is_integer(dtype: Element) -> bool:
    """As in Triton, a bool is an unsigned integer of one bit."""
    return isinstance(dtype, DataType) and not dtype.is_float


def is_unsigned(dtype: Element) -> bool:
    return dtype.name.startswith(("uint", "bool"))


def bits_of(dtype: DataType) -> int:
    return 1 if dtype.name == "bool" else 8 * dtype.size


def limits_of(dtype: DataType) -> tuple[int, int]:
    """The least and the greatest value of an integer type."""
    least = 0 if is_unsigned(dtype) else -(1 << bits_of(dtype) - 1)
    return least, least + (1 << bits_of(dtype)) - 1


def can_hold(dtype: DataType, number: float) -> bool:
    least, greatest = limits_of(dtype)
    return least <= number <= greatest


def type_of_number(number: float) -> DataType:
    """The dtype that Triton gives a Python number that stands alone."""
    if isinstance(number, bool):
        return BOOL
    if isinstance(number, float):
        is_usual = _FLOAT32_RANGE[0] <= abs(number) <= _FLOAT32_RANGE[1]
        return FLOAT32 if is_usual or number == 0 or not math.isfinite(number) else FLOAT64
    for dtype in INT32, UINT32, INT64, UINT64:
        if can_hold(dtype, number):
            return dtype
    raise KernelError(f"{number} does not fit in 64 bits: write it as a float")


def promote(a: DataType, b: DataType, *, divides: bool = False) -> DataType:
    """The dtype that arithmetic on two values works in. A GPU divides no 16-bit floats."""
    if not a.is_float and not b.is_float:
        if is_unsigned(a) == is_unsigned(b):
            return max(b, a, key=bits_of)
        if divides:
            raise KernelError(
                f"{a.name} and {b.name} cannot be divided, since only one is signed: "
                "convert one with `.to(...)`"
            )
        unsigned, signed = (a, b) if is_unsigned(a) else (b, a)
        return max(unsigned, signed, key=bits_of)
    for wide in FLOAT64, FLOAT32:
        if wide in (a, b):
            return wide
    if FLOAT16 in (a, b):
        return FLOAT32 if divides else FLOAT16
    if BFLOAT16 in (a, b):
        return BFLOAT16 if a == b and not divides else FLOAT32
    if a.is_float and b.is_float:
        return a if a == b else FLOAT16
    raise KernelError(f"{a.name} cannot be mixed with {b.name}: convert it with `.to(...)`")


def broadcast_shapes(*shapes: Shape) -> Shape:
    result: Shape = ()
    for shape in shapes:
        if not result or shape == result:
            result = shape
        elif shape:
            pairs = list(itertools.zip_longest(result[::-1], shape[::-1], fillvalue=1))
            if clash := next(((a, b) for a, b in pairs if a != b and 1 not in (a, b)), None):
                raise KernelError(
                    f"blocks of different shapes meet here, {result} and {shape}, and sizes "
                    f"{clash[0]} and {clash[1]} do not broadcast. Tile their tensors by the same "
                    "sizes (each call of `block_size()` is a new size), or add an axis with "
                    "`[:, None]`"
                )
            result = tuple(map(max, reversed(pairs)))
    if math.prod(result) > MAX_BLOCK_SIZE:
        raise KernelError(
            f"this block has a size of {math.prod(result)}, and the limit is {MAX_BLOCK_SIZE}: "
            "loop over smaller blocks"
        )
    return result


def round_up_to_power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()
