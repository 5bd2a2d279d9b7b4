"""Compiling many versions of a kernel ahead of time, behind one entry point."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

__all__ = ["build", "build_grid"]


def build(
    premake: Callable[..., Any],
    configs: Iterable[tuple[Sequence[Any], Mapping[str, Any], Mapping[str, Any]]],
    *,
    meta_parameters: Iterable[str] | None = None,
    caller: str | None = None,
    kernel_name: str | None = None,
    output_dir: str | os.PathLike[str] | None = None,
    lazy: bool = False,
) -> Callable[..., None]:
    """Compile `premake(*args, **kwargs)` for each config `(args, kwargs, options)`.

    Writes `<kernel_name>.h`, `.cpp` and `.so` for `caller`, "cuda" or "cpu". The kernel that is
    returned takes the tensors, then a key for each parameter of `premake` and each option.
    `meta_parameters` are tuned together with the options, and neither is then a key.
    With `lazy`, nothing is built until the first call.
    """
    configs = list(configs)

    @functools.cache
    def kernel() -> Callable[..., None]:
        from ninetoothed._tuning.build import build_configs

        device = caller or "cuda"
        return build_configs(premake, configs, meta_parameters, device, kernel_name, output_dir)

    return (lambda *arguments: kernel()(*arguments)) if lazy else kernel()


def build_grid(
    premake: Callable[..., Any],
    constexpr_param_grid: Mapping[str, object],
    caller: str,
    op_name: str,
    output_dir: str | os.PathLike[str],
    *,
    dtype_keys: str = "ninetoothed",
) -> None:
    """Compile `premake` at each point of a grid, for `caller`: "cuda" or "cpu".

    Writes `<op_name>.h` and `<op_name>.c`. The latter holds all the code, and compiles with the
    flags that `ninetoothed cflags` and `ninetoothed libs` print.
    """
    from ninetoothed._package.grid import make_grid
    from ninetoothed._package.names import check_name
    from ninetoothed._package.standalone import device_of, targets_for, write_source
    from ninetoothed._package.sweep import sweep

    device = device_of(caller)
    grid = make_grid(constexpr_param_grid, dtype_keys)
    operator = sweep(check_name(op_name), premake, grid, [device], targets=targets_for(device))
    write_source(operator, device, Path(output_dir), ".c")
