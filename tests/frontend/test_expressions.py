"""Expressions and loops keep Python's meaning, where Triton's own would differ."""

import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor
from support.language import assert_close, elementwise, poisoned, random

ENABLED = True
VARIANT = 2


def on_elements(application, x, dtype=None):
    y = poisoned(*x.shape, device=x.device, dtype=dtype or x.dtype)
    elementwise(application, 1, 1)(x, y)
    return y


def on_whole_blocks(application, *arrays):
    tensors = [Tensor(tuple(x.shape)) for x in arrays]
    ninetoothed.make(lambda *x: [each.tile(each.shape) for each in x], application, tensors)(
        *arrays
    )
    return arrays[-1]


def square(x, y):
    count = 2
    y = x**count


def power_of_ten(x, y):
    y = 10**x


def inverse_power(x, y):
    y = 8 * 2 ** (-x)


def as_integer(x, y):
    y = int(x) + 1


def as_float(x, y):
    y = float(x) + 1


def negation(x, y):
    y = not x


def with_a_flag(x, y):
    y = x and ENABLED


def with_a_variant(x, y):
    y = ntl.where(x > 1 or VARIANT, x, 0)


def with_a_size(x, y):
    value = x
    y = value * (value.shape[0] or 1) + (value.shape[0] and 3)


def with_variables(x, y):
    nothing, two = 0, 2
    y = x * (nothing or 3) + (two and 5) + (10**two).to(ntl.int32)


def missing_if_integer(x, y):
    value, bias = x, 1
    if value.dtype.is_int():
        bias = None
    y = 1 if not bias else 2


def total_of_floats(x, y):
    total = 0.0
    for i in range(2):
        total += float(x[i])
    y = total


@pytest.mark.parametrize(
    ("application", "dtype", "values", "expected"),
    [
        (square, torch.int32, [4097, 10001], [4097**2, 10001**2]),
        (square, torch.float16, [256, 512], [256**2, 512**2]),
        (with_variables, torch.int32, [1, 2], [108, 111]),
        (missing_if_integer, torch.int32, [7], [1]),
        (total_of_floats, torch.int64, [3, 4], [7, 7]),
        (power_of_ten, torch.int32, [0, 2, 5, 7], [1, 100, 10**5, 10**7]),
        (inverse_power, torch.int32, [0, 1, 3], [8, 4, 1]),
        (power_of_ten, torch.int64, [11, 13], [10**11, 10**13]),
        (as_integer, torch.int64, [2**40, -5], [2**40 + 1, -4]),
        (as_integer, torch.float64, [2.0**40 + 0.5, -1.5], [2**40 + 1, 0]),
        (as_integer, torch.float32, [2.5, -2.5], [3, -1]),
        (as_float, torch.float64, [2.0**40], [2**40 + 1]),
        (negation, torch.int32, [0, 2], [1, 0]),
        (negation, torch.float32, [-0.0, 0.5], [1, 0]),
        (negation, torch.bool, [False, True], [1, 0]),
        (with_a_flag, torch.int32, [0, 1, 2], [0, 1, 1]),
        (with_a_variant, torch.int32, [1, 2], [1, 2]),
        (with_a_size, torch.int32, [1, 2], [67, 131]),
    ],
)
def test_exact_values(device, application, dtype, values, expected):
    x = torch.tensor(values, dtype=dtype, device=device)
    assert on_elements(application, x, torch.int64).tolist() == expected


def reset(weights):
    weights = (5.0, 5.0)


def tuple_in_a_loop(x, y):
    weights = (1.0, 0.0)
    for _ in range(2):
        y = x * weights[0]
        weights = (5.0, 5.0)


def tuple_from_a_helper(x, y):
    weights, turn = (1.0, 0.0), 0
    while turn < 2:
        y = x * weights[0]
        reset(weights)
        turn += 1


def named_step(x, y):
    for i in ntl.range(63, -1, step=-1):
        y[i] = 5 * x[i]


def item_after_its_loop(x, y):
    first, second = x, 5 * x
    for item in (first, second):
        y = item
    second += 100
    y = item


def step_in_a_variable(x, y):
    step = 1
    for i in range(63, -1, -step):
        y[i] = 5 * x[i]


def scale(source, destination):
    destination = 5 * source


def parameters_as_items(x, y):
    for source, destination in ((x, y),):
        scale(source, destination)


