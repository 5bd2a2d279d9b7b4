import functools

import ninetoothed
from ninetoothed import Tensor
from their_operators.kernels import flat


def application(left, right, factor, result):
    result = left + factor * right


def premake(ndim, dtype=None, block_size=None):
    left, right, result = (Tensor(ndim, dtype=dtype) for _ in range(3))
    tensors = left, right, Tensor(0, dtype=ninetoothed.float64), result
    return functools.partial(flat.arrangement, block_size=block_size), application, tensors
