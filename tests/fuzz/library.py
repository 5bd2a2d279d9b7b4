"""What the evaluator finds under `ntl`, `math` and Python's builtins."""

import builtins
import functools
import math
import operator
from types import SimpleNamespace

import numpy as np

from fuzz.blocks import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Block,
    UndefinedError,
    arithmetic,
    as_block,
    compare,
    convert,
    masked_in_any,
    promoted,
    rounded,
    total_error,
    undefined_where,
)
from fuzz.memory import Pointer
from fuzz.tilings import lanes_for

_DTYPES = "int8 int16 int32 int64 uint8 float16 float32 float64"


def where(condition, left, right):
    condition, (a, b) = convert(condition, BOOL), promoted(left, right)
    error = total_error(np.where(condition.values, a.errors, b.errors), condition.error)
    values = np.where(condition.values, a.values, b.values)
    return Block(values, error, masked_in_any(condition, a, b))


def full(shape, value, dtype):
    return convert(value, dtype).moved(lambda x: np.broadcast_to(x, tuple(map(lanes_for, shape))))


def _widened(value):
    value = as_block(value)
    if value.dtype.itemsize >= 4:
        return value
    return convert(value, FLOAT32 if value.dtype.kind == "f" else INT32)


def _smooth(function):
    """For a function that only rises, so that its ends bound it over the operand's error."""

    def apply(value):
        value = _widened(value)
        x, reach = value.values.astype(FLOAT64), 2 * value.errors
        exact = np.asarray(function(x))
        error = function(x + reach) - function(x - reach)
        # A GPU multiplies the operand of `exp` first, and its `log` is only good to 2^-21 or so.
        ulps = 8 + np.minimum(np.abs(x), 100) * (function is not np.sqrt)
        if function is np.log:
            error = error + 8 * np.finfo(value.dtype).eps
        return rounded(exact, value.dtype, error, value.masked, ulps)

    return apply


def _stepwise(function):
    def apply(value):
        value = _widened(value)
        low, high = (function(value.values + 2 * sign * value.errors) for sign in (-1, 1))
        return Block(function(value.values), undefined_where(low != high), value.masked)

    return apply


def _absolute(value):
    value = as_block(value)
    return Block(np.abs(value.values), value.error, value.masked)


def _added_up(total, magnitude, count, terms, dtype, error):
    """A sum is exact in any order if its terms are multiples of 2^-8, and not too large."""
    if dtype.kind != "f":
        too_large = undefined_where(np.asarray(magnitude >= np.iinfo(dtype).max))
        return Block(np.asarray(total).astype(dtype), total_error(error, too_large))
    limits = np.finfo(dtype)
    is_exact = (terms * 256 % 1 == 0).all() and (magnitude < 2.0 ** (limits.nmant - 8)).all()
    if not is_exact or np.any(error):
        error = error + count * float(limits.eps) * magnitude
    return rounded(np.asarray(total), dtype, error)


def _summing(function, value, axis, **options):
    value = value if value.dtype.kind == "f" else _widened(value)
    terms = value.values.astype(FLOAT64 if value.dtype.kind == "f" else INT64)
    total, magnitude, error = (
        function(x, axis, **options) for x in (terms, np.abs(terms * 1.0), value.errors)
    )
    count = terms.size if axis is None else terms.shape[axis]
    return _added_up(total, magnitude, count, terms, value.dtype, error)


def _extreme(function):
    def reduce(value, axis=None, keep_dims=False):
        value = _widened(value)
        error = value.errors.max(axis, keepdims=keep_dims)
        return Block(function(value.values, axis, keepdims=keep_dims), error)

    return reduce


def _argmax(value, axis):
    error = undefined_where(value.errors.max(axis) > 0)
    return Block(value.values.argmax(axis).astype(INT32), error)


def dot(a, b, acc=None, input_precision=None):
    if a.error is not None or b.error is not None or a.dtype != b.dtype:
        raise UndefinedError("the operands of a dot must be exact, and of one type")
    x, y = a.values.astype(FLOAT64), b.values.astype(FLOAT64)
    if any((each.astype(np.float16) != each).any() or (each * 16 % 1).any() for each in (x, y)):
        raise UndefinedError("a tensor core would round these operands")
    product = _added_up(x @ y, np.abs(x) @ np.abs(y), len(y), x, _widened(a).dtype, 0.0)
    return product if acc is None else arithmetic(operator.add, acc, product)


def _logarithm(value, base=math.e):
    return arithmetic(operator.truediv, _smooth(np.log)(value), math.log(base))


def _for_blocks(python, function):
    """Python's own function on numbers, and another on blocks."""

    def apply(*arguments):
        return (function if any(isinstance(x, Block) for x in arguments) else python)(*arguments)

    return apply


def _sum_of_items(items, start=0):
    return functools.reduce(_for_blocks(operator.add, ntl.add), items, start)


ntl = SimpleNamespace(
    **{name: np.dtype(name) for name in _DTYPES.split()},
    abs=_absolute,
    add=functools.partial(arithmetic, operator.add),
    arange=lambda start, end: Block(np.arange(start, end, dtype=INT32)),
    argmax=_argmax,
    atomic_add=Pointer.atomic_add,
    atomic_max=Pointer.atomic_max,
    atomic_xchg=Pointer.atomic_xchg,
    cast=convert,
    ceil=_stepwise(np.ceil),
    cumsum=lambda value, axis=0: _summing(np.cumsum, value, axis),
    dot=dot,
    exp=_smooth(np.exp),
    flip=lambda value, dim: value.moved(lambda x: np.flip(x, dim)),
    floor=_stepwise(np.floor),
    full=full,
    load=Pointer.load,
    max=_extreme(np.max),
    maximum=functools.partial(arithmetic, np.maximum),
    min=_extreme(np.min),
    minimum=functools.partial(arithmetic, np.minimum),
    sigmoid=_smooth(lambda x: 1 / (1 + np.exp(-x))),
    sort=lambda value: Block(np.sort(value.values), value.errors.max()),
    sqrt=_smooth(np.sqrt),
    static_range=range,
    store=Pointer.store,
    sum=lambda x, axis=None, keep_dims=False: _summing(np.sum, x, axis, keepdims=keep_dims),
    tanh=_smooth(np.tanh),
    to=convert,
    trans=lambda value: value.moved(np.transpose),
    where=where,
    zeros=lambda shape, dtype: full(shape, 0, dtype),
)
"""Each function is also a method of a block."""

GLOBALS = {
    **{x: getattr(builtins, x) for x in ("enumerate", "len", "range", "reversed", "zip")},
    "abs": _for_blocks(abs, _absolute),
    "float": _for_blocks(float, lambda x: convert(x, FLOAT64 if x.dtype == FLOAT64 else FLOAT32)),
    "int": _for_blocks(int, lambda x: convert(x, INT64 if x.dtype.itemsize == 8 else INT32)),
    "max": _for_blocks(max, ntl.maximum),
    "min": _for_blocks(min, ntl.minimum),
    "round": _for_blocks(round, _stepwise(np.rint)),
    "sum": _sum_of_items,
    "math": SimpleNamespace(
        pi=math.pi,
        isfinite=_for_blocks(math.isfinite, lambda x: compare(operator.lt, _absolute(x), math.inf)),
        log=_for_blocks(math.log, _logarithm),
    ),
}
