"""The tiles of a plain matrix product on the CPU, from the call's sizes and its threads.

Lanes that a call leaves unused cost nothing there, so one kernel serves every size. The order of a
sum depends on a tile's rows, so only its columns may follow the number of threads.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace

from ninetoothed._ir.types import MAX_BLOCK_SIZE
from ninetoothed._launch.launch import Variant
from ninetoothed._launch.steps import Processors
from ninetoothed._passes.addressing import Addressing
from ninetoothed._passes.assumptions import Assumptions, Tiles
from ninetoothed._passes.plain_products import Place, PlainProduct
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.expression import (
    Expression,
    Operand,
    at_most,
    constant,
    maximum,
    minimum,
    multiply,
    variable,
)

_LANES = 256
_FEW_ROWS = 8
"""Up to so many, the time goes into reading the other operand."""
_LONG_STRETCH = 2048

_NARROWEST = 32
"""Each width is a multiple of this, which is `column_unit` in the CPU's support/dot.hpp."""
_COSTS = {_NARROWEST: 110, 64: 100, 96: 102, _LANES: 101}
"""For each width of a tile, what a multiplication costs in it."""
_COST_OF_DISTANT_ROWS = 600
_ELEMENTS_IN_THE_CACHE = 2**18
# These two are in multiplications.
_WORK_FOR_A_THREAD = 2**18
_WORK_TO_START_A_TILE = 2**14

_ENOUGH_TILES = 16
_ROWS_IF_TILES_ARE_SCARCE = 96

_keeps_tiles = ContextVar("keeps_tiles", default=False)


@contextlib.contextmanager
def keeping_tiles(keeps: bool = True) -> Iterator[None]:
    """Meanwhile kernels keep the tiles of their arrangements, as a tuner's candidates must."""
    token = _keeps_tiles.set(keeps)
    try:
        yield
    finally:
        _keeps_tiles.reset(token)


def with_cpu_tiles(program: Program, base: Assumptions) -> Iterator[Assumptions]:
    """What takes the place of a variant, which is itself unless the tiles can be chosen."""
    product = None if _keeps_tiles.get() else program.plain_product
    if not product or not base.transposed <= {each.parameter for each in product.operands}:
        yield base
        return
    rule = _Rule(product)
    long, usual = rule.long_stretches(), rule.usual()
    if _contiguous_axes(program, product, base) == {product.columns} and _fits(product, long):
        yield replace(base, name=f"{base.name}, few rows", tiles=long)
    yield replace(base, tiles=usual) if _fits(product, usual) else base


def _fits(product: PlainProduct, tiles: Tiles) -> bool:
    """An operand keeps its depth, so a deep one may outgrow the limit on a block's size."""
    shapes = (product.shape_of(block, tiles.lanes) for block, _ in product.sides)
    return all(math.prod(shape) <= MAX_BLOCK_SIZE for shape in shapes)


def has_chosen_tiles(variant: Variant) -> bool:
    programs = variant.programs
    return variant.device == "cpu" and programs is not None and Processors() in programs.variables


def _contiguous_axes(program: Program, product: PlainProduct, base: Assumptions) -> set[int]:
    """The axes of the grid along which an operand is contiguous."""
    addressing, axes = Addressing(program, base), set()
    for access in product.operands:
        dimension = addressing.contiguous_dimension(access.parameter)
        index = product.traces[access].indices[program.layouts[access.parameter].source[dimension]]
        axes |= {key.axis for key in index.variables if isinstance(key, Place)}
    return axes


def _parts(whole: Expression, part: Operand) -> Expression:
    """At least one, so that it can divide."""
    return maximum((whole + part - 1) // part, 1)


class _Rule:
    def __init__(self, product: PlainProduct) -> None:
        extents = dict(enumerate(product.extents))
        self.m, self.n = extents.pop(product.rows), extents.pop(product.columns)
        self.batch, self.depth = maximum(multiply(*extents.values()), 1), maximum(product.depth, 1)
        work = self.batch * maximum(self.m, _FEW_ROWS) * self.n * self.depth
        self.threads = maximum(minimum(variable(Processors(), 1), work // _WORK_FOR_A_THREAD), 1)

    def usual(self) -> Tiles:
        """Tall tiles share the copying of the right operand. The width evens out the threads."""
        strips = _parts(self.n, _NARROWEST)
        is_scarce = at_most(self.batch * strips * _parts(self.m, _LANES), _ENOUGH_TILES - 1)
        most_rows = is_scarce * (_ROWS_IF_TILES_ARE_SCARCE - _LANES) + _LANES
        rows = _parts(self.m, _parts(self.m, most_rows) * 2) * 2
        start = constant(100 * _WORK_TO_START_A_TILE) // (maximum(rows, _FEW_ROWS) * self.depth)

        # Each tile reads all its rows, which costs more once they do not fit in the cache.
        start += at_most(_ELEMENTS_IN_THE_CACHE, rows * self.depth) * _COST_OF_DISTANT_ROWS

        def time(width: int) -> Expression:
            tiles = self.batch * _parts(self.m, rows) * _parts(self.n, width)
            each = minimum(strips * _NARROWEST, width) * _COSTS[width] + start
            return _parts(tiles, self.threads) * each

        # The width rides in the low bits of its time.
        best = functools.reduce(minimum, (time(x) * 2 * _LANES + x for x in _COSTS))
        return Tiles((_LANES, _LANES), (rows, maximum(best % (2 * _LANES), _NARROWEST)))

    def long_stretches(self) -> Tiles:
        """For few rows by a row-major matrix: each thread reads as much of each row as it can."""
        ways = _parts(self.threads, self.batch)
        parts = _parts(self.n, ways * _LONG_STRETCH) * ways
        columns = _parts(self.n, parts * 64) * 64
        return Tiles((_FEW_ROWS, _LONG_STRETCH), (constant(_FEW_ROWS), columns), _FEW_ROWS)
