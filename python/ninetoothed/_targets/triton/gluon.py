"""Gluon, Triton's lower-level language, in which a kernel is written for one architecture.

Nothing here imports it until a kernel that is written in it turns up.
"""

from __future__ import annotations

import dataclasses
import sys
from typing import Any

PACKAGE = "triton.experimental.gluon"
DESCRIPTOR_MODULE = f"{PACKAGE}.nvidia.hopper"


def is_gluon(function: Any) -> bool:
    """Whether `@gluon.jit` made it."""
    runtime = sys.modules.get(f"{PACKAGE}._runtime")
    return runtime is not None and isinstance(function, runtime.GluonJITFunction)


def descriptor_class() -> Any:
    """The host's `TensorDescriptor`, or None if nobody has imported it."""
    return getattr(sys.modules.get(DESCRIPTOR_MODULE), "TensorDescriptor", None)


def layout_fields(value: Any) -> dict[str, Any] | None:
    """For a layout, the arguments that make it again. None for anything else."""
    if not (dataclasses.is_dataclass(value) and type(value).__module__.startswith(PACKAGE)):
        return None
    return {each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.init}


def source_class() -> Any:
    """Gluon's counterpart of `triton.compiler.ASTSource`."""
    from triton.experimental.gluon._runtime import GluonASTSource

    return GluonASTSource
