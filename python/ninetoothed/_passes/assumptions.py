"""What a variant takes for granted about a call. `addressing` turns each use into a guard."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ninetoothed._launch.launch import Guard
from ninetoothed._layout.axes import Split
from ninetoothed._symbolic.expression import Expression


class InapplicableError(Exception):
    """No call could meet a variant's assumptions, or the program does not suit them."""


@dataclass(frozen=True)
class Parts:
    """One of the launches in which several programs share a row."""

    round: int
    count: Expression
    turns: Expression
    """How many pieces each part has."""
    merge_width: int
    """How many of the parts' results are merged at once."""


@dataclass(frozen=True)
class Pieces:
    """How a row is held: see the package `rows`."""

    widths: tuple[int, ...]
    """The lanes of each piece of the row's aligned middle."""
    peeled: bool = False
    """Rows may start and end between vectors, and their two ends make one more piece."""
    inputs_in_step: bool = True
    """Whether inputs after the first are as far off alignment or, if all share them, aligned."""
    aligned: bool = True
    """Whether accesses have 16 bytes, which on a GPU needs alignment."""
    rows: int = 1
    """How many a program takes."""
    across: frozenset[int] = frozenset()
    """The parameters whose rows are strided, and lie side by side as a matrix's columns do."""
    streamed: bool = False
    """The row may have any length, and goes through one piece in a loop."""
    parts: Parts | None = None
    warps: int = 1
    guards: tuple[Guard, ...] = ()
    """What else a call must satisfy, for this to be the best way."""


@dataclass(frozen=True)
class Reordering:
    """Flattened axes that are walked in another order: see `windows.order`."""

    splits: tuple[tuple[int, Split, Split], ...]
    """A parameter, its flattening, and what takes the place of that."""
    conditions: tuple[Expression, ...]
    """What makes all the parameters change alike."""


@dataclass(frozen=True)
class Tiles:
    """The rows and the columns of a product's tiles: see the pass `retile`."""

    lanes: tuple[int, int]
    sizes: tuple[Expression, Expression]
    """How many of the lanes a call uses."""
    most_rows: int | None = None
    """Of the whole product, if the tiles only suit so few."""


@dataclass(frozen=True)
class Assumptions:
    name: str

    planned: bool = False
    """The arrangement is set aside. This stands for all the variants of `elementwise.planned`."""

    unit_stride: bool = False
    """Blocks that run along the last dimension of an array find it contiguous."""

    transposed: frozenset[int] = frozenset()
    """The parameters whose contiguous dimension is the one before the last."""

    orders: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """Parameters, each with how its dimensions nest in memory, where that is not row-major."""

    reordering: Reordering | None = None

    gaps: int | None = None
    """How often a flattened array may fail to be contiguous. None is any number of times."""

    aligned: bool = False
    """Addresses, strides and sizes allow 16-byte accesses."""

    odd: frozenset[int] = frozenset()
    """The parameters that may have any address and any strides, whatever else is assumed."""

    unmasked_interior: bool = False
    """Programs whose blocks are whole run a copy with no masks, so sizes may be odd."""

    loads_once: bool = False
    """A block that repeats along its last axis is loaded without it, and then stretched."""

    in_range: bool = False
    """No program's id and no loop's counter runs past the level that it indexes."""

    whole_tiles: bool = False
    """No tile reaches past the end of what was tiled, so that masks are not needed."""

    pieces: Pieces | None = None

    single_tile: int | None = None
    """The axis of the outermost levels that runs along a row, and so must have one tile."""

    tiles: Tiles | None = None

    band: int = 1
    """Programs go through the tiles of a matrix in bands of so many rows, a column at a time."""

    descriptors: bool = False
    """The GPU's copy engine moves the tiles, through tensor descriptors (TMA)."""

    persistent: bool = False
    """Only as many programs are launched as run at once, and each loops over many tiles."""

    depth: Literal["parts", "total"] | None = None
    """Which of two launches this is, if they share a product's depth: see the pass `depth`."""

    sums_at: tuple[Expression, int] | None = None
    """If the second has smaller tiles: where its sums start, and the size of the first's tiles."""

    flipped: bool = False
    """The first of those launches works out the transpose of its tile: see the pass `flipping`."""

    prefetched: tuple[int, ...] = ()
    """The parameters that go to the GPU's L2 cache at the start, if they are small."""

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
