"""`ninetoothed.binary` on stand-ins, and the operators of arrays, with torch's dtypes."""

from __future__ import annotations

from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._functions import elementwise, sums, views
from ninetoothed._functions.conditions import select
from ninetoothed._functions.data_types import BY_NAME, promoted
from ninetoothed._functions.sizes import is_integer, is_number, python_type_of
from ninetoothed._functions.strides import Sizes
from ninetoothed._functions.trace import refuse
from ninetoothed._functions.views import Place
from ninetoothed._symbolic.expression import constant, equal

NAMES = (
    *("add", "sub", "mul", "div", "floor_div", "mod", "pow", "max", "min", "atan2"),
    *("eq", "ne", "lt", "le", "gt", "ge", "and_", "or_", "xor", "shl", "shr"),
)
"""In the order of `NineToothedBinaryOp`."""

_COMPARISONS, _ON_BITS = NAMES[10:16], NAMES[16:]
_ON_BOOLS = {"add": "or_", "max": "or_", "mul": "and_", "min": "and_"}
_BOOL, _FLOAT32, _INT64 = BY_NAME["bool"], BY_NAME["float32"], BY_NAME["int64"]


def combine(name: str, a: Any, b: Any, out: Place | None, as_torch: bool = False) -> Place:
    """Each operand is a Place or a number. In torch, a 0-dim array promotes as a number does."""
    arrays = [each for each in (a, b) if isinstance(each, Place)]
    if not arrays or not all(isinstance(each, Place) or is_number(each) for each in (a, b)):
        refuse(f"`{name}` takes two of the function's arrays, or one and a number")
    common = _common_type(a, b, as_torch)
    result = _BOOL if name in _COMPARISONS else common
    if name in ("div", "atan2") and not common.is_float:
        common = result = out.dtype if out and out.dtype.is_float else _FLOAT32
    if (name in _ON_BITS and common.is_float) or (
        common == _BOOL and name not in (*_ON_BOOLS, *_COMPARISONS, *_ON_BITS[:3])
    ):
        refuse(f"`{name}` is not defined for {common.name}")
    is_new = out is None
    if out is None:
        shape = _broadcast([each.shape for each in arrays])
        model = next((each for each in arrays if each.shape == shape), None)
        out = views.allocate(shape, result, views.strides_like(model) if model else None)
    elif _kind(result) > _kind(out.dtype):
        refuse(f"the result of `{name}` is {result.name}, which cannot go into {out.dtype.name}")

    work = _FLOAT32 if common.is_float and common.size < 4 else common
    if common == _BOOL:
        name, work = _ON_BOOLS.get(name, name), BY_NAME["uint8"]
    if name in _COMPARISONS and len(arrays) == 1 and not work.is_float and work.size < 8:
        work = _INT64
    # As in torch, only a factor or a divisor escapes being rounded to the array's dtype.
    rounds = common.is_float and name not in ("mul", "div", "floor_div")
    number = common if rounds and common.size > 1 else work if work.is_float else _INT64
    operands: list[elementwise.Operand] = [
        x if isinstance(x, Place) else (x, number) for x in (a, b)
    ]
    left, right = (x.dtype if isinstance(x, Place) else number for x in (a, b))

    from ninetoothed._functions import applications

    application = applications.binary(name, NAMES.index(name), left, right, work, out.dtype)
    elementwise.run(name.rstrip("_") + "_arrays", application, out, operands)
    if name == "div" and is_new and is_number(b):
        sums.offer_to_divide(a, b, out)
    return out


def _kind(data_type: DataType) -> int:
    return 0 if data_type == _BOOL else 2 if data_type.is_float else 1


def _common_type(a: Any, b: Any, as_torch: bool) -> DataType:
    def weight(operand: Any) -> int:
        return 0 if not isinstance(operand, Place) else 2 if operand.shape or not as_torch else 1

    def own_type(operand: Any) -> DataType:
        if isinstance(operand, Place):
            return operand.dtype
        if python_type_of(operand) is bool:
            return _BOOL
        return _INT64 if is_integer(operand) else _FLOAT32

    if weight(a) == weight(b):
        return promoted(own_type(a), own_type(b))
    weak, strong = map(own_type, sorted((a, b), key=weight))
    return weak if _kind(weak) > _kind(strong) else strong


def _broadcast(shapes: list[Sizes]) -> Sizes:
    """The step itself checks that the arrays can be stretched to it."""
    rank = max(map(len, shapes))
    first, last = ((constant(1),) * (rank - len(x)) + x for x in (shapes[0], shapes[-1]))
    return tuple(
        a if b == 1 else select(equal(a, 1), b, a) for a, b in zip(first, last, strict=True)
    )
