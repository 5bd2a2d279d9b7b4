"""An operator function as `premake` returns it. Every sweep asks, so this imports no tracer."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._launch.launch import Specialization
from ninetoothed._layout.tensor import Tensor


@dataclass(frozen=True)
class OperatorFunction:
    function: Callable[..., Any]
    tensors: Mapping[str, Tensor]
    """One for each parameter, by name."""
    is_lone_kernel: bool = False
    """Whether it is the launch function of a `KERNEL`."""
    is_shortcut: bool = False
    """Whether it belongs to a kernel, and so may return `NotImplemented`."""

    @staticmethod
    def of(premade: object) -> OperatorFunction | None:
        """None, unless `premake` returned a function and its tensors."""
        match premade:
            case OperatorFunction():
                return premade
            case (function, Tensor() as tensor) if callable(function):
                return OperatorFunction(function, name_tensors(function, [tensor]))
            case (function, tensors) if callable(function) and hasattr(tensors, "__iter__"):
                return OperatorFunction(function, name_tensors(function, list(tensors)))
        return None

    def require_effect(self, traced: Specialization) -> Specialization:
        """An application with no arrangement looks like a function, and would do nothing."""
        if not self.is_lone_kernel and not any(each.written for each in traced.parameters):
            raise KernelError(
                "The function returns no array and writes to none. If it is a kernel's "
                "application, `premake` must return (arrangement, application, tensors), and "
                "`make` takes those three."
            )
        return traced


def name_tensors(function: Callable[..., Any], tensors: list[Any]) -> dict[str, Tensor]:
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*tensors).arguments
    except TypeError:
        bound = {}
    if not bound:
        raise KernelError(
            f"The function takes {signature}, but `premake` gives {len(tensors)} tensors. Give one "
            "for each parameter, or fix the others in a lambda."
        )
    named: dict[str, Any] = {}
    for name, value in bound.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
            named |= {f"{name}_{position}": each for position, each in enumerate(value)}
        else:
            named[name] = value
    for name, tensor in named.items():
        if not (
            isinstance(tensor, Tensor) and tensor.source is tensor and tensor.jagged_dim is None
        ):
            raise KernelError(
                f"`{name}` must be a plain Tensor, with no arrangement, and not jagged"
            )
    return named
