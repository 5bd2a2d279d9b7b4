"""The arrangements that programs use, each as source text and as plain index arithmetic."""

import math
from dataclasses import dataclass

_ROW = ["{0} = {0}.tile((1, {1}))", "{0}.dtype = {0}.dtype.squeeze(0)"]
_SOURCE = {
    "elements": [],
    "flat": ["{0} = {0}.flatten().tile(({1},))"],
    "vector": ["{0} = {0}.tile(({1},))"],
    "tile": ["{0} = {0}.tile(({1}, {2}))"],
    "row": _ROW,
    "row of blocks": [
        "{0} = {0}.tile((1, {1})).tile((1, -1))",
        _ROW[1],
        "{0}.dtype.dtype = {0}.dtype.dtype.squeeze(0)",
    ],
    "left": ["{0} = {0}.tile(({1}, {2})).tile((1, -1)).expand((-1, out.shape[1]))", _ROW[1]],
    "right": [
        "{0} = {0}.tile(({1}, {2})).tile((-1, 1)).expand((out.shape[0], -1))",
        "{0}.dtype = {0}.dtype.squeeze(1)",
    ],
}
# For the kinds with a level between the programs and the block: the dimension that it runs along.
_LOOPED_DIMENSION = {"row of blocks": 1, "left": 1, "right": 0}


def lanes_for(size):
    return 1 << (size - 1).bit_length()


@dataclass(frozen=True)
class Tiling:
    kind: str
    sizes: tuple = ()
    """The block's."""

    def source(self, name):
        return [line.format(name, *self.sizes) for line in _SOURCE[self.kind]]

    def seen_as(self, shape):
        return (math.prod(shape),) if self.kind == "flat" else shape

    def counts(self, shape):
        """How many blocks lie along each dimension. Blocks run along the last dimensions."""
        sizes = (1,) * (len(shape) - len(self.sizes)) + self.sizes
        return [-(-size // step) for size, step in zip(shape, sizes, strict=True)]

    def turns(self, shape):
        """The size of the middle level, if there is one."""
        dimension = _LOOPED_DIMENSION.get(self.kind)
        return None if dimension is None else self.counts(shape)[dimension]

    def grid(self, shape):
        counts = self.counts(shape)
        return (counts[0], 1) if self.kind == "row of blocks" else tuple(counts)

    def block_at(self, shape, grid, program, turn):
        """Which block a program gets, counted along each dimension."""
        if len(shape) == 1:
            return [program]
        position = list(divmod(program, grid[1]))
        if self.kind in _LOOPED_DIMENSION:
            position[_LOOPED_DIMENSION[self.kind]] = turn
        return position
