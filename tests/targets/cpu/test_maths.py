import functools

import numpy as np
import pytest

from support.cpu_accuracy import FUNCTIONS, exact_result, maths_kernel, worst_error
from support.cpu_kernels import HOST_LEVELS, cpu_kernel

pytestmark = pytest.mark.parametrize("level", HOST_LEVELS)

kernel_for = functools.cache(maths_kernel)


def test_every_function_is_within_two_ulp(level):
    generator = np.random.default_rng(0)
    any_bits = generator.integers(0, 1 << 32, 200_000, np.uint32).view(np.float32)
    moderate = [generator.uniform(-size, size, 100_000) for size in (1.5, 20, 160)]
    near_zeros = np.arange(1, 50_000) * (np.pi / 2)
    x = np.concatenate([any_bits, *moderate, near_zeros], dtype=np.float32)
    errors = {name: worst_error(name, x, y) for name, y in kernel_for(level=level)(x).items()}
    print(level, {name: round(float(error), 2) for name, error in errors.items()})
    assert max(errors.values()) <= 2, errors


@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_values_are_exact(level, name):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan], np.float32)
    result, expected = kernel_for(level=level)(x)[name], exact_result(name, x)
    np.testing.assert_array_equal(result, expected)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(result[is_number]), np.signbit(expected[is_number]))


def test_a_result_does_not_depend_on_its_neighbours(level):
    x = np.random.default_rng(1).uniform(-9, 9, 100).astype(np.float32)
    mixed = np.insert(x, np.arange(100), np.float32(1e30))
    alone, together = kernel_for(level=level)(x), kernel_for(level=level)(mixed)
    for name in FUNCTIONS:
        np.testing.assert_array_equal(alone[name], together[name][1::2])


def test_exp_in_64_bits(level):
    body = "i = tl.program_id(0) * 64 + tl.arange(0, 64)\ntl.store(x + i, tl.exp(tl.load(x + i)))"
    x = np.random.default_rng(2).uniform(-1, 1, (2, 64_000)) * [[2], [760]]
    x[0, :5] = np.inf, -np.inf, np.nan, 0, 709.78
    with np.errstate(over="ignore"):
        expected = np.exp(x.astype(np.longdouble)).astype(np.float64)
    cpu_kernel("x: *fp64", body, level=level)(x, grid=(2000,))
    np.testing.assert_array_max_ulp(x, expected, 1)
