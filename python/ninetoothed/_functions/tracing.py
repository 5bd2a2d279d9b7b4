"""Running the user's launch function once, to see how it calls the kernel."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from ninetoothed._dtypes import DATA_TYPES, find_data_type
from ninetoothed._errors import KernelError, Origin, UserError
from ninetoothed._functions import values
from ninetoothed._functions.values import Array, Integer, Scalar, expression_of
from ninetoothed._launch.launch import Check, Guard, size_of
from ninetoothed._layout.tensor import Tensor
from ninetoothed._symbolic.conversion import Converter
from ninetoothed._symbolic.expression import Expression, equal
from ninetoothed._symbolic.symbol import Symbol
from ninetoothed._targets.triton import jit

_OPTIONS = ("num_warps", "num_stages")
_EXAMPLE = """
def launch(kernel, x, out):
    kernel[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), BLOCK=1024)

def premake(dtype):
    return launch, [Tensor((Symbol("n"),), dtype=dtype) for _ in range(2)]"""


@dataclass(frozen=True)
class Call:
    """`kernel[grid](...)`."""

    grid: tuple[Expression, ...]
    arguments: Mapping[str, Any]
    """One for each of the kernel's parameters."""
    options: dict[str, Any]
    origin: Origin


@dataclass(frozen=True)
class Launch:
    kernel: jit.JitKernel
    parameters: Mapping[str, Any]
    """The operator's: each an Array, a Scalar or a constant."""
    call: Call
    checks: tuple[Check, ...]
    """That sizes which share a Symbol agree."""
    assertions: tuple[Guard, ...]
    tensors: Mapping[str, Tensor]
    """As `premake` declared them."""


def traced_premake(module: ModuleType, kernel_name: str, name: str) -> Callable[..., Launch]:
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
    def traced(**point: Any) -> Launch:
        premade = premake(**{name: value for name, value in point.items() if name not in more})
        constexprs = {name: point[name] for name in kernel.constexprs if name in point}
        return _trace(kernel, premade, constexprs)

    added = [inspect.Parameter(x, inspect.Parameter.KEYWORD_ONLY, default=None) for x in more]
    traced.__signature__ = inspect.Signature([*own.values(), *added])  # type: ignore[attr-defined]
    return traced


def _trace(kernel: jit.JitKernel, premade: Any, constexprs: Mapping[str, Any]) -> Launch:
    match premade:
        case (function, [*tensors]) if callable(function):
            pass
        case _:
            raise KernelError(
                f"With KERNEL, `premake` must return (launch, tensors). It returned {premade!r}."
            )
    if sys.flags.optimize:
        raise KernelError(
            "With PYTHONOPTIMIZE set, the launch would lose its assertions: unset it."
        )
    signature = inspect.signature(function)
    try:
        names = list(signature.bind(kernel, *tensors).arguments)[1:]
    except TypeError:
        names = []
    if not tensors or len(names) != len(tensors):
        raise KernelError(
            f"The launch function takes {signature}. It must take the kernel, and then one "
            f"parameter for each of the {len(tensors)} tensors."
        )
    declared = dict(zip(names, tensors, strict=True))
    parameters = {
        name: _stand_in(name, position, tensor)
        for position, (name, tensor) in enumerate(declared.items())
    }

    recorder = _Recorder(kernel, constexprs)
    assertions: list[Guard] = []
    values.assertions.set(assertions)
    function(recorder, *parameters.values())
    if len(recorder.calls) != 1:
        raise KernelError(
            f"The launch function must call `kernel[grid](...)` once, not {len(recorder.calls)} "
            "times. For several launches, make an operator of each."
        )
    checks = tuple(_size_checks(declared))
    return Launch(kernel, parameters, recorder.calls[0], checks, tuple(assertions), declared)


def _stand_in(name: str, position: int, tensor: object) -> Any:
    if not (isinstance(tensor, Tensor) and tensor.source is tensor and tensor.jagged_dim is None):
        raise KernelError(f"`{name}` must be a plain Tensor, with no arrangement, and not jagged")
    if tensor.constexpr:
        return tensor.value
    if (dtype := find_data_type(tensor.dtype)) is None:
        raise KernelError(
            f"`{name}` needs `Tensor(dtype=...)`, and {tensor.dtype!r} is not one of "
            f"{', '.join(each.name for each in DATA_TYPES)}"
        )
    if tensor.ndim == 0:
        return Scalar(name, position, dtype)
    return Array(name, position, dtype, tuple(x if type(x) is int else None for x in tensor.shape))


def _size_checks(tensors: Mapping[str, Tensor]) -> Iterator[Check]:
    dimensions = [
        (name, axis, size, size_of(position, axis))
        for position, (name, tensor) in enumerate(tensors.items())
        for axis, size in enumerate(tensor.shape)
        if isinstance(size, Symbol)
    ]
    # A name stands for the first size that is just that name.
    meanings = {str(size): actual for _, _, size, actual in reversed(dimensions)}

    def look_up(name: str) -> Expression:
        if name not in meanings:
            raise KernelError(f"no size is just `{name}`, so a call would not tell its value")
        return meanings[name]

    convert = Converter(look_up)
    for name, axis, size, actual in dimensions:
        if (wanted := convert(size)) != actual:
            message = f"dimension {axis} of `{name}` has size {{}}, but must have size {{}}"
            yield Check(equal(actual, wanted), message, (actual, wanted), compares_shapes=True)


class _Recorder:
    """Stands for the kernel."""

    def __init__(self, kernel: jit.JitKernel, constexprs: Mapping[str, Any]) -> None:
        self._kernel, self._constexprs = kernel, constexprs
        self.calls: list[Call] = []

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def record(*arguments: Any, **keywords: Any) -> None:
            frame = sys._getframe(1)
            options = dict(self._kernel.options)
            for name in _OPTIONS:
                if (value := keywords.pop(name, None)) is not None:
                    options[name] = value
            bound = self._bind(arguments, keywords, options)
            axes = _axes(grid(bound) if callable(grid) else grid)
            self.calls.append(
                Call(axes, bound, options, Origin(frame.f_code.co_filename, frame.f_lineno))
            )

        return record

    def _bind(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], options: Mapping[str, Any]
    ) -> dict[str, Any]:
        kernel = self._kernel
        given = dict(kernel.signature.bind_partial(*arguments, **keywords).arguments)
        for name, value in self._constexprs.items():
            if name in given and find_data_type(value) is None and given[name] != value:
                raise KernelError(
                    f"the launch gives {name}={given[name]!r}, but the grid {value!r}"
                )
            given.setdefault(name, jit.dtype_or_same(value))
        parameters = kernel.signature.parameters
        defaults = {name: x.default for name, x in parameters.items() if x.default is not x.empty}
        bound = {**defaults, **options, **kernel.configured, **given}
        for name, heuristic in kernel.heuristics.items():
            if name not in given:
                bound[name] = heuristic(bound)
        if missing := [name for name in parameters if name not in bound]:
            raise KernelError(
                f"the kernel needs {', '.join(missing)}. Pass each in the launch, or list the "
                "values of a constexpr in the grid."
            )
        return {name: bound[name] for name in parameters}


def _axes(grid: object) -> tuple[Expression, ...]:
    if not (
        isinstance(grid, tuple | list)
        and 1 <= len(grid) <= 3
        and all(isinstance(axis, Integer | int) for axis in grid)
    ):
        raise KernelError(f"a launch grid is a tuple of 1 to 3 integers or sizes, not {grid!r}")
    return tuple(map(expression_of, grid))
