"""Launches the Gluon kernel, with the tile that would be fastest for the call's sizes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from triton import cdiv
from triton.experimental.gluon.language import NVMMASharedLayout
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

import ninetoothed
from ninetoothed.kernels._products import gpu_kernels
from ninetoothed.kernels._products.ending import MOST_PARTS, Ending, add_parts
from ninetoothed.kernels._products.hopper_kernel import Work, hopper_product
from ninetoothed.kernels._products.product import Product
from ninetoothed.kernels._steps import least, most

ROWS = 64
"""Of one group of warps."""


class Tile(NamedTuple):
    groups: int
    widths: tuple[int, int]
    """Each must be a power of two, so a group may have a second piece."""
    depth: int
    stages: int
    strip_bytes: int
    """Of each row, on its way out through the shared memory that the stages leave."""
    turn: int
    """In nanoseconds, when all multiprocessors are busy."""


# Sizes between the powers of two let more calls fill their last wave of tiles.
TILES = (
    Tile(2, (256, 0), 64, 4, 128, 711),
    Tile(3, (128, 64), 64, 4, 64, 807),
    Tile(3, (128, 0), 64, 5, 64, 542),
    Tile(2, (128, 64), 64, 5, 64, 548),
    Tile(2, (128, 32), 64, 5, 64, 481),
    Tile(1, (256, 0), 64, 5, 128, 374),
    Tile(1, (128, 64), 64, 6, 64, 306),
    Tile(1, (128, 0), 128, 4, 128, 442),
    Tile(1, (64, 32), 128, 5, 64, 333),
    Tile(1, (64, 0), 128, 6, 128, 236),
)
# Each tile is a kernel to build, so calls other than a linear layer's choose among fewer, and an
# output that the copy engine cannot store has just one.
UNALIGNED_TILE = Tile(2, (128, 0), 64, 6, 128, 371)
FEWER_TILES = TILES[0], TILES[2], UNALIGNED_TILE, Tile(1, (128, 0), 64, 8, 128, 212)
# Gathering windows takes longest where a tile has few columns for its rows.
WINDOW_TILES = (
    Tile(3, (128, 0), 64, 5, 64, 551),
    Tile(2, (128, 32), 64, 5, 64, 469),
    Tile(2, (128, 0), 64, 6, 128, 408),
    Tile(2, (64, 0), 64, 8, 128, 314),
    Tile(1, (128, 0), 64, 8, 128, 226),
)

_MOST_BAND = 16
_MOST_PREFETCHED = 3 << 20
"""In elements. A larger `b` keeps the memory busy anyway."""
_LEAST_PART = 512
_ADDED_AT_ONCE = 1024


def multiply(product: Product) -> Any:
    a, b, output = product.a, product.b, product.output
    addends = [x for x in (product.bias, product.residual) if x is not None]
    if not _all(x.stride(-1) == 1 for x in (a, output, *addends)):
        return NotImplemented
    by_rows = bool(b.stride(-1) == 1)
    if not (by_rows or b.stride(-2) == 1):
        return NotImplemented
    b = b if by_rows else b.transpose(-1, -2)
    results = [x for x in (product.residual, output) if x is not None]
    if not (output.shape[-1] % 8 == 0) * _all(map(_has_aligned_rows, results)):
        a, b = (x if _has_aligned_rows(x) else _padded(x) for x in (a, b))
        return launch(replace(product, a=a, b=b), by_rows, UNALIGNED_TILE, 1, is_aligned=False)
    # As a rule both have an odd depth or neither has, and each further branch doubles the paths.
    if is_padded := not _has_aligned_rows(a) * _has_aligned_rows(b):
        a, b = _padded(a), _padded(b)
    product = replace(product, a=a, b=b)

    is_layer = output.ndim == 2 and product.alpha is None and not (by_rows or is_padded)
    return launch_fastest(product, by_rows, TILES if is_layer else FEWER_TILES)


def launch_fastest(product: Product, by_rows: bool, tiles: Sequence[Tile]) -> None:
    # One formula gives the least cost, and in its low digits the choice that has it.
    best = least(
        *(
            (_cost(product, tile, parts) * 16 + parts) * 16 + number
            for number, tile in enumerate(tiles)
            for parts in _splits(product, tile)
        )
    )
    tile = next((x for number, x in enumerate(tiles[:-1]) if best % 16 == number), tiles[-1])
    parts = most(best // 16 % 16, 1) if product.output.ndim == 2 else 1
    launch(product, by_rows, tile, parts, is_aligned=True)


def _all(conditions: Any) -> Any:
    """As `all`, but with one branch in place of one for each."""
    return least(*conditions)


def _has_aligned_rows(array: Any) -> Any:
    return _all(stride % 8 == 0 for stride in array.stride()[:-1])


def _padded(array: Any) -> Any:
    """A copy whose rows the copy engine can read. It costs far less than unaligned tiles."""
    *outer, length = array.shape
    padded = ninetoothed.empty((*outer, cdiv(length, 8) * 8), array.dtype).narrow(-1, 0, length)
    gpu_kernels.copy_rows(array, padded)
    return padded


def _sizes(product: Product) -> tuple[Any, ...]:
    *batch, m, n = product.output.shape
    return batch[0] if batch else 1, m, n, (product.windows or product.a).shape[-1]


def _tiles(product: Product, tile: Tile) -> Any:
    batch, m, n, _ = _sizes(product)
    return batch * cdiv(m, tile.groups * ROWS) * cdiv(n, sum(tile.widths))


def _splits(product: Product, tile: Tile) -> tuple[Any, ...]:
    """The depth whole, or in as many parts as still run at once."""
    if product.output.ndim > 2:
        return (1,)
    room = ninetoothed.device_properties().processors // most(_tiles(product, tile), 1)
    return 1, most(least(room, _sizes(product)[-1] // _LEAST_PART, MOST_PARTS.value), 1)


def _cost(product: Product, tile: Tile, parts: Any) -> Any:
    """In nanoseconds. The constants were fitted on an H100."""
    _, m, n, k = _sizes(product)
    processors, items = ninetoothed.device_properties().processors, _tiles(product, tile) * parts
    waves, turns = cdiv(items, processors), cdiv(cdiv(k, tile.depth), parts)
    # A tile of one group loads the most for its work, and slows when each band reads `b` anew.
    is_slowed = tile.groups == 1 and (m > _MOST_BAND * ROWS) * (_tiles(product, tile) > processors)
    turn = tile.turn + is_slowed * 70
    # A wave that leaves multiprocessors idle is somewhat faster.
    multiplying = (2 * waves * processors + items) * turns * turn // (3 * processors)
    storing = waves * (tile.groups * ROWS * sum(tile.widths) // 20)
    reading = (product.a.numel() + product.b.numel()) // 1750
    adding = (parts > 1) * (200 + parts * m * n // 325)
    return most(multiplying, reading + multiplying // 3) + storing + adding


def _described(array: Any, rows: int, columns: int) -> TensorDescriptor:
    """Always as a batch, so that one kernel serves for both."""
    size = array.element_size()
    layout = NVMMASharedLayout(min(columns * size, 128), 8 * size, rank=3)
    batch = array if array.ndim == 3 else array.unsqueeze(0)
    return TensorDescriptor.from_tensor(batch, [1, rows, columns], layout)


def _prefetched(b: Any) -> Any:
    """All from its first element to its last, unless that is much, or mostly gaps."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(b.shape, b.stride(), strict=True))
    return most(span, 0) * (span <= least(_MOST_PREFETCHED, 2 * b.numel()))


