"""The element-wise operators that `fuzz_operator.cpp` calls."""

from ninetoothed import Tensor


def arrangement(*tensors):
    return tuple(tensor.flatten().tile((256,)) if tensor.ndim else tensor for tensor in tensors)


def scale_application(x, alpha, out):
    out = x * alpha


def scale(ndim, dtype):
    tensors = Tensor(ndim, dtype=dtype), Tensor(0, dtype="float32"), Tensor(ndim, dtype=dtype)
    return arrangement, scale_application, tensors


def blend_application(a, b, out):
    out = a - 2 * b


def blend(ndim, dtype):
    return arrangement, blend_application, tuple(Tensor(ndim, dtype=dtype) for _ in range(3))
