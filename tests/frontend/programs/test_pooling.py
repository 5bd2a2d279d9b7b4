import functools

import pytest
import torch.nn.functional as functional

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor
from support.language import assert_close, poisoned, random
from support.programs import made
from support.programs.arrangements import pooling, window_keywords


def largest(input, output):
    output = ntl.max(input, axis=-1)


def average(input, output):
    output = ntl.sum(input, axis=-1) / input.shape[-1]


def premake(application, other=None, ceil_mode=False, block_size=32):
    arrangement = functools.partial(pooling, ceil_mode=ceil_mode, block_size=block_size)
    return arrangement, application, (Tensor(4, other=other), Tensor(4))


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_max_pooling(device, ceil_mode):
    window = {"stride": (2, 3), "padding": (1, 0), "dilation": (1, 2)}
    input = random(2, 3, 12, 14, device=device) - 5
    expected = functional.max_pool2d(input, (3, 2), ceil_mode=ceil_mode, **window)
    output = poisoned(*expected.shape, device=device)
    kernel = made(premake, largest, float("-inf"), ceil_mode)
    kernel(input, output, **window_keywords(kernel=(3, 2), **window))
    assert_close(output, expected, 0)


def test_average_pooling_divides_by_the_unrounded_window(device):
    window = {"stride": (2, 1), "padding": (1, 1)}
    input = random(2, 3, 10, 9, device=device)
    expected = functional.avg_pool2d(input, (3, 3), **window)
    output = poisoned(*expected.shape, device=device)
    kernel = made(premake, average, block_size=128)
    kernel(input, output, **window_keywords(kernel=(3, 3), dilation=(1, 1), **window))
    assert_close(output, expected)


def test_pooling_with_a_tuned_block_beside_a_constexpr_window(device):
    def arrangement(input, output):
        height, width = (Symbol(name, constexpr=True, upper_bound=16) for name in ("R", "S"))
        rows = Symbol("ROWS", meta=True, upper_bound=64)
        input = input.tile((1, 1, height, width), floor_mode=True).ravel()
        input = input.flatten(end_dim=4).flatten(start_dim=1).tile((rows, -1))
        output = output.flatten().tile((rows,))
        return input, output

    input = random(2, 3, 10, 17, device=device)
    expected = functional.max_pool2d(input, (3, 5))
    output = poisoned(*expected.shape, device=device)
    tensors = Tensor(4, other=float("-inf")), Tensor(4)
    ninetoothed.make(arrangement, largest, tensors)(input, output, R=3, S=5)
    assert_close(output, expected, 0)
