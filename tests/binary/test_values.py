import itertools

import numpy as np
import pytest
import torch

from support import binary_reference as reference
from support.binary_reference import DTYPES, OPERATORS, random_values, special_values
from support.binary_runtime import RefusalError


def check(runtime, op, c_dtype, a, a_dtype, b, b_dtype):
    actual = runtime.apply(op, c_dtype, a, a_dtype, b, b_dtype)
    reference.assert_result(op, actual, c_dtype, a, a_dtype, b, b_dtype, ulps=runtime.ulps)


@pytest.mark.parametrize("op", OPERATORS)
def test_one_dtype(runtime, op):
    generator = np.random.default_rng(OPERATORS.index(op))
    for dtype in DTYPES:
        if result := reference.result_type(op, dtype, dtype):
            special = special_values(dtype)
            check(runtime, op, result, special[:, None], dtype, special, dtype)
            a, b = (random_values(generator, dtype, 10007) for _ in range(2))
            check(runtime, op, result, a, dtype, b, dtype)


@pytest.mark.parametrize("op", OPERATORS)
def test_every_pair_of_dtypes(runtime, op):
    generator = np.random.default_rng(100 + OPERATORS.index(op))
    values = {dtype: random_values(generator, dtype, 300).reshape(2, -1) for dtype in DTYPES}
    for a_dtype, b_dtype in itertools.product(DTYPES, repeat=2):
        operands = values[a_dtype][0], a_dtype, values[b_dtype][1], b_dtype
        for c_dtype in (reference.result_type(op, a_dtype, b_dtype), generator.choice(DTYPES)):
            if c_dtype and reference.is_allowed(op, c_dtype, a_dtype, b_dtype):
                check(runtime, op, c_dtype, *operands)
            else:
                with pytest.raises(RefusalError, match="NINETOOTHED_BAD_TENSOR_DTYPE"):
                    runtime.apply(op, c_dtype or "float64", *operands)


def test_int64_and_uint64_are_compared_exactly(runtime):
    for call in reference.comparisons_across_signs():
        check(runtime, *call)


def test_every_conversion_into_the_output(runtime):
    generator = np.random.default_rng(1)
    for c_dtype, dtype in itertools.product(DTYPES, repeat=2):
        if reference.is_allowed("max", c_dtype, dtype, dtype):
            values = random_values(generator, dtype, 2000)
            check(runtime, "max", c_dtype, values, dtype, values, dtype)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_every_pair_of_bytes(runtime, dtype):
    values = np.arange(256, dtype="uint8").view(dtype)
    a, b = (each.ravel() for each in np.meshgrid(values, values))
    for op in ("mul", "floor_div", "mod", "pow", "shl", "shr", "eq", "ne", "lt", "ge"):
        result = reference.result_type(op, dtype, dtype)
        check(runtime, op, result, values[:, None], dtype, values, dtype)
        check(runtime, op, result, a, dtype, b, dtype)


@pytest.mark.parametrize("dtype", [*reference.INTEGERS, "float32", "float64"])
def test_quotients_beside_an_integer(runtime, dtype):
    """A rounded quotient is the first thing to go wrong there."""
    generator = np.random.default_rng(2)
    if dtype in reference.FLOATS:
        b = generator.normal(0, 1, 20000).astype(dtype)
        factors = np.floor(2 ** generator.uniform(0, np.finfo(dtype).nmant + 3, b.size))
        exact = b * factors.astype(dtype)
        a = np.stack([np.nextafter(exact, -np.inf), exact, np.nextafter(exact, np.inf), -exact])
    else:
        b = random_values(generator, dtype, 20000) >> generator.integers(0, 16, 20000).astype(dtype)
        b[b == 0] = 1
        b = b >> 24 | 1 if b.itemsize == 8 else b
        exact = min(np.iinfo(dtype).max, 2**51 - 2) // b * b
        a = np.stack([exact - 1, exact, exact + 1, -exact])
    for op in ("floor_div", "mod"):
        check(runtime, op, dtype, a, dtype, b, dtype)


