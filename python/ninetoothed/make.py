"""Making a kernel from an arrangement and an application."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any

from ninetoothed._frontend.kernel import make_kernel

__all__ = ["make"]

_CALLERS = ("torch", "cuda", "cpu")


def make(
    arrangement: Callable[..., Any] | None,
    application: Callable[..., Any] | Iterable[Any],
    tensors: Iterable[Any] | None = None,
    caller: str | None = "torch",
    kernel_name: str | None = None,
    output_dir: str | os.PathLike[str] | None = None,
    num_warps: int | Iterable[int] | None = None,
    num_stages: int | Iterable[int] | None = None,
    max_num_configs: int | None = None,
) -> Callable[..., None]:
    """A kernel that runs `application` on each block of `arrangement(*tensors)`.

    With `caller="torch"` it compiles when called, for the device of its arguments, which may be
    from any library with DLPack. With "cuda" or "cpu" it compiles now, into `output_dir`.

    `make(function, tensors)` does the same for an operator function.
    """
    if caller is not None and caller not in _CALLERS:
        raise ValueError(f"`caller` is {caller!r}, but must be one of {', '.join(_CALLERS)}")
    if not callable(application) and tensors is None:
        options = {"num_warps": num_warps, "num_stages": num_stages}
        return _make_function((arrangement, application), caller, kernel_name, output_dir, options)
    from ninetoothed._functions.shadows import conversions

    # An operator function may make its kernels as it runs.
    with conversions(False):
        kernel = make_kernel(arrangement, application, tensors, name=kernel_name)  # type: ignore[arg-type]
    if caller in ("cuda", "cpu"):
        from ninetoothed._calling.ahead_of_time import build_kernel

        return build_kernel(
            kernel,
            caller=caller,
            kernel_name=kernel_name,
            output_dir=output_dir,
            num_warps=num_warps,
            num_stages=num_stages,
        )
    from ninetoothed._calling.just_in_time import JustInTimeKernel
    from ninetoothed._tuning.just_in_time import Candidates

    return JustInTimeKernel(kernel, Candidates(kernel, num_warps, num_stages, max_num_configs))


def _make_function(
    premade: object,
    caller: str | None,
    name: str | None,
    output_dir: str | os.PathLike[str] | None,
    options: dict[str, Any],
) -> Callable[..., None]:
    from ninetoothed._calling.ahead_of_time import build_function
    from ninetoothed._calling.functions import JustInTimeFunction
    from ninetoothed._functions.operator_function import OperatorFunction
    from ninetoothed._launch.options import check_options

    if (function := OperatorFunction.of(premade)) is None:
        raise TypeError("`make` takes (arrangement, application, tensors), or (function, tensors)")
    options = check_options({key: value for key, value in options.items() if value is not None})
    if caller in ("cuda", "cpu"):
        return build_function(function, caller, name, output_dir, options)
    return JustInTimeFunction(function, name, options)
