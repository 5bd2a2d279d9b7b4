"""out = x where it is positive, and slope * x elsewhere."""

import ninetoothed.language as ntl
from ninetoothed import Tensor, float32


def arrangement(x, slope, out):
    return x.flatten().tile((1024,)), slope, out.flatten().tile((1024,))


def application(x, slope, out):
    out = ntl.where(x > 0, x, slope * x)


def premake(ndim, dtype):
    tensors = Tensor(ndim, dtype=dtype), Tensor(0, dtype=float32), Tensor(ndim, dtype=dtype)
    return arrangement, application, tensors
