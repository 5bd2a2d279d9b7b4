import inspect
import math
import re
from fractions import Fraction

import numpy as np
import pytest
import torch
from torch import special

from ninetoothed._targets.cpu.importer.libdevice import call_libdevice
from ninetoothed._targets.cpu.ir import Builder, Type, Value
from support.cpu_kernels import cpu_kernel


def call_all(calls, dtype, result, *inputs):
    """Each call's results for the arrays `a`, `b` and `c`."""
    n, names = len(inputs[0]), "abc"[: len(inputs)]
    lines = ["i = tl.arange(0, 64)", *(f"{name} = tl.load({name}_ + i, i < {n})" for name in names)]
    for row, call in enumerate(calls):
        lines.append(f"tl.store(out + {row * n} + i, libdevice.{call}, i < {n})")
    signature = ", ".join([*(f"{name}_: *{dtype}" for name in names), f"out: *{result}"])
    out = np.full((len(calls), n), 77, np.float64 if result == "fp64" else np.int64)
    cpu_kernel(signature, "\n".join(lines))(*inputs, out)
    return dict(zip(calls, out, strict=True))


def test_every_symbol_has_a_translation():
    from triton.language.extra.cuda import libdevice

    symbols = set(re.findall(r'"(__nv_\w+)"', inspect.getsource(libdevice)))
    assert len(symbols) > 250
    for symbol in symbols:
        assert call_libdevice(Builder(), symbol, [Value(Type("f32"))], "i32").source


@pytest.mark.parametrize(("dtype", "tolerance"), [("fp32", 5e-7), ("fp64", 1e-13)])
def test_functions_of_floats(dtype, tolerance):
    generator = torch.Generator().manual_seed(0)
    inputs = torch.rand(2, 61, generator=generator) * torch.tensor([[1.0], [50.0]])
    a, b = inputs.double()
    same = ["acos", "asin", "atan", "atanh", "cosh", "erfc", "erfinv", "expm1", "lgamma", "log10"]
    cases = {f"{name}(a)": getattr(torch, name)(a) for name in [*same, "log1p", "tan", "exp"]} | {
        "atan2(a, b)": torch.atan2(a, b),
        "pow(b, a)": b**a,
        "fmod(b, a)": torch.fmod(b, a),
        "rhypot(a, b)": 1 / torch.hypot(a, b),
        "norm3d(a, b, a)": (2 * a * a + b * b).sqrt(),
        "rcbrt(b)": b ** (-1 / 3),
        "exp10(a)": 10**a,
        "sinpi(a)": torch.sin(math.pi * torch.minimum(a, 1 - a)),
        "cospi(a)": torch.sin(math.pi * (0.5 - a)),
        "erfcx(b)": special.erfcx(b),
        "erfcinv(a)": -special.ndtri(a / 2) / math.sqrt(2),
        "normcdf(-a)": special.ndtr(-a),
        "normcdfinv(a * 2**-100)": special.ndtri(a * 2**-100),
        "cyl_bessel_i0(b)": special.i0(b),
        "cyl_bessel_i1(-b)": special.i1(-b),
        "tgamma(a)": a.lgamma().exp(),
        "ldexp(a, i)": torch.ldexp(a, torch.arange(61)),
        "float2int_ru(b.to(tl.float32))": b.ceil(),
        "llrint(b)": b.round(),
        "signbit(a - 0.5)": (a < 0.5).double(),
    }
    results = call_all(cases, dtype, "fp64", *(inputs if dtype == "fp32" else (a, b)))
    for call, expected in cases.items():
        np.testing.assert_allclose(results[call], expected, rtol=tolerance, err_msg=call)


def test_directed_rounding():
    a, b = np.random.default_rng(0).standard_normal((2, 40))
    exact = {"add": lambda x, y: x + y, "mul": lambda x, y: x * y, "div": lambda x, y: x / y}
    calls = [f"{name}_r{mode}(a, b)" for name in exact for mode in "duz"]
    results = call_all(calls, "fp64", "fp64", a, b)
    for name, function in exact.items():
        rows = (results[f"{name}_r{mode}(a, b)"] for mode in "duz")
        for x, y, down, up, toward_zero in zip(a, b, *rows, strict=True):
            assert Fraction(down) <= function(Fraction(x), Fraction(y)) <= Fraction(up)
            assert up <= np.nextafter(down, np.inf)
            assert toward_zero == min(down, up, key=abs)


def test_functions_of_integers():
    a, b = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 40), np.int32)
    a[0] = 0
    words = [f"{value:032b}" for value in a.view(np.uint32)]
    cases = {
        "clz(a)": [32 - len(word.lstrip("0")) for word in words],
        "popc(a)": [word.count("1") for word in words],
        "ffs(a)": [word[::-1].find("1") + 1 for word in words],
        "brev(a)": np.array([int(word[::-1], 2) for word in words]).astype(np.int32),
        "mulhi(a, b)": a.astype(np.int64) * b >> 32,
        "hadd(a, b)": a.astype(np.int64) + b >> 1,
        "byte_perm(a, b, i * 0 + 0x5410)": a & 0xFFFF | b << 16,
    }
    results = call_all(cases, "i32", "i64", a, b)
    for call, expected in cases.items():
        np.testing.assert_array_equal(results[call], expected, err_msg=call)
