from ninetoothed import Tensor


def arrangement(a, b, out):
    return tuple(tensor.flatten().tile((1024,)) for tensor in (a, b, out))


def application(a, b, out):
    out = a + b


def premake(ndim, dtype):
    return arrangement, application, [Tensor(ndim, dtype=dtype) for _ in range(3)]
