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
    y = 10**x + 0.5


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


@pytest.mark.parametrize(
    ("application", "dtype", "values", "expected"),
    [
        (square, torch.int32, [4097, 10001], [4097**2, 10001**2]),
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


@pytest.mark.parametrize(
    "application", [tuple_in_a_loop, tuple_from_a_helper, named_step, item_after_its_loop]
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


def one_row(x, i, y):
    y = x[i[0], :, None]


@pytest.mark.parametrize(
    ("application", "expect"),
    [
        (rows, lambda x, i: x[i]),
        (columns, lambda x, i: x[:, i]),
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


def new_axis(x, i, y):
    y = x.source[0, i, None]


@pytest.mark.parametrize(
    ("application", "message"),
    [(bare_rows, "same axis"), (bare_columns, "same axis"), (new_axis, "cannot follow a block")],
)
def test_indices_that_would_not_mean_what_they_do_in_numpy(application, message):
    with pytest.raises(ValueError, match=message):
        on_whole_blocks(application, random(4, 4), torch.tensor([2, 0, 3, 1]), poisoned(4, 4))


def reshape(x, y):
    y = ntl.reshape(x, y.shape)


@pytest.mark.parametrize(
    ("before", "after"), [((12,), (3, 4)), ((3,), (3, 1)), ((2, 3), (2, 1, 3)), ((4, 4), (2, 8))]
)
def test_a_reshape_whose_padding_lines_up(device, before, after):
    x = random(*before, device=device)
    assert torch.equal(on_whole_blocks(reshape, x, poisoned(*after, device=device)), x.view(after))


@pytest.mark.parametrize(("before", "after"), [((12,), (4, 3)), ((2, 3), (6,)), ((4, 3), (12,))])
def test_a_reshape_that_would_move_padding_is_refused(before, after):
    with pytest.raises(ValueError, match="mix padding with elements"):
        on_whole_blocks(reshape, random(*before), poisoned(*after))
