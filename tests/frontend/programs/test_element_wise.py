import functools
import math

import pytest
import torch
import torch.nn.functional as functional
import triton.language as tl

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor
from ninetoothed.language import libdevice
from support.language import assert_close, poisoned, random
from support.programs import made
from support.programs.arrangements import element_wise


def premake(application, *ranks):
    # Libraries put all manner of things in `dtype`, which only matters ahead of time.
    return element_wise, application, tuple(Tensor(rank, dtype=256) for rank in ranks)


def relu(input, output):
    output = max(0.0, input)


def gelu(input, output):
    output = input * 0.5 * (1 + ntl.erf(input / ntl.sqrt(2.0)))


def tanh_gelu(input, output):
    x = input
    output = 0.5 * x * (1 + ntl.tanh(ntl.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def silu(input, output):
    output = input / (1 + ntl.exp(-ntl.cast(input, ntl.float32)))


def rounded(input, output):
    output = libdevice.nearbyint(ntl.cast(input, ntl.float32) * 4).to(tl.int32)


def is_special(input, output):
    infinite = (input == float("+inf")) or (input == float("-inf"))
    output = infinite or input != input


def sign_bit(input, output):
    if input.dtype is ntl.float16:
        bits = ntl.cast(input, ntl.uint16, bitcast=True) >> 15
    elif input.dtype is ntl.float32:
        bits = ntl.cast(input, ntl.uint32, bitcast=True) >> 31
    else:
        bits = ntl.cast(input, ntl.uint64, bitcast=True) >> 63
    output = bits & 1


@pytest.mark.parametrize(
    ("application", "reference"),
    [
        (relu, torch.relu),
        (gelu, functional.gelu),
        (tanh_gelu, functools.partial(functional.gelu, approximate="tanh")),
        (silu, functional.silu),
        (rounded, lambda x: (x * 4).round()),
        (sign_bit, torch.signbit),
    ],
)
def test_activations(device, application, reference):
    input = random(3, 5, 7, device=device, dtype=torch.float16)
    output = poisoned(3, 5, 7, device=device, dtype=torch.float16)
    made(premake, application, 3, 3)(input, output)
    assert_close(output, reference(input.double()), 4e-3)


def test_special_values(device):
    input = torch.tensor([0, math.inf, -1, -math.inf, math.nan, 1e38], device=device)
    output = input.isfinite()
    made(premake, is_special, 1, 1)(input, output)
    assert torch.equal(output, ~input.isfinite())


def power(input, exponent, output):
    output = libdevice.pow(input, exponent)


@pytest.mark.parametrize("exponent", [3, 0.5, "block"])
def test_power(device, exponent):
    input, output = random(50, device=device).abs(), poisoned(50, device=device)
    rank = int(exponent == "block")
    exponent = random(50, device=device) if rank else exponent
    made(premake, power, 1, rank, 1)(input, exponent, output)
    assert_close(output, input.double() ** exponent)


def divide(input, other, mode, output):
    if mode == 0:
        output = input / other
    elif mode == 1:
        output = ntl.cast(input / other, ntl.int64)
    else:
        output = ntl.floor(input / other)


@pytest.mark.parametrize(("mode", "name"), [(1, "trunc"), (2, "floor")])
def test_division_with_a_rounding_mode(device, mode, name):
    input = random(60, device=device, dtype=torch.int32) - 50
    other = random(60, device=device, dtype=torch.int32) % 7 + 2
    output = poisoned(60, device=device, dtype=torch.int64)
    tensors = Tensor(1), Tensor(1, other=1), Tensor(0, constexpr=True), Tensor(1)
    ninetoothed.make(element_wise, divide, tensors)(input, other + 0.5, mode, output)
    assert_close(output, torch.div(input, other + 0.5, rounding_mode=name), 0)


def invert(input, output):
    output = ~input


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8])
def test_bitwise_not(device, dtype):
    input = random(4, 21, device=device, dtype=dtype)
    output = input.clone()
    made(premake, invert, 2, 2)(input, output)
    assert torch.equal(output, ~input)


def dropout(input, p, seed, output):
    output = ntl.where(ntl.rand(seed, input.offsets()) > p, input / (1 - p), 0)


def test_dropout(device):
    input = random(100, 200, device=device).abs() + 1
    outputs = [poisoned(100, 200, device=device) for _ in range(3)]
    for seed, output in zip((7, 7, 2**31 - 1), outputs, strict=True):
        made(premake, dropout, 2, 0, 0, 2)(input, 0.3, seed, output)
        kept = output != 0
        assert_close(output, input / 0.7 * kept)
        assert abs(kept.double().mean() - 0.7) < 0.02
    assert torch.equal(outputs[0], outputs[1])
    # Independent choices differ in a share of 2 * 0.3 * 0.7 of the places.
    assert abs((outputs[0] != outputs[2]).double().mean() - 0.42) < 0.02


def copy(input, output):
    output = input


def test_rotation_by_slices_that_are_among_the_tensors(device):
    def arrangement(input, output, slices, order):
        return element_wise(input[slices].permute(order), output)

    tensors = Tensor(3), Tensor(3), (..., slice(None, None, -1)), [0, 2, 1]
    input, output = random(2, 5, 9, device=device), poisoned(2, 9, 5, device=device)
    ninetoothed.make(arrangement, copy, tensors)(input, output)
    assert torch.equal(output, torch.rot90(input, 1, (1, 2)))


def test_diagonal_as_a_dilated_tile(device):
    def arrangement(matrix, output):
        step = ninetoothed.Symbol("step", constexpr=True)
        return matrix.tile((16,), strides=(16 * step,), dilation=(step,)), output.tile((16,))

    matrix, output = random(21, 21, device=device), poisoned(21, device=device)
    ninetoothed.make(arrangement, copy, (Tensor(1), Tensor(1)))(matrix.flatten(), output, step=22)
    assert torch.equal(output, matrix.diagonal())


def test_one_element_for_each_program(device):
    def application(input, output):
        output = input * 2 + ntl.program_id(0)

    input, output = random(3, 4, device=device), poisoned(3, 4, device=device)
    ninetoothed.make(lambda *x: [t.flatten() for t in x], application, map(Tensor, (2, 2)))(
        input, output
    )
    assert_close(output, input * 2 + torch.arange(12, device=device).view(3, 4))
