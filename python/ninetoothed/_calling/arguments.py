"""Turns the arguments of a just-in-time call into what the native dispatcher takes."""

from __future__ import annotations

import enum
import operator
from collections.abc import Sequence
from typing import Any

from ninetoothed import _native
from ninetoothed._dtypes import DATA_TYPES, DataType
from ninetoothed._frontend.kernel import Kernel

_BY_NAME = {data_type.name: data_type for data_type in DATA_TYPES}


def dispatcher_parameters(kernel: Kernel) -> list[tuple[str, str, tuple[int, ...]]]:
    """The application's parameters, the bounds of the jagged ones, and the constexpr symbols."""
    places = kernel.constexpr_sizes.values()
    parameters: list[tuple[str, str, tuple[int, ...]]] = []
    for position, (name, layout) in enumerate(zip(kernel.parameters, kernel.layouts, strict=True)):
        role = ("constant" if layout.constexpr else "scalar") if layout.is_scalar else "array"
        dimensions = tuple(dimension for owner, dimension in places if owner == position)
        parameters.append(
            (f"{name} (argument)" if name in kernel.keywords else name, role, dimensions)
        )
    parameters += ((f"{kernel.parameters[i]} (bounds)", "array", ()) for i in _jagged(kernel))
    return parameters + [(name, "constant", ()) for name in kernel.keywords]


def normalize(kernel: Kernel, positional: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
    """One value for each of `dispatcher_parameters`."""
    values = bind(kernel, positional, keywords)
    count, bounds = len(kernel.parameters), []
    for position, (name, layout) in enumerate(zip(kernel.parameters, kernel.layouts, strict=True)):
        value = values[position]
        if layout.is_scalar:
            values[position] = _scalar(kernel, name, value, layout.constexpr)
        elif layout.jagged_dimension is not None:
            values[position], own = _unnest(kernel, name, value, layout.jagged_dimension)
            bounds.append(own)
        elif getattr(value, "is_nested", False):
            raise mistake(kernel, TypeError, f"`{name}` is nested: declare it with `jagged_dim`")
        elif not _native.is_array(value):
            raise mistake(
                kernel,
                TypeError,
                f"`{name}` is declared as an array, but is a {type(value).__name__}: pass a torch, "
                "NumPy or CuPy array, or declare a scalar as `Tensor(0)` and leave it unarranged",
            )
    sizes = []
    for name, value in zip(kernel.keywords, values[count:], strict=True):
        if not hasattr(value, "__index__"):
            raise mistake(kernel, TypeError, f"`{name}` must be an integer, not {value!r}")
        sizes.append(operator.index(value))
    return [*values[:count], *bounds, *sizes]


def scalar_type(value: float) -> DataType:
    """A scalar is typed by its value, as Triton does it."""
    if isinstance(value, bool | float):
        return _BY_NAME["bool" if isinstance(value, bool) else "float32"]
    if -(2**31) <= value < 2**31:
        return _BY_NAME["int32"]
    return _BY_NAME["int64" if value < 2**63 else "uint64"]


def mistake(kernel: Kernel, kind: type[Exception], message: str) -> Exception:
    """The traceback shows the call, and this adds the kernel that it is a call of."""
    return kind(f"{kernel.name}: {message}\n{kernel.application.origin.show()}")


def _jagged(kernel: Kernel) -> list[int]:
    return [i for i, layout in enumerate(kernel.layouts) if layout.jagged_dimension is not None]


def bind(kernel: Kernel, positional: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
    names = [*kernel.parameters, *kernel.keywords]
    usage = f"call it as {kernel.name}({', '.join(kernel.parameters)}"
    usage += "".join(f", {name}=..." for name in kernel.keywords) + ")"
    rest = names[len(positional) :]
    if len(positional) > len(names):
        raise mistake(kernel, TypeError, f"{len(positional)} arguments are too many: {usage}")
    if plain := [
        str(symbol) for symbol in kernel.symbols if str(symbol) in keywords.keys() - names
    ]:
        cure = f'to pass it, declare it as `Symbol("{plain[0]}", constexpr=True)`'
        raise mistake(kernel, TypeError, f"`{plain[0]}` is a plain symbol: {cure}")
    if unknown := [name for name in keywords if name not in rest]:
        raise mistake(kernel, TypeError, f"`{unknown[0]}` is unknown or given twice: {usage}")
    if missing := [name for name in rest if name not in keywords]:
        raise mistake(kernel, TypeError, f"`{missing[0]}` is missing: {usage}")
    return [*positional, *(keywords[name] for name in rest)]


def _scalar(kernel: Kernel, name: str, value: Any, is_constexpr: bool) -> Any:
    if isinstance(value, enum.Enum) and isinstance(value, int | float):
        value = value.value
    elif getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise mistake(kernel, OverflowError, f"`{name}` does not fit in 64 bits")
    if isinstance(value, int | float) or (is_constexpr and not _native.is_array(value)):
        return value
    raise mistake(
        kernel,
        TypeError,
        f"`{name}` is declared as a scalar, but is a {type(value).__name__}: "
        "pass a number or a 0-dim tensor, or declare its rank",
    )


def _unnest(kernel: Kernel, name: str, value: Any, dimension: int) -> tuple[Any, Any]:
    """A view whose batches all start at the first value, and each batch's start and end."""
    is_jagged = getattr(value, "is_nested", False) and str(value.layout) == "torch.jagged"
    if not is_jagged or not 0 < dimension < value.ndim or isinstance(value.shape[dimension], int):
        raise mistake(
            kernel,
            TypeError,
            f"`{name}` must be a nested tensor with `layout=torch.jagged` that is ragged in "
            f"dimension {dimension}, as its `jagged_dim` says",
        )
    import torch

    values, offsets, lengths = value.values().detach(), value.offsets().long(), value.lengths()
    starts = offsets[:-1]
    ends = offsets[1:] if lengths is None else starts + lengths
    shape = [len(starts), *values.shape]
    shape[dimension] = int((ends - starts).max()) if len(starts) else 0
    return values.as_strided(shape, (0, *values.stride())), torch.stack((starts, ends), dim=1)
