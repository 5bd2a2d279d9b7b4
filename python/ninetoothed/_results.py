"""What the extension asks of an array library when it runs a binary operator."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from ninetoothed._dtypes import DATA_TYPES

# A library is imported only when one of its arrays turns up.
_library = functools.cache(importlib.import_module)


def find_makers(library: str, dtype: int) -> tuple[Any, Any, Any]:
    """Return NumPy's or torch's functions for a new array and for one like another, and a dtype.

    The extension keeps the answer and calls them itself, since a Python frame would show in the
    time of a small call.
    """
    module, name = _library(library), DATA_TYPES[dtype].name
    if library == "torch":
        return module.Tensor.new_empty, module.empty_like, getattr(module, name)
    return module.empty, module.empty_like, module.dtype(name)


def new_cupy(model: Any, shape: tuple[int, ...] | None, dtype: int) -> Any:
    """A shape of None means the model's own, in the model's order of axes."""
    cupy, name = _library("cupy"), DATA_TYPES[dtype].name
    with model.device:
        return cupy.empty_like(model, name) if shape is None else cupy.empty(shape, name)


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
