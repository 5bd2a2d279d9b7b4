"""From the values that a launch passes to a step's operands, and the kernel's arguments."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError
from ninetoothed._functions.arrays import Array, place_of, view_of
from ninetoothed._functions.data_types import BY_NAME, in_triton
from ninetoothed._functions.plain.entry import Argument, Descriptor, Literal, Passed, Several
from ninetoothed._functions.sizes import Float, Integer, as_argument, expression_of
from ninetoothed._functions.trace import current
from ninetoothed._launch.launch import Parameter, ScalarValue
from ninetoothed._launch.steps import Real, View
from ninetoothed._symbolic.expression import Expression, as_expression, equal, variable
from ninetoothed._targets.triton import gluon, jit

Operand = View | Expression | Real

_MOST_DIMENSIONS = 5
_TO_TF32 = "round_f32_to_tf32"
_BOOL, _INT32, _INT64, _UINT64, _FLOAT32, _FLOAT64 = (
    BY_NAME[name] for name in ("bool", "int32", "int64", "uint64", "float32", "float64")
)


class Operands:
    """What the step is given. An array or a number that is passed twice is given once."""

    def __init__(self, kernel: jit.JitKernel, values: Mapping[str, Any]) -> None:
        self.values: list[Operand] = []
        self.parameters: list[Parameter] = []
        self._kernel = kernel
        self._positions: dict[object, int] = {}
        has_doubles = any(
            isinstance(each, Array) and view_of(each).dtype == _FLOAT64 for each in values.values()
        )
        # A constexpr float would have kept all its digits.
        self._constexpr_float = _FLOAT64 if has_doubles else _FLOAT32
        self.arguments = tuple((name, self._argument(name, x)) for name, x in values.items())

    def axis(self, number: int, programs: Any) -> Expression:
        """An axis of the grid, over the step's parameters."""
        if type(programs) is not Integer:
            return as_expression(programs)
        return variable(ScalarValue(self._enter(f"grid_{number}", programs.expression, _INT64)))

    def _argument(self, name: str, value: Any) -> Argument:
        kernel = self._kernel
        is_constexpr = name in kernel.constexprs or jit.plain_value(value) is not value
        annotated, specialized = kernel.annotations.get(name), name not in kernel.unspecialized
        if isinstance(base := jit.reinterpreted(value)[0], Array):
            if is_constexpr:
                raise KernelError(f"{name} is a `tl.constexpr`, and is given an array")
            view = view_of(base)
            dtype = annotated or jit.reinterpreted(value)[1] or view.dtype
            return Passed(self._enter(name, view, view.dtype), dtype, specialized)
        if type(place_of(value)) in (Integer, Float):  # It refuses an array that has data.
            return self._number(name, value, annotated, specialized)
        if isinstance(value, tuple | list):
            return self._several(name, value)
        if jit.is_descriptor(value):
            return self._descriptor(name, value)
        value = in_triton(value if jit.decorator_of(value) else jit.plain_value(value))
        value = value.item() if isinstance(value, np.generic) else value
        if is_constexpr or not isinstance(value, numbers.Real):
            return constexpr(value)
        dtype = annotated or _dtype_of(value)
        value = _converted(value, dtype)
        return Literal(value, repr(value), dtype, widens=dtype == _INT32 and not annotated)

    def _number(
        self, name: str, value: Integer | Float, annotated: DataType | None, specialized: bool
    ) -> Passed:
        dtype = annotated or value.data_type
        if dtype is None and type(value) is Float:
            dtype = self._constexpr_float if name in self._kernel.constexprs else _FLOAT32
        elif dtype is None and value.is_condition:  # type: ignore[union-attr]
            dtype = _BOOL
        is_integer = dtype is None or (type(value) is Integer and "int" in dtype.name)
        held_as = _INT64 if dtype is None or is_integer else dtype
        return Passed(self._enter(name, as_argument(value), held_as), dtype, specialized)

    def _several(self, name: str, values: Any) -> Several:
        kind = type(values) if hasattr(values, "_fields") else tuple
        return Several(kind, tuple(self._argument(name, each) for each in values))

    def _descriptor(self, name: str, value: Any) -> Descriptor:
        base = self._argument(name, value.base)
        if not isinstance(base, Passed):
            raise KernelError(f"the descriptor {name} is not of one of the function's arrays")
        current().require(
            equal(expression_of(value.strides[-1]), 1),
            f"the descriptor {name} needs {value.base.place.name} to have contiguous rows",
        )
        shape, strides = (self._several(name, each) for each in (value.shape, value.strides))
        block_shape = tuple(map(int, value.block_shape))
        layout = getattr(value, "layout", None)
        if gluon.is_gluon(self._kernel.function) != (layout is not None):
            raise KernelError(
                f"the descriptor {name} is of the wrong kind. A `@gluon.jit` kernel takes the "
                f"`TensorDescriptor` of {gluon.DESCRIPTOR_MODULE}, and a `@triton.jit` kernel that "
                "of triton.tools.tensor_descriptor."
            )
        if layout is not None:
            _check_gluon_descriptor(name, value)
        return Descriptor(base, shape, strides, block_shape, value.padding, layout and repr(layout))

    def _enter(self, name: str, value: Operand, dtype: DataType) -> int:
        position = self._positions.setdefault((value, dtype), len(self.values))
        if position == len(self.values):
            self.values.append(value)
            while any(each.name == name for each in self.parameters):
                name += "_"
            if isinstance(value, View):
                self.parameters.append(Parameter(name, "array", dtype, (None,) * len(value.shape)))
            else:
                self.parameters.append(Parameter(name, "scalar", dtype))
        return position


