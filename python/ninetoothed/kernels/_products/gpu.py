"""How the GPU multiplies matrices, by their sizes."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ninetoothed
from ninetoothed.kernels._products import gpu_kernels
from ninetoothed.kernels._products.product import Product

# Below so many multiplications, the Gluon kernel takes longer to start than it saves.
_LEAST_WORK = 100_000_000
_AMPLE_WORK = 500_000_000
"""From so many on, it gains whatever the layouts."""
_SHALLOW = 512
"""Up to this depth, splitting it among programs would gain nothing."""

_BLOCK_BYTES = 1024
"""Of a row: one wide load for each thread of two warps."""

_MOST_COPIED = 2**26
"""In elements. A larger weight would take too much scratch memory."""


def row_by_row(product: Product) -> Any:
    """For one row by an (n, k) weight. A `dot` would multiply mostly padding."""
    a, b = product.a, product.b
    if a.ndim > 2:
        return NotImplemented
    (m, k), n, processors = a.shape, b.shape[1], ninetoothed.device_properties().processors
    # Very many short rows would make too many small programs, so tensor cores take those.
    is_long = (k > 2048) + (n <= (16 + 32 * (k > 768)) * processors)
    suits = (m == 1) * is_long if _is_narrow(product) else m <= 4
    if not suits * (b.stride(0) == 1):
        return NotImplemented
    product, depth = replace(product, b=b.T), _BLOCK_BYTES // b.element_size()
    # With few programs, each needs more loads in flight.
    if (k > 2 * depth) * (n * m <= 8 * processors) * (k % 8 == 0):
        return gpu_kernels.launch(product, "rows", (2, 2 * depth), 4, 1)
    return gpu_kernels.launch(product, "rows", (2, depth), 2, 1, ("aligned", "contiguous"))


def has_gluon_kernel(product: Product) -> bool:
    """For these dtypes and this GPU, whatever the sizes."""
    return _is_narrow(product) and ninetoothed.device_properties().architecture == 90


def on_hopper(product: Product) -> Any:
    if not (has_gluon_kernel(product) and _gains_from_gluon(product)):
        return NotImplemented
    # Other builds need not wait for Gluon to be imported.
    from ninetoothed.kernels._products import hopper

    return hopper.multiply(product)


def _gains_from_gluon(product: Product) -> Any:
    # Sums and products of conditions make one branch, where `or` and `and` would make several.
    a, b = product.a, product.b
    (*batch, m, k), n = a.shape, b.shape[-1]
    work, is_aligned = math.prod(a.shape) * n, k % 8 + n % 8 == 0
    # Only a linear layer has tiles small enough for a product that is deep, but has few results.
    is_layer = (not batch and product.alpha is None) * (b.stride(-1) != 1)
    has_tile = is_aligned * (is_layer + (k <= _SHALLOW))
    # Unaligned rows slow the portable kernel down far more, above all where the depth needs parts.
    may_split = (not batch) * (n % 8 == 0)
    is_relieved = (1 - is_aligned) * ((m > 64) * (n > 64) + may_split)
    is_large = (work >= _AMPLE_WORK) + (work >= _LEAST_WORK) * (has_tile + is_relieved)
    return (m > 32) * (n >= 64) * is_large


def in_small_tiles(product: Product) -> Any:
    """The compiler chooses among them, and splits the depth. The kernel itself has a large one."""
    a, b, (*batch, m, n) = product.a, product.b, product.output.shape
    if _is_narrow(product) and (a.shape[-1] % 8 + n % 8 > 0) * (b.stride(-1) == 1) * (m > 32):
        # Unaligned loads cannot run ahead, so many shallow programs must cover for each other.
        return gpu_kernels.launch(product, "tiles", (64, 64, 32), 4, 3, ("contiguous",))
    is_exact = a.dtype == b.dtype and not _is_narrow(product)
    if is_exact and (b.stride(-1) != 1) * (b.numel() <= _MOST_COPIED):
        # Without tensor cores, reading such a tile down its columns is up to six times slower.
        product = replace(product, b=gpu_kernels.by_rows(b))
    elif a.dtype == b.dtype:
        # Then too, a multiprocessor needs several programs to be busy.
        side, enough = (128, 1) if _is_narrow(product) else (64, 4)
        tiles = math.prod(batch) * -(-m // side) * -(-n // side)
        processors = ninetoothed.device_properties().processors
        if (2 * m > side) * (2 * n > side) * (4 * tiles >= 3 * enough * processors):
            return NotImplemented
    sides = (16, 64), (32, 128), (32, 128)
    return gpu_kernels.launch(product, "tiles", sides, None, None, ("tiles by rule", "contiguous"))


def _is_narrow(product: Product) -> bool:
    return bool(product.a.dtype == product.b.dtype and product.a.element_size() == 2)


SHORTCUTS: tuple[Callable[[Product], Any], ...] = row_by_row, on_hopper, in_small_tiles
"""In the order in which they are tried. Each runs the product, or returns `NotImplemented`."""
