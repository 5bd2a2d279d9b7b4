"""What `premake` says of an operator function: its parameters, and how their sizes are related."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from ninetoothed import naming
from ninetoothed._dtypes import DATA_TYPES, DataType, find_data_type
from ninetoothed._errors import KernelError
from ninetoothed._functions import arrays
from ninetoothed._functions.conditions import rounded
from ninetoothed._functions.sizes import Float, Integer
from ninetoothed._functions.views import Place
from ninetoothed._launch.launch import (
    Check,
    Parameter,
    ScalarValue,
    Size,
    Stride,
    size_of,
    stride_of,
)
from ninetoothed._launch.steps import Processors, Real
from ninetoothed._layout.tensor import Tensor
from ninetoothed._symbolic.conversion import Converter
from ninetoothed._symbolic.expression import Expression, at_most, constant, equal, less, variable
from ninetoothed._symbolic.symbol import Symbol


class Declaration:
    """With `shares_sizes`, sizes of one Symbol are one variable, and calls must always agree."""

    def __init__(self, tensors: Mapping[str, Tensor], shares_sizes: bool, is_bounded: bool) -> None:
        self._tensors, self._shares_sizes, self._is_bounded = tensors, shares_sizes, is_bounded
        self.parameters = tuple(_parameter(*each) for each in tensors.items())
        self._symbols = {
            Size(position, axis): size
            for position, tensor in enumerate(tensors.values())
            for axis, size in enumerate(tensor.shape)
            if isinstance(size, Symbol)
        }
        # A name stands for the first size that is just that name.
        self._first = {str(symbol): key for key, symbol in reversed(self._symbols.items())}
        self._convert = Converter(self._meaning)

    @functools.cached_property
    def names(self) -> dict[object, str]:
        """What the user calls each variable."""
        names: dict[object, str] = {Processors(): "the number of processors"}
        for position, (name, tensor) in enumerate(self._tensors.items()):
            names[ScalarValue(position)] = names[Real("scalar", (), position)] = name
            for axis, size in enumerate(tensor.shape):
                is_named = Symbol.is_name(size) and naming.auto_generate("") not in str(size)
                own = naming.remove_prefixes(str(size)) if is_named else f"{name}.shape[{axis}]"
                names[Size(position, axis)] = own
                names[Stride(position, axis)] = f"{name}.stride({axis})"
        return names

    def checks(self) -> Iterator[Check]:
        for key, symbol in self._symbols.items():
            actual = size_of(key.parameter, key.dimension)
            subject = f"dimension {key.dimension} of `{self.parameters[key.parameter].name}`"
            if self._first[str(symbol)] != key or not Symbol.is_name(symbol):
                wanted = Converter(lambda name: size_of(**vars(self._key_of(name))))(symbol)
                message = f"{subject} has size {{}}, but must have size {{}}"
                yield Check(
                    equal(actual, wanted), message, (actual, wanted), not self._shares_sizes
                )
                continue
            low, high = self._bounds(symbol)
            start = f"{subject} has size {{}}, but the operator was built for {self.names[key]}"
            if low > 0:
                yield Check(less(low - 1, actual), f"{start} of at least {low}", (actual,))
            if high is not None:
                yield Check(at_most(actual, high), f"{start} of at most {high}", (actual,))

    def powers_of_two(self) -> Iterator[tuple[Expression, str]]:
        """A condition and a name, for each Symbol that is declared to be one."""
        for name, key in self._first.items():
            if self._is_bounded and vars(self._symbols[key]).get("power_of_two"):
                size = self._meaning(name)
                yield equal(size, rounded("power", size)), self.names[key]

    def stand_ins(self) -> Iterator[Any]:
        for position, tensor in enumerate(self._tensors.values()):
            parameter = self.parameters[position]
            if parameter.dtype is None:
                yield tensor.value
            elif parameter.kind == "scalar":
                yield _scalar(position, parameter.dtype)
            else:
                axes = range(tensor.ndim)
                shape = tuple(self._size(Size(position, x), tensor.shape[x]) for x in axes)
                strides = tuple(stride_of(position, axis) for axis in axes)
                name = f"`{parameter.name}`"
                yield arrays.wrap(
                    Place(position, parameter.dtype, constant(0), shape, strides, name)
                )

    def _size(self, key: Size, size: Any) -> Expression:
        is_first = Symbol.is_name(size) and self._first[str(size)] == key
        if self._shares_sizes or is_first or not isinstance(size, Symbol):
            value = self._convert(size)
            # `n - 2` is no less than 0, since it has been checked against a size.
            return value if value.lower >= 0 else variable(key, 0)
        return variable(key, 0)

    def _meaning(self, name: str) -> Expression:
        key = self._key_of(name)
        low, high = self._bounds(self._symbols[key])
        return variable(key, low) if high is None else variable(key, low, high)

    def _key_of(self, name: str) -> Size:
        if name not in self._first:
            raise KernelError(f"no size is just `{name}`, so a call would not tell its value")
        return self._first[name]

    def _bounds(self, symbol: Symbol) -> tuple[int, int | None]:
        """Symbols of one name are one size, so each one's bounds hold for it."""
        alike = [vars(x) for x in self._symbols.values() if self._is_bounded and x == symbol]
        low = max([0, *(each.get("lower_bound", 0) for each in alike)])
        high = min((each["upper_bound"] for each in alike if "upper_bound" in each), default=None)
        if high is not None and high < low:
            raise KernelError(f"`{symbol}` has the lower bound {low}, above its upper bound {high}")
        return low, high


def _parameter(name: str, tensor: Tensor) -> Parameter:
    if tensor.constexpr:
        return Parameter(name, "constant", None)
    if (dtype := find_data_type(tensor.dtype)) is None:
        raise KernelError(
            f"`{name}` needs `Tensor(dtype=...)`, and {tensor.dtype!r} is not one of "
            f"{', '.join(each.name for each in DATA_TYPES)}"
        )
    shape = tuple(None if isinstance(size, Symbol) else int(size) for size in tensor.shape)
    return Parameter(name, "array" if shape else "scalar", dtype, shape)


def _scalar(position: int, dtype: DataType) -> Integer | Float:
    if dtype.is_float:
        return Float(Real("scalar", (), position), data_type=dtype)
    bits = 1 if dtype.name == "bool" else 8 * dtype.size
    least = -(2 ** (bits - 1)) if dtype.name.startswith("int") else 0
    bounds = (least, least + 2**bits - 1) if bits < 64 else ()
    return Integer(variable(ScalarValue(position), *bounds), bits == 1, dtype)
