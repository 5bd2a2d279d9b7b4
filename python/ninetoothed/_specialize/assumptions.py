"""What a variant takes for granted about a call. `addressing` turns each use into a guard."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Assumptions:
    name: str

    unit_stride: bool = False
    """Blocks that run along the last dimension of an array find it contiguous."""

    transposed: frozenset[int] = frozenset()
    """The parameters whose contiguous dimension is the one before the last."""

    gaps: int | None = None
    """How often a flattened array may fail to be contiguous. None is any number of times."""

    aligned: bool = False
    """Addresses, strides and sizes allow 16-byte accesses."""

    unmasked_interior: bool = False
    """Programs whose blocks are whole run a copy with no masks, so sizes may be odd."""

    shared_grid: bool = False
    """Outermost shapes of one rank are equal, so the program's id is split only once."""

    bits: Literal[32, 64] = 64
    """The width of our index arithmetic."""

    visible_bits: Literal[32, 64] = 32
    """The width of the sizes, strides and offsets that the application sees.

    It decides the types of the user's variables, so it is the same in all variants but the last.
    """

    any_count: bool = False
    """There may be more programs than one launch can hold."""
