import ninetoothed
from ninetoothed import Tensor


def arrangement(a, b, out):
    return tuple(tensor.flatten().tile((1024,)) for tensor in (a, b, out))


def application(a, b, out):
    out = a + b


def premake(ndim, dtype):
    return arrangement, application, [Tensor(ndim, dtype=dtype) for _ in range(3)]


def in_steps(steps, through_scratch):
    """A function that adds so many times: into `out`, or first into a scratch array."""
    tensors = premake(2, "float32")[2]
    add = ninetoothed.make(*premake(2, "float32"))

    def function(a, b, out):
        for _ in range(steps - 1):
            add(a, b, ninetoothed.empty_like(out) if through_scratch else out)
        add(a, b, out)

    return function, tensors
