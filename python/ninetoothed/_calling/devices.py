"""What the native code sees of arrays and GPUs."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ninetoothed import _native
from ninetoothed._dtypes import DATA_TYPES, DataType


class ArrayDescription(NamedTuple):
    device: Literal["cpu", "cuda", "meta"]
    device_index: int
    dtype: DataType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""


class GpuProperties(NamedTuple):
    architecture: int
    multiprocessors: int
    shared_memory: int
    """The most that one program may have, in bytes."""


def describe_array(value: object, name: str) -> ArrayDescription:
    """Raises TypeError or ValueError, about `name`, for what a kernel cannot take as an array."""
    device, index, code, shape, strides = _native.describe_array(value, name)
    return ArrayDescription(device, index, DATA_TYPES[code], shape, strides)


def gpu_properties(index: int = 0) -> GpuProperties:
    """Raises RuntimeError if there is no such GPU."""
    return GpuProperties(*_native.gpu_properties(index))
