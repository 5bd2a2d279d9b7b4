"""Matrix products, and the kernels that are built on them."""

import copy

import pytest
import torch
import torch.nn.functional as functional

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor
from support.language import assert_close, poisoned, random
from support.programs import made, matmul
from support.programs.arrangements import window_keywords, window_symbols
from support.programs.matmul import Precision


@pytest.mark.parametrize(
    ("dtype", "precision", "tolerance"),
    [(torch.float32, Precision.IEEE, 1e-4), (torch.float16, Precision.TF32, 2e-2)],
)
def test_matmul(device, dtype, precision, tolerance):
    a = random(45, 70, device=device, dtype=dtype)
    b = random(33, 70, device=device, dtype=dtype).T
    c = poisoned(45, 33, device=device, dtype=dtype)
    made(matmul.premake, dtype)(a, b, c, precision)
    assert_close(c, a.double() @ b.double(), tolerance)


def test_matmul_of_float8_by_annotations(device):
    size = Symbol("SIZE", meta=True, lower_bound=32, upper_bound=32)
    c_tiles = Tensor(2).tile((size, size))
    a_tiles = Tensor(2).tile((size, size)).tile((1, -1)).expand((-1, c_tiles.shape[1]))
    a_tiles.dtype = a_tiles.dtype.squeeze(0)
    b_tiles = Tensor(2).tile((size, size)).tile((-1, 1)).expand((c_tiles.shape[0], -1))
    b_tiles.dtype = b_tiles.dtype.squeeze(1)

    @ninetoothed.jit
    def kernel(a: a_tiles, b: b_tiles, c: c_tiles):
        accumulator = ntl.zeros(c.shape, dtype=ntl.float32)
        for k in range(a.shape[0]):
            accumulator += ntl.dot(a[k], b[k])
        c = accumulator.to(ntl.float16)

    a, b = (random(64, 64, device=device).to(torch.float8_e5m2) for _ in "ab")
    c = poisoned(64, 64, device=device, dtype=torch.float16)
    kernel(a, b.T, c)
    assert_close(c, a.double() @ b.double().T, 0.125)


def addmm_arrangement(input, mat1, mat2, beta, alpha, output, precision):
    _, _, input, _ = matmul.arrangement(mat1, mat2, input, precision)
    mat1, mat2, output, precision = matmul.arrangement(mat1, mat2, output, precision)
    return input, mat1, mat2, beta, alpha, output, precision


def addmm_application(input, mat1, mat2, beta, alpha, output, precision):
    product = ntl.zeros(output.shape, dtype=ntl.float32)
    matmul.application(mat1, mat2, product, precision)
    output = beta * input + alpha * product


def addmm_premake():
    tensors = (*map(Tensor, (2, 2, 2, 0, 0, 2)), matmul.precision_tensor())
    return addmm_arrangement, addmm_application, tensors


def test_addmm(device):
    bias = random(37, device=device).expand(50, 37)
    a, b = random(50, 41, device=device), random(41, 37, device=device)
    output = poisoned(50, 37, device=device)
    made(addmm_premake)(bias, a, b, 0.5, -1.25, output, Precision.IEEE)
    assert_close(
        output, torch.addmm(bias.double(), a.double(), b.double(), beta=0.5, alpha=-1.25), 1e-4
    )


def bmm_arrangement(input, other, output, precision):
    output = output.tile((1, matmul.ROWS, matmul.COLUMNS))
    output.dtype = output.dtype.squeeze(0)

    input = input.tile((1, matmul.ROWS, matmul.DEPTH)).tile((1, 1, -1))
    input = input.expand((-1, -1, output.shape[-1]))
    input.dtype = input.dtype.squeeze((0, 1))
    input.dtype.dtype = input.dtype.dtype.squeeze(0)

    other = other.tile((1, matmul.DEPTH, matmul.COLUMNS)).tile((1, -1, 1))
    other = other.expand((-1, output.shape[-2], -1))
    other.dtype = other.dtype.squeeze((0, 2))
    other.dtype.dtype = other.dtype.dtype.squeeze(0)

    return input, other, output, precision


