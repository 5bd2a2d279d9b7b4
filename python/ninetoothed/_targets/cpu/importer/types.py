"""Triton's types as ours."""

from __future__ import annotations

from ninetoothed._targets.cpu.ir import SIZES, Type
from ninetoothed._targets.cpu.ir.elementwise import NARROW_FORMATS
from ninetoothed._targets.triton.mlir import NodeType

FORMATS = {"f16": "f16", "bf16": "bf16", "f8E4M3FN": "f8e4m3", "f8E5M2": "f8e5m2"}
"""MLIR's names for the narrow floats, and ours."""


class UnsupportedError(Exception):
    """Its message names a construct that has no translation."""


def element_of(name: str) -> str:
    if name.startswith("!tt.ptr"):
        return "i64"
    if name in FORMATS:
        return NARROW_FORMATS[FORMATS[name]]
    if name == "i1":
        return "bool"
    if name not in SIZES:
        raise UnsupportedError(f"the type {name}")
    return name


def squeeze(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def squeezed_axis(shape: tuple[int, ...], axis: int) -> int:
    return len(squeeze(shape[:axis]))


def type_of(type: NodeType) -> Type:
    return Type(element_of(type.element), squeeze(type.shape))


def pointee_size(pointer: NodeType) -> int:
    return SIZES[element_of(pointer.element.removeprefix("!tt.ptr<")[:-1].split(",")[0])]
