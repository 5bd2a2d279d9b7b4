"""Values of each dtype in NumPy, which has no bfloat16 and no float8."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ninetoothed._dtypes import DataType

Array = NDArray[Any]

_BITS = {"bfloat16": "uint16", "float8_e5m2": "uint8", "float8_e4m3fn": "uint8", "bool": "uint8"}
_FLOAT8_NAN = 0x7F


def storage_type(dtype: DataType) -> np.dtype[Any]:
    return np.dtype(_BITS.get(dtype.name, dtype.name))


def encode(values: object, dtype: DataType) -> Array:
    """Nearby values of the dtype, as they lie in memory."""
    if dtype.name == "bfloat16":
        return np.asarray(np.asarray(values, np.float32).view(np.uint32) >> 16, np.uint16)
    if dtype.name.startswith("float8"):
        table = _float8_values(dtype.name)
        order = np.argsort(table)[: np.count_nonzero(~np.isnan(table))]
        singles = np.asarray(values, np.float32)
        above = np.minimum(np.searchsorted(table[order], singles), len(order) - 1)
        return np.asarray(np.where(np.isnan(singles), _FLOAT8_NAN, order[above]), np.uint8)
    return np.asarray(values).astype(dtype.name).view(storage_type(dtype))


def decode(stored: Array, dtype: DataType) -> Array:
    """A copy for a reference. Floats of under 32 bits are widened, so that it loses nothing."""
    if dtype.name == "bfloat16":
        return np.asarray(stored.astype(np.uint32) << 16, np.uint32).view(np.float32)
    if dtype.name.startswith("float8"):
        return np.asarray(_float8_values(dtype.name)[stored])
    return stored.astype("float32" if dtype.name == "float16" else dtype.name)


def random_values(shape: tuple[int, ...], dtype: DataType, rng: np.random.Generator) -> Array:
    if dtype.is_float:
        return rng.standard_normal(shape)
    if dtype.name == "bool":
        return rng.integers(0, 2, shape)
    # Small, and never 0, so that sums do not overflow and any may be a divisor.
    signs = 1 if dtype.name.startswith("u") else rng.choice((-1, 1), shape)
    return signs * rng.integers(1, 10, shape)


def random_scalar(dtype: DataType, rng: np.random.Generator) -> float | int:
    """A positive one, as an epsilon or a count must be, that every float type holds exactly."""
    if dtype.is_float:
        return float(rng.choice((0.375, 0.75, 1.25, 1.5)))
    return bool(rng.integers(2)) if dtype.name == "bool" else int(rng.integers(2, 6))


@functools.cache
def _float8_values(name: str) -> Array:
    bits = np.arange(256, dtype=np.uint16)
    if name == "float8_e5m2":
        return (bits << 8).view(np.float16).astype(np.float32)
    # Read as a float16, the exponent's bias is too large by 8.
    halves = (bits & 0x80) << 8 | (bits & 0x7F) << 7
    values = 256 * halves.view(np.float16).astype(np.float32)
    return np.where(bits & 0x7F == 0x7F, np.float32("nan"), values)