def _check_gluon_descriptor(name: str, value: Any) -> None:
    ranks = {*map(len, (value.shape, value.strides, value.block_shape)), value.layout.rank}
    if len(ranks) > 1 or not 1 <= min(ranks) <= _MOST_DIMENSIONS:
        raise KernelError(
            f"the shape, strides, block and layout of the descriptor {name} must have one rank, "
            f"from 1 to {_MOST_DIMENSIONS}"
        )
    if value.layout.element_bitwidth != 8 * view_of(jit.reinterpreted(value.base)[0]).dtype.size:
        raise KernelError(f"the layout of the descriptor {name} is for elements of another size")
    if value.padding != "zero" or value.layout.fp4_padded or getattr(value, _TO_TF32, False):
        raise KernelError(
            f"the descriptor {name} can only copy elements as they are, and pad with zeros. Leave "
            f"out `padding`, `fp4_padded` and `{_TO_TF32}`."
        )


def constexpr(value: Any) -> Literal:
    # Two functions may have one name. The literal keeps its value alive, and so its id unique.
    is_plain = value is None or isinstance(value, str | numbers.Real) or not callable(value)
    return Literal(value, repr(value) if is_plain else id(value))


def _dtype_of(value: Any) -> DataType:
    """As Triton's JIT types a number."""
    if isinstance(value, bool):
        return _BOOL
    if not isinstance(value, numbers.Integral):
        return _FLOAT32
    return _INT32 if -(2**31) <= int(value) < 2**31 else _INT64 if int(value) < 2**63 else _UINT64


def _converted(value: Any, dtype: DataType) -> Any:
    """As Triton's launcher converts it, which is as C would."""
    if dtype.is_float:
        return float(value)
    if dtype == _BOOL:
        return bool(value)
    if not isinstance(value, numbers.Integral):
        raise KernelError(f"{value!r} is given for a parameter that is annotated as {dtype.name}")
    least = 0 if dtype.name.startswith("uint") else -(2 ** (8 * dtype.size - 1))
    return (int(value) - least) % 2 ** (8 * dtype.size) + least
