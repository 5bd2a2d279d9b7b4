"""`total += alpha * x`, in place. Run as a script, it tunes that with `ninetoothed.build`."""

import functools
import sys

import numpy as np

import ninetoothed
from ninetoothed import Tensor


def arrangement(x, alpha, total, block_size):
    return x.tile((block_size,)), alpha, total.tile((block_size,))


def application(x, alpha, total):
    total += alpha * x


def premake(dtype, block_size):
    tensors = Tensor(1, dtype=dtype), Tensor(0, dtype="float32"), Tensor(1, dtype=dtype)
    return functools.partial(arrangement, block_size=block_size), application, tensors


if __name__ == "__main__":
    kernel = ninetoothed.build(
        premake,
        [((ninetoothed.float32,), {"block_size": size}, {}) for size in (1, 1024)],
        meta_parameters=["block_size"],
        caller="cpu",
        kernel_name="built",
        output_dir=sys.argv[1],
    )
    values = np.ones(3, "float32")
    kernel(np.arange(3, dtype="float32"), 2, values, ninetoothed.float32)
    print(*values)
