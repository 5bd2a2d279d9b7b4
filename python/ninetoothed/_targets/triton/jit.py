"""Reading the objects that Triton's decorators make. Each function here imports Triton."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ninetoothed._dtypes import find_data_type
from ninetoothed._targets.triton.front_end import preload


@dataclass(frozen=True)
class JitKernel:
    function: Any
    """What `@triton.jit` made."""
    name: str
    signature: inspect.Signature
    constexprs: tuple[str, ...]
    wide_parameters: tuple[str, ...]
    """Those that are annotated as 64-bit integers."""
    configured: Mapping[str, Any]
    """The constexprs of the first config of `@triton.autotune`."""
    options: Mapping[str, int]
    """Its `num_warps` and `num_stages`."""
    heuristics: Mapping[str, Callable[[Mapping[str, Any]], Any]]


def read_kernel(value: Any) -> JitKernel | None:
    """None, unless it is a `@triton.jit` function, perhaps with `autotune` and `heuristics`."""
    preload()
    from triton.runtime import Autotuner, Heuristics, JITFunction

    configured, options = {}, {}
    heuristics: dict[str, Any] = {}
    while isinstance(value, Autotuner | Heuristics):
        if isinstance(value, Autotuner):
            first = value.configs[0]
            configured = first.kwargs
            options = {"num_warps": first.num_warps, "num_stages": first.num_stages}
        else:
            heuristics |= value.values
        value = value.fn
    if not isinstance(value, JITFunction):
        return None
    return JitKernel(
        value,
        value.fn.__name__,
        value.signature,
        tuple(each.name for each in value.params if each.is_constexpr),
        tuple(each.name for each in value.params if each.annotation_type in ("i64", "u64")),
        configured,
        options,
        heuristics,
    )


def decorator_of(value: Any) -> str | None:
    """The decorator of Triton's that made a function, as a kernel's module would spell it."""
    import triton.language as tl
    from triton.runtime.jit import ConstexprFunction, JITFunction

    if isinstance(value, JITFunction):
        return "triton.jit"
    if isinstance(value, tl.constexpr) and inspect.isfunction(value.value):
        return "tl.constexpr"
    return "triton.constexpr_function" if isinstance(value, ConstexprFunction) else None


def python_function(value: Any) -> Any:
    """The function that such a decorator was given."""
    return value.value if decorator_of(value) == "tl.constexpr" else value.fn


def plain_value(value: Any) -> Any:
    """What is inside a `tl.constexpr`."""
    import triton.language as tl

    return value.value if isinstance(value, tl.constexpr) else value


def name_in_language(value: Any) -> str | None:
    """The name in `triton.language` of a dtype or a function."""
    import triton.language as tl

    return next((name for name, each in vars(tl).items() if each is value), None)


def dtype_or_same(value: Any) -> Any:
    """Triton's own dtype, for a grid value that names one."""
    import triton.language as tl

    dtype = find_data_type(value)
    return getattr(tl, dtype.triton_name) if dtype else value
