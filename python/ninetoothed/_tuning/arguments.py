"""The arguments that candidates are tried on: a caller's own, or random ones."""

from __future__ import annotations

import importlib.util
import math
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ninetoothed._dtypes import DataType
from ninetoothed._elements import encode, numpy_type, random_values
from ninetoothed._errors import UserError
from ninetoothed._launch.launch import Device, Parameter

_ALIGNMENT = 16
_INTEGER_LIMIT = 8


class TrialArguments:
    """The given values, with a copy in place of each array that may be written."""

    def __init__(self, given: Mapping[str, Any], written: Collection[str]) -> None:
        self._given = given
        self.outputs = {name: copy_of(given[name]) for name in written}
        self.values = list({**given, **self.outputs}.values())

    @classmethod
    def for_kernel(cls, parameters: Sequence[Parameter], values: Sequence[Any]) -> TrialArguments:
        given = {each.name: value for each, value in zip(parameters, values, strict=True)}
        return cls(given, [each.name for each in parameters if each.written])

    @classmethod
    def random(
        cls,
        parameters: Sequence[Parameter],
        shapes: Mapping[str, tuple[int, ...]],
        scalars: Mapping[str, float],
        device: Device,
    ) -> TrialArguments:
        """The same each time. Integers are small enough to index any axis, and scalars are 1."""
        limit = max(1, min([_INTEGER_LIMIT, *(x for shape in shapes.values() for x in shape)]))
        rng = np.random.default_rng(0)

        def array(shape: tuple[int, ...], dtype: DataType) -> Any:
            is_integer = "int" in dtype.name
            values = (
                rng.integers(0, limit, shape) if is_integer else random_values(shape, dtype, rng)
            )
            on_host = encode(values, dtype).view(numpy_type(dtype))
            return on_host if device == "cpu" else _on_gpu(on_host, dtype)

        values = [
            array(shapes[each.name], each.dtype)
            if each.dtype and each.kind == "array"
            else scalars.get(each.name, 1)
            for each in parameters
        ]
        return cls.for_kernel(parameters, values)

    def restore(self) -> None:
        """Undo what a candidate wrote. Addresses stay, since a CUDA graph may hold them."""
        for name, copy in self.outputs.items():
            if copy is not self._given[name]:
                _memory_of(copy)[...] = _memory_of(self._given[name])


def library_of(value: Any) -> str | None:
    """Which of the libraries whose arrays we can copy this array is from."""
    for library, kind in (("torch", "Tensor"), ("numpy", "ndarray"), ("cupy", "ndarray")):
        if library in sys.modules and isinstance(value, getattr(sys.modules[library], kind)):
            return library
    return None


def copy_of(value: Any) -> Any:
    """A copy of an array with its strides and alignment, which decide the variant that runs.

    Anything else, and an array with no elements, is returned as it is.
    """
    library = library_of(value)
    if library == "torch" and value.is_nested:
        return value.detach().clone()
    if library == "numpy" and value.dtype.hasobject:
        return value.copy()
    if library is None or (library == "torch" and value.is_meta) or math.prod(value.shape) == 0:
        return value
    if library == "torch":
        skip = value.data_ptr() % _ALIGNMENT // value.element_size()
        memory = value.new_empty(skip + len(_memory_of(value)))
        copy = memory.as_strided(value.shape, value.stride(), skip)
    else:
        module = sys.modules[library]
        reaches = [(size - 1) * x for size, x in zip(value.shape, value.strides, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0)
        address = value.data.ptr if library == "cupy" else value.ctypes.data
        start = before + (address - before) % _ALIGNMENT
        memory = module.empty(start + sum(x for x in reaches if x > 0) + value.itemsize, "uint8")
        if library == "numpy":  # Its `as_strided` refuses float8.
            copy = np.ndarray(value.shape, value.dtype, memory, start, value.strides)
        else:
            first = memory[start : start + value.itemsize].view(value.dtype)
            copy = module.lib.stride_tricks.as_strided(first, value.shape, value.strides)
    _memory_of(copy)[...] = _memory_of(value)
    return copy


def _memory_of(array: Any) -> Any:
    """A view that can be assigned to: torch refuses a tensor whose elements share memory."""
    if library_of(array) != "torch":
        return array
    if array.is_nested:
        return array.detach().values()
    span = 1 + sum((size - 1) * x for size, x in zip(array.shape, array.stride(), strict=True))
    return array.detach().as_strided((span,), (1,))


def _on_gpu(values: Any, dtype: DataType) -> Any:
    if importlib.util.find_spec("torch") is None:
        raise UserError("Tuning on a GPU needs torch, to hold the arrays: pip install torch")
    import torch

    if not torch.cuda.is_available():
        raise UserError(f"Tuning on a GPU needs torch with CUDA, and {torch.__version__} has none.")
    # As integers, since torch does not know NumPy's bfloat16 and float8.
    bits = torch.from_numpy(values.view(f"int{8 * dtype.size}"))
    return bits.cuda().view(getattr(torch, dtype.name))
