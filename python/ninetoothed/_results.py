"""What the extension asks of an array library when it runs a binary operator.

A `new_` function makes the result: like `model`, but with the dtype whose code is `dtype`, and with
`shape`. A shape of None means the model's own, in the model's order of axes.
"""

from __future__ import annotations

import functools
import importlib
from typing import Any

from ninetoothed._dtypes import DATA_TYPES

Shape = tuple[int, ...] | None

# A library is imported only when one of its arrays turns up.
_library = functools.cache(importlib.import_module)


@functools.cache
def _numpy_dtype(code: int) -> Any:
    return _library("numpy").dtype(DATA_TYPES[code].name)


@functools.cache
def _torch_dtype(code: int) -> Any:
    return getattr(_library("torch"), DATA_TYPES[code].name)


def new_numpy(model: Any, shape: Shape, dtype: int) -> Any:
    if shape is None:
        return _library("numpy").empty_like(model, _numpy_dtype(dtype), subok=False)
    return _library("numpy").empty(shape, _numpy_dtype(dtype))


def new_torch(model: Any, shape: Shape, dtype: int) -> Any:
    wanted = _torch_dtype(dtype)
    # Each argument that torch has to parse shows in the time of a small call.
    if model.dtype is wanted:
        return _library("torch").empty_like(model) if shape is None else model.new_empty(shape)
    if shape is None:
        return _library("torch").empty_like(model, dtype=wanted)
    return model.new_empty(shape, dtype=wanted)


def new_cupy(model: Any, shape: Shape, dtype: int) -> Any:
    with model.device:
        if shape is None:
            return _library("cupy").empty_like(model, _numpy_dtype(dtype))
        return _library("cupy").empty(shape, _numpy_dtype(dtype))


def adopt(model: Any, result: Any) -> Any:
    """Hand a NumPy result to the model's library, if that follows the array API standard."""
    namespace = getattr(model, "__array_namespace__", None)
    return result if namespace is None else namespace().from_dlpack(result)


def refuse_gradient(name: str) -> None:
    """Refuse a tensor that requires a gradient, where autograd would miss the call."""
    if _library("torch").is_grad_enabled():
        raise RuntimeError(
            f"`{name}` requires a gradient, but autograd cannot follow ninetoothed.binary; "
            f"pass {name}.detach(), or call it under torch.no_grad()"
        )


def note_write(tensor: Any) -> None:
    """Let autograd notice that a tensor it may have saved has changed."""
    _library("torch").autograd.graph.increment_version(tensor)
