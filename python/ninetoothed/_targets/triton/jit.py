"""Reading the objects that Triton's decorators make. Each function here imports Triton."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ninetoothed._dtypes import DataType, find_data_type
from ninetoothed._targets.triton import gluon
from ninetoothed._targets.triton.front_end import preload

KERNEL_DECORATORS = ("triton.jit", "gluon.jit")
"""Those whose functions are compiled. Any other function runs as Python, while compiling."""


@dataclass(frozen=True)
class JitKernel:
    function: Any = field(compare=False)
    """What `@triton.jit` made."""
    python: Callable[..., Any]
    name: str
    signature: inspect.Signature = field(compare=False)
    constexprs: tuple[str, ...]
    annotations: Mapping[str, DataType] = field(compare=False)
    """Of the parameters that name a dtype, or a pointer to one."""
    unspecialized: tuple[str, ...]
    """Those that are to have no hints."""


def layers_of(value: Any) -> list[Any]:
    """A kernel's `autotune` and `heuristics`, outermost first. Other wrappers are passed over."""
    from triton.runtime import Autotuner, Heuristics

    return [each for each in _wrappers(value) if isinstance(each, Autotuner | Heuristics)]


def _wrappers(value: Any) -> Iterator[Any]:
    while value is not None and not inspect.isfunction(value):
        yield value
        value = getattr(value, "fn", None)


def read_kernel(value: Any) -> JitKernel | None:
    """None, unless it is a `@triton.jit` function, perhaps inside wrappers that have `.fn`."""
    preload()
    from triton.runtime import JITFunction

    function = next((each for each in _wrappers(value) if isinstance(each, JITFunction)), None)
    if function is None:
        return None
    spellings = {each.name: each.annotation_type.lstrip("*k") for each in function.params}
    dtypes = {name: find_data_type("bool" if x == "u1" else x) for name, x in spellings.items()}
    return JitKernel(
        function,
        function.fn,
        function.fn.__name__,
        function.signature,
        tuple(each.name for each in function.params if each.is_constexpr),
        {name: dtype for name, dtype in dtypes.items() if dtype},
        tuple(
            each.name
            for each in function.params
            if each.do_not_specialize or each.do_not_specialize_on_alignment
        ),
    )


def is_descriptor(value: Any) -> bool:
    from triton.tools.tensor_descriptor import TensorDescriptor

    return isinstance(value, (TensorDescriptor, gluon.descriptor_class() or ()))


def reinterpreted(value: Any) -> tuple[Any, DataType | None]:
    """The array and the dtype that `triton.reinterpret` was given, or else the value itself."""
    from triton.runtime.jit import TensorWrapper

    if isinstance(value, TensorWrapper):
        return value.base, find_data_type(value.dtype)
    return value, None


def decorator_of(value: Any) -> str | None:
    """The decorator of Triton's that made a function, as a kernel's module would spell it."""
    import triton.language as tl
    from triton.runtime.jit import ConstexprFunction, JITFunction

    if isinstance(value, JITFunction):
        return "gluon.jit" if gluon.is_gluon(value) else "triton.jit"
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
