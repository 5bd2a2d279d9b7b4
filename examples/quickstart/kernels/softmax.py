"""The softmax of each row, for rows of any length."""

import ninetoothed.language as ntl
from ninetoothed import Tensor


def arrange_rows(tensor):
    """One program for each row, which it sees as a list of blocks."""
    rows = tensor.tile((1, 1024)).tile((1, -1))
    rows.dtype = rows.dtype.squeeze(0)
    return rows


def arrangement(x, out):
    return arrange_rows(x), arrange_rows(out)


def application(x, out):
    largest = float("-inf")
    total = 0.0
    for i in range(x.shape[0]):
        block = ntl.cast(x[i], ntl.float32)
        new_largest = ntl.maximum(largest, ntl.max(block))
        total = total * ntl.exp(largest - new_largest) + ntl.sum(ntl.exp(block - new_largest))
        largest = new_largest
    for i in range(x.shape[0]):
        out[i] = ntl.exp(ntl.cast(x[i], ntl.float32) - largest) / total


def premake(dtype):
    # Past the end of a row, `x` reads as -inf, which adds nothing to the total.
    tensors = Tensor(2, dtype=dtype, other=float("-inf")), Tensor(2, dtype=dtype)
    return arrangement, application, tensors
