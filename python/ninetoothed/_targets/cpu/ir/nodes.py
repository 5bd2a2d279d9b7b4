"""Types, values, operations and blocks.

Besides those in `ELEMENTWISE`, the operations are, with their operands and [attributes]:

Everywhere
    program_id, program_count [axis]
    load address mask other [volatile];  store address value mask
    atomic address mask operands... [function];  print values... [format]
    if condition;  for start stop step initial...;  while initial...;  yield values...
On blocks
    iota;  view x [axes]: axis `i` of `x` becomes axis `axes[i]`, and other axes repeat it
    take x position [reshapes]: elements of `x` by their row-major position
    map operands...: its region, applied to each element
    reduce operands... [axis];  scan operands... [axis, reverse];  sort x;  histogram x mask
    dot a b c [sizes]: `c + a @ b`, with sizes (batch, m, n, k). Also [narrow], if the kernel gave
        both as "bf16" or "i8", and [formats], once they may be narrower than `c`
    fold turns initial... blocks... [terms]: what its region yields in each turn, combined into the
        initial values. `blocks` are those that the region uses
In nests
    load, store: also [scratch], or [access], which is equal in all copies of one access
    allocate [size]: the address of a buffer in scratch
    nest extents... [serial]: its region for each index, in any order unless it is serial
        A fold's nest has [fold]. That is "summed", or if each lane has its own total, "kept" or
        "in order". What a loop over chunks leaves of any nest is "rest"
    accumulate address value [combiner, kind]: the one way for a nest's iterations to meet
    probe extents...: a nest of `overlap`, which tells whether no store can disturb a load
    overlap load_address load_mask store_address store_mask [sizes]
    call operands... [function, header, pure, instruction, routine]: a function of a support header
    local operands... [type, header]: an object of one, for calls to work on
On vectors
    runs extent: its region gets a start, and yields how many elements it handled
    stream [position]: the state of a prefetcher, which lasts from one program to the next
    lanes [widest]: a scope in which a vector has as many lanes as fit for that element size
    vectors length [extent]: its region gets an offset and a count of lanes
    parts [size]: its region for each vector of a chunk of that many elements
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

SIZES = {"bool": 1, "i8": 1, "i16": 2, "i32": 4, "i64": 8, "f32": 4, "f64": 8}

LANES = (-1,)
"""The shape of a vector, whose length only the C++ compiler knows."""


@dataclass(frozen=True)
class Type:
    element: str
    shape: tuple[int, ...] = ()

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.element.startswith("f")

    @property
    def is_integer(self) -> bool:
        return self.element.startswith("i")


@dataclass(eq=False)
class Value:
    type: Type
    source: Operation | None = field(default=None, repr=False)
    """None for a constant and for the argument of a block."""
    literal: Any = None
    """The number, if this is a scalar constant."""

    @property
    def element(self) -> str:
        return self.type.element

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    def operands_if(self, name: str) -> list[Value]:
        """The operands of the operation that gives this value, if it has that name."""
        return self.source.operands if self.source and self.source.name == name else []

    @property
    def repeated(self) -> Value | None:
        """The scalar that each element is known to be."""
        scalar = (self.operands_if("view") or [self])[0]
        return None if scalar.shape else scalar

    @property
    def number(self) -> Any:
        """The number that each element is known to be, or None."""
        scalar = self.repeated
        return scalar.literal if scalar else None


@dataclass(eq=False)
class Operation:
    name: str
    operands: list[Value]
    results: list[Value]
    attributes: dict[str, Any]
    regions: list[Block]
    lines: tuple[int, ...]
    """In the kernel's text, innermost call first."""

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    def walk(self) -> Iterator[Operation]:
        yield self
        for region in self.regions:
            yield from region.walk()

    @property
    def writes(self) -> bool:
        """Whether it may change memory, or let another thread's change be seen."""
        return any(
            each.name in ("store", "atomic", "accumulate") or each.attributes.get("volatile")
            for each in self.walk()
        )


@dataclass(eq=False)
class Block:
    arguments: list[Value] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    """The last is a `yield`."""

    @property
    def yielded(self) -> list[Value]:
        return self.operations[-1].operands

    def walk(self) -> Iterator[Operation]:
        for operation in self.operations:
            yield from operation.walk()


_constants: WeakValueDictionary[tuple[str, str], Value] = WeakValueDictionary()


def constant(number: float, element: str = "i64") -> Value:
    """A scalar constant, wrapped or rounded to its type. Equal constants are one object."""
    if element == "bool":
        number = bool(number)
    elif element == "f32":
        number = struct.unpack("f", struct.pack("f", number))[0]
    elif element == "f64":
        number = float(number)
    else:
        half = 1 << (8 * SIZES[element] - 1)
        number = (int(number) + half) % (2 * half) - half
    return _constants.setdefault((element, repr(number)), Value(Type(element), literal=number))


TRUE = constant(True, "bool")
FALSE = constant(False, "bool")
