"""Which operators and dtypes each kernel has code for. The numbers are those of ninetoothed.h."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ninetoothed._dtypes import DATA_TYPES, DataType, unsigned

ADD, SUB, MUL, DIV, FLOOR_DIV, MOD, POW, MAX, MIN, ATAN2 = range(10)
EQ, NE, LT, LE, GT, GE, AND, OR, XOR, SHL, SHR = range(10, 21)
# For a 16-bit result, the runtime asks for these, which are a few ulp off in float32.
QUICK_POW, QUICK_ATAN2 = 21, 22
INT64, UINT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64, BOOL = 3, 7, 8, 9, 10, 11, 12

_CHEAP = (ADD, SUB, MUL, DIV, MAX, MIN, AND, OR, XOR, SHL, SHR)
_DIVISIONS = (FLOOR_DIV, MOD)
_POWERS = (POW, ATAN2, QUICK_POW, QUICK_ATAN2)
# The runtime swaps the operands of the other two.
_COMPARISONS = (EQ, NE, LT, LE)

Kind = Literal["alike", "comparing", "dividing", "powers", "mixed", "costly", "universal"]

# In the order of `Family` in csrc/binary/cuda/device.cpp.
_OPERATIONS: dict[Kind, tuple[int, ...]] = {
    "alike": _CHEAP,
    "comparing": _COMPARISONS,
    "dividing": _DIVISIONS,
    "powers": _POWERS,
    "mixed": (*_CHEAP, *_COMPARISONS),
    "costly": (*_DIVISIONS, *_POWERS),
    "universal": (*_CHEAP, *_COMPARISONS, *_DIVISIONS, *_POWERS),
}


@dataclass(frozen=True)
class Family:
    """In the first four kinds the inputs have one dtype, and so has the output unless it is bool.

    In the rest each operand has any dtype of at most `size` bytes. Only `universal` rounds an
    integer result into a float, or a float64 into 16 bits.
    """

    kind: Kind
    size: int

    @property
    def key(self) -> int:
        return 16 * list(_OPERATIONS).index(self.kind) + self.size

    @property
    def name(self) -> str:
        return f"{self.kind}{8 * self.size}"

    @property
    def operations(self) -> tuple[int, ...]:
        return _OPERATIONS[self.kind]

    @property
    def is_mixed(self) -> bool:
        return self.kind in ("mixed", "costly", "universal")

    @property
    def float_operations(self) -> tuple[int, ...]:
        unused = (POW, ATAN2) if self.size == 2 else (QUICK_POW, QUICK_ATAN2)
        return tuple(x for x in self.operations if self.is_mixed or x not in unused)

    @property
    def register(self) -> DataType:
        """What holds the bits of an input's element."""
        return unsigned(self.size)

    @property
    def output(self) -> DataType:
        return unsigned(1) if self.kind == "comparing" else self.register

    @property
    def floats(self) -> tuple[int, ...]:
        """The float dtypes that an operand may have."""
        sizes = range(self.size + 1) if self.is_mixed else (self.size,)
        return tuple(
            x for x in (FLOAT64, FLOAT32, FLOAT16, BFLOAT16) if DATA_TYPES[x].size in sizes
        )


UNIVERSAL = Family("universal", 8)
COSTLY = Family("costly", 4)
FAMILIES = (
    *(Family(kind, size) for kind in list(_OPERATIONS)[:4] for size in (1, 2, 4, 8)),
    Family("mixed", 4),
    Family("mixed", 8),
    COSTLY,
    UNIVERSAL,
)
