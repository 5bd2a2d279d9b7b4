"""`KERNEL`: an operator function that is handed its Triton kernel, with the grid's constexprs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from ninetoothed._dtypes import find_data_type
from ninetoothed._errors import KernelError, UserError
from ninetoothed._functions import launches
from ninetoothed._functions.operator_function import OperatorFunction, name_tensors
from ninetoothed._targets.triton import jit

_EXAMPLE = """
def launch(kernel, x, out):
    kernel[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), BLOCK=1024)

def premake(dtype):
    return launch, [Tensor((Symbol("n"),), dtype=dtype) for _ in range(2)]"""


def traced_premake(
    module: ModuleType, kernel_name: str, name: str
) -> Callable[..., OperatorFunction]:
    """It takes the parameters of the module's function `name`, and the kernel's constexprs."""
    kernel = jit.read_kernel(getattr(module, kernel_name, None))
    if kernel is None:
        found = [key for key, value in vars(module).items() if jit.read_kernel(value)]
        raise UserError(
            f"{module.__file__} has no `@triton.jit` function named {kernel_name}. "
            f"It has: {', '.join(found) or 'none'}."
        )
    premake = getattr(module, name, None)
    if not callable(premake):
        raise UserError(
            f"{module.__file__} has no function named {name}, to say how {kernel_name} is "
            f"launched. For example:\n{_EXAMPLE}"
        )
    own = inspect.signature(premake).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in own.values())
    more = [] if takes_any else [name for name in kernel.constexprs if name not in own]

    @functools.wraps(premake)
    def traced(**point: Any) -> OperatorFunction:
        premade = premake(**{name: value for name, value in point.items() if name not in more})
        constexprs = {name: point[name] for name in kernel.constexprs if name in point}
        return _function_of(_Kernel(getattr(module, kernel_name), kernel, constexprs), premade)

    added = [inspect.Parameter(x, inspect.Parameter.KEYWORD_ONLY, default=None) for x in more]
    traced.__signature__ = inspect.Signature([*own.values(), *added])  # type: ignore[attr-defined]
    return traced


def _function_of(kernel: _Kernel, premade: Any) -> OperatorFunction:
    match premade:
        case (launch, [*tensors]) if callable(launch):
            pass
        case _:
            raise KernelError(
                f"With KERNEL, `premake` must return (launch, tensors). It returned {premade!r}."
            )
    signature = inspect.signature(launch)
    try:
        signature.bind(kernel, *tensors)
    except TypeError:
        raise KernelError(
            f"The launch function takes {signature}. It must take the kernel, and then one "
            f"parameter for each of the {len(tensors)} tensors."
        ) from None

    def function(*arguments: Any) -> None:
        launch(kernel, *arguments)

    return OperatorFunction(
        function, name_tensors(functools.partial(launch, kernel), tensors), True
    )


class _Kernel:
    def __init__(self, decorated: Any, read: jit.JitKernel, constexprs: Mapping[str, Any]) -> None:
        self._decorated, self._read, self._constexprs = decorated, read, constexprs

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def launch(*arguments: Any, **keywords: Any) -> None:
            given = dict(zip(self._read.signature.parameters, arguments, strict=False)) | keywords
            for name, value in self._constexprs.items():
                if name not in given:
                    keywords[name] = jit.dtype_or_same(value)
                elif find_data_type(value) is None and given[name] != value:
                    raise KernelError(
                        f"the launch gives {name}={given[name]!r}, but the grid {value!r}"
                    )
            launches.launch(self._decorated, grid, arguments, keywords)

        return launch
