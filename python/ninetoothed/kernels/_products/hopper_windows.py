"""Loads the windows of an image as the rows of a matrix, for the Gluon product.

A row holds the channels of each pixel of one window in turn. The copy engine cannot follow that,
so four warps copy 16 bytes each at a time, and fill in zeros where the image is padded.
"""

from typing import Any, NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy

# Its name depends on the release of Triton.
_copy = getattr(async_copy, "async_load", None) or async_copy.async_copy_global_to_shared

WARPS = gl.constexpr(4)
_LAYOUT = gl.constexpr(gl.BlockedLayout([1, 8], [4, 8], [WARPS.value, 1], [1, 0]))


class Side(NamedTuple):
    """The height or the width."""

    pixels: Any
    stride: Any
    """From one to the next, in elements."""
    end: Any
    """`pixels` plus the padding, which is equal on both sides."""
    window_size: Any
    window_count: Any
    step: Any
    gap: Any


class Windows(NamedTuple):
    """At least 64 channels lie side by side. Their number and all strides are multiples of 8."""

    shape: tuple[Any, Any]
    image_stride: Any
    channels: Any
    y: Side
    x: Side


@gluon.jit
def offset_of(windows, y, x):
    return y * windows.y.stride + x * windows.x.stride


@gluon.jit
def start_of(window, side):
    return window * side.step - (side.end - side.pixels)


@gluon.jit
def corners_of(windows, top, is_wanted, ROWS: gl.constexpr):
    """Of the windows from `top` on: the y and the x at which each starts, and its offset."""
    rows = top + gl.arange(0, ROWS, gl.SliceLayout(1, _LAYOUT))[:, None]
    line = rows // windows.x.window_count
    image = line // windows.y.window_count
    y = start_of(line - image * windows.y.window_count, windows.y)
    x = start_of(rows - line * windows.x.window_count, windows.x)
    offset = image * windows.image_stride + offset_of(windows, y, x)
    # Those that are not needed are put below the image, and so are zeros.
    return gl.where(is_wanted & (rows < windows.shape[0]), y, windows.y.pixels), x, offset


@gluon.jit
def taps_of(windows, left, DEPTH: gl.constexpr):
    """Of the columns from `left` on: the y, the x and the channel that each has in a window."""
    columns = left + gl.arange(0, DEPTH, gl.SliceLayout(0, _LAYOUT))[None, :]
    pixel, width = columns // windows.channels, windows.x.window_size
    return pixel // width, pixel % width, columns % windows.channels


@gluon.jit
def next_taps(windows, taps):
    """Those of the next turn. Dividing again would take nearly as long as the turn itself."""
    y, x, channel = taps
    channel += channel.shape[1]
    ends_pixel = channel >= windows.channels
    x += ends_pixel.to(gl.int32)
    ends_line = x == windows.x.window_size
    channel -= gl.where(ends_pixel, windows.channels, 0)
    return y + ends_line.to(gl.int32), gl.where(ends_line, 0, x), channel


@gluon.jit
def is_inside(place, side):
    return place.to(gl.uint32) < side.pixels.to(gl.uint32)


@gluon.jit
def gather(images, windows, corners, taps, into):
    y, x = taps[0] * windows.y.gap, taps[1] * windows.x.gap
    first = images + (offset_of(windows, y, x) + taps[2])
    # The last turn may go past the end of the window.
    y = gl.where(taps[0] < windows.y.window_size, y, windows.y.end)
    inside = is_inside(corners[0] + y, windows.y) & is_inside(corners[1] + x, windows.x)
    # Triton cannot see by itself that each eight columns lie in one pixel, and are aligned.
    addresses = gl.max_contiguous(gl.multiple_of(first + corners[2], [1, 16]), [1, 8])
    _copy(into, addresses, gl.max_constancy(inside, [1, 8]))


@gluon.jit
def arrive_when_gathered(barrier):
    """Each thread counts as one arrival."""
    async_copy.mbarrier_arrive(barrier, increment_count=False)
