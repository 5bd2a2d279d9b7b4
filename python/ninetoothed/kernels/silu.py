"""`output = input * sigmoid(input)`"""

import numpy as np

import ninetoothed.language as ntl
from ninetoothed.kernels import _maths
from ninetoothed.kernels._common import FLOATS, Array, Premade, premake_elements, wide

constexpr_param_grid = {"ndim": (1, 2, 3, 4), "dtype": FLOATS}


def application(input, output):
    value = input.to(ntl.float32)
    output = value * _maths.sigmoid(value, output.dtype)


def premake(ndim: int, dtype: str | None = None, block_size: int = 2048) -> Premade:
    return premake_elements(application, 2, ndim, dtype, block_size)


def reference(input: Array) -> Array:
    return wide(input) * np.exp(-np.logaddexp(0, -wide(input)))
