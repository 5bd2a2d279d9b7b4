"""Evaluating an arrangement with NumPy: which source element each position refers to."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any

from ninetoothed._layout.layout import Layout
from ninetoothed._layout.tensor import Tensor
from ninetoothed._symbolic.conversion import Converter
from ninetoothed._symbolic.expression import Expression, constant, variable
from ninetoothed._symbolic.symbol import Amount, Symbol, spelling

if TYPE_CHECKING:
    import numpy


def evaluate(tensor: Tensor, subs: Mapping[Any, Any] | None = None) -> numpy.ndarray[Any, Any]:
    """The row-major number of the source element at each position, or -1 where it is masked.

    The result's shape is that of all levels, outermost first. `subs` maps symbols to integers, and
    source tensors to `{"shape": ...}` or to a concrete Tensor.
    """
    import numpy

    convert = _converter(tensor, _values(subs or {}))
    layout = Layout.of(tensor)
    axes = [axis for level in layout.levels for axis in level]
    shape = tuple(convert(axis.size).value for axis in axes)
    if 0 in shape:
        return numpy.empty(shape, numpy.intp)
    position = {axis: variable(i, 0, shape[i] - 1) for i, axis in enumerate(axes)}
    trace = layout.trace(position, convert)
    grids = numpy.indices(shape, numpy.intp, sparse=True)
    number = constant(0)
    for axis in layout.source:
        number = number * convert(axis.size) + trace.indices[axis]
    result = numpy.empty(shape, numpy.intp)
    result[...] = _compute(number, grids)
    for condition in trace.conditions:
        numpy.copyto(result, -1, where=numpy.logical_not(_compute(condition, grids)))
    return result


def substitute(tensor: Tensor, subs: Mapping[Any, Any]) -> Tensor:
    """A tensor with the same arrangement, and with the values of `subs` in place of symbols."""
    values = _values(subs)
    convert = _converter(tensor, values)

    def replace(amount: Amount) -> Amount:
        if isinstance(amount, int) or all(str(name) in values for name in amount.names()):
            return int(convert(amount).value)
        for name in amount.names():
            if str(name) in values:
                amount = amount.find_and_replace(name, values[str(name)])
        return amount

    return tensor._map_amounts(replace)


def _values(subs: Mapping[Any, Any]) -> dict[str, int]:
    values = {}
    for key, value in subs.items():
        if not isinstance(key, Tensor):
            values[str(key)] = int(value)
            continue
        shape = value.shape if isinstance(value, Tensor) else tuple(value["shape"])
        if len(shape) != key.source.ndim:
            raise ValueError(f"the shape {shape} does not fit a {key.source.ndim}-dim tensor")
        for symbol, size in zip(key.source.shape, shape, strict=True):
            if Symbol.is_name(symbol):
                values[str(symbol)] = int(size)
    return values


def _converter(tensor: Tensor, values: Mapping[str, int]) -> Converter:
    def lookup(name: str) -> Expression:
        if name not in values:
            symbol = spelling(Symbol(name), {"source": tensor.source.shape})
            raise ValueError(
                f"`{symbol}` has no value: "
                "put the symbol, or the tensor whose size it is, in `subs`"
            )
        return constant(values[name])

    return Converter(lookup)


def _compute(expression: Expression, grids: Any) -> Any:
    import numpy

    if expression.is_constant:
        return expression.value
    if expression.operation == "variable":
        return grids[expression.value]
    function = getattr(numpy, "mod" if expression.operation == "modulo" else expression.operation)
    return reduce(function, (_compute(operand, grids) for operand in expression.operands))
