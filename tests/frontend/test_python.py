"""The Python that applications may use: control flow, names, and calls of other functions."""

import enum
import functools
import math

import pytest
import torch
import triton
import triton.language as tl

import ninetoothed
import ninetoothed.language
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor
from ninetoothed.language import libdevice
from support import helper_functions
from support.language import assert_close, elementwise, poisoned, random, row, row_blocks

SCALE = 3
SHIFT = Symbol("SHIFT", constexpr=True)
OFFSET = tl.constexpr(7)


class Mode(enum.IntEnum):
    NEGATE = 1
    DOUBLE = 2


def apply(application, device, *scalars, declared=(), **keywords):
    x, y = random(50, device=device), poisoned(50, device=device)
    tensors = declared or [0] * len(scalars)
    elementwise(application, 1, 1, *tensors)(x, y, *scalars, **keywords)
    return x.double(), y


def test_loops_carry_variables_that_start_as_numbers(device):
    def application(x, y):
        total, best, where = 0.0, float("-inf"), -1
        for i in range(x.shape[0]):
            for _ in range(2):
                total += ntl.sum(x[i]) / 2
            if ntl.max(x[i]) > best:
                best = ntl.max(x[i])
                where = i * x.dtype.shape[0] + ntl.argmax(x[i], 0)
        y[0] = total
        y[1] = where

    x, y = random(5, 37, device=device).abs(), poisoned(5, 2, device=device)
    tensors = (Tensor(2), Tensor(2))
    ninetoothed.make(lambda x, y: (row_blocks(x, 8), row(y, 2)), application, tensors)(x, y)
    assert_close(y, torch.stack((x.sum(1), x.argmax(1)), dim=1))


def test_loops_that_run_backward_or_past_the_end_are_masked(device):
    def application(x, y):
        total = ntl.zeros(x.dtype.shape, dtype=x.dtype.dtype)
        for i in range(x.shape[0] + 1, -3, -1):
            total += x[i]
        count = x.shape[0]
        for i in range(count + 2):
            total += x[i]
        y = total

    x, y = random(3, 12, device=device), poisoned(3, 4, device=device)
    tensors = (Tensor(2), Tensor(2))
    ninetoothed.make(lambda x, y: (row_blocks(x, 4), row(y, 4)), application, tensors)(x, y)
    assert_close(y, 2 * x.view(3, 3, 4).sum(1))


def test_while_reads_memory_before_each_turn(device):
    def application(x, y):
        turns = 0
        while ntl.max(x) > 1:
            x = x / 2
            turns += 1
        y = turns

    x, y = torch.tensor([1.0, 20.0], device=device), poisoned(2, device=device)
    elementwise(application, 1, 1)(x, y)
    assert_close(y, 5)


@pytest.mark.parametrize("mode", [Mode.NEGATE, Mode.DOUBLE, 0])
def test_dead_branches_are_not_compiled(device, mode):
    def application(x, y, mode):
        if mode == Mode.NEGATE:
            factor: ntl.constexpr = -1
        elif mode == 2 and not isinstance(mode, str):
            factor: ntl.constexpr = 2
        elif mode in (5, 6):
            factor = undefined  # noqa: F821
        else:
            factor = 0.5
        y = x * factor if mode != 7 else x.nonsense

    x, y = apply(application, device, mode, declared=[Tensor(0, constexpr=True, value=5)])
    assert_close(y, x * {1: -1, 2: 2, 0: 0.5}[mode])


def test_branches_that_triton_decides_keep_their_constants(device):
    def application(x, y):
        value = x
        if value.dtype == ntl.float32:
            dtype = ntl.int32
            rounding: ntl.constexpr = "rtz"
        else:
            dtype = ntl.int64
            rounding: ntl.constexpr = "rtne"
        y = (value * 8).to(ntl.float16, fp_downcast_rounding=rounding).to(dtype)

    x, y = apply(application, device)
    assert_close(y, (x * 8).trunc())


