from ninetoothed import Tensor


def arrangement(x, alpha, out):
    return x.flatten().tile((1024,)), alpha, out.flatten().tile((1024,))


def application(x, alpha, out):
    out = x * alpha


def premake(dtype):
    return arrangement, application, [Tensor(ndim, dtype=dtype) for ndim in (2, 0, 2)]
