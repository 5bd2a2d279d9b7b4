"""Where the cells of an array of any rank go on a page."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

Index = tuple[int, ...]


class Grid:
    """The last dimension runs across and the one before it down. Earlier ones repeat that, as
    groups. A cell is a unit square, and is placed by its upper left corner."""

    def __init__(self, shown: Sequence[Sequence[int | None]], gap: float = 0.4) -> None:
        """`shown` holds the indices of each dimension, with None where some are left out."""
        self.shown = shown
        self.steps = [0.0] * len(shown)
        extents = [1.0, 1.0]
        for depth, indices in enumerate(reversed(shown)):
            space = gap * (depth // 2)
            step = self.steps[-1 - depth] = extents[depth % 2] + space
            extents[depth % 2] = max(len(indices), 1) * step - space
        self.width, self.height = extents

    @staticmethod
    def abridged(shape: Sequence[int], kept: Sequence[int] | None = None) -> Grid:
        """Long dimensions keep their two ends, and their part of the index `kept`."""
        limits = (12, 8) if sum(size > 1 for size in shape) <= 2 else (6, 5, 4, 3)
        shown = []
        for dimension, size in enumerate(shape):
            depth = len(shape) - 1 - dimension
            limit = limits[depth] if depth < len(limits) else limits[-1] // 2 + 2
            shown.append(_abridge(size, limit, kept[dimension] if kept else 0))
        return Grid(shown)

    def runs_across(self, dimension: int) -> bool:
        return (len(self.shown) - dimension) % 2 == 1

    def corner(self, index: Sequence[int | None]) -> tuple[float, float]:
        return self._corner([shown.index(i) for shown, i in zip(self.shown, index, strict=True)])

    def upper_right(self) -> Index:
        ends = (shown[-1 if self.runs_across(d) else 0] for d, shown in enumerate(self.shown))
        return tuple(index or 0 for index in ends)

    def cells(self) -> Iterator[tuple[Index, float, float]]:
        present = ([i for i in shown if i is not None] for shown in self.shown)
        return ((index, *self.corner(index)) for index in itertools.product(*present))

    def omissions(self) -> Iterator[tuple[bool, float, float]]:
        """The places for dots, and whether the dots run across."""
        for places in itertools.product(*(range(len(shown)) for shown in self.shown)):
            left_out = [d for d, place in enumerate(places) if self.shown[d][place] is None]
            if len(left_out) == 1:
                yield self.runs_across(left_out[0]), *self._corner(places)

    def _corner(self, places: Sequence[int]) -> tuple[float, float]:
        distances = [place * step for place, step in zip(places, self.steps, strict=True)]
        return sum(distances[::-2]), sum(distances[-2::-2])


def _abridge(size: int, limit: int, kept: int) -> list[int | None]:
    if size <= limit:
        return list(range(size))
    shown: list[int | None] = []
    previous = -1
    for index in sorted({*range(max(limit - 4, 1)), kept, size - 1}):
        if index > previous + 1:
            shown.append(None if index > previous + 2 else index - 1)
        shown.append(previous := index)
    return shown