@pytest.mark.parametrize("dtype", reference.FLOATS)
def test_whole_blocks_of_small_quotients(runtime, dtype):
    """These take the quick way, which one unusual element would close to all its block."""
    generator = np.random.default_rng(2)
    b = generator.choice([-1, 1], 20000) * 2 ** generator.uniform(-10, -4, 20000)
    b[15000:] *= {"float16": 2.0**-10, "float64": 2.0**-1020}.get(dtype, 2.0**-122)  # Subnormals.
    b = reference.encode(b, dtype)
    factors = np.floor(2 ** generator.uniform(-1, 19, b.size)) + generator.choice(
        [0, 0.5, 0.75], b.size
    )
    exact = reference.encode(reference.decode(b, dtype) * factors, dtype)
    bits = exact.view(f"uint{8 * exact.itemsize}")
    a = np.concatenate([np.maximum(bits, 1) - 1, bits, bits + 1]).view(exact.dtype)
    a = np.where(np.isnan(reference.decode(a, dtype)), np.tile(exact, 3), a)
    for op, divisors in itertools.product(
        ("floor_div", "mod"), (b, reference.encode(-reference.decode(b, dtype), dtype))
    ):
        check(runtime, op, dtype, a, dtype, np.tile(divisors, 3), dtype)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_whole_blocks_of_small_integers(runtime, dtype):
    generator = np.random.default_rng(2)
    for low, high in (-9, 9), (-(2**30), 2**30), (0, 2**31), (-(2**31), 2**31), (0, 2**32):
        a, b = generator.integers(low, high, (2, 3000))
        a[0], b[0], b[1:1500] = low, -1, b[1:1500] >> 20
        for op in ("floor_div", "mod"):
            check(runtime, op, dtype, a.astype(dtype), dtype, b.astype(dtype), dtype)


@pytest.mark.parametrize("half", reference.HALVES)
def test_powers_and_angles_of_every_half(runtime, half):
    generator = np.random.default_rng(3)
    a = np.arange(65536, dtype="uint16").view(reference.storage(half))
    b = generator.normal(size=a.size) * 2 ** generator.uniform(-3, 8, a.size)
    for op, values in ("pow", b), ("pow", np.round(b)), ("atan2", b):
        check(runtime, op, half, a, half, reference.encode(values, half), half)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_over_the_whole_range(runtime, dtype):
    generator, limits = np.random.default_rng(3), np.finfo(dtype)
    wide = 2 ** generator.uniform(limits.minexp - limits.nmant, limits.maxexp - 1, 20000)
    a = np.concatenate([wide, generator.normal(1, 1e-4, 20000), generator.uniform(0.5, 2, 40000)])
    a = np.where(a.astype(dtype) == 1, 2, a).astype(dtype)
    b = (generator.uniform(-1.25, 1.05, a.size) * limits.maxexp / np.log2(a)).astype(dtype)
    check(runtime, "pow", dtype, a, dtype, b, dtype)
    check(runtime, "pow", dtype, -a, dtype, np.round(b), dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_angles_all_round(runtime, dtype):
    generator = np.random.default_rng(3)
    a, b = generator.normal(size=(2, 60000)).astype(dtype)
    check(runtime, "atan2", dtype, a, dtype, b, dtype)
    scales = 2 ** (generator.uniform(-0.6, 0.6, (2, a.size)) * np.finfo(dtype).maxexp)
    check(
        runtime,
        "atan2",
        dtype,
        a * scales[0].astype(dtype),
        dtype,
        b * scales[1].astype(dtype),
        dtype,
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_that_a_float_can_hold_are_exact(runtime, dtype):
    if (runtime.device, dtype) == ("cuda", "float64"):
        pytest.skip("libdevice's power is only within the 2 ulp that are promised")
    a, b = np.arange(-15, 16)[:, None], np.arange(7)
    actual = runtime.apply("pow", dtype, a.astype(dtype), dtype, b.astype(dtype), dtype)
    assert np.array_equal(actual, a**b)


def test_any_byte_but_zero_is_true(runtime):
    a, b = np.array([0, 1, 2, 128], "uint8")[:, None], np.array([0, 1, 4, 255], "uint8")
    for op, dtype in [("and_", "bool"), ("xor", "bool"), ("eq", "bool"), ("shl", "int8")]:
        actual = runtime.apply(op, dtype, a.view("bool"), "bool", b.view("bool"), "bool")
        reference.assert_result(op, actual, dtype, a != 0, "bool", b != 0, "bool")


@pytest.mark.parametrize("op", ["add", "sub", "mul", "div", "lt", "eq"])
def test_bfloat16_matches_torch(runtime, op):
    generator = np.random.default_rng(4)
    a, b = (random_values(generator, "bfloat16", 20000) for _ in range(2))
    wanted = getattr(torch, op)(*(torch.from_numpy(x).view(torch.bfloat16) for x in (a, b)))
    dtype = reference.result_type(op, "bfloat16", "bfloat16")
    wanted = wanted.view(torch.uint16) if dtype == "bfloat16" else wanted
    reference.assert_same(
        runtime.apply(op, dtype, a, "bfloat16", b, "bfloat16"), wanted.numpy(), dtype
    )
