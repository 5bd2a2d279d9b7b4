import ninetoothed.language as ntl
from ninetoothed import Tensor


def arrangement(x, bias, scale, out):
    x, bias, out = (each.flatten().tile((1024,)) for each in (x, bias, out))
    return x, bias, scale, out


def application(x, bias, scale, out):
    out = ntl.maximum(x + bias, 0) * scale


def premake(ndim, dtype):
    x, bias, out = (Tensor(ndim, dtype=dtype) for _ in range(3))
    return arrangement, application, (x, bias, Tensor(0, dtype="fp32"), out)
