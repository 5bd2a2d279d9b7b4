"""The types of the results of common operations, as Triton gives them.

A rule takes what the Triton function takes, and raises `KernelError` for a mistake. It returns None
for a form that it does not know, and then Triton is asked.
"""

from __future__ import annotations

import math
from typing import Any, TypeGuard

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError
from ninetoothed._ir import types
from ninetoothed._ir.nodes import TritonName, Value
from ninetoothed._ir.types import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    UINT32,
    Pointer,
    Shape,
    Type,
    broadcast_shapes,
    is_float,
    is_integer,
    promote,
)
from ninetoothed._targets.triton.fingerprint import triton_release

LEAST_DOT_DEPTH = 16


def describe(operand: Any) -> str:
    if isinstance(operand, tuple):
        return f"({', '.join(map(describe, operand))}{',' * (len(operand) == 1)})"
    if isinstance(operand, TritonName):
        return operand.path
    return (
        str(operand.type) if isinstance(operand, Value) else getattr(operand, "name", repr(operand))
    )


def shape_of(*operands: Any) -> Shape:
    return broadcast_shapes(*(x.type.shape for x in operands if isinstance(x, Value)))


def _dtype(operand: Any) -> types.Element:
    if isinstance(operand, Value):
        return operand.type.dtype
    if isinstance(operand, int | float):
        return types.type_of_number(operand)
    raise KernelError(f"this needs a number or a block, but has {describe(operand)}")


def _is_plain(dtype: types.Element) -> TypeGuard[DataType]:
    """Releases of Triton differ on what they do with float8, so the one at hand is asked."""
    return isinstance(dtype, DataType) and not (dtype.is_float and dtype.size == 1)


def _kind(dtype: DataType) -> int:
    return 2 if dtype.is_float else int(dtype != BOOL)


def _promoted(a: Any, b: Any, *, divides: bool = False) -> DataType | None:
    """A Python number takes the other operand's dtype, unless it is of a higher kind."""
    left, right = _dtype(a), _dtype(b)
    if not _is_plain(left) or not _is_plain(right):
        return None
    if isinstance(a, Value) == isinstance(b, Value):
        return promote(left, right, divides=divides)
    number, own, other = (b, right, left) if isinstance(a, Value) else (a, left, right)
    if _kind(own) > _kind(other):
        return promote(left, right, divides=divides)
    if not other.is_float and not types.can_hold(other, number):
        raise KernelError(
            f"{number} is out of range for {other.name}: convert the other operand with `.to(...)`"
        )
    return FLOAT32 if divides and other in (FLOAT16, BFLOAT16) else other


def _typed(dtype: types.Element | None, *operands: Any) -> Type | None:
    return None if dtype is None else Type(dtype, shape_of(*operands))


def arithmetic(x: Any, y: Any, sanitize_overflow: bool = True) -> Type | None:
    return _typed(_promoted(x, y), x, y)


def addition(x: Any, y: Any, sanitize_overflow: bool = True) -> Type | None:
    if isinstance(pointer := _dtype(x), Pointer) and is_integer(_dtype(y)):
        return _typed(pointer, x, y)
    return arithmetic(x, y)


def division(x: Any, y: Any) -> Type | None:
    dtype = _promoted(x, y, divides=True)
    return _typed(FLOAT32 if dtype and not dtype.is_float else dtype, x, y)


def remainder(x: Any, y: Any) -> Type | None:
    return _typed(_promoted(x, y, divides=True), x, y)


def floor_division(x: Any, y: Any) -> Type | None:
    if is_float(_dtype(x)) or is_float(_dtype(y)):
        raise KernelError("`//` needs integers: for floats, write `ntl.floor(a / b)`")
    return remainder(x, y)


