"""New arrays for an operator function. They are scratch memory, unless it returns them."""

from __future__ import annotations

from types import ModuleType
from typing import Any


def empty(shape: Any, dtype: Any) -> Any:
    """A contiguous array, with any values in it."""
    return _creation("empty").of_shape(shape, dtype)


def zeros(shape: Any, dtype: Any) -> Any:
    """A contiguous array of zeros."""
    return _creation("zeros").of_shape(shape, dtype, 0)


def full(shape: Any, value: Any, dtype: Any) -> Any:
    """A contiguous array with `value` in each element. It may be a number, a size or a scalar."""
    return _creation("full").of_shape(shape, dtype).fill_(value)


def empty_like(array: Any, dtype: Any = None) -> Any:
    """An array with the shape and the order of axes of another, and any values in it."""
    return _creation("empty_like").like(array, dtype)


def zeros_like(array: Any, dtype: Any = None) -> Any:
    """As `empty_like`, with zeros in it."""
    return _creation("zeros_like").like(array, dtype, 0)


def _creation(name: str) -> ModuleType:
    from ninetoothed._functions import creation, trace

    if trace.running.get() is None:
        raise RuntimeError(
            f"`ninetoothed.{name}` only works in an operator function that is being traced. To run "
            "the function, call what `ninetoothed.make(function, tensors)` returns."
        )
    return creation