def constants_as_items(x, y):
    value = x
    total = ntl.zeros_like(value)
    for i in ntl.static_range(value.shape[0] // 32):
        for k in (i, i + 1):
            total += k * value
    y = total + value


@pytest.mark.parametrize(
    "application",
    [
        tuple_in_a_loop,
        tuple_from_a_helper,
        named_step,
        item_after_its_loop,
        step_in_a_variable,
        parameters_as_items,
        constants_as_items,
    ],
)
def test_loops(device, application):
    x = random(50, device=device)
    assert_close(on_elements(application, x), 5 * x)


def test_the_items_of_a_tuple_are_evaluated_where_they_stand(device):
    def application(x, y):
        address = y.source.data_ptr()
        [ntl.atomic_add(address + k, x[k]) for k in range(2)]
        ntl.debug_barrier()
        for value in (ntl.load(address), ntl.load(address + 1)):
            ntl.debug_barrier()
            ntl.store(address + 1, value + 10)

    x, y = random(2, device=device), torch.zeros(2, device=device)
    assert_close(on_whole_blocks(application, x, y), x + x.new_tensor([0, 10]))


def rows(x, i, y):
    y = x[i[:, None], :]


def columns(x, i, y):
    y = x[ntl.arange(0, 4)[:, None], i[None, :]]


def mean_of(value):
    return ntl.sum(value, 0) * 2 / (value.shape[0] + len(value))


def mean_of_two_rows(x, i, y):
    y = mean_of(x[i[ntl.arange(0, 2)][:, None], :])


def along_columns(x, i, y):
    y = x[(i[:, None] + i[None, :]) % 4, :]


def one_row(x, i, y):
    y = x[i[0], :, None]


@pytest.mark.parametrize(
    ("application", "expect"),
    [
        (rows, lambda x, i: x[i]),
        (columns, lambda x, i: x[:, i]),
        (mean_of_two_rows, lambda x, i: x[i[:2]].mean(0)),
        (along_columns, lambda x, i: x.gather(0, (i[:, None] + i) % 4)),
        (one_row, lambda x, i: x[i[0], :, None]),
    ],
)
def test_gathers_from_a_matrix(device, application, expect):
    x, i = random(4, 4, device=device), torch.tensor([2, 0, 3, 1], device=device)
    assert_close(on_whole_blocks(application, x, i, poisoned(4, 4, device=device)), expect(x, i))


def bare_rows(x, i, y):
    y = x[i]


def bare_columns(x, i, y):
    y[:, i] = x


def subscripted_again(x, i, y):
    y = x[i[:, None], :][1]


def new_axis(x, i, y):
    y = x.source[0, i, None]


@pytest.mark.parametrize(
    ("application", "message"),
    [
        (bare_rows, "same axis"),
        (bare_columns, "same axis"),
        (new_axis, "cannot follow a block"),
        (subscripted_again, "all indices at once"),
    ],
)
def test_indices_that_would_not_mean_what_they_do_in_numpy(application, message):
    with pytest.raises(ValueError, match=message):
        on_whole_blocks(application, random(4, 4), torch.tensor([2, 0, 3, 1]), poisoned(4, 4))


def reshape(x, y):
    y = ntl.reshape(x, y.shape)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((12,), (3, 4)),
        ((3, 4), (12,)),
        ((2, 6), (2, 3, 2)),
        ((1, 3, 1), (3,)),
        ((3,), (3, 1)),
        ((2, 3), (2, 1, 3)),
        ((4, 4), (2, 8)),
    ],
)
def test_a_reshape_whose_padding_lines_up(device, before, after):
    x = random(*before, device=device)
    assert torch.equal(on_whole_blocks(reshape, x, poisoned(*after, device=device)), x.view(after))


def reshape_a_value(x, y):
    y = ntl.reshape(x + 1, y.shape)


def test_a_vector_that_was_computed_is_cut_into_rows(device):
    x, y = random(12, device=device), poisoned(3, 4, device=device)
    assert torch.equal(on_whole_blocks(reshape_a_value, x, y), x.view(3, 4) + 1)


@pytest.mark.parametrize("application", [reshape, reshape_a_value])
@pytest.mark.parametrize(
    ("before", "after"),
    [((12,), (4, 3)), ((2, 3), (6,)), ((4, 3), (12,)), ((4, 3), (3, 4)), ((6, 4), (2, 3, 4))],
)
def test_a_reshape_that_would_move_padding_is_refused(application, before, after):
    with pytest.raises(ValueError, match="mix padding with elements"):
        on_whole_blocks(application, random(*before), poisoned(*after))


def test_a_dtype_is_found_among_names(device):
    def application(x, y, mode):
        y = x * (2 if mode in ("fp16", "bf16") else 3)

    x, y = random(50, device=device), poisoned(50, device=device)
    elementwise(application, 1, 1, Tensor(0, constexpr=True))(x, y, "fp16")
    assert_close(y, 2 * x)
