"""The evaluator's values: NumPy arrays with Triton's types, which know how exact they are.

Each lane has an error, which bounds how far a right compiler may stray from it, say by fusing a
product with a sum. An infinite error means that the language leaves the lane undefined. That is
harmless until the lane is stored or decides a branch.
"""

import functools
import operator

import numpy as np

BOOL, INT32, INT64 = map(np.dtype, ["bool", "int32", "int64"])
FLOAT32, FLOAT64 = map(np.dtype, ["float32", "float64"])


class UndefinedError(Exception):
    """The program has a race, or a result that is undefined or depends on rounding."""


class Block:
    """A run-time value. A scalar has the shape `()`."""

    def __init__(self, values, error=None, masked=None):
        self.values = np.asarray(values)
        self.dtype, self.shape = self.values.dtype, self.values.shape
        # Both are None if they would be all zeros, which spares most of the work.
        self.error, self.masked = (
            None if x is None or not np.any(x) else np.broadcast_to(x, self.shape)
            for x in (error, masked)
        )

    @property
    def errors(self):
        return np.zeros(self.shape) if self.error is None else self.error

    def __bool__(self):
        return bool(convert(self, BOOL).__index__())

    def __index__(self):
        if self.shape or self.error is not None or self.dtype.kind == "f":
            raise UndefinedError("this is not one exact integer")
        return int(self.values)

    def __getitem__(self, key):
        return self.moved(lambda lanes: lanes[key])

    def moved(self, move):
        parts = (self.values, self.error, self.masked)
        return Block(*(None if x is None else move(x) for x in parts))


class Offsets(Block):
    """Of the lanes that round a block up, all that is known is that none is below any size."""


def undefined_where(condition):
    return np.where(condition, np.inf, 0.0) if condition.any() else None


def total_error(*errors):
    present = [x for x in errors if x is not None]
    return functools.reduce(operator.add, present) if present else None


def masked_in_any(*blocks):
    present = [x.masked for x in blocks if x.masked is not None]
    return functools.reduce(operator.or_, present) if present else None


def as_block(value):
    if isinstance(value, Block):
        return value
    if isinstance(value, bool | float):
        return convert(value, BOOL if isinstance(value, bool) else FLOAT32)
    return convert(value, INT32 if abs(value) < 2**31 else INT64)


def rounded(exact, dtype, error=None, masked=None, ulps=0):
    """A result that was worked out in float64. `ulps` is for operations that are never exact."""
    values = exact.astype(dtype)
    # A float64 cannot show its own rounding, so it only counts as exact if a float32 holds it.
    is_lossy = (exact.astype(FLOAT32) if dtype == FLOAT64 else values) != exact
    if error is None and np.all(ulps == 0) and not is_lossy.any():
        return Block(values, None, masked)
    error = 0.0 if error is None else error
    limits = np.finfo(dtype)
    step = float(limits.eps) * np.where(np.isinf(exact), 0, np.abs(exact)) + float(limits.tiny)
    error = error + step * (ulps + (is_lossy | (error != 0)))
    is_lost = np.isnan(error) | (np.isinf(values) & ~np.isinf(exact))
    return Block(values, np.where(is_lost, np.inf, error), masked)


def convert(value, dtype):
    if not isinstance(value, Block):
        if dtype.kind == "f":
            return rounded(np.asarray(value, FLOAT64), dtype)
        value = Block(np.asarray(value, FLOAT64 if isinstance(value, float) else INT64))
    if value.dtype == dtype:
        return value
    values, error = value.values, value.error
    if dtype.kind == "f":
        if error is None and value.dtype.kind == "f":
            return Block(values.astype(dtype), None, value.masked)
        return rounded(values.astype(FLOAT64), dtype, error, value.masked)
    if dtype == BOOL:
        return compare(operator.ne, value, 0)
    if value.dtype.kind == "f":
        low, high = (np.trunc(values + 2 * sign * value.errors) for sign in (-1, 1))
        limits = np.iinfo(dtype)
        error = undefined_where((low != high) | ~(low >= limits.min) | ~(high < limits.max))
    return Block(values.astype(dtype), error, value.masked)


def promoted(left, right, divides=False):
    """Both operands in one type. A Python number takes the other's, unless it is a higher kind."""
    if not isinstance(left, Block) and not isinstance(right, Block):
        left, right = as_block(left), as_block(right)
    dtypes = [x.dtype for x in (left, right) if isinstance(x, Block)]
    dtype = max(dtypes, key=lambda x: (x.kind == "f", x != BOOL, x.itemsize, x.kind == "u"))
    for number in (x for x in (left, right) if not isinstance(x, Block | bool)):
        if dtype == BOOL or (isinstance(number, float) and dtype.kind != "f"):
            dtype = as_block(number).dtype
        if dtype.kind != "f" and not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
            raise UndefinedError(f"{number} does not fit in {dtype}")
    if divides and dtype != FLOAT64:
        dtype = FLOAT32
    return convert(left, dtype), convert(right, dtype)


def compare(function, left, right):
    if isinstance(left, Offsets) and function is operator.lt:
        left = Block(np.where(left.errors == 0, left.values, np.iinfo(left.dtype).max))
    a, b = promoted(left, right)
    error = total_error(a.error, b.error)
    if error is not None:
        gap = np.abs(a.values.astype(FLOAT64) - b.values)
        error = undefined_where((error > 0) & ~(gap > 2 * error))
    return Block(function(a.values, b.values), error, masked_in_any(a, b))


def arithmetic(function, left, right):
    a, b = promoted(left, right, divides=function is operator.truediv)
    return (_on_floats if a.dtype.kind == "f" else _on_integers)(function, a, b)


def _on_floats(function, a, b):
    x, y = a.values.astype(FLOAT64), b.values.astype(FLOAT64)
    exact, error, ulps = np.asarray(function(x, y)), total_error(a.error, b.error), 0
    if function is operator.mul and error is not None:
        error = a.errors * (np.abs(y) + b.errors) + np.abs(x) * b.errors
    elif function is operator.truediv:
        room = np.maximum(np.abs(y) - 2 * b.errors, 0)
        error, ulps = (a.errors + np.abs(exact) * b.errors) / room, 2
    elif function not in (operator.add, operator.sub, operator.mul, np.maximum, np.minimum):
        raise UndefinedError(f"{function.__name__} of floats")
    return rounded(exact, a.dtype, error, masked_in_any(a, b), ulps)


def _on_integers(function, a, b):
    x, y, error = a.values, b.values, total_error(a.error, b.error)
    if function in (operator.floordiv, operator.mod):
        if (y == 0).any():
            raise UndefinedError("a division by zero")
        remainder = np.fmod(x, y)
        values = remainder if function is operator.mod else (x - remainder) // y
        return Block(values, error, masked_in_any(a, b))
    if function in (operator.lshift, operator.rshift) and ((y < 0) | (y >= 8 * x.itemsize)).any():
        raise UndefinedError("a shift past the width of its type")
    if function in (operator.add, operator.sub, operator.mul, operator.lshift):
        wide = x * 2.0**y if function is operator.lshift else function(x.astype(FLOAT64), y)
        limits = np.iinfo(a.dtype)
        error = total_error(error, undefined_where((wide < limits.min) | (wide >= limits.max)))
    return Block(function(x, y), error, masked_in_any(a, b))
