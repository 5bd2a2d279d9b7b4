"""Numbers keep their values, effects happen once and in order, and names are read at `make`."""

import types

import pytest
import torch
import triton

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor
from support.language import assert_close, elementwise, poisoned, random


def variable(x, c, y):
    tenth = 0.1
    y = x * tenth


def scalar(x, c, y):
    y = c


def chosen(x, c, y):
    y = x * (0.1 if c > 0 else 0.2) + ntl.where(x > 0, 0.0, 0.3)


def computed(x, c, y):
    total, count = 0.0, 3
    for _ in range(count):
        total += c / 3
    y = x * total * ntl.sqrt(c * 10) * (count / 3)


def compared(x, c, y):
    y = ntl.where(x * 0.1 == 0.1, ntl.maximum(x * 0, 0.1), 0)


@pytest.mark.parametrize("application", [variable, scalar, chosen, computed, compared])
def test_python_floats_lose_nothing_in_float64(device, application):
    x = torch.ones(5, dtype=torch.float64, device=device)
    y = poisoned(5, dtype=torch.float64, device=device)
    elementwise(application, 1, 0, 1)(x, 0.1, y)
    assert_close(y, torch.tensor(0.1, dtype=torch.float64), 1e-15)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_python_floats_do_not_widen_a_narrower_block(device, dtype):
    def application(x, c, y):
        tenth = 0.1
        y = (x * tenth).dtype.primitive_bitwidth * 100 + (x * c).dtype.primitive_bitwidth

    y = poisoned(5, dtype=dtype, device=device)
    elementwise(application, 1, 0, 1)(random(5, device=device, dtype=torch.float16), 0.1, y)
    assert_close(y, 3232)


def test_a_product_of_integer_variables_is_exact(device):
    def application(y):
        n = 100000
        y = n * n

    y = poisoned(3, dtype=torch.int64, device=device)
    elementwise(application, 1)(y)
    assert y.tolist() == [10**10] * 3


def test_positions_are_right_past_32_bits(device):
    def application(x, y):
        found, start = 0, 0
        for i in range(0, x.source.shape[0], 2**30):
            found = i
            start += 2**30
        y[0] = found
        y[1] = start

    kernel = ninetoothed.make(
        lambda x, y: (x[:1], y.tile((2,))), application, (Tensor(1), Tensor(1))
    )
    y = poisoned(2, dtype=torch.int64, device=device)
    for length, expected in (5, [0, 2**30]), (2**33 + 1, [2**33, 2**33 + 2**30]):
        kernel(torch.zeros(1, device=device).expand(length), y)
        assert y.tolist() == expected


def in_a_chain(x, y):
    pointer = x.source.data_ptr() + x.offsets()
    y = 0 <= pointer.atomic_add(1) < 5


def before_a_read(x, y):
    pointer = x.source.data_ptr() + x.offsets()
    y = pointer.atomic_add(1) + x


def after_a_read(x, y):
    pointer = x.source.data_ptr() + x.offsets()
    y = ntl.maximum(x, pointer.atomic_add(1) - 9) + x


@pytest.mark.parametrize(
    ("application", "expect"),
    [
        (in_a_chain, lambda x: x < 5),
        (before_a_read, lambda x: 2 * x + 1),
        (after_a_read, lambda x: 2 * x + 1),
    ],
)
def test_an_atomic_runs_once_and_in_order(device, application, expect):
    x = random(4096, device=device, dtype=torch.int32) % 10
    old, y = x.clone(), poisoned(4096, device=device, dtype=torch.int32)
    elementwise(application, 1, 1, block=1024)(x, y)
    assert torch.equal(x, old + 1)
    assert torch.equal(y, expect(old).int())


def test_only_the_array_that_a_pointer_leads_to_is_written():
    def application(x, y):
        target = y.source.data_ptr()
        for _ in range(2):
            target += 1
        ntl.store(target, ntl.load(x.source.data_ptr()))

    x, y = random(3).numpy(), torch.zeros(3)
    x.flags.writeable = False
    elementwise(application, 1, 1)(x, y)
    assert y.tolist() == [0, 0, x[0]]


def test_a_helper_changes_its_callers_variable_for_the_whole_expression(device):
    def doubled(value):
        value = value * 2
        return 1

    def application(x, y):
        value = x
        y = value * 10 + doubled(value)

    x, y = random(5, device=device), poisoned(5, device=device)
    elementwise(application, 1, 1)(x, y)
    assert_close(y, 20 * x + 1)


def test_everything_is_read_when_the_kernel_is_made(device):
    kernels, table, settings = [], {"shifts": [0]}, types.SimpleNamespace()

    def shifted(value, options):
        return value * factor + table["shifts"][0] + options.shift

    def application(x, y):
        y = shifted(x, settings)

    for factor in 2, 3, 4:
        table["shifts"][0], settings.shift = 10 * factor, 100 * factor
        kernels.append(elementwise(application, 1, 1))
    x, y = random(5, device=device), poisoned(5, device=device)
    for kernel, expected in zip(kernels, (2, 3, 4), strict=True):
        kernel(x, y)
        assert_close(y, (x + 110) * expected)


@pytest.mark.parametrize(
    "shapes",
    [((16, 32), (32, 16)), ((4, 8), (8, 2)), ((4, 8), (8,)), ((8,), (8, 4)), ((2, 4, 8), (8, 2))],
)
def test_the_matrix_operator(device, shapes):
    def application(a, b, y):
        y = a @ b

    a, b = (random(*shape, device=device) for shape in shapes)
    expected = a.double() @ b.double()
    y = poisoned(*expected.shape, device=device)
    tensors = [Tensor(tuple(each.shape)) for each in (a, b, y)]
    ninetoothed.make(lambda *x: [each.tile(each.shape) for each in x], application, tensors)(
        a, b, y
    )
    assert_close(y, expected)


