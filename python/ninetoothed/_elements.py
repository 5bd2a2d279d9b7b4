"""Values of each dtype in NumPy, for testing and tuning."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ninetoothed._dtypes import DataType
from ninetoothed._errors import UserError

Array = NDArray[Any]

_LARGEST_FLOAT8_E4M3 = 448


def numpy_type(dtype: DataType) -> np.dtype[Any]:
    """NumPy itself has no bfloat16 and no float8."""
    if hasattr(np, dtype.name) or not dtype.is_float:
        return np.dtype(dtype.name)
    try:
        import ml_dtypes
    except ModuleNotFoundError:  # A copy added with `add_subdirectory` installs nothing.
        raise UserError(f"Arrays of {dtype.name} need ml_dtypes: pip install ml_dtypes") from None
    scalar_type: type[np.generic] = getattr(ml_dtypes, dtype.name)
    return np.dtype(scalar_type)


def storage_type(dtype: DataType) -> np.dtype[Any]:
    """A boolean is held as its byte, so that one that is neither 0 nor 1 shows."""
    return np.dtype("uint8") if dtype.name == "bool" else numpy_type(dtype)


def encode(values: Any, dtype: DataType) -> Array:
    """The nearest values of the dtype, as they lie in memory."""
    if dtype.name == "float8_e4m3fn":  # It has no infinity, so a larger value would become NaN.
        values = np.clip(values, -_LARGEST_FLOAT8_E4M3, _LARGEST_FLOAT8_E4M3)
    return np.asarray(values).astype(numpy_type(dtype)).view(storage_type(dtype))


def decode(stored: Array, dtype: DataType) -> Array:
    """A copy for a reference. Floats of under 32 bits are widened, so that it loses nothing."""
    return stored.astype("float32" if dtype.is_float and dtype.size < 4 else dtype.name)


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
