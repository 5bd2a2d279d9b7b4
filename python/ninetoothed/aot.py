"""Compiling an annotated function ahead of time."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

__all__ = ["aot"]


def aot(
    func: Callable[..., Any],
    caller: str = "cuda",
    kernel_name: str | None = None,
    output_dir: str | os.PathLike[str] | None = None,
    num_warps: int | None = None,
    num_stages: int | None = None,
) -> Callable[..., None]:
    """Compile a function whose parameters are annotated with arranged tensors.

    Writes `<kernel_name>.h`, `.cpp` and `.so` for `caller`, "cuda" or "cpu". Returns the kernel.
    """
    from ninetoothed._calling.ahead_of_time import build_kernel
    from ninetoothed._frontend.kernel import make_kernel

    return build_kernel(
        make_kernel(None, func, None, name=kernel_name),
        caller=caller or "cuda",
        output_dir=output_dir,
        num_warps=num_warps,
        num_stages=num_stages,
    )


def __getattr__(name: str) -> Path:
    """Build scripts write `_HEADER_PATH` into an `#include`, so it is kept like a public name."""
    if name != "_HEADER_PATH":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ninetoothed._package.runtime_files import PUBLIC_HEADER, installed

    return installed(f"include/{PUBLIC_HEADER}")


class _CallableModule(ModuleType):
    """Programs write both `ninetoothed.aot(...)` and `ninetoothed.aot.aot(...)`."""

    __call__ = staticmethod(aot)


sys.modules[__name__].__class__ = _CallableModule
