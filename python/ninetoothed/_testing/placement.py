"""Arrays in awkward layouts, each between two guard bands."""

from __future__ import annotations

import numpy as np

from ninetoothed._elements import Array

LAYOUTS = ("contiguous", "misaligned", "padded", "transposed", "strided", "reversed")

_GUARD_BYTES = 1 << 15
_ALIGNMENT = 256
# Every float type reads as NaN from the first, so that a stray read spoils the result. The second
# differs, so that a stray copy shows.
POISON, _OUTPUT_GUARD = 0xFF, 0xA5


class PlacedArray:
    """`elements` is a view of `memory`, which is bytes."""

    def __init__(self, values: Array, layout: str, is_output: bool) -> None:
        self.shape = values.shape
        self.strides = _strides(self.shape, layout)
        self._dtype = values.dtype
        size = values.itemsize
        reaches = [max(n - 1, 0) * step for n, step in zip(self.shape, self.strides, strict=True)]
        before = -sum(x for x in reaches if x < 0) + (layout == "misaligned")
        self.offset = _GUARD_BYTES + size * before
        total = self.offset + size * (1 + sum(x for x in reaches if x > 0)) + _GUARD_BYTES

        spare = np.full(total + _ALIGNMENT, _OUTPUT_GUARD if is_output else POISON, np.uint8)
        self.memory = spare[-spare.ctypes.data % _ALIGNMENT :][:total]
        self.elements = self._view(self.memory)
        self.elements[...] = values
        self._original = self.memory.copy()
        self._is_output = is_output

    def stray_writes(self) -> Array:
        """Where memory has changed that should not have, in elements from the first."""
        if self._is_output:
            self._view(self._original)[...] = self.elements
        (changed,) = np.nonzero(self.memory != self._original)
        return np.unique((changed - self.offset) // self._dtype.itemsize)

    def _view(self, memory: Array) -> Array:
        strides = [stride * self._dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, self._dtype, memory, self.offset, strides)


def _strides(shape: tuple[int, ...], layout: str) -> tuple[int, ...]:
    order = list(reversed(range(len(shape))))
    if layout == "transposed":
        order[:2] = reversed(order[:2])
    strides = [0] * len(shape)
    step = {"strided": 2, "reversed": -1}.get(layout, 1)
    for dimension in order:
        strides[dimension] = step
        step *= max(shape[dimension], 1) + 3 * (layout == "padded")
    return tuple(strides)