@pytest.mark.parametrize("flag", [0, 1, 2])
def test_run_time_conditions_and_early_returns(device, flag):
    def application(x, y, flag):
        value = x
        y = 1
        if flag == 0:
            return
        value = value.to(ntl.float64)
        y = value if flag == 1 else -x.to(ntl.float64)

    x, y = apply(application, device, flag)
    assert_close(y, [1, x, -x][flag])


def test_builtins_operators_and_shadowing(device):
    def application(input, sorted):
        max = ntl.max(input)
        whole = (input * 100).to(ntl.int32)
        both = (input > 0 and input < 1) or input < -1
        bits = (~whole << 2 >> 1 ^ 5) & 255 | 256
        sorted = min(input, 0.5) + max + both + bits + (0 < input < 1) + abs(-input) + whole // 7

    x, y = apply(application, device)
    whole = (x.float() * 100).int()
    bits = (~whole << 2 >> 1 ^ 5) & 255 | 256
    inside = (x > 0) & (x < 1)
    expected = x.clamp(max=0.5) + x.max() + (inside | (x < -1)) + bits + inside + x.abs()
    assert_close(y, expected + whole.div(7, rounding_mode="trunc"))


def test_globals_closures_symbols_and_modules_resolve(device):
    closed = 0.25

    def application(x, y):
        constants = SCALE + closed + SHIFT + OFFSET + math.sqrt(math.pi)
        y = tl.abs(x.to(ninetoothed.float64)) + ninetoothed.language.floor(x) + constants

    x, y = apply(application, device, SHIFT=11)
    assert_close(y, x.abs() + x.floor() + 21.25 + math.sqrt(math.pi))


