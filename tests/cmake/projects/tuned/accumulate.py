"""`total += alpha * x`, in place."""

import functools

from ninetoothed import Tensor


def arrangement(x, alpha, total, block_size):
    return x.tile((block_size,)), alpha, total.tile((block_size,))


def application(x, alpha, total):
    total += alpha * x


def premake(dtype, block_size):
    tensors = Tensor(1, dtype=dtype), Tensor(0, dtype="float32"), Tensor(1, dtype=dtype)
    return functools.partial(arrangement, block_size=block_size), application, tensors