def launch(product: Product, by_rows: bool, tile: Tile, parts: Any, is_aligned: bool) -> None:
    a, b, output, residual = product.a, product.b, product.output, product.residual
    _, m, n, k = _sizes(product)
    width, turns = sum(tile.widths), cdiv(k, tile.depth)
    share = most(cdiv(turns, parts), 1)
    # No part may be empty.
    parts, may_split = most(cdiv(turns, share), 1), parts > 1
    is_split, target = bool(may_split * (parts > 1)), output
    if is_split:
        # This launch then uses neither, and the launcher must see that, since they may be one.
        target = ninetoothed.empty((ROWS, ROWS), output.dtype)
        residual = None if residual is None else ninetoothed.empty((ROWS, ROWS), residual.dtype)
    # A result that is stored twice must not be read in between.
    stays = residual is not None and not is_split and residual.data_ptr() == output.data_ptr()
    residual_stride = (output if residual is None else product.residual).stride(-2)
    # Bands are about equal, since a low one would read all of `b` for few results.
    row_tiles = cdiv(m, tile.groups * ROWS)
    band = cdiv(row_tiles, most(cdiv(row_tiles, _MOST_BAND), 1))
    work = Work(
        m,
        n,
        row_tiles,
        cdiv(n, width),
        band,
        turns,
        share,
        parts,
        _tiles(product, tile) * parts,
        most(m - ROWS, stays * m),
        most(cdiv(n, 8) * 8 - width, stays * n),
        residual_stride,
        _prefetched(b),
    )
    boxes = [(tile.depth, x) if by_rows else (x, tile.depth) for x in tile.widths if x]
    if is_aligned:
        out: Any = _described(target, ROWS, tile.strip_bytes // output.element_size())
    else:
        out = output, output.stride(0), output.stride(-2)
    # Each part holds at least one whole tile, so that storing it needs no masks.
    sums = ninetoothed.empty((parts * is_split * most(m, ROWS) * most(n, width),), "float32")
    ending = Ending(product.alpha, product.bias, product.beta, residual)
    hopper_product[(least(work.count, ninetoothed.device_properties().processors),)](
        a if product.windows else _described(a, ROWS, tile.depth),
        product.windows,
        # Only for its address. As a whole, it would have to suit 32-bit offsets.
        b[(0,) * (b.ndim - 1)][:1],
        tuple(_described(b, *box) for box in boxes),
        out,
        sums,
        ending,
        work,
        tile.groups,
        tile.widths,
        tile.stages,
        by_rows,
        is_aligned,
        product.activation,
    )
    if is_split:
        sizes = parts, m, n, most(m, ROWS), most(n, width), output.stride(0), residual_stride
        grid = (cdiv(m * n, _ADDED_AT_ONCE),)
        add_parts[grid](
            sums,
            output,
            ending._replace(residual=product.residual),
            sizes,
            product.activation,
            _ADDED_AT_ONCE,
        )
