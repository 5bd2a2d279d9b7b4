"""The element-wise operators that `fuzz_operator.cpp` calls."""

import ninetoothed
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


def scale_in_steps(ndim, dtype):
    """What `scale` gives, by way of scratch arrays, on either of two paths."""
    kernel = ninetoothed.make(*scale(ndim, dtype))

    def function(x, alpha):
        out = x
        for factor in (2.0, alpha, -0.5, -1.0) if x.shape[0] > 1 else (alpha,):
            source, out = out, ninetoothed.empty(x.shape, x.dtype)
            kernel(source, factor, out)
        return out

    return function, (Tensor(ndim, dtype=dtype), Tensor(0, dtype="float32"))
