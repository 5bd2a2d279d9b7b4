"""Making a kernel from a function whose annotations are its arranged tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from ninetoothed.make import make

__all__ = ["jit"]


def jit(
    func: Callable[..., Any] | None = None,
    *,
    caller: str | None = "torch",
    kernel_name: str | None = None,
    num_warps: int | Iterable[int] | None = None,
    num_stages: int | Iterable[int] | None = None,
    max_num_configs: int | None = None,
    _prettify: bool = False,
) -> Callable[..., Any]:
    """`make` as a decorator, bare or with arguments. `_prettify` is accepted and has no effect."""
    decorate = functools.partial(
        make,
        None,
        tensors=None,
        caller=caller,
        kernel_name=kernel_name,
        num_warps=num_warps,
        num_stages=num_stages,
        max_num_configs=max_num_configs,
    )
    return decorate if func is None else decorate(func)
