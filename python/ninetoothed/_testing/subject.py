"""The operator under test, one grid point at a time, called through its C interface."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator, Mapping, Sequence
from ctypes import POINTER, c_int32, c_int64, c_void_p
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ninetoothed._dtypes import DATA_TYPES
from ninetoothed._launch.launch import Parameter
from ninetoothed._package.grid import show_point
from ninetoothed._package.operator import GridParameter
from ninetoothed._package.record import Record
from ninetoothed._testing.devices import Cpu, Device
from ninetoothed._testing.placement import PlacedArray

Dimension = tuple[str, int]


@dataclass(frozen=True)
class Subject:
    description: str
    values: Mapping[str, Any]
    """Those of the grid's parameters."""
    open_keys: tuple[int, ...]
    parameters: tuple[Parameter, ...]
    equal_dimensions: tuple[tuple[Dimension, Dimension], ...]
    """Those that a call is checked for."""
    broadcasts: bool
    """If so, its arrays may have any rank."""
    bounds: Mapping[Dimension, tuple[float, float]] = field(default_factory=dict)
    """The least and the most, of the sizes that an operator function's Symbols limit."""


def subjects(record: Record, grid: Sequence[GridParameter]) -> Iterator[Subject]:
    by_name = {parameter.name: parameter for parameter in grid}
    grid = [by_name[parameter["name"]] for parameter in record["grid"]]
    names = [slot["name"] for slot in record["parameters"]]
    for point in record["points"]:
        values = [
            next(value for value in parameter.values if value.key == key)
            for parameter, key in zip(grid, point["keys"], strict=True)
        ]
        row = record["specializations"][point["specialization"]]
        yield Subject(
            show_point(grid, values),
            {parameter.name: value.value for parameter, value in zip(grid, values, strict=True)},
            tuple(x.key for x, each in zip(values, record["grid"], strict=True) if each["open"]),
            tuple(map(_parameter, names, row["parameters"])),
            tuple(_equal_dimensions(record, row["checks"], names)),
            row.get("broadcasts", False),
            _bounds(record, row["checks"], names),
        )


def _parameter(name: str, row: Record) -> Parameter:
    dtype = None if row["dtype"] is None else DATA_TYPES[row["dtype"]]
    return Parameter(name, row["kind"], dtype, tuple(row["shape"]), row["read"], row["written"])


def _equal_dimensions(
    record: Record, checks: Sequence[int], names: Sequence[str]
) -> Iterator[tuple[Dimension, Dimension]]:
    nodes = record["nodes"]
    for check in checks:
        operation, *operands = nodes[record["checks"][check]["condition"]]
        if operation == "equal" and all(nodes[each][0] == "size" for each in operands):
            first, second = ((names[nodes[each][1]], nodes[each][2]) for each in operands)
            yield first, second


def _bounds(
    record: Record, checks: Sequence[int], names: Sequence[str]
) -> dict[Dimension, tuple[float, float]]:
    nodes = record["nodes"]
    bounds: dict[Dimension, tuple[float, float]] = {}
    for check in checks:
        operation, *operands = nodes[record["checks"][check]["condition"]]
        match [nodes[each] for each in operands if operation == "less"]:
            case [["constant", below], ["size", parameter, axis]]:
                low, high = below + 1, math.inf
            case [["size", parameter, axis], ["constant", above]]:
                low, high = 0, above - 1
            case _:
                continue
        old = bounds.get((names[parameter], axis), (0, math.inf))
        bounds[names[parameter], axis] = max(low, old[0]), min(high, old[1])
    return bounds


class _Array(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32),
        ("dtype", c_int32),
        ("ndim", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("device_index", c_int32),
    )


class Entry:
    """`<op>_run` of a library, on one device."""

    def __init__(self, path: Path, record: Record, device: Device) -> None:
        library = ctypes.CDLL(str(path))
        self._run = library[f"{record['name']}_run"]
        self._last_error = library.ninetoothed_last_error
        self._last_error.restype = ctypes.c_char_p
        self._types = [slot["type"] for slot in record["parameters"]]
        self._device = device

    def __call__(
        self, subject: Subject, arrays: Mapping[str, PlacedArray], scalars: Mapping[str, Any]
    ) -> tuple[int, str]:
        """The result, and its message."""
        with self._device.holding([array.memory for array in arrays.values()]) as addresses:
            starts = dict(zip(arrays, addresses, strict=True))
            arguments: list[object] = []
            for parameter, kind in zip(subject.parameters, self._types, strict=True):
                name, dtype = parameter.name, parameter.dtype
                if kind == "array" and dtype is not None:
                    array = arrays[name]
                    # A scalar in the place of an array stays on the host.
                    is_array = parameter.kind == "array"
                    start = starts[name] if is_array else array.memory.ctypes.data
                    sizes = c_int64 * len(array.shape)
                    described = _Array(
                        start + array.offset,
                        self._device.code if is_array else Cpu.code,
                        dtype.code,
                        len(array.shape),
                        sizes(*array.shape),
                        sizes(*array.strides),
                    )
                    arguments.append(ctypes.pointer(described))
                elif kind == "double":
                    arguments.append(ctypes.c_double(scalars.get(name, 0)))
                elif kind == "int64":
                    arguments.append(c_int64(int(scalars.get(name, 0))))
            result = self._run(None, *arguments, *subject.open_keys)
        return result, self._last_error().decode(errors="replace") if result else ""
