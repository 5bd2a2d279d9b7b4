"""Triton's functions, modules and types, when a body names them."""

from __future__ import annotations

import functools
import types
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError
from ninetoothed._frontend.function import is_from_triton, is_inlined
from ninetoothed._frontend.meanings import Static
from ninetoothed._ir.nodes import TritonName
from ninetoothed._ir.probe import element_from_triton, to_triton
from ninetoothed._ir.types import Foreign, Type


def as_triton(value: Any) -> Any:
    """With Triton's own dtype in place of ours."""
    if isinstance(value, tuple):
        return tuple(map(as_triton, value))
    return to_triton(Type(value)) if isinstance(value, DataType) else value


def makes_code(target: Any) -> bool:
    """Whether it is one of Triton's functions that only a kernel can call."""
    is_jitted = is_from_triton(type(target)) and type(target).__name__ == "JITFunction"
    # Triton swaps these plain functions for a GPU's own when it compiles.
    is_libdevice = is_from_triton(target) and str(getattr(target, "__module__", "")).endswith(
        ".libdevice"
    )
    return is_jitted or is_libdevice or getattr(target, "__triton_builtin__", False) is True


def users_function(target: Any) -> Any:
    """The plain function of the user's that this is, or that `@triton.jit` wraps. Else None."""
    python = getattr(target, "fn", None) if makes_code(target) else target
    return python if is_inlined(python) else None


def spelling(value: Static) -> str | None:
    """The name of one of Triton's own objects in generated code."""
    target = value.value
    if value.path is not None or not is_from_triton(target):
        return value.path
    from triton.language.extra import libdevice

    if isinstance(target, types.ModuleType):
        if target.__name__.endswith(".libdevice"):
            return "libdevice"
        return target.__name__.replace("triton.language", "tl")
    name = getattr(target, "__name__", "")
    if str(target.__module__).endswith(".libdevice") and hasattr(libdevice, name):
        return f"libdevice.{name}"
    module = str(target.__module__)
    is_reachable = makes_code(target) and module.startswith("triton.language.")
    own = f"{module.replace('triton.language', 'tl', 1)}.{name}" if is_reachable else None
    return _exported_names().get(id(target), own)


def attribute_spelling(owner: Static, name: str, attribute: Any) -> str | None:
    # Triton's tuple raises `ValueError` for any attribute that it lacks.
    if not is_from_triton(attribute) or type(attribute).__name__ == "tuple":
        return None
    own = spelling(Static(attribute))
    prefix = spelling(owner) if own is None else None
    return own if prefix is None else f"{prefix}.{name}"


def operand_for(constant: Static) -> Any:
    value = constant.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float | DataType | None):
        return value
    if is_from_triton(type(value)):
        if type(value).__name__ == "block_type":  # As a dtype, it stands for that of its elements.
            return element_from_triton(value.scalar)
        if type(value).__name__ == "pointer_type":
            if not isinstance(pointer := element_from_triton(value), Foreign):
                return pointer
        elif type(value).__name__ == "PROPAGATE_NAN":
            return TritonName(f"tl.PropagateNan.{value.name}")
    if path := spelling(constant):
        return TritonName(path)
    raise KernelError(
        f"a kernel cannot use a value of type `{type(value).__name__}`: pass arrays as "
        "parameters, and keep constants to numbers, strings and dtypes"
    )


@functools.cache
def _exported_names() -> dict[int, str]:
    import triton.language

    modules = (("triton", triton), ("tl", triton.language))
    return {id(x): f"{prefix}.{name}" for prefix, each in modules for name, x in vars(each).items()}
