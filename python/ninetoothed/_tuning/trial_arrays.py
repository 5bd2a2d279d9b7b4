"""Arrays to try candidates on, random or copied, and whether two candidates' results agree."""

from __future__ import annotations

import importlib.util
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy

from ninetoothed._dtypes import DataType
from ninetoothed._errors import UserError
from ninetoothed._specialize.launch import Device, Parameter

_ALIGNMENT = 16
_LARGEST_INTEGER = 8
# Room for sums in another order, and for a few roundings along the way. TF32 sets float32's.
_TOLERANCES = {"float64": 1e-9, "float32": 2e-3, "float16": 1e-2, "bfloat16": 5e-2}
_FLOAT8_TOLERANCE = 0.3


def library_of(value: Any) -> str | None:
    """Which of the libraries whose arrays we can copy this array is from."""
    for library, kind in (("torch", "Tensor"), ("numpy", "ndarray"), ("cupy", "ndarray")):
        if library in sys.modules and isinstance(value, getattr(sys.modules[library], kind)):
            return library
    return None


def scratch_copy(value: Any) -> Any:
    """A copy of an array with its strides and alignment, which decide the variant that runs."""
    library = library_of(value)
    if library is None or (library == "torch" and value.is_meta):
        return value
    if library == "torch" and value.is_nested:
        return value.clone()
    if math.prod(value.shape) == 0:
        return value
    if library == "torch":
        span = 1 + sum((size - 1) * x for size, x in zip(value.shape, value.stride(), strict=True))
        skip = value.data_ptr() % _ALIGNMENT // value.element_size()
        memory = value.new_empty(skip + span)
        memory[skip:] = value.detach().as_strided((span,), (1,))
        return memory.as_strided(value.shape, value.stride(), skip)
    module = sys.modules[library]
    reaches = [(size - 1) * x for size, x in zip(value.shape, value.strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    address = value.data.ptr if library == "cupy" else value.ctypes.data
    start = before + (address - before) % _ALIGNMENT
    memory = module.empty(start + sum(x for x in reaches if x > 0) + value.itemsize, "uint8")
    first = memory[start : start + value.itemsize].view(value.dtype)
    copy = module.lib.stride_tricks.as_strided(first, value.shape, value.strides)
    copy[...] = value
    return copy


def random_arguments(
    parameters: Sequence[Parameter],
    shapes: Mapping[str, Sequence[int]],
    scalars: Mapping[str, float],
    device: Device,
) -> list[Any]:
    """The same each time. Integers are small enough to index any axis, and scalars are 1."""
    limit = min([_LARGEST_INTEGER, *(size for shape in shapes.values() for size in shape)])
    return [
        _random_array(shapes[parameter.name], parameter.dtype, device, seed, limit)
        if parameter.dtype and parameter.kind == "array"
        else scalars.get(parameter.name, 1)
        for seed, parameter in enumerate(parameters)
    ]


def tolerance_of(dtypes: Iterable[DataType]) -> float:
    """That of the coarsest float, as a kernel may round to it on the way to a finer one."""
    floats = (_TOLERANCES.get(x.name, _FLOAT8_TOLERANCE) for x in dtypes if x.is_float)
    return max(floats, default=0.0)


def disagreement(actual: Any, expected: Any, tolerance: float) -> str | None:
    """Where two arrays differ, in words.

    An element near 0 may be a sum of large terms, so the magnitude of its row counts too.
    """
    library = sys.modules[library_of(actual) or "numpy"]
    if "float" not in str(actual.dtype):
        differs = actual != expected
    else:
        wide = library.float64 if "float64" in str(actual.dtype) else library.float32
        actual, expected = (library.asarray(each, dtype=wide) for each in (actual, expected))
        with numpy.errstate(all="ignore"):
            size = abs(library.nan_to_num(expected, nan=0.0, posinf=0.0, neginf=0.0))
            scale = size.mean(-1, dtype=wide)[..., None]
            allowed = tolerance * (size + library.maximum(scale, scale.mean()))
            both_nan = library.isnan(actual) & library.isnan(expected)
            differs = ~((abs(actual - expected) <= allowed) | (actual == expected) | both_nan)
    if not differs.any():
        return None
    index = tuple(library.argwhere(differs)[0].tolist())
    return (
        f"{int(differs.sum())} of {math.prod(actual.shape)} elements differ, such as "
        f"{list(index)}: {actual[index].item():.6g} against {expected[index].item():.6g}"
    )


def _random_array(
    shape: Sequence[int], dtype: DataType, device: Device, seed: int, limit: int
) -> Any:
    limit = 2 if dtype.name == "bool" else max(limit, 1)
    if device == "cpu" and hasattr(numpy, dtype.name):
        random = numpy.random.default_rng(seed)
        if dtype.is_float:
            return random.standard_normal(shape, numpy.float32).astype(dtype.name, copy=False)
        return random.integers(limit, size=shape).astype(dtype.name)
    if importlib.util.find_spec("torch") is None:
        raise UserError(
            f"Tuning for {dtype.name} on {device} needs torch, to make arrays: pip install torch"
        )
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise UserError(
            f"Tuning on the GPU needs torch with CUDA, and {torch.__version__} has none."
        )
    options = {"device": device, "generator": torch.Generator(device).manual_seed(seed)}
    size = tuple(shape)
    values = (
        torch.randn(size, **options) if dtype.is_float else torch.randint(limit, size, **options)
    )
    return values.to(getattr(torch, dtype.name))
