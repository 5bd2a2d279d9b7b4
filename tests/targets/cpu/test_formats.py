"""Floats of 16 and 8 bits against torch, on every code."""

import numpy as np
import pytest
import torch

from support.cpu_kernels import HOST_DOT_LEVELS, HOST_LEVELS, cpu_kernel

FORMATS = {
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8e4nv": torch.float8_e4m3fn,
    "fp8e5": torch.float8_e5m2,
}


def cast(source, target, x, dtype, level=None, expression="value"):
    body = f"""
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    value = tl.load(x + i, i < n)
    tl.store(out + i, {expression}, i < n)
    """
    out = torch.full((len(x),), 3.0).to(dtype)
    kernel = cpu_kernel(f"x: *{source}, out: *{target}, n: i32", body, level=level)
    kernel(x, out, len(x), grid=(-(-len(x) // 256),))
    return out


def every_code(dtype):
    codes = torch.arange(1 << 8 * dtype.itemsize)
    return codes.to(torch.int16 if dtype.itemsize == 2 else torch.int8).view(dtype)


def assert_same(result, expected):
    result, expected = result.double().numpy(), expected.double().numpy()
    np.testing.assert_array_equal(result, expected)
    is_zero = expected == 0
    np.testing.assert_array_equal(np.signbit(result[is_zero]), np.signbit(expected[is_zero]))


@pytest.mark.parametrize(
    ("name", "level"),
    [(x, level) for x in FORMATS for level in (HOST_DOT_LEVELS if x == "bf16" else HOST_LEVELS)],
)
def test_conversions_are_exact_and_round_to_nearest_even(name, level):
    dtype = FORMATS[name]
    codes = every_code(dtype)
    assert_same(cast(name, "fp32", codes, torch.float32, level), codes)

    values = codes.double()
    ties = ((values[1:] + values[:-1]) / 2).float()
    nans = torch.tensor([0x7F800001, 0x7FFFFFFF, -1], dtype=torch.int32).view(torch.float32)
    extremes = torch.tensor([65519.9, 65520.0, 3.4e38, -torch.inf, 1e-45])
    around = [ties.nextafter(torch.tensor(end)) for end in (-torch.inf, torch.inf)]
    x = torch.cat([values.float(), ties, *around, nans, extremes])
    limit = torch.finfo(dtype).max if dtype.itemsize == 1 else torch.inf
    assert_same(cast("fp32", name, x, dtype, level), x.clamp(-limit, limit).to(dtype))


def test_a_double_is_rounded_only_once():
    x = torch.tensor(
        [1 + 2**-11 + 2**-40, 1 + 3 * 2**-11 - 2**-40, 1e300, 1e-300, torch.nan],
        dtype=torch.float64,
    )
    expected = torch.tensor([1 + 2**-10, 1 + 2**-10, torch.inf, 0, torch.nan])
    assert_same(cast("fp64", "fp16", x, torch.float16), expected)


def test_rounding_toward_zero():
    x = torch.randn(1000, generator=torch.Generator().manual_seed(0))
    expression = "value.to(tl.bfloat16, fp_downcast_rounding='rtz')"
    expected = (x.view(torch.int32) & -65536).view(torch.float32)
    assert_same(cast("fp32", "bf16", x, torch.bfloat16, expression=expression), expected)


@pytest.mark.parametrize("name", ["fp16", "bf16"])
def test_arithmetic_rounds_after_each_operation(name):
    x = every_code(FORMATS[name])
    result = cast(name, name, x, x.dtype, expression="value * value + value - 1.5")
    assert_same(result, x * x + x - 1.5)
