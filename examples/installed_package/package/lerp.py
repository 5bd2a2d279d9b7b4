"""out = start + weight * (end - start)"""

from ninetoothed import Tensor, float32


def arrangement(start, end, weight, out):
    start, end, out = (tensor.flatten().tile((1024,)) for tensor in (start, end, out))
    return start, end, weight, out


def application(start, end, weight, out):
    out = start + weight * (end - start)


def premake(ndim, dtype):
    start, end, out = (Tensor(ndim, dtype=dtype) for _ in range(3))
    return arrangement, application, (start, end, Tensor(0, dtype=float32), out)
