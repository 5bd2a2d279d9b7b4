"""What a back end compiles."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property

from ninetoothed._dtypes import find_data_type
from ninetoothed._errors import Origin

TENSOR_MAP_ARCHITECTURE = 90
"""The one architecture that our own variants with tensor descriptors are compiled for."""

Lines = list[tuple[str, Origin | None]]
"""Lines of a module, each with the user's line that it came from."""

IMPORTS: Lines = [
    ("import triton", None),
    ("import triton.language as tl", None),
    ("from triton.language.extra import libdevice", None),
]

# Gluon's also has a layout, which gives the swizzle.
_DESCRIPTOR = re.compile(r"tensordesc<(\w+)\[([\d,]+)\](?:.*swizzle_byte_width=(\d+).*)?>")
_WIDEST_SWIZZLE = 128
_LONGEST_SIDE = 256


@dataclass(frozen=True)
class TensorMap:
    """How the launcher makes a tensor descriptor from an address, its sizes and its strides."""

    position: int
    """Where the address is among the values that are passed. The sizes and strides follow it."""
    element_size: int
    box: tuple[int, ...]
    """What one instruction copies: the block, with its rows cut to the swizzle's width."""
    swizzle: int
    """As the driver numbers it: 0 for none, and 1, 2 or 3 for rows of 32, 64 or 128 bytes."""


@dataclass(frozen=True)
class KernelArgument:
    name: str
    type: str
    """As in a Triton signature: `*fp16`, `i32`, `fp32`, `tensordesc<fp16[64,64]>`."""
    divisibility: int = 1
    """What the value, or a pointer's address, is a multiple of."""


@dataclass(frozen=True)
class KernelSource:
    """A Python module that imports only Triton, and the `@triton.jit` function in it to compile.

    The function has no constexpr parameters: all constants are in the text.
    """

    name: str
    text: str
    arguments: tuple[KernelArgument, ...]
    num_warps: int = 4
    num_stages: int = 3
    exact_arithmetic: bool = False
    """Keep subnormals, and never fuse a multiplication with an addition."""
    flexible_stages: bool = False
    """Whether to use fewer stages on a GPU that lacks the shared memory for them all."""
    persistent: bool = False
    """Whether it is right for any number of programs, and best with as many as run at once."""
    max_registers: int | None = None
    """For each thread of a GPU: Triton's `maxnreg`."""
    descriptors_as_pointers: bool = False
    """Whether its tensor descriptors become plain loads and stores, which need no alignment."""
    gluon_architecture: int | None = None
    """If the function is `@gluon.jit`, the one architecture that it is written for."""
    origins: tuple[Origin | None, ...] = field(default=(), compare=False, repr=False)
    """For each line of the text, the user's line that it came from."""

    @cached_property
    def digest(self) -> str:
        """Identifies the content. Origins are left out, so that it is the same in any folder."""
        return hashlib.sha256(repr(self).encode()).hexdigest()

    @cached_property
    def tensor_maps(self) -> tuple[TensorMap, ...]:
        maps, position = [], 0
        for argument in self.arguments:
            match = _DESCRIPTOR.fullmatch(argument.type)
            if match and (data_type := find_data_type(match[1])):
                *outer, row = (min(int(side), _LONGEST_SIDE) for side in match[2].split(","))
                width = int(match[3] or min(row * data_type.size, _WIDEST_SWIZZLE))
                box = (*outer, width // data_type.size or row)
                maps.append(TensorMap(position, data_type.size, box, (width // 32).bit_length()))
                position += 2 * len(box)
            position += 1
        return tuple(maps)

    def origin_of(self, line: int) -> Origin | None:
        return self.origins[line - 1] if 0 < line <= len(self.origins) else None
