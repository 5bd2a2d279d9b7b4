"""Asks Triton for the types of an operation that the table has no rule for."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import Any

from ninetoothed._dtypes import DataType, find_data_type
from ninetoothed._errors import KernelError
from ninetoothed._ir.nodes import values_in
from ninetoothed._ir.printer import Printer
from ninetoothed._ir.rules import describe
from ninetoothed._ir.table import Definition
from ninetoothed._ir.types import Element, Foreign, Pointer, Type

# What Python says when Triton's own code trips over an operand that it never checked.
_ABOUT_INTERNALS = re.compile(
    "has no attribute|incompatible function|is not in list|_semantic|<class|instances of"
)


def ask_triton(
    definition: Definition, operands: tuple[Any, ...], options: Mapping[str, Any]
) -> tuple[Type, ...]:
    printer = Printer()
    values = values_in((*operands, *options.values()))
    printer.names |= {value: f"operand_{i}" for i, value in enumerate(values)}
    types = tuple({printer.names[value]: value.type for value in values}.items())
    expression = printer.expression(definition, operands, options)
    try:
        return _result_types(printer.text, expression, types)
    except KernelError as error:
        given = [*map(describe, operands), *(f"{k}={describe(v)}" for k, v in options.items())]
        spelling = str(definition.spelling)
        call = spelling.format(*given) if definition.is_operator else None
        call = call or f"{spelling.replace('tl.', 'ntl.', 1)}({', '.join(given)})"
        reason = error.message
        if _ABOUT_INTERNALS.search(reason):
            reason = "it does not take such operands. Check their order, their shapes and dtypes"
        raise KernelError(f"`{call}` cannot be compiled: {reason}") from None


@functools.lru_cache(maxsize=4096)
def _result_types(
    module: str, expression: str, operands: tuple[tuple[str, Type], ...]
) -> tuple[Type, ...]:
    from ninetoothed._targets.triton.probe import types_of

    found = types_of(module, expression, {name: to_triton(each) for name, each in operands})
    return tuple(map(_from_triton, found))


def to_triton(type: Type) -> Any:
    import triton.language as tl

    match type.dtype:
        case DataType(triton_name=name):
            element = getattr(tl, name)
        case Pointer(pointee):
            element = tl.pointer_type(getattr(tl, pointee.triton_name))
        case Foreign(triton_type=element):
            pass
    return tl.block_type(element, list(type.shape)) if type.shape else element


def element_from_triton(element: Any) -> Element:
    import triton.language as tl

    if isinstance(element, tl.pointer_type) and (pointee := find_data_type(element.element_ty)):
        return Pointer(pointee)
    return find_data_type(element) or Foreign(str(element), element)


def _from_triton(type: Any) -> Type:
    import triton.language as tl

    if isinstance(type, tl.block_type):
        return Type(element_from_triton(type.element_ty), tuple(map(int, type.shape)))
    return Type(element_from_triton(type))
