"""NVIDIA's libdevice, through our vector maths where we have it, and otherwise through libm."""

from __future__ import annotations

import re

from ninetoothed._targets.cpu.importer.types import UnsupportedError
from ninetoothed._targets.cpu.ir import Builder, Value

# Names are those of the `double` functions: the others end in `f`.
_OPERATIONS = {
    **{name: name for name in ("exp", "exp2", "log", "log2", "erf", "tanh", "sin", "cos")},
    **{name: name for name in ("sqrt", "rsqrt", "floor", "ceil", "fma")},
    **dict.fromkeys(("abs", "llabs", "fabs"), "abs"),
    **dict.fromkeys(("umulhi", "umul64hi"), "umulhi"),
    **dict.fromkeys(("float_as_int", "float_as_uint", "double_as_longlong"), "bitcast"),
    **dict.fromkeys(("int_as_float", "uint_as_float", "longlong_as_double"), "bitcast"),
    "fdivide": "div",
}
_LIBM = """
    acos acosh asin asinh atan atan2 atanh cbrt copysign cosh erfc expm1 fdim fmod hypot ilogb
    ldexp log10 log1p logb nearbyint nextafter pow remainder rint round scalbn sinh tan tgamma trunc
"""
_OURS = """
    byte_perm cospi cyl_bessel_i0 cyl_bessel_i1 erfcinv erfcx erfinv j0 j1 jn lgamma normcdf
    normcdfinv rcp64h sinpi y0 y1 yn
"""
_EXPRESSIONS = {
    **dict.fromkeys(("brev", "brevll"), "device::reverse_bits(a)"),
    **dict.fromkeys(("clz", "clzll"), "device::leading_zeros(a)"),
    **dict.fromkeys(("ffs", "ffsll"), "__builtin_ffsll(a)"),
    **dict.fromkeys(("popc", "popcll"), "__builtin_popcountll(as_unsigned(a))"),
    **dict.fromkeys(("finite", "isfinited"), "__builtin_isfinite(a) != 0"),
    **dict.fromkeys(("isinf", "isinfd"), "__builtin_isinf(a) != 0"),
    **dict.fromkeys(("isnan", "isnand"), "a != a"),
    **dict.fromkeys(("signbit", "signbitd"), "__builtin_signbit(a) != 0"),
    "double2hiint": "bitcast<i64>(a) >> 32",
    "double2loint": "bitcast<i64>(a)",
    "exp10": "__builtin_pow(10, a)",
    "frsqrt_rn": "1 / __builtin_sqrt(a)",
    "hadd": "(i64(a) + b) >> 1",
    "hiloint2double": "bitcast<f64>(u64(u32(a)) << 32 | u32(b))",
    "llrint": "to_signed<i64>(__builtin_rint(a))",
    "llround": "to_signed<i64>(__builtin_round(a))",
    "mul24": "(i32(u32(a) << 8) >> 8) * (i32(u32(b) << 8) >> 8)",
    "mul64hi": "(__int128(a) * b) >> 64",
    "mulhi": "(i64(a) * b) >> 32",
    "norm3d": "device::norm(a, b, c, 0)",
    "norm4d": "device::norm(a, b, c, d)",
    "powi": "__builtin_pow(a, b)",
    "rcbrt": "1 / __builtin_cbrt(a)",
    "rhadd": "(i64(a) + b + 1) >> 1",
    "rhypot": "1 / __builtin_hypot(a, b)",
    "rnorm3d": "1 / device::norm(a, b, c, 0)",
    "rnorm4d": "1 / device::norm(a, b, c, d)",
    "sad": "(a < b ? b - a : a - b) + c",
    "saturate": "a > 0 ? (a < 1 ? a : 1) : 0",
    "uhadd": "(u64(u32(a)) + u32(b)) >> 1",
    "umul24": "(a & 0xffffff) * (b & 0xffffff)",
    "urhadd": "(u64(u32(a)) + u32(b) + 1) >> 1",
    "usad": "(u32(a) < u32(b) ? b - a : a - b) + c",
}

_MODES = {"n": "FE_TONEAREST", "z": "FE_TOWARDZERO", "d": "FE_DOWNWARD", "u": "FE_UPWARD"}
_WHOLE = {"n": "rint", "z": "trunc", "d": "floor", "u": "ceil"}
_ROUNDED = {
    "add": "a + b",
    "sub": "a - b",
    "mul": "a * b",
    "div": "a / b",
    "rcp": "1 / a",
    "sqrt": "square_root(a)",
    "ma": "fused_multiply_add(a, b, c)",
    "maf": "fused_multiply_add(a, b, c)",
}


def call_libdevice(builder: Builder, symbol: str, operands: list[Value], element: str) -> Value:
    name = symbol.removeprefix("__nv_").removeprefix("fast_")
    for stem in (name, name.removesuffix("f")):
        if stem in _OPERATIONS:
            return builder.apply(_OPERATIONS[stem], *operands, to=element)
        if expression := _expression(stem, len(operands), element):
            return builder.apply("external", *operands, to=element, expression=expression)
    raise UnsupportedError(f"the external function `{symbol}`")


def _expression(name: str, arity: int, element: str) -> str | None:
    names = "abcd"[:arity]
    arguments = ", ".join(names)
    if name in _EXPRESSIONS:
        return _EXPRESSIONS[name]
    if name in _LIBM.split():
        return f"__builtin_{name}{'f' * (element == 'f32')}({arguments})"
    if name in _OURS.split():
        return f"device::{name}({arguments})"
    if match := re.fullmatch(r"(?:float|double)2(u?)(?:int|ll)_r([nzdu])", name):
        cast = "to_unsigned" if match[1] else "to_signed"
        return f"{cast}<{element}>(__builtin_{_WHOLE[match[2]]}(a))"
    if match := re.fullmatch(r"(u?)(?:int|ll|double)2(?:float|double)_r([nzdu])", name):
        body = f"{element}({'as_unsigned(a)' if match[1] else 'a'})"
    elif match := re.fullmatch(rf"[fd]({'|'.join(_ROUNDED)})_r([nzdu])", name):
        body = _ROUNDED[match[1]]
    else:
        return None
    parameters = ", ".join(f"auto {each}" for each in names)
    return (
        f"device::rounded({_MODES[match[2]]}, []({parameters}) {{ return {body}; }}, {arguments})"
    )