def bmm_premake():
    tensors = Tensor(3), Tensor(3), Tensor(3), matmul.precision_tensor()
    return bmm_arrangement, matmul.application, tensors


@pytest.mark.parametrize("batches", [3, 0])
def test_bmm(device, batches):
    a, b = random(batches, 20, 35, device=device), random(batches, 35, 40, device=device)
    output = poisoned(batches, 20, 40, device=device)
    made(bmm_premake)(a, b, output, Precision.IEEE)
    assert_close(output, a.double() @ b.double(), 1e-4)


def conv2d_arrangement(input, weight, bias, output, precision):
    """One row for each window, and one column for each filter."""
    stride, padding, dilation = window_symbols("stride", "padding", "dilation", upper_bound=None)
    windows = input.pad(((0, 0), (0, 0), *((amount, amount) for amount in padding)))
    windows = windows.tile(
        (1, *weight.shape[1:]),
        strides=(-1, -1, *stride),
        dilation=(1, 1, *dilation),
        floor_mode=True,
    ).squeeze(1)
    windows.dtype = windows.dtype.squeeze(0)
    windows = windows.ravel().flatten(end_dim=3).flatten(start_dim=1)

    filters = weight.flatten(start_dim=1).permute((1, 0))

    bias = bias[None, :, None, None].expand((output.shape[0], -1, *output.shape[2:]))
    bias, output = (x.permute((0, 2, 3, 1)).flatten(end_dim=3) for x in (bias, output))

    _, _, bias, _ = matmul.arrangement(
        copy.deepcopy(windows), copy.deepcopy(filters), bias, copy.deepcopy(precision)
    )
    windows, filters, output, precision = matmul.arrangement(windows, filters, output, precision)
    return windows, filters, bias, output, precision


def conv2d_application(input, weight, bias, output, precision):
    product = ntl.zeros(output.shape, dtype=ntl.float32)
    matmul.application(input, weight, product, precision)
    output = product + bias


def conv2d_premake():
    tensors = Tensor(4), Tensor(4), Tensor(1), Tensor(4), matmul.precision_tensor()
    return conv2d_arrangement, conv2d_application, tensors


@pytest.mark.parametrize(
    "window",
    [
        {"stride": (1, 1), "padding": (1, 1), "dilation": (1, 1)},
        {"stride": (2, 3), "padding": (2, 0), "dilation": (2, 1)},
    ],
)
def test_conv2d(device, window):
    input, weight = random(2, 5, 11, 13, device=device), random(7, 5, 3, 2, device=device)
    bias = random(7, device=device)
    expected = functional.conv2d(input.double(), weight.double(), bias.double(), **window)
    output = poisoned(*expected.shape, device=device)
    made(conv2d_premake)(input, weight, bias, output, Precision.IEEE, **window_keywords(**window))
    assert_close(output, expected, 1e-4)


def test_matrix_times_vector(device):
    def arrangement(matrix, vector, output):
        output = output.tile((16,))
        matrix = matrix.tile((16, 16)).tile((1, -1)).squeeze(1)
        matrix.dtype = matrix.dtype.squeeze(0)
        vector = vector.tile((16,)).tile((-1,)).expand(output.shape)
        return matrix, vector, output

    def application(matrix, vector, output):
        accumulator = ntl.zeros((output.shape[0], 1), dtype=ntl.float32)
        for k in range(matrix.shape[0]):
            accumulator += ntl.dot(matrix[k], vector[k][:, None], input_precision="ieee")
        output = ntl.sum(accumulator, 1)

    matrix, vector = random(40, 50, device=device), random(50, device=device)
    output = poisoned(40, device=device)
    ninetoothed.make(arrangement, application, map(Tensor, (2, 1, 1)))(matrix, vector, output)
    assert_close(output, matrix.double() @ vector.double(), 1e-4)
