"""Broadcasting binary operators on NumPy, torch and CuPy arrays, without copies.

Each function takes two arrays, or an array and a number. It returns `out`, which may overlap the
inputs in any way, or else a new array of the inputs' library. Types promote as in PyTorch.
"""

from typing import Any

from ninetoothed._native import binary as _apply

__all__ = [
    "add",
    "and_",
    "atan2",
    "div",
    "eq",
    "floor_div",
    "ge",
    "gt",
    "le",
    "lt",
    "max",
    "min",
    "mod",
    "mul",
    "ne",
    "or_",
    "pow",
    "shl",
    "shr",
    "sub",
    "xor",
]

# The first argument of `_apply` is a NineToothedBinaryOp.


def add(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a + b`."""
    return _apply(0, a, b, out)


def sub(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a - b`."""
    return _apply(1, a, b, out)


def mul(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a * b`."""
    return _apply(2, a, b, out)


def div(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a / b`, which is float32 for integers."""
    return _apply(3, a, b, out)


def floor_div(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a // b`, rounded down. An integer divided by zero gives 0."""
    return _apply(4, a, b, out)


def mod(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a % b`, with the sign of `b`. An integer modulo zero gives 0."""
    return _apply(5, a, b, out)


def pow(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a ** b`. A negative power of an integer is truncated towards zero."""
    return _apply(6, a, b, out)


def max(a: Any, b: Any, out: Any = None) -> Any:
    """Return the greater of `a` and `b`, or NaN if either is."""
    return _apply(7, a, b, out)


def min(a: Any, b: Any, out: Any = None) -> Any:
    """Return the lesser of `a` and `b`, or NaN if either is."""
    return _apply(8, a, b, out)


def atan2(a: Any, b: Any, out: Any = None) -> Any:
    """Return the angle of the point `(b, a)`, which is float32 for integers."""
    return _apply(9, a, b, out)


def eq(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a == b`."""
    return _apply(10, a, b, out)


def ne(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a != b`."""
    return _apply(11, a, b, out)


def lt(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a < b`."""
    return _apply(12, a, b, out)


def le(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a <= b`."""
    return _apply(13, a, b, out)


def gt(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a > b`."""
    return _apply(14, a, b, out)


def ge(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a >= b`."""
    return _apply(15, a, b, out)


def and_(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a & b`."""
    return _apply(16, a, b, out)


def or_(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a | b`."""
    return _apply(17, a, b, out)


def xor(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a ^ b`."""
    return _apply(18, a, b, out)


def shl(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a << b`. A negative or too great count shifts every bit out."""
    return _apply(19, a, b, out)


def shr(a: Any, b: Any, out: Any = None) -> Any:
    """Return `a >> b`. A negative or too great count shifts every bit out."""
    return _apply(20, a, b, out)
