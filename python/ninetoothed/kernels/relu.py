"""`output = max(input, 0)`"""

import numpy as np

import ninetoothed.language as ntl
from ninetoothed.kernels._common import FLOATS, Array, Premade, premake_elements

constexpr_param_grid = {"ndim": (1, 2, 3, 4), "dtype": FLOATS}


def application(input, output):
    value = input
    output = ntl.where(value < 0, 0, value)  # Unlike `ntl.maximum`, this keeps a NaN.


def premake(ndim: int, dtype: str | None = None, block_size: int = 2048) -> Premade:
    return premake_elements(application, 2, ndim, dtype, block_size)


def reference(input: Array) -> Array:
    return np.maximum(input, 0)
