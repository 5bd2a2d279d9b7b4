"""The sizes to tune at: from the ways to state them to a shape for each array."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ninetoothed import naming
from ninetoothed._errors import UserError
from ninetoothed._functions.operator_function import OperatorFunction
from ninetoothed._launch.launch import Device
from ninetoothed._package.sweep import kernel_of
from ninetoothed._symbolic.conversion import Converter
from ninetoothed._symbolic.expression import Expression, constant
from ninetoothed._symbolic.symbol import Amount, Symbol, names_in_order

Request = Mapping[str, Any]
"""Arrays' shapes, Symbols' sizes and scalars' values, by name."""

Declared = Mapping[str, list[Amount] | None]
"""The sizes of each parameter, or None for a scalar."""

EVERY_ARRAY = ""
"""The name in a request of the shape for every array of its rank."""

_DEFAULT_ELEMENTS = {"cpu": 2**20, "cuda": 2**24}
_EXAMPLES = "4096x4096, x=4096x128,weight=128 or m=512,n=512,k=64"


@dataclass(frozen=True)
class Case:
    shapes: dict[str, tuple[int, ...]]
    scalars: dict[str, float]
    """Those that are not to be 1."""


def parse_request(text: str) -> Request:
    request: dict[str, Any] = {}
    tidy = re.sub(r"(?<=\d)\s*[xX*\u00d7]\s*(?=\d)", "x", re.sub(r"\s*=\s*", "=", text))
    for word in re.findall(r"[^\s,;]+", tidy) or [""]:
        name, _, value = word.rpartition("=")
        if name in request:
            raise UserError(f"{text!r} is not one shape. Write it like {_EXAMPLES}.")
        try:
            sizes = re.fullmatch(r"\d+(x\d+)*", value) and tuple(map(int, value.split("x")))
            request[name] = (sizes if len(sizes) > 1 else sizes[0]) if sizes else float(value)
        except ValueError:
            raise UserError(f"{text!r} is not a shape. Write it like {_EXAMPLES}.") from None
    return request


def as_request(value: object) -> Request:
    """An item of a module's `tuning_shapes`."""
    return value if isinstance(value, Mapping) else {EVERY_ARRAY: value}


def show_request(request: Request) -> str:
    def show(name: str, value: Any) -> str:
        text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        return f"{name}={text}" if name else text

    return ",".join(show(name, value) for name, value in request.items())


def declared_by(premade: object) -> Declared:
    """`premade` is what `premake` returned."""
    if function := OperatorFunction.of(premade):
        return {name: list(tensor.shape) or None for name, tensor in function.tensors.items()}
    kernel = kernel_of(None, premade)
    return {
        name: None if layout.is_scalar else [axis.size for axis in layout.source]
        for name, layout in zip(kernel.parameters, kernel.layouts, strict=True)
    }


def default_case(parameters: Declared, device: Device) -> Case:
    """All open sizes equal, and the largest array big enough to keep the device busy."""
    arrays = _arrays(parameters)
    side = most = _DEFAULT_ELEMENTS[device]
    while side > 1 and any(
        math.prod(side if isinstance(size, Symbol) else size for size in shape) > most
        for shape in arrays.values()
    ):
        side //= 2
    names = (name for shape in arrays.values() for size in shape for name in names_in_order(size))
    return Case(_complete(arrays, {}, dict.fromkeys(map(str, names), side)), {})


def resolve(parameters: Declared, request: Request) -> Case | None:
    """None if the request is for another point of the grid: other ranks, or other fixed sizes."""
    declared = _arrays(parameters)
    symbols = {
        naming.remove_prefixes(str(name)): str(name)
        for shape in declared.values()
        for size in shape
        for name in names_in_order(size)
    }
    given: dict[str, tuple[int, ...]] = {}
    sizes: dict[str, int] = {}
    scalars: dict[str, float] = {}
    for name, value in request.items():
        if name in declared:
            given[name] = _shape(name, value)
        elif name in parameters and isinstance(value, int | float):
            scalars[name] = value
        elif name in symbols and len(_shape(name, value)) == 1:
            sizes[symbols[name]] = _shape(name, value)[0]
        elif name != EVERY_ARRAY:
            # A tensor that was declared by its rank has symbols that nobody named.
            named = [each for each in symbols if not re.search(r"tensor_\d+_size_\d+$", each)]
            raise UserError(
                f"{show_request({name: value})} is not an array's shape, a Symbol's size or a "
                f"scalar's value. The kernel has {', '.join([*parameters, *named])}."
            )
    if EVERY_ARRAY in request:
        shape = _shape("a shape", request[EVERY_ARRAY])
        alike = [name for name in declared if _suits(declared[name], shape)]
        if not alike or len(shape) < max(map(len, declared.values())):
            return None
        given = dict.fromkeys(alike, shape) | given
    if not all(_suits(declared[name], shape) for name, shape in given.items()):
        return None
    return Case(_complete(declared, given, sizes), scalars)


def _arrays(parameters: Declared) -> dict[str, list[Amount]]:
    return {name: shape for name, shape in parameters.items() if shape is not None}


def _shape(name: str, value: Any) -> tuple[int, ...]:
    sizes = tuple(value) if isinstance(value, Iterable) else (value,)
    if not all(isinstance(size, numbers.Integral) and int(size) > 0 for size in sizes):
        raise UserError(f"{name} is {value!r}, but a size to tune at is a whole number above 0.")
    return tuple(map(int, sizes))


def _suits(declared: list[Amount], shape: tuple[int, ...]) -> bool:
    return len(declared) == len(shape) and all(
        isinstance(size, Symbol) or size == actual
        for size, actual in zip(declared, shape, strict=True)
    )


def _complete(
    declared: Mapping[str, list[Amount]],
    given: Mapping[str, tuple[int, ...]],
    sizes: dict[str, int],
) -> dict[str, tuple[int, ...]]:
    """An array follows from its symbols, or else is like the first given one of its rank."""
    for name, shape in given.items():
        for size, actual in zip(declared[name], shape, strict=True):
            if Symbol.is_name(size):
                sizes.setdefault(str(size), actual)

    def lookup(name: str) -> Expression:
        return constant(sizes[name])

    def shape_of(name: str) -> tuple[int, ...]:
        try:
            shape = tuple(Converter(lookup)(size).value for size in declared[name])
        except KeyError:
            for other in given.values():
                if _suits(declared[name], other):
                    return other
            raise UserError(
                f"The shape of {name} is left open. Give it too, as in "
                f"{name}={'x'.join(['256'] * len(declared[name]))}."
            ) from None
        return _shape(name, shape)

    return {name: given[name] if name in given else shape_of(name) for name in declared}