def test_closures_are_read_when_the_kernel_is_made(device):
    kernels = []
    for factor in (2, 3):

        def application(x, y):
            y = x * factor  # noqa: B023

        kernels.append(elementwise(application, 1, 1))
    x, y = random(4, device=device), poisoned(4, device=device)
    kernels[0](x, y)
    assert_close(y, x * 2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_powers_and_libdevice(device, dtype):
    def application(x, y):
        gelu = 0.5 * x * (1 + ntl.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
        size = ntl.abs(x) + 1
        y = gelu + size**1.5 + 2**x + libdevice.pow(size, 2) + libdevice.cosh(x) + ntl.exp(x)

    x, y = random(50, device=device, dtype=dtype), poisoned(50, device=device, dtype=torch.float64)
    elementwise(application, 1, 1)(x, y)
    x, size = x.double(), x.double().abs() + 1
    expected = torch.nn.functional.gelu(x, approximate="tanh") + size**1.5 + 2**x + size**2
    assert_close(y, expected + x.cosh() + x.exp(), 3e-3 if dtype == torch.float16 else 1e-7)


def test_compile_time_loops_and_comprehensions_unroll(device):
    def application(x, y):
        total = ntl.zeros([size * 1 for size in (*x.shape,)], ntl.float32)
        for position, weight in enumerate((2, 3, 5)):
            total += weight * x**position if position else weight
        lanes = x.shape[0]
        y = total + ntl.arange(0, lanes)

    x, y = apply(application, device)
    assert_close(y, 2 + 3 * x + 5 * x**2 + torch.arange(50, device=device))


def affine(value, scale=2, *, shift=0):
    result = value * scale
    return result + shift


def halves(value):
    return value / 2, value / 4


def clipped(value, limit):
    if limit < 0:
        return value * 0
    return ntl.minimum(value, limit)


def test_calls_are_expressions_with_keywords_and_defaults(device):
    thrice = functools.partial(affine, scale=3)

    def application(x, y, limit):
        result = affine(x) + 1
        result += ntl.abs(affine(affine(x, 5), shift=1, scale=-1)) + thrice(x)
        half, quarter = halves(x)
        y = result + half + quarter + clipped(x, limit) + clipped(x, -limit)

    x, y = apply(application, device, 0.5)
    assert_close(y, 2 * x + 1 + (1 - 5 * x).abs() + 3.75 * x + x.clamp(max=0.5))


def test_a_callee_stores_through_parameters_and_resolves_its_own_names(device):
    def application(x, y):
        helper_functions.scale_into(x, y)

    x, y = apply(application, device)
    assert_close(y, x * helper_functions.SCALE)


def test_a_callee_assigns_to_the_callers_variable(device):
    def application(x, y):
        accumulator = ntl.zeros(y.shape, dtype=ntl.int32)
        helper_functions.scale_into(x, accumulator)
        count = 0
        for _ in range(3):
            helper_functions.increment(count)
        y = accumulator + (count if count == 3 else -1)

    x, y = apply(application, device)
    assert_close(y, x * helper_functions.SCALE + 3)


def add_to(amount, total):
    total += amount


ADD_ONE = functools.partial(add_to, 1)
STEPS = {"add": add_to}


def test_a_loop_sees_what_an_indirect_call_assigns(device):
    def application(x, y):
        a, b, c, d = 0, 0, 0, 0
        helpers = helper_functions
        y = x
        for _ in range(3):
            y += (1 if a < 1 else 0) + (10 if b < 1 else 0)
            y += (100 if c < 1 else 0) + (1000 if d < 1 else 0)
            ADD_ONE(a)
            STEPS["add"](1, b)
            helpers.increment(c)
            add_to(*(), *(), 1, d)

    x, y = apply(application, device)
    assert_close(y, x + 1111)


def test_a_loop_over_a_tuple_takes_the_values_that_it_started_with(device):
    def application(x, y):
        first, second = x + 1, x + 2
        for value in first, second:
            second += value
        y = second

    x, y = apply(application, device)
    assert_close(y, 3 * x + 5)


def overwrite(target, value):
    target = value
    return -9


def test_a_parameter_is_read_before_a_later_operand_stores_to_it(device):
    def application(x, y):
        first = ntl.maximum(x, overwrite(x, 5))
        second, _ = x, overwrite(x, 7)
        y = first + second

    x, y = random(50, device=device), poisoned(50, device=device)
    expected = x + 5
    elementwise(application, 1, 1)(x, y)
    assert_close(y, expected)


def ramp(count, dtype):
    return ntl.arange(0, count).to(dtype)


def power_sum(value, degree):
    return 1 if degree == 0 else value**degree + power_sum(value, degree - 1)


def test_arguments_stay_compile_time_values(device):
    def application(x, y):
        value = x
        y = ramp(x.shape[0], x.dtype) + ramp(value.shape[0], value.dtype) + power_sum(x, 3)

    x, y = apply(application, device)
    assert_close(y, 2 * torch.arange(50, device=device) + 1 + x + x**2 + x**3)


@triton.jit
def jitted(value, factor: tl.constexpr = 2):
    value = value * factor
    return value + OFFSET


def larger(left, right):
    return max(left, right)


def test_triton_functions_are_called_by_value(device):
    def application(x, y):
        value = x
        y = jitted(value) + jitted(value, factor=4) + value + ntl.associative_scan(x, 0, larger)

    x, y = apply(application, device)
    assert_close(y, 7 * x + 14 + x.cummax(0).values)


class Namespace:
    @staticmethod
    def application(x, y):
        """A docstring,
that is not indented."""  # fmt: skip
        y = x + 1


def test_a_static_method_with_a_docstring(device):
    x, y = apply(Namespace.application, device)
    assert_close(y, x + 1)


def test_generated_names_never_meet_the_users(device):
    def application(tl, triton):
        lanes = size = program_id = address = range = 长度 = tl_value = tl
        triton = lanes + size + program_id + address + range + 长度 + tl_value

    x, y = random(50, device=device), poisoned(50, device=device)
    elementwise(application, 1, 1, kernel_name="size")(x, y)
    assert_close(y, x * 7)


def test_random_numbers_are_uniform(device):
    def application(y, seed):
        y = ntl.rand(seed, y.offsets())

    y = poisoned(20_000, device=device)
    elementwise(application, 1, 0, block=256)(y, 1234)
    assert 0 <= y.min() <= y.max() < 1
    assert_close(y.histc(10, 0, 1) / 2000, 1, 0.05)