def bitwise(x: Any, y: Any) -> Type | None:
    if is_float(_dtype(x)) or is_float(_dtype(y)):
        raise KernelError(
            "a bit operation needs integers or conditions: put each comparison in parentheses, "
            "or convert with `.to(ntl.int32)`"
        )
    return arithmetic(x, y)


def inversion(x: Any) -> Type | None:
    return bitwise(x, x)


def comparison(x: Any, y: Any) -> Type | None:
    left, right = _dtype(x), _dtype(y)
    return _typed(BOOL, x, y) if _is_plain(left) and _is_plain(right) else None


def extreme(x: Any, y: Any, propagate_nan: Any = None) -> Type | None:
    """Triton 3.6 widens bfloat16, and gives a Python number a dtype of its own. 3.9 does not."""
    left, right = _dtype(x), _dtype(y)
    if not _is_plain(left) or not _is_plain(right):
        return None
    dtype = promote(left, right)
    values = [each.dtype for each in (x, y) if isinstance(each, Value)]
    is_agreed = BFLOAT16 not in (left, right) and (len(values) != 1 or values == [dtype])
    if is_agreed:
        return _typed(dtype, x, y)
    match triton_release():
        case "3.6":
            return _typed(promote(*(FLOAT32 if z == BFLOAT16 else z for z in (left, right))), x, y)
        case "3.9":
            return _typed(_promoted(x, y), x, y)
    return None


def where(condition: Any, x: Any, y: Any) -> Type | None:
    _dtype(condition)
    return _typed(_promoted(x, y), condition, x, y)


def unchanged(x: Any) -> Type | None:
    return _typed(dtype, x) if isinstance(dtype := _dtype(x), DataType) else None


def float_function(x: Any) -> Type | None:
    if _dtype(x) not in (FLOAT32, FLOAT64):
        raise KernelError(
            f"this function takes floats, not {_dtype(x).name}. "
            "Convert the value first, with `.to(ntl.float32)`"
        )
    return unchanged(x)


def _element(dtype: Any) -> None:
    if isinstance(dtype, str):
        raise KernelError("a dtype is written as `ntl.float16`, without quotes")
    if not isinstance(dtype, DataType | Pointer | TritonName):
        raise KernelError(
            f"this needs a dtype, as in `ntl.float32` or `x.dtype`, but has `{describe(dtype)}`"
        )


def cast(
    input: Any, dtype: Any, fp_downcast_rounding: Any = None, bitcast: bool = False
) -> Type | None:
    _element(dtype)
    own = _dtype(input)
    if fp_downcast_rounding or not isinstance(own, DataType) or not isinstance(dtype, DataType):
        return None
    if bitcast and types.bits_of(own) != types.bits_of(dtype):
        raise KernelError(f"a bitcast keeps the size, so {own.name} cannot become {dtype.name}")
    if any(a.is_float and a.size == 1 and not b.is_float for a, b in ((own, dtype), (dtype, own))):
        return _typed(dtype, input) if bitcast else None
    return _typed(dtype, input)


def _checked_shape(shape: Any) -> Shape:
    if not isinstance(shape, tuple) or not all(isinstance(size, int) for size in shape):
        raise KernelError(f"A shape is a tuple of integers, as in `(16,)`, not {describe(shape)}")
    if any(size < 1 for size in shape):
        raise KernelError(f"the sizes of a block must be positive, but these are {shape}")
    return broadcast_shapes(shape)


def full(shape: Any, value: Any, dtype: Any) -> Type | None:
    _element(dtype)
    return Type(dtype, _checked_shape(shape)) if isinstance(dtype, DataType) else None


def arange(start: Any, end: Any) -> Type:
    if not isinstance(start, int) or not isinstance(end, int) or not 0 <= start < end <= 2**31:
        raise KernelError("`arange` needs two integers, from 0 to 2^31, and the second greater")
    if end - start != types.round_up_to_power_of_two(end - start):
        raise KernelError(
            f"`arange` needs a power of two of lanes, not {end - start}. Round it up: the shape of "
            "a loaded block, as in `v = x; v.shape[0]`, is already rounded"
        )
    return Type(INT32, broadcast_shapes((end - start,)))


