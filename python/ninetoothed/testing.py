"""Telling `ninetoothed_add_test` how to test an operator. docs/testing.md is the reference."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ninetoothed._testing.declaration import Declaration, Tolerance

__all__ = ["cases"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def cases(
    inputs: Callable[..., Mapping[str, Any] | None] | None = None,
    *,
    rtol: Tolerance = None,
    atol: Tolerance = None,
) -> Callable[[_Function], _Function]:
    """Decorate a reference with the inputs to try, and how close the results must be.

        @cases(lambda m, n, k: {"a": (m, k), "b": (k, n)}, rtol={"float16": 1e-2})
        def reference(a, b):
            return a @ b

    `inputs` is called with awkward sizes. It may also name grid parameters, and `rng` for a NumPy
    generator. For each of the operator's inputs it gives a shape, an array or a number; or it
    returns None, to pass over those sizes. A tolerance is a number, or a number for each dtype.
    """
    return Declaration(inputs, rtol, atol).attach
