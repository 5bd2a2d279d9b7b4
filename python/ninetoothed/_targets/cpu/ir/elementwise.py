"""The element-wise operations. Each has one C++ spelling, for scalars and for vectors."""

from __future__ import annotations

from dataclasses import dataclass

NARROW_FORMATS = {"f16": "i16", "bf16": "i16", "f8e4m3": "i8", "f8e5m2": "i8"}
"""The floats of under 32 bits, and the integers that hold them."""

COMPARISONS = ("eq", "ne", "lt", "le", "ult", "ule")
CASTS = ("convert", "convert_unsigned", "to_signed", "to_unsigned", "bitcast")
MATHS = ("exp", "exp2", "log", "log2", "erf", "tanh", "sigmoid", "sin", "cos", "rsqrt")


@dataclass(frozen=True)
class Elementwise:
    arity: int | None
    spelling: str
    """`{0}` is the first operand, `{all}` all of them, and `{to}` the result's element type."""
    header: str = "arithmetic"
    cost: int = 1
    """Roughly, in instructions."""


def _function(name: str, arity: int, header: str = "arithmetic", cost: int = 1) -> Elementwise:
    operands = ", ".join(f"{{{position}}}" for position in range(arity))
    return Elementwise(arity, f"{name}({operands})", header, cost)


ELEMENTWISE = {
    "add": Elementwise(2, "{0} + {1}"),
    "sub": Elementwise(2, "{0} - {1}"),
    "mul": Elementwise(2, "{0} * {1}"),
    "div": Elementwise(2, "{0} / {1}", cost=8),
    "neg": Elementwise(1, "-{0}"),
    "and": Elementwise(2, "{0} & {1}"),
    "or": Elementwise(2, "{0} | {1}"),
    "xor": Elementwise(2, "{0} ^ {1}"),
    "eq": Elementwise(2, "mask_of({0} == {1})"),
    "ne": Elementwise(2, "mask_of({0} != {1})"),
    "lt": Elementwise(2, "mask_of({0} < {1})"),
    "le": Elementwise(2, "mask_of({0} <= {1})"),
    "ult": Elementwise(2, "mask_of(as_unsigned({0}) < as_unsigned({1}))"),
    "ule": Elementwise(2, "mask_of(as_unsigned({0}) <= as_unsigned({1}))"),
    "select": _function("select", 3),
    "fma": _function("fused_multiply_add", 3),
    # A total and pairs of factors, each of which is four bytes. See support/byte_dot.hpp.
    "dot_bytes": Elementwise(None, "dot_bytes({all})", "byte_dot", cost=8),
    "dot_bytes_by_halves": Elementwise(None, "dot_bytes_by_halves({all})", "byte_dot", cost=8),
    "dot_nibbles": Elementwise(None, "dot_nibbles({all})", "byte_dot", cost=4),
    "sqrt": _function("square_root", 1, cost=8),
    **{name: _function(name, 1) for name in ("abs", "floor", "ceil")},
    **{name: _function(name, 2) for name in ("shl", "lshr", "ashr", "umulhi")},
    **{name: _function(name, 2) for name in ("smin", "smax", "umin", "umax")},
    **{name: _function(name, 2) for name in ("minnum", "maxnum", "minimum", "maximum")},
    **{name: _function(name, 2, cost=16) for name in ("sdiv", "udiv", "srem", "urem")},
    **{name: Elementwise(1, f"{name}<{{to}}>({{0}})") for name in CASTS},
    **{name: _function(name, 1, "maths", cost=16) for name in MATHS},
    **{
        f"{action}_{name}": _function(f"{action}_{name}", 1, "formats")
        for action in ("widen", "narrow", "round")
        for name in NARROW_FORMATS
    },
    # One element at a time, by the C++ in its attribute `expression`, over `a`, `b`, `c` and `d`.
    "external": Elementwise(None, "", "libdevice", cost=64),
}