def broadcast_to(input: Value, shape: Any) -> Type:
    if broadcast_shapes(input.shape, _checked_shape(shape)) != shape:
        raise KernelError(f"a block of shape {input.shape} cannot be broadcast to {shape}")
    return Type(input.dtype, shape)


def expand_dims(input: Any, axis: Any) -> Type | None:
    axes = axis if isinstance(axis, tuple) else (axis,)
    rank = len(shape_of(input)) + len(axes)
    new = {each % rank for each in axes if isinstance(each, int) and -rank <= each < rank}
    if len(new) < len(axes):
        return None
    sizes = iter(shape_of(input))
    return Type(_dtype(input), tuple(1 if i in new else next(sizes) for i in range(rank)))


def reshape(input: Any, shape: Any, can_reorder: bool = False) -> Type:
    if math.prod(_checked_shape(shape)) != math.prod(shape_of(input)):
        raise KernelError(f"a block of shape {shape_of(input)} cannot be reshaped to {shape}")
    return Type(_dtype(input), shape)


def transpose(input: Any) -> Type | None:
    return Type(input.dtype, input.shape[::-1]) if len(shape_of(input)) == 2 else None


def item(input: Value) -> Type:
    if not input.is_single:
        raise KernelError(f"this needs one element, but has {input.type}: reduce it first")
    return Type(input.dtype)


def _reduced(input: Any, axis: Any, keep_dims: bool, dtype: DataType) -> Type | None:
    shape = shape_of(input)
    if not isinstance(axis, int | None):
        raise KernelError(f"an axis is one constant integer, or None, not {describe(axis)}")
    if not shape:
        return None
    if axis is not None and not -len(shape) <= axis < len(shape):
        raise KernelError(f"a block of shape {shape} has no axis {axis}")
    gone = range(len(shape)) if axis is None else (axis % len(shape),)
    sizes = (1 if i in gone else size for i, size in enumerate(shape) if keep_dims or i not in gone)
    return Type(dtype, tuple(sizes))


def total(input: Any, axis: Any = None, keep_dims: bool = False, dtype: Any = None) -> Type | None:
    own = _dtype(input)
    if dtype is not None or not isinstance(own, DataType):
        return None
    if not own.is_float and own.size < 4:
        own = UINT32 if types.is_unsigned(own) else INT32
    return _reduced(input, axis, keep_dims, own)


def greatest(
    input: Any,
    axis: Any = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Type | None:
    own = _dtype(input)
    if return_indices or not isinstance(own, DataType):
        return None
    if own.size < 4:
        own = FLOAT32 if own.is_float else INT32
    return _reduced(input, axis, keep_dims, own)


def sort(x: Any, dim: Any = None, descending: Any = False) -> Type | None:
    return unchanged(x) if shape_of(x) and dim in (None, -1, len(x.shape) - 1) else None


def dot(input: Any, other: Any, acc: Any = None, input_precision: Any = None) -> Type | None:
    left, right = shape_of(input), shape_of(other)
    if len(left) != len(right) or len(left) < 2 or left[-1] != right[-2]:
        raise KernelError(
            f"`dot` needs matrices of shapes (m, k) and (k, n), but has {left} and {right}"
        )
    if _dtype(input) not in (FLOAT16, BFLOAT16, FLOAT32) or input.dtype != other.dtype:
        return None
    result = Type(FLOAT32, (left[0], right[1]))
    is_usual = len(left) == 2 and left[1] >= LEAST_DOT_DEPTH
    return result if is_usual and (acc is None or getattr(acc, "type", None) == result) else None


def program_number(axis: Any) -> Type | None:
    return Type(INT32) if axis in (0, 1, 2) else None


def nothing() -> tuple[()]:
    return ()
