"""A product of two whole matrices, which takes 64 KiB of shared memory."""

import ninetoothed.language as ntl
from ninetoothed import Tensor

SHAPE = (128, 128)


def arrangement(a, b, c):
    return a.tile(SHAPE), b.tile(SHAPE), c.tile(SHAPE)


def application(a, b, c):
    c = ntl.dot(a, b)


def premake(dtype):
    return arrangement, application, [Tensor(shape=SHAPE, dtype=dtype) for _ in range(3)]