def test_ellipses_and_shapes(device):
    def application(x, y):
        value = x
        y = value[..., None] * x[None, ...] + (x.source.shape == y.source.shape[:1])

    kernel = ninetoothed.make(
        lambda x, y: (x.tile((4,)), y.tile((4, 4))), application, (Tensor(1), Tensor(2))
    )
    x = random(4, device=device)
    for rows in 4, 3:
        y = poisoned(rows, 4, device=device)
        kernel(x, y)
        assert_close(y, x.outer(x)[:rows] + (rows == 4))


def test_functions_outside_the_table_work():
    def pairs(a, b, c, d):
        return a + c, ntl.maximum(b, d)

    def application(x, y):
        halves = ntl.make_tensor_descriptor(x.source.data_ptr(), (64,), (1,), (32,))
        total = ntl.zeros(halves.block_shape, halves.dtype)
        for start in range(0, halves.shape[0], 32):
            total += halves.load((start,))
        whole, largest = ntl.reduce((total, total), 0, pairs)
        y = whole + largest + ntl.standard.sum(ntl.full((4,), 1, ntl.core.get_int_dtype(8, True)))

    x, y = random(64), poisoned(64)
    elementwise(application, 1, 1)(x, y)
    assert_close(y, x.sum() + x.view(2, 32).sum(0).max() + 4)


@pytest.mark.skipif(not triton.__version__.startswith("3.6."), reason="Triton has removed them")
def test_block_pointers(device):
    def application(x, y):
        block = ntl.make_block_ptr(x.source.data_ptr(), (64,), (1,), (0,), (32,), (0,))
        total = ntl.zeros((32,), ntl.float32)
        for _ in range(2):
            total += ntl.load(block).to(block.dtype.element_ty)
            block = block.advance((32,))
        y = ntl.sum(total)

    x, y = random(64, device=device), poisoned(64, device=device)
    elementwise(application, 1, 1)(x, y)
    assert_close(y, x.sum())


def sign_cleared(x, y):
    sign = 0x80000000
    y = (x.to(ntl.uint32, bitcast=True) & ~sign).to(ntl.float32, bitcast=True)


def sign_flipped(x, y):
    one = 1
    y = (x.to(ntl.int32, bitcast=True) ^ (one << 31)).to(ntl.float32, bitcast=True)


def counted_with_a_known_answer(x, y):
    keeps_all = True
    y = ntl.sum(x > 0 or keeps_all)


def turns_between_bytes(x, y):
    zero, count = x[0].to(ntl.int8) * 0, 0
    for _ in range(zero - 100, zero + 100, zero + 1):
        count += 1
    y = count


def lists_in_a_list(x, y):
    y = x
    rows = [[y], [y]]
    rows[1].append(x)
    y = 0
    y = rows[0][0]


def lists_from_operators(x, y):
    totals = ([x] * 2 + [x])[1:]
    totals[0] *= 3
    y = sum(totals)


def with_tritons_types(x, y):
    value, turns = x, 0
    while ntl.condition(turns < 2, disable_licm=True):
        turns += 1
    pair = ntl.tuple([value, turns])
    y = pair[0] + pair[1].to(value.type) + value.type.shape[0]


def plus(a, b):
    return (a + b,)


def with_a_tuple_of_one(x, y):
    y = ntl.associative_scan((x,), 0, plus)[0]


def with_a_format(x, y):
    y = int(f"{5:b}")


def widest_so_far(x, y):
    """Whether `maximum` widens these depends on Triton's release."""
    largest = ntl.maximum(x.to(ntl.bfloat16), 0.5)
    for _ in range(2):
        largest = ntl.maximum(largest, -x.to(ntl.bfloat16))
    y = largest


@pytest.mark.parametrize(
    ("application", "expect"),
    [
        (sign_cleared, torch.abs),
        (sign_flipped, torch.neg),
        (counted_with_a_known_answer, len),
        (turns_between_bytes, lambda x: 200),
        (lists_in_a_list, lambda x: x),
        (lists_from_operators, lambda x: 4 * x),
        (with_tritons_types, lambda x: x + 66),
        (with_a_tuple_of_one, lambda x: x.cumsum(0)),
        (with_a_format, lambda x: 101),
        (widest_so_far, lambda x: x.bfloat16().abs().clamp(min=0.5)),
    ],
)
def test_less_common_forms(device, application, expect):
    x, y = random(64, device=device), poisoned(64, device=device)
    elementwise(application, 1, 1)(x, y)
    assert_close(y, expect(x))


def test_added_lanes_have_offsets_past_the_end(device):
    def application(x, y):
        y = ntl.sum(x.offsets(0) < x.source.shape[0])

    y = poisoned(7, device=device)
    elementwise(application, 1, 1, block=3)(random(7, device=device), y)
    assert y.tolist() == [3, 3, 3, 3, 3, 3, 1]


def test_a_loop_over_parameters_sees_stores_as_numpy_does(device):
    def application(x, y):
        y = x
        for term, weight in zip((y, y), (1, 10), strict=True):
            y += term * weight

    x, y = random(50, device=device), poisoned(50, device=device)
    elementwise(application, 1, 1)(x, y)
    expected = x.cpu().numpy().copy()
    for term, weight in zip((expected, expected), (1, 10), strict=True):
        expected += term * weight
    assert_close(y, torch.from_numpy(expected))
