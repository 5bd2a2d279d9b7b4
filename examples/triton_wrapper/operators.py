"""All that NineToothed needs to know: the function, and what its arguments are."""

from softmax import softmax

from ninetoothed import Symbol, Tensor, float32


def premake(dtype):
    # The bound limits the powers of two that the wrapper asks for. Each is a kernel to compile.
    shape = Symbol("rows"), Symbol("columns", lower_bound=1, upper_bound=2**18)
    return softmax, [Tensor(shape, dtype=dtype), Tensor(0, dtype=float32)]
