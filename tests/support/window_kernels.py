"""Convolutions and poolings as a user would write them, for images of any rank."""

import functools

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor
from ninetoothed.kernels import matmul


def padded(input, padding):
    return input.pad(((0, 0), (0, 0), *((padding, padding),) * (input.ndim - 2)))


def arrange_convolution(input, weight, output, stride, padding, sizes):
    sides = input.ndim - 2
    windows = padded(input, padding).tile(
        (1, *weight.shape[1:]), strides=(-1, -1, *(stride,) * sides), floor_mode=True
    )
    windows = windows.squeeze(1)
    windows.dtype = windows.dtype.squeeze(0)
    windows = windows.ravel().flatten(end_dim=sides + 1).flatten(start_dim=1)
    filters = weight.flatten(start_dim=1).permute((1, 0))
    pixels = output.permute((0, *range(2, sides + 2), 1)).flatten(end_dim=sides + 1)
    return matmul.arrangement(windows, filters, pixels, sizes)


def convolve(input, weight, output):
    total = ntl.zeros(output.shape, ntl.float32)
    for k in range(input.shape[0]):
        total += ntl.dot(input[k], weight[k], input_precision="ieee")
    output = total


def convolution(dtype, rank=4, stride=1, padding=1, sizes=(16, 16, 16), application=convolve):
    settings = {"stride": stride, "padding": padding, "sizes": sizes}
    tensors = [Tensor(rank, dtype=dtype) for _ in range(3)]
    return functools.partial(arrange_convolution, **settings), application, tensors


def permuted(premade, orders):
    """The same kernel for arrays whose dimensions come in other orders."""
    arrangement, application, tensors = premade

    def arrange(*tensors):
        pairs = zip(tensors, orders, strict=True)
        return arrangement(
            *(x.permute([order.index(y) for y in sorted(order)]) for x, order in pairs)
        )

    return arrange, application, tensors


def window_rows(input, window, stride, padding):
    """A row for each window of each channel."""
    windows = padded(input, padding).tile(
        (1, 1, window, window), strides=(1, 1, stride, stride), floor_mode=True
    )
    return windows.ravel().flatten(end_dim=4).flatten(start_dim=1)


def arrange_pooling(input, output, window, stride, padding, block_size):
    windows = window_rows(input, window, stride, padding).tile((block_size, -1))
    return windows, output.flatten().tile((block_size,))


def average(input, output):
    output = ntl.sum(input.to(ntl.float32), 1) / input.shape[1]


def pooling(dtype, window=3, stride=2, padding=1, block_size=32, application=average):
    settings = {"window": window, "stride": stride, "padding": padding, "block_size": block_size}
    tensors = [Tensor(4, dtype=dtype) for _ in range(2)]
    return functools.partial(arrange_pooling, **settings), application, tensors


def depthwise(dtype, window=3, stride=1, padding=1, block_size=32):
    """Each channel has one filter of its own."""

    def arrangement(input, weight, output):
        batch, _, height, width = output.shape
        filters = weight[None, :, None, None].expand((batch, -1, height, width, -1, -1))
        filters = filters.flatten(end_dim=4).flatten(start_dim=1).tile((block_size, -1))
        windows, output = arrange_pooling(input, output, window, stride, padding, block_size)
        return windows, filters, output

    def application(input, weight, output):
        output = ntl.sum(input.to(ntl.float32) * weight, 1)

    weight = Tensor((Symbol("channels"), window, window), dtype=dtype)
    return arrangement, application, [Tensor(4, dtype=dtype), weight, Tensor(4, dtype=dtype)]
