"""Whether two candidates gave the same results."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from ninetoothed._dtypes import DataType, find_data_type
from ninetoothed._tuning.arguments import library_of

# Room for sums in another order, and for a few roundings along the way. TF32 sets float32's.
_TOLERANCES = {"float64": 1e-9, "float32": 2e-3, "float16": 1e-2, "bfloat16": 5e-2}
_FLOAT8_TOLERANCE = 0.3


def tolerance_of(values: Iterable[Any]) -> float:
    """That of the coarsest array of floats, as a kernel may round to it on the way to a finer."""
    floats = (dtype for dtype in map(_dtype_of, values) if dtype and dtype.is_float)
    return max((_TOLERANCES.get(each.name, _FLOAT8_TOLERANCE) for each in floats), default=0.0)


def disagreement(actual: Any, expected: Any, tolerance: float) -> str | None:
    """Where two arrays differ, in words. Values that no kernel could take are not compared."""
    dtype, name = _dtype_of(expected), library_of(expected)
    if not (dtype and name and _dtype_of(actual) and library_of(actual) == name):
        return None
    if actual.shape != expected.shape:
        return f"the shape is {tuple(actual.shape)} against {tuple(expected.shape)}"
    library = sys.modules[name]
    actual, expected = library.atleast_1d(actual), library.atleast_1d(expected)
    # Most results are equal, which takes far less memory to find. torch does little in float8.
    if "float8" not in dtype.name and not (differs := actual != expected).any():
        return None
    if dtype.is_float:
        wide = library.float64 if dtype.size == 8 else library.float32
        actual, expected = (library.asarray(each, dtype=wide) for each in (actual, expected))
        differs = ~_is_close(library, actual, expected, tolerance)
    if not differs.any():
        return None
    index = tuple(library.argwhere(differs)[0].tolist())
    return (
        f"{int(differs.sum())} of {math.prod(actual.shape)} elements differ, such as "
        f"{list(index)}: {actual[index].item():.6g} against {expected[index].item():.6g}"
    )


def _is_close(library: Any, actual: Any, expected: Any, tolerance: float) -> Any:
    """An element near 0 may be a sum of large terms, so the magnitude of its row counts too."""
    with np.errstate(all="ignore"):
        size = abs(library.nan_to_num(expected, nan=0.0, posinf=0.0, neginf=0.0))
        scale = size.mean(-1)[..., None]
        allowed = tolerance * (size + library.maximum(scale, scale.mean()))
        both_nan = library.isnan(actual) & library.isnan(expected)
        return (abs(actual - expected) <= allowed) | (actual == expected) | both_nan


def _dtype_of(value: Any) -> DataType | None:
    has_no_strides = getattr(value, "is_meta", False) or getattr(value, "is_nested", False)
    return find_data_type(value.dtype) if library_of(value) and not has_no_strides else None
