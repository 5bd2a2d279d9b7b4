"""A matrix product that other kernels reuse, both its arrangement and its application."""

import enum

import ninetoothed.language as ntl
from ninetoothed import Tensor
from support.programs import small_block

ROWS, COLUMNS, DEPTH = small_block(), small_block(), small_block()


class Precision(enum.IntEnum):
    TF32 = enum.auto()
    IEEE = enum.auto()


def precision_tensor():
    return Tensor(0, dtype=int, constexpr=True, value=None)


def arrangement(input, other, output, precision):
    output = output.tile((ROWS, COLUMNS))

    input = input.tile((ROWS, DEPTH)).tile((1, -1)).expand((-1, output.shape[1]))
    input.dtype = input.dtype.squeeze(0)

    other = other.tile((DEPTH, COLUMNS)).tile((-1, 1)).expand((output.shape[0], -1))
    other.dtype = other.dtype.squeeze(1)

    return input, other, output, precision


def application(input, other, output, precision):
    accumulator = ntl.zeros(output.shape, dtype=ntl.float32)

    if precision == 2:
        mode: ntl.constexpr = "ieee"
    else:
        mode: ntl.constexpr = "tf32"

    for k in range(input.shape[0]):
        accumulator += ntl.dot(input[k], other[k], input_precision=mode)

    output = accumulator


def premake(dtype=None):
    return arrangement, application, (*(Tensor(2, dtype=dtype) for _ in "abc"), precision_tensor())
