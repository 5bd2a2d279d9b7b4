"""Reductions over any dimensions, whose results go back to every element."""

import functools
import math

import pytest
import torch
import torch.nn.functional as functional

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor
from support.language import assert_close, poisoned, random
from support.programs import made
from support.programs.arrangements import reduction


def exp_in(x, dtype):
    wide = dtype if dtype != ntl.float16 else ntl.float32
    return ntl.cast(ntl.exp(ntl.cast(x, wide)), dtype)


def softmax(input, output):
    dtype = output.dtype.dtype
    largest = ntl.cast(float("-inf"), dtype)
    total = ntl.cast(0, dtype)

    for i in range(input.shape[0]):
        block = ntl.cast(input[i], dtype)
        new_largest = ntl.cast(ntl.maximum(largest, ntl.max(block)), dtype)
        correction = exp_in(largest - new_largest, dtype)
        terms = exp_in(block - new_largest, dtype)
        total = total * correction + ntl.sum(terms)
        largest = new_largest

    for i in range(input.shape[0]):
        numerator = exp_in(input[i] - largest, dtype)
        output[i] = numerator / total


def softmax_premake(ndim, dim, dtype):
    options = {"constexpr": True}
    tensors = (
        Tensor(ndim, dtype=dtype, other=float("-inf"), shape_options=options),
        Tensor(ndim, dtype=dtype),
    )
    return functools.partial(reduction, dim=dim), softmax, tensors


@pytest.mark.parametrize(
    ("shape", "dim", "dtype", "tolerance"),
    [
        ((77,), 0, torch.float32, 1e-6),
        ((3, 50, 4), 1, torch.float32, 1e-6),
        ((2, 3, 2, 41), -1, torch.float16, 2e-3),
    ],
)
def test_softmax(device, shape, dim, dtype, tolerance):
    input = random(*shape, device=device, dtype=dtype)
    output = poisoned(*shape, device=device, dtype=dtype)
    made(softmax_premake, len(shape), dim, dtype)(input, output)
    assert_close(output, torch.softmax(input.double(), dim), tolerance)


def test_softmax_of_a_row_as_one_block(device):
    width = Symbol("BLOCK_SIZE", constexpr=True)

    @ninetoothed.jit
    def kernel(
        row: Tensor(2, other=float("-inf")).tile((1, width)), output: Tensor(2).tile((1, width))
    ):
        numerator = ntl.exp(row - ntl.max(row))
        output = numerator / ntl.sum(numerator)

    input, output = random(9, 781, device=device), poisoned(9, 781, device=device)
    kernel(input, output, BLOCK_SIZE=input.shape[-1])
    assert_close(output, torch.softmax(input.double(), -1), 1e-6)


def layer_norm(input, weight, bias, eps, output, count):
    totals = ntl.zeros(input.dtype.shape, dtype=ntl.float32)
    for i in range(input.shape[0]):
        totals += ntl.cast(input[i], ntl.float32)
    mean = ntl.sum(totals, 0) / count

    squares = ntl.zeros(input.dtype.shape, dtype=ntl.float32)
    for i in range(input.shape[0]):
        deviation = ntl.cast(input[i], ntl.float32) - mean
        deviation = ntl.where(input[i].offsets(-1) < input.source.shape[-1], deviation, 0)
        squares += deviation * deviation
    spread = ntl.sqrt(ntl.sum(squares, 0) / count + eps)

    for i in range(input.shape[0]):
        output[i] = (ntl.cast(input[i], ntl.float32) - mean) / spread * weight[i] + bias[i]


def layer_norm_premake(ndim, normalized_shape):
    """The dimensions are merged last one first, so that padding lanes overflow in that one."""
    dims = tuple(-1 - position for position in range(len(normalized_shape)))
    tensors = (
        Tensor(ndim, other=0),
        Tensor(ndim),
        Tensor(ndim),
        Tensor(0, dtype=ninetoothed.float64),
        Tensor(ndim),
        Tensor(0, dtype=ninetoothed.int64, constexpr=True, value=math.prod(normalized_shape)),
    )
    return functools.partial(reduction, dim=dims), layer_norm, tensors


@pytest.mark.parametrize(("shape", "count"), [((5, 70), 1), ((2, 3, 5, 7), 2), ((6, 9), 2)])
def test_layer_norm(device, shape, count):
    part = shape[-count:]
    input, output = random(*shape, device=device) + 3, poisoned(*shape, device=device)
    weight, bias = random(*part, device=device), random(*part, device=device)
    kernel = made(layer_norm_premake, len(shape), part)
    kernel(input, weight.expand(shape), bias.expand(shape), 1e-5, output, math.prod(part))
    assert_close(output, functional.layer_norm(input, part, weight, bias), 1e-4)


def rms_norm(input, weight, eps, output, count):
    squares = ntl.zeros(input.dtype.shape, dtype=ntl.float32)
    for i in range(input.shape[0]):
        block = ntl.cast(input[i], ntl.float32)
        squares += block * block
    rms = ntl.sqrt(ntl.sum(squares) / count + eps)
    for i in range(input.shape[0]):
        output[i] = input[i] / rms * weight[i]


def test_rms_norm(device):
    arrangement = functools.partial(reduction, dim=(-1,), block_size=24)
    kernel = ninetoothed.make(arrangement, rms_norm, map(Tensor, (3, 3, 0, 3, 0)))
    input = random(2, 3, 100, device=device, dtype=torch.bfloat16)
    weight = random(100, device=device, dtype=torch.bfloat16)
    output = poisoned(2, 3, 100, device=device, dtype=torch.bfloat16)
    kernel(input, weight.expand_as(input), 1e-6, output, 100)
    assert_close(output, functional.rms_norm(input.double(), (100,), weight.double(), 1e-6), 2e-2)
